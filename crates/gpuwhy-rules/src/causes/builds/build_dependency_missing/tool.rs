//! The dependency is the build tool itself, which is too old.

use gpuwhy_model::facts::ProgramCopy;

use crate::causes::builds::configuration::{copies, is_at_least};
use crate::causes::builds::tools::put_first;
use crate::engine::prelude::*;

struct TooOld<'a> {
    tool: &'a str,
    needs: &'a str,
    found: Option<&'a str>,
    newer: Option<&'a ProgramCopy>,
}

pub fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) -> Option<()> {
    let message = case.best_match(&[(kind::BUILD_TOOL_TOO_OLD, NearlyAlways)])?;
    let [tool, needs, found] = [field::TOOL, field::NEEDS, field::FOUND].map(|name| message.symptom.field(name));
    let fault = TooOld { tool: tool?, needs: needs?, found, newer: None };
    hypotheses.propose(message, &fault);
    hypotheses.consult(message, || {
        let suits = |copy: &&ProgramCopy| copy.version.as_ref().is_some_and(|it| is_at_least(it, fault.needs));
        let newer = copies(case, case.who(), vec![fault.tool.into()]).and_then(|all| all.iter().find(suits));
        newer.map(|_| TooOld { newer, ..fault }).into()
    });
    Some(())
}

impl Fault for TooOld<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let TooOld { tool, needs, found, newer } = *self;
        let headline =
            format!("the project needs {tool} {needs} or later, and this is {}", found.unwrap_or("an earlier one"));
        let mut description = Description::new(tool, headline);
        if let Some(ProgramCopy { path, version: Some(version), .. }) = newer {
            let change = match path.name() == tool {
                true => Some(gpuwhy_model::Change::prepend("PATH", &path.dir())),
                false => put_first(case, case.who(), "PATH", &[(tool, path)]),
            };
            description = description.because(format!("{path} is of version {version}"), path).remedy(case.remedy_by(
                case.who(),
                format!("build with {path}"),
                change,
            ));
        }
        let home = format!("~/.local/share/{tool}-venv");
        let line = format!(
            "python3 -m venv {home} && {home}/bin/pip install '{tool}>={needs}' && export PATH={home}/bin:$PATH"
        );
        description
            .remedy(match tool {
                "cmake" | "meson" => Remedy::new("install a later one from PyPI").command(line),
                _ => Remedy::new(format!(
                    "load or install {tool} {needs} or later, or build from a release that has configure"
                )),
            })
            .avoid("lowering the version in the project's files only moves the failure")
            .verify_command(format!("{tool} --version"))
    }
}
