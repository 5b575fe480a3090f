//! Python environments, read from their files. The interpreter is never started, so no `.pth` file or package runs.
//!
//! [`interpreter`] finds the installation behind a name, and [`search_path`] does what `site.py` would. On that path
//! [`distributions`] reads each [`metadata`] and [`record`], and [`modules`] looks as `import` does. The other modules
//! each answer one question with those. Import hooks that run code are not followed, except for the tables of
//! setuptools' editable installs.

mod damage;
mod distributions;
mod extensions;
mod interpreter;
mod kernels;
mod metadata;
mod modules;
mod others;
mod project;
mod record;
mod search_path;
mod sources;

pub(crate) use others::environments_of_the_user;
use std::time::{Duration, Instant};

pub use extensions::load_of_module;
use gpuwhy_model::Text;
use gpuwhy_model::facts::{Examined, PathEntry, PythonEnvironment, PythonFacts, Site, VenvFault, Who};
pub(crate) use search_path::SearchPath;
pub(crate) use sources::assigned;

use crate::{Host, Side};

/// For going through every distribution. Well within a question's deadline, so that a slow mount leaves a part of the
/// answer, and time for the questions about the GPU.
const TIME_FOR_ALL: Duration = Duration::from_secs(4);

pub(crate) fn answer(host: &Host, asked: PythonFacts) -> PythonFacts {
    PythonFacts {
        python_environments: host.each(
            asked.python_environments,
            |q| q.who,
            |side, q| Ok(SearchPath::of(side, &q.python).map(|path| describe(side, path))),
        ),
        python_modules: host.each(asked.python_modules, |q| q.who, modules::find),
        python_packages: host.each(asked.python_packages, |q| q.who, modules::hidden),
        package_words: host.each(asked.package_words, |q| q.who, sources::mentions),
        python_definitions: host.each(asked.python_definitions, |q| q.who, sources::definer),
        python_damage: host.each(asked.python_damage, |q| q.who, damage::find),
        python_extensions: host.each(asked.python_extensions, |q| q.who, extensions::broken),
        other_pythons: host.each(asked.other_pythons, |q| q.who, others::find),
        python_projects: host.each(asked.python_projects, |q| q.who, project::read),
        jupyter_kernels: host.each(asked.jupyter_kernels, |q| q.who, kernels::find),
        local_wheels: host.each(asked.local_wheels, |q| q.who, project::wheels),
    }
}

/// The environment that `python` would have from this shell, with the packages of `first` ahead of its own.
pub fn environment(python: &Text, first: &[Text]) -> Option<PythonEnvironment> {
    let evidence = crate::describe_machine();
    let side = Side::of(&evidence, Who::Shell).ok()?;
    let mut path = SearchPath::of(&side, python)?;
    path.entries.splice(..0, first.iter().map(|first| PathEntry { directory: first.clone(), site: Site::Repair }));
    Some(describe(&side, path))
}

fn describe(side: &Side, path: SearchPath) -> PythonEnvironment {
    let distributions = distributions::on(side, &path);
    let SearchPath { interpreter, entries, script, is_from_shebang, .. } = path;
    let on_path = interpreter::Interpreter::find(side, &"python".into());
    let fault = match side.root.is_file(&interpreter.real) {
        true => interpreter.packages_for_another_version(side).map(VenvFault::PackagesForOtherVersion),
        false => Some(VenvFault::InterpreterGone(interpreter.real.clone())),
    };
    PythonEnvironment {
        is_on_path: on_path.is_some_and(|other| other.is(side, &interpreter)),
        uv: side.programs_named("uv").into_iter().next(),
        version: interpreter.version(side),
        kind: interpreter.kind(side),
        interpreter: interpreter.file,
        prefix: interpreter.prefix,
        path: entries,
        script,
        is_from_shebang,
        distributions,
        fault,
    }
}

/// Examines each of `all` while there is time.
fn examine<T, F>(all: &[T], mut examine: impl FnMut(&T) -> Vec<F>) -> Examined<F> {
    let (started, mut found) = (Instant::now(), Vec::new());
    let in_time = all.iter().take_while(|_| started.elapsed() < TIME_FOR_ALL);
    let done = in_time.map(|one| found.extend(examine(one))).count();
    Examined { found, skipped: all.len() - done }
}
