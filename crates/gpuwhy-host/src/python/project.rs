//! The user's project: its requirements, its own modules, and its directories of wheels.

use std::collections::VecDeque;

use gpuwhy_model::Text;
use gpuwhy_model::facts::{LocalWheels, Project, ProjectOf, module_name};
use gpuwhy_model::python::normalize;

use super::metadata::Markers;
use crate::{Answer, Side};

const MOST_LISTED: usize = 200;
const MOST_WHEELS: usize = 64;

/// The working directory, and those above `near` as far as the top of its repository or the home directory.
pub fn roots(side: &Side, near: &Text) -> Vec<Text> {
    let is_too_wide =
        |directory: &Text| directory.path().components().count() < 3 || side.variable("HOME") == Some(directory);
    let is_installed =
        near.path().iter().any(|part| part == "site-packages" || part == "dist-packages") || near.dir().name() == "bin";
    let is_project =
        |it: &Text| [".git", "pyproject.toml"].iter().any(|name| side.root.metadata(it.join(name)).is_ok());
    let mut roots = Vec::new();
    for start in [near, &side.context.cwd].into_iter().skip(is_installed.into()) {
        for directory in start.path().ancestors().map(Text::new).filter(|it| side.root.is_dir(it)).take(4) {
            if roots.contains(&directory) || (is_too_wide(&directory) && directory != side.context.cwd) {
                break;
            }
            let is_top = is_project(&directory);
            roots.push(directory);
            if is_top {
                break;
            }
        }
    }
    // What lies above the working directory is another's, unless it is the top of this project.
    roots.retain(|root| root.is_under(&side.context.cwd) || *root == near.dir() || is_project(root));
    roots
}

pub fn read(side: &Side, question: &ProjectOf) -> Answer<ProjectOf> {
    let (roots, markers) = (roots(side, &question.near), Markers::of(""));
    let mut requirements = Vec::new();
    for file in roots.iter().flat_map(|root| side.root.list(root)) {
        let lines: Vec<String> = match &*file.name() {
            "pyproject.toml" => dependencies(&side.text(&file)).unwrap_or_default(),
            name if name.starts_with("requirements") && name.ends_with(".txt") => {
                side.text(&file).lines().map(str::to_owned).collect()
            }
            _ => continue,
        };
        let read = |line: &String| markers.read(line.split(['#', ';', '\\']).next()?.trim());
        requirements.extend(lines.iter().filter_map(read).map(|(requirement, _)| (requirement, file.clone())));
    }
    Ok(Project { requirements, own_module: own_module(side, &roots, &question.module) })
}

fn dependencies(text: &str) -> Option<Vec<String>> {
    let document: toml::Table = text.parse().ok()?;
    let listed = document.get("project")?.get("dependencies")?.as_array()?;
    Some(listed.iter().filter_map(|line| Some(line.as_str()?.to_owned())).collect())
}

/// Not inside another package, where it would go by a longer name, unless that is beside the script.
fn own_module(side: &Side, roots: &[Text], module: &str) -> Option<Text> {
    let mut queue = VecDeque::from_iter(roots.iter().map(|root| (root.clone(), 0)));
    for _ in 0..MOST_LISTED {
        let (directory, depth) = queue.pop_front()?;
        let entries = side.root.list(&directory);
        if entries.iter().any(|entry| ["pyvenv.cfg", "conda-meta"].contains(&&*entry.name())) {
            continue;
        }
        for entry in entries {
            let Some(name) = module_name(&entry.name()).map(str::to_owned) else { continue };
            let has_code = || side.root.list(&entry).iter().any(|file| file.name().ends_with(".py"));
            if name == module && (entry.name().ends_with(".py") || has_code()) {
                return Some(entry);
            }
            if depth < 2 && entry.name() == name && side.variable("HOME") != Some(&entry) && side.root.is_dir(&entry) {
                queue.push_back((entry, depth + 1));
            }
        }
    }
    None
}

pub fn wheels(side: &Side, question: &LocalWheels) -> Answer<LocalWheels> {
    let is_its = |file: &Text| {
        file.name().ends_with(".whl") && file.name().split('-').next().map(normalize) == Some(normalize(&question.name))
    };
    let files = question.directories.iter().flat_map(|directory| side.root.list(side.absolute(directory)));
    Ok(files.filter(is_its).take(MOST_WHEELS).collect())
}
