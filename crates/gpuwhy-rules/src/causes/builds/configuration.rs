//! What a build's configuration chooses and remembers: the versions that it asks for and CMake's cache.

use gpuwhy_model::Form;
use gpuwhy_model::facts::{CMakeCache, CMakeCacheOf, ProgramCopies, ProgramCopy};

use crate::engine::prelude::*;

pub fn copies<'a>(case: &Case<'a>, who: Who, names: Vec<String>) -> Option<&'a [ProgramCopy]> {
    case.ask(ProgramCopies { who, names }).map(Vec::as_slice)
}

/// By their numbers, where missing ones are 0.
pub fn is_at_least(version: &str, least: &str) -> bool {
    let numbers = |text: &str| {
        let mut parts = text.split('.').map(|part| part.parse::<u64>().unwrap_or(0));
        [(); 4].map(|()| parts.next().unwrap_or(0))
    };
    numbers(version) >= numbers(least)
}

/// Whether the command, or a process that failed, had this in an argument. What is given so outranks any variable.
pub fn is_in_arguments(case: &Case, is_it: impl Fn(&str) -> bool) -> bool {
    let configures = |process: &&gpuwhy_model::Process| {
        process.arguments.iter().take(2).any(|word| ["cmake", "configure", "meson", "make"].contains(&&*word.name()))
    };
    let given = case.failing().into_iter().filter(configures).flat_map(|process| &process.arguments);
    case.evidence.run.iter().flat_map(|run| &run.command).chain(given).any(|word| is_it(&word.lossy()))
}

/// Whether CMake failed to configure inside a script that was not traced, so that its `-D` options are not known.
pub fn are_options_unknown(case: &Case) -> bool {
    let is_configuring = case.ending.error.is_some_and(|error| error.form == Form::CMake);
    is_configuring && case.is_culprit_presumed() && !is_in_arguments(case, |word| word.contains("cmake"))
}

/// Whether the failure was that of a configuration's test program, and so none of the project's own code.
pub fn is_of_a_probe(case: &Case) -> bool {
    case.symptoms(kind::PROBE_COMPILED).any(|probe| probe.place == gpuwhy_model::Place::Ending || probe.soft)
}

/// The cache, if the output is that of CMake or of a build that it generated.
pub fn cmake_cache<'a>(case: &Case<'a>) -> Option<&'a CMakeCache> {
    let is_its_own = |text: &str| text.contains("CMakeFiles/") || text.starts_with("ninja: error");
    let is_cmake = case.ending.error.is_some_and(|error| error.form == Form::CMake)
        || case.evidence.output.tail.iter().any(|line| is_its_own(&line.text));
    // These start each build in an empty directory.
    let is_fresh = case.all_symptoms().any(|it| matches!(it.field(field::BY), Some("EasyBuild" | "Spack")));
    (is_cmake && !is_fresh).then(|| case.ask(CMakeCacheOf { who: Who::Shell }))??.as_ref()
}

/// CMake goes by its cache, so a change of variables counts only once it has forgotten these entries.
pub fn forgetting(case: &Case, entry: &str, remedy: Option<Remedy>) -> Option<Remedy> {
    let mut remedy = remedy?;
    if let Some((line, cache)) = remedy.command.as_mut().zip(cmake_cache(case).filter(|it| it.source.is_some())) {
        *line += &format!(" && cmake -U {} {}", Text::new(entry).quoted(), cache.directory.quoted());
    }
    Some(remedy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_by_their_numbers() {
        assert!(is_at_least("3.10", "3.9") && is_at_least("2", "2.0.0") && !is_at_least("3.3.8", "3.3.10"));
    }
}
