//! Other interpreters that a job may have been meant for.

use gpuwhy_model::Text;
use gpuwhy_model::facts::{FoundAs, OtherPython, OtherPythons, Site, Who};

use super::interpreter::{Interpreter, is_python};
use super::search_path::SearchPath;
use super::{modules, project};
use crate::{Answer, Side};

const MOST_TRIED: usize = 48;
const ENOUGH: usize = 4;
/// Below the home directory, the directories in which tools keep environments.
const COLLECTIONS: [&str; 8] = [
    ".conda/envs",
    "miniconda3/envs",
    "miniforge3/envs",
    "anaconda3/envs",
    "micromamba/envs",
    ".virtualenvs",
    ".venvs",
    "envs",
];

pub fn find(side: &Side, question: &OtherPythons) -> Answer<OtherPythons> {
    let own = SearchPath::of(side, &question.python).ok_or("it is no Python")?;
    let mut seen: Vec<Interpreter> = Vec::new();
    let mut found = Vec::new();
    for (python, found_as) in candidates(side, own.script.as_ref()).into_iter().take(MOST_TRIED) {
        let Some(path) = SearchPath::of(side, &python).filter(|it| side.root.is_file(&it.interpreter.real)) else {
            continue;
        };
        if seen.iter().chain([&own.interpreter]).any(|other| other.is(side, &path.interpreter)) {
            continue;
        }
        let module = modules::on(side, &path, &question.module).filter(|it| it.module == question.module);
        if let Some(module) = module.filter(|it| !matches!(it.site, Site::PythonPath { .. })) {
            let Interpreter { file, prefix, .. } = &path.interpreter;
            let has_activate_script = path.interpreter.is_virtual() && side.root.is_file(prefix.join("bin/activate"));
            let (interpreter, prefix) = (file.clone(), prefix.clone());
            found.push(OtherPython { interpreter, prefix, found_as, module: module.path, has_activate_script });
        }
        seen.push(path.interpreter);
    }
    found.truncate(ENOUGH);
    Ok(found)
}

fn candidates(side: &Side, script: Option<&Text>) -> Vec<(Text, FoundAs)> {
    let inside = |prefix: &Text| side.absolute(prefix).join("bin/python");
    let active = side.active_environments().map(inside);
    let of_the_project = of_the_project(side, script.unwrap_or(&side.context.cwd)).into_iter();
    let first = |name| side.programs_named(name).into_iter().next();
    let behind_pip = ["pip", "pip3"].into_iter().filter_map(first).map(|pip| match pip.dir().name() == "shims" {
        true => pip.dir().join("python"),
        false => pip,
    });
    let elsewhere = collected(side).into_iter().map(|prefix| inside(&prefix));
    let on_path = ["python", "python3"].into_iter().flat_map(|name| side.programs_named(name));

    let above =
        std::iter::successors(side.process, |child| side.evidence.process(Who::Process(child.parent?))).skip(1).take(8);
    let parents =
        above.filter(|parent| is_python(&parent.program)).filter_map(|parent| parent.arguments.first().cloned());

    let mut all = Vec::from_iter(parents.map(|python| (python, FoundAs::Parent)));
    all.extend(active.map(|python| (python, FoundAs::Active)));
    all.extend(of_the_project.map(|prefix| (inside(&prefix), FoundAs::Project)));
    all.extend(behind_pip.map(|pip| (pip, FoundAs::BehindPip)));
    all.extend(on_path.chain(elsewhere).map(|python| (python, FoundAs::Elsewhere)));
    all
}

/// The project's environments, and then those that tools keep for the user.
pub fn environments_of_the_user(side: &Side) -> Vec<Text> {
    [of_the_project(side, &side.context.cwd), collected(side)].concat()
}

fn of_the_project(side: &Side, file: &Text) -> Vec<Text> {
    let entries = project::roots(side, file).into_iter().flat_map(|root| side.root.list(root).into_iter().take(512));
    entries.filter(|it| side.is_environment(it)).collect()
}

fn collected(side: &Side) -> Vec<Text> {
    let home = side.variable("HOME").cloned().unwrap_or_default();
    let listed = side.text(home.join(".conda/environments.txt"));
    let kept = COLLECTIONS.iter().flat_map(|directory| side.root.list(home.join(directory)));
    listed.lines().map(Text::from).chain(kept).collect()
}
