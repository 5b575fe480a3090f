//! Says what put an entry into a search path: a module, an environment or a start-up file.

use gpuwhy_model::facts::{SetBy, Setter};
use gpuwhy_model::{Change, Finding, is_path_list};

use crate::engine::prelude::*;

pub fn origin(setter: &Setter, variable: &str, entry: &Text) -> Statement {
    let (by, source) = match setter {
        Setter::Module { name, file } => (format!("the module {name}"), file.to_string()),
        Setter::Line { file, number } => (file.name().into_owned(), format!("{file}:{number}")),
        Setter::Environment(prefix) => (format!("the active environment {prefix}"), "environment".into()),
    };
    Statement::new(format!("{entry} is put into {variable} by {by}"), source)
}

/// Where a remedy takes an entry out of a list, whatever the cause, it is better to undo what put it there.
pub fn trace(case: &Case, finding: &mut Finding) {
    let removal = |(at, remedy): (usize, &Remedy)| {
        remedy.changes.iter().find_map(|change| match change {
            Change::Remove { variable, entry } if is_path_list(variable) => Some((at, variable.clone(), entry.clone())),
            _ => None,
        })
    };
    let Some((at, variable, entry)) = finding.remedies.iter().enumerate().find_map(removal) else { return };
    let Some(Some(setter)) = case.ask(SetBy { who: case.who(), variable: variable.clone(), entry: entry.clone() })
    else {
        return;
    };
    finding.evidence.push(origin(setter, &variable, &entry));
    match setter {
        Setter::Module { name, .. } => {
            let unload = Change::Module { unload: Some(name.clone()), load: None };
            let remedy = case.remedy_by(case.who(), format!("unload {name}"), [unload]);
            finding.remedies.splice(at..at, remedy);
        }
        Setter::Line { file, number } => {
            finding.remedies.push(Remedy::new(format!("for good, change line {number} of {file}")))
        }
        Setter::Environment(_) => {}
    }
}
