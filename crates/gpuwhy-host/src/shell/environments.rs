//! The environment that a failed activation was meant for, and the conda that can activate it.

use gpuwhy_model::Text;
use gpuwhy_model::facts::{EnvironmentNamed, Environments};

use super::commands;
use crate::python::environments_of_the_user;
use crate::spelling::is_typo;
use crate::{Answer, Side};

pub fn named(side: &Side, question: &EnvironmentNamed) -> Answer<EnvironmentNamed> {
    let hook = |base: &Text| base.join("etc/profile.d/conda.sh");
    let base_of = |conda: &Text| Some(side.real(conda).dir().dir()).filter(|base| side.root.is_file(hook(base)));
    let base = side
        .variable("CONDA_EXE")
        .and_then(base_of)
        .or_else(|| commands::copies(side, "conda").iter().find_map(base_of));

    let mut all = vec![side.absolute(&question.name)];
    all.extend(base.iter().flat_map(|base| side.root.list(base.join("envs"))));
    all.extend(environments_of_the_user(side));
    let mut environments: Vec<Text> = Vec::new();
    for prefix in all.into_iter().map(|prefix| prefix.tidy()) {
        if side.is_environment(&prefix) && !environments.contains(&prefix) {
            environments.push(prefix);
        }
    }
    let name = question.name.name();
    let is_near = |other: &str| is_typo(name.as_bytes(), other.as_bytes());
    let meant = environments.iter().position(|prefix| prefix.name() == name);
    let meant = meant.or_else(|| environments.iter().position(|prefix| is_near(&prefix.name())));
    let meant = meant.map(|at| environments.remove(at)).or(base.clone().filter(|_| name == "base"));
    environments.truncate(6);
    Ok(Environments { conda_hook: base.as_ref().map(hook), meant, others: environments })
}
