use gpuwhy_model::facts::{CMakeCache, CacheEntry, ProgramsNamed};

use super::build_flags_invalid::suits_another_compiler;
use super::configuration::{are_options_unknown, cmake_cache, is_at_least, is_in_arguments};
use crate::engine::prelude::*;
use crate::support::languages::LANGUAGES;

pub const CAUSE: Cause = Cause::new(CauseId::BuildCacheStale, rule).beats(&[
    CauseId::CompilerMissing,
    CauseId::ModuleNotLoaded,
    CauseId::CommandMissing,
    CauseId::CompilerMismatch,
    CauseId::BuildFlagsInvalid,
    CauseId::HeaderMissing,
    CauseId::LinkLibraryMissing,
    CauseId::JitToolMissing,
]);

/// What another compiler may well not print.
const OF_THE_COMPILER: [(Kind, Likelihood); 3] =
    [(kind::COMPILER_TOO_OLD, Usual), (kind::MODULE_FILE_REJECTED, Usual), (kind::BYTECODE_VERSION_DIFFERS, Usual)];

enum Stale<'a> {
    /// The build system itself noticed.
    Reported(&'a Symptom),
    /// A compiler or library is gone, and its path may be the cache's.
    Suspected(&'a Symptom),
    Gone(&'a CMakeCache, &'a CacheEntry),
    /// With the compiler that a new configuration would take, and the variable that leads to it.
    Superseded(&'a CMakeCache, &'a CacheEntry, Text, &'static str),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    if let Some(found) = case.best_match(&[(kind::BUILD_CACHE_DIFFERS, NearlyAlways)]) {
        return hypotheses.propose(found, &Stale::Reported(found.symptom));
    }
    let Some(cache) = cmake_cache(case).filter(|cache| cache.is_generated) else {
        if let Some(found) =
            suspected(case).filter(|_| !case.is_live() || (case.is_culprit_presumed() && cmake_cache(case).is_none()))
        {
            hypotheses.propose(found, &Stale::Suspected(found.symptom));
        }
        return;
    };
    // What the user still asks for would come back into a fresh cache.
    let is_asked_for = |entry: &CacheEntry| {
        let mut variables = LANGUAGES.iter().flat_map(|language| language.variables);
        is_in_arguments(case, |word| word.contains(&format!("={}", entry.value)))
            || variables.any(|name| case.variable(case.who(), name) == Some(&entry.value))
    };
    let header = case.best_match(&[(kind::HEADER_NOT_FOUND, Usual)]);
    for entry in cache.entries.iter().filter(|entry| entry.is_gone && !is_asked_for(entry)) {
        let package = entry.name.split('_').next().unwrap_or_default();
        let is_its_header = |it: &Match| {
            let header = it.symptom.field(field::HEADER).unwrap_or_default();
            entry.name.contains("INCLUDE") && crate::support::packages::belongs_to(header, package)
        };
        let names_it = |text: &str| text.contains(&*entry.value.lossy());
        let told = case.all_symptoms().find(|it| names_it(&it.quoted().text)).map(|it| Match::new(it, NearlyAlways));
        let hypothesis = match told.or(header.filter(is_its_header)) {
            _ if case.ending.error.is_some_and(|error| names_it(&error.text())) => Hypothesis::the_error(),
            Some(found) => found.into(),
            None => continue,
        };
        let answer = if are_options_unknown(case) { Answer::Suggests } else { Answer::Confirms };
        return hypotheses.propose(hypothesis.answer(answer).only_as_cause(), &Stale::Gone(cache, entry));
    }
    let flag = case.best_graded(kind::FLAG_REJECTED, |it| suits_another_compiler(it).then_some(Usual));
    if let Some(found) = flag.or(case.best_match(&OF_THE_COMPILER)) {
        let stale = || superseded(case, cache, |entry| !is_asked_for(entry));
        hypotheses.consult(Hypothesis::from(found).only_as_cause(), || stale().into());
    }
}

/// The steps that CMake has generated name only compilers that were there at the time.
fn suspected<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let is_generated = case.symptoms(kind::BUILD_STOPPED).any(|it| it.line.text.contains("CMakeFiles/"));
    let compiler = case.best_graded(kind::COMPILER_NOT_FOUND, |it| match it.field(field::TOOL) {
        Some(tool) if is_generated && tool.starts_with('/') => Some(NearlyAlways),
        _ => (it.line.text.contains("The CMAKE_") && !case.has(kind::COMPILER_UNIDENTIFIED)).then_some(Usual),
    });
    compiler.or(case.best_match(&[(kind::LINK_INPUT_MISSING, Sometimes)]).filter(|_| is_generated))
}

fn superseded<'a>(case: &Case<'a>, cache: &'a CMakeCache, counts: impl Fn(&CacheEntry) -> bool) -> Option<Stale<'a>> {
    let who = Who::Shell;
    let real = |path: &Text| case.file(who, path).map(|file| &file.path);
    LANGUAGES.iter().find_map(|language| {
        let entry = cache.entries.iter().find(|entry| entry.name == language.entry() && counts(entry))?;
        let (chosen, via) = match case.variable(who, language.variables[0]) {
            Some(value) => (value.clone(), language.variables[0]),
            None => (Text::new(&*entry.value.name()), "PATH"),
        };
        let on_path = || case.ask(ProgramsNamed { who, name: chosen.to_string() })?.first().cloned();
        let chosen = if chosen.is_under("/") { chosen.clone() } else { on_path()? };
        // A compiler off PATH was once chosen on purpose, and the system's is then no successor.
        let is_a_choice = via != "PATH" || !chosen.is_under("/usr/bin");
        (is_a_choice && real(&chosen)? != real(&entry.value)?).then_some(Stale::Superseded(cache, entry, chosen, via))
    })
}

fn afresh(cache: Option<&CMakeCache>) -> Remedy {
    let remedy = Remedy::new("configure afresh, and give your -D options again");
    let Some(cache) = cache else {
        return Remedy::new(
            "configure afresh: cmake --fresh, or remove CMakeCache.txt and CMakeFiles from the build directory",
        );
    };
    let directory = cache.directory.quoted();
    let remove = format!("rm -rf {directory}/CMakeCache.txt {directory}/CMakeFiles");
    remedy.command(match &cache.source {
        Some(source) if is_at_least(&cache.version, "3.24") => {
            format!("cmake --fresh -S {} -B {directory}", source.quoted())
        }
        Some(source) => format!("{remove} && cmake -S {} -B {directory}", source.quoted()),
        None => remove,
    })
}

impl Fault for Stale<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let of_entry = |cache: &CMakeCache, entry: &CacheEntry, rest: &str| {
            let file = cache.directory.join("CMakeCache.txt");
            Description::new(&file, format!("{file} still names {}, {rest}", entry.value))
                .because(format!("{} is {}, from an earlier configuration", entry.name, entry.value), &file)
        };
        let description = match *self {
            Stale::Reported(symptom) => {
                let old = symptom.field(field::OLD).map(|old| format!(": {old}")).unwrap_or_default();
                let what = symptom.field(field::WHAT).unwrap_or_default();
                let (file, remedy) = match (symptom.field(field::BY), cmake_cache(case)) {
                    (Some("configure"), _) => {
                        ("config.cache", Remedy::new("remove that cache").command("rm config.cache"))
                    }
                    (Some("Meson"), _) => ("the build directory", Remedy::new("set it up afresh: meson setup --wipe")),
                    // Only the command knows the new generator or source.
                    (_, Some(cache)) if what == "generator" || what == "source directory" => {
                        ("CMakeCache.txt", afresh(Some(&CMakeCache { source: None, ..cache.clone() })))
                    }
                    (_, cache) => ("CMakeCache.txt", afresh(cache)),
                };
                Description::new(file, format!("{file} was made for another {what}{old}")).remedy(remedy)
            }
            Stale::Suspected(symptom) => {
                let path = symptom.field(field::TOOL).or(symptom.field(field::PATH)).unwrap_or("a compiler");
                let names = certainty.pick("still names", "may still name");
                Description::new("CMakeCache.txt", format!("CMakeCache.txt {names} {path}, which is gone"))
                    .remedy(afresh(None))
            }
            Stale::Gone(cache, entry) => {
                let gone = cache
                    .entries
                    .iter()
                    .filter(|it| it.is_gone)
                    .map(|it| format!(" -U {}", Text::new(&it.name).quoted()));
                let line = format!("cmake{} {}", String::from_iter(gone), cache.directory.quoted());
                let is_of_cmake = cache.entries.iter().any(|it| it.is_gone && it.name.starts_with("CMAKE_"));
                of_entry(cache, entry, "which is gone")
                    .remedy((!is_of_cmake).then(|| Remedy::new("let CMake look again for what is gone").command(line)))
                    .remedy(afresh(Some(cache)))
            }
            Stale::Superseded(cache, entry, ref chosen, via) => {
                of_entry(cache, entry, &format!("though {via} now leads to {chosen}")).remedy(afresh(Some(cache)))
            }
        };
        description
            .avoid("make clean, another module or a new value of CC leaves the cache as it is")
            .verify_command("grep -r '_COMPILER:' --include=CMakeCache.txt .")
    }
}
