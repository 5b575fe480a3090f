use gpuwhy_model::facts::Whereabouts;
use gpuwhy_model::{Change, Role};

use super::configuration::{cmake_cache, forgetting, is_in_arguments};
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::BuildFlagsInvalid, rule)
    .beats(&[CauseId::LinkLibraryMissing])
    .leads_to(&[kind::COMPILER_TEST_FAILED]);

/// Options of other compilers, whose they are, and what GCC has in their place. A final `*` stands for any ending.
const FOREIGN: [(&str, &str, &str); 9] = [
    ("-qopenmp -fiopenmp", "Intel's compilers", "-fopenmp"),
    ("-xHost -xHOST", "Intel's compilers", "-march=native"),
    ("-ipo", "Intel's compilers", "-flto"),
    ("-r8", "Intel's and NVIDIA's compilers", "-fdefault-real-8"),
    ("-traceback", "Intel's compilers", "-fbacktrace"),
    (
        "-xCORE* -xAVX* -xSSE* -axCORE* -qopt* -qmkl* -mkl* -fp-model* -no-prec* -diag-* -assume -heap-arrays \
            -ftz -fpe0",
        "Intel's compilers",
        "",
    ),
    ("-mp", "NVIDIA's compilers", "-fopenmp"),
    ("-Minfo* -Mfree* -Mpreprocess -acc -gpu=* -tp=*", "NVIDIA's compilers", ""),
    ("-stdlib=* -Qunused-arguments -fcolor-diagnostics -Weverything", "Clang", ""),
];
/// Options that come with a compiler's releases.
const BY_RELEASE: [&str; 5] = ["-std=", "-march=", "-mtune=", "-mcpu=", "-fallow-"];

struct Invalid<'a> {
    flag: Option<String>,
    /// The variables that hold it, for the process that first had them so.
    holders: Option<(Who, Vec<(String, &'a Text)>)>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let test_failed = case.best_match(&[(kind::COMPILER_TEST_FAILED, Usual)]);
    let grade = |symptom: &'a Symptom| {
        // Those are options of a later assembler, linker or nvcc, and have causes of their own.
        let is_known = [kind::BINUTILS_PUZZLED, kind::TOOLKIT_DIFFERS].iter().any(|it| case.is_also(*it, symptom));
        flag_of(symptom).filter(|_| !is_known)?;
        Some(Usual.raised_if(suits_another_compiler(symptom) || test_failed.is_some()))
    };
    if let Some(found) = case.best_graded(kind::FLAG_REJECTED, grade) {
        let flag = flag_of(found.symptom);
        hypotheses.propose(found, &Invalid { flag: flag.clone(), holders: None });
        hypotheses.consult(Hypothesis::from(found).only_as_cause(), || flag.and_then(|it| held(case, it)).into());
    } else if let Some(found) = test_failed {
        let library = case.best_match(&[(kind::LINK_LIBRARY_NOT_FOUND, NearlyAlways)]);
        if let Some((found, name)) = library.and_then(|it| Some((it, it.symptom.field(field::LIBRARY)?))) {
            let is_nowhere = |option: &String| {
                case.ask(Whereabouts { who: Who::Shell, name: option.clone() })
                    .is_some_and(|it| it.installed.is_empty())
            };
            hypotheses
                .consult(found, || Some(format!("-l{name}")).filter(is_nowhere).and_then(|it| held(case, it)).into());
        } else if case.ending.symptoms.iter().all(|it| it.role != Role::Error) {
            hypotheses.propose(found, &Invalid { flag: None, holders: None });
        }
    }
}

/// Whether a rejected option is known as another compiler's or a later release's, and so is no typo.
pub fn suits_another_compiler(symptom: &Symptom) -> bool {
    flag_of(symptom).is_some_and(|flag| foreign(&flag).is_some() || BY_RELEASE.iter().any(|it| flag.starts_with(it)))
}

fn flag_of(symptom: &Symptom) -> Option<String> {
    let flag = [field::FLAG, field::VALUE].map(|it| symptom.field(it).unwrap_or_default());
    let gap = if flag[0].starts_with("-m") && !flag[0].contains('=') && !flag[1].is_empty() { "=" } else { "" };
    Some(flag.join(gap)).filter(|flag| !flag.is_empty())
}

fn foreign(flag: &str) -> Option<(&'static str, &'static str)> {
    FOREIGN.iter().find(|row| crate::support::packages::lists(row.0, flag)).map(|row| (row.1, row.2))
}

/// Also inside `-Wl,`, and as the value of an option.
fn is_flag(word: &str, flag: &str) -> bool {
    word == flag || word.split([',', '=']).skip(1).any(|part| part == flag)
}

fn held<'a>(case: &Case<'a>, flag: String) -> Option<Invalid<'a>> {
    let holds = |(name, value): &'a (Text, Text)| {
        let is_of_options =
            name.lossy().ends_with("FLAGS") || ["LIBS", "LDLIBS", "CC", "CXX", "FC"].iter().any(|it| name == it);
        let has_it = value.lossy().split_whitespace().any(|word| is_flag(word, &flag));
        (is_of_options && has_it && *name != "MAKEFLAGS").then(|| (name.to_string(), value))
    };
    let of = |who| Some((who, Vec::from_iter(case.evidence.context(who)?.environment.0.iter().filter_map(holds))));
    let inner = case.processes().iter().rev().filter(|process| process.failed()).map(|process| process.who());
    let (who, variables) = [Who::Shell].into_iter().chain(inner).filter_map(of).find(|it| !it.1.is_empty())?;
    // make passes on what a Makefile assigns to a variable of the environment.
    let parent = case.evidence.process(who).and_then(|it| case.evidence.process(Who::Process(it.parent?)));
    let is_makes = parent.is_some_and(|parent| ["make", "gmake"].contains(&&*parent.name()));
    (!is_makes).then_some(Invalid { flag: Some(flag), holders: Some((who, variables)) })
}

impl Fault for Invalid<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let look = "env | grep -E '^(\\w*FLAGS|LIBS|CC|CXX|FC)='";
        let Some(flag) = &self.flag else {
            return Description::new("flags", "the compiler may reject an option in CFLAGS, LDFLAGS or their like")
                .remedy(Remedy::new(
                    "read the reason in config.log, or in the log that the build names, and correct that variable",
                ))
                .verify_command(format!("grep -B6 -m1 'failed program was' config.log; {look}"));
        };
        let (whose, instead) =
            foreign(flag).map(|(whose, instead)| (format!(", an option of {whose}"), instead)).unwrap_or_default();
        let is_rejected_by_gcc = case.symptoms(kind::FLAG_REJECTED).any(|it| it.line.text.contains("recognized"));
        let instead = Some(instead).filter(|it| !it.is_empty() && is_rejected_by_gcc);
        let edit = instead.map_or_else(|| format!("take {flag} out"), |it| format!("put {it} in the place of {flag}"));
        let names = self.holders.iter().flat_map(|(_, variables)| variables).map(|it| &*it.0);
        let headline = match Vec::from_iter(names).join(" and ") {
            names if names.is_empty() => format!("the compiler does not accept {flag}{whose}"),
            names if !case.has(kind::FLAG_REJECTED) => {
                format!("{names} has {flag}, and the linker finds no such library")
            }
            names => format!("the compiler does not accept {flag}{whose}, which comes from {names}"),
        };
        let mut description = Description::new(flag, headline);
        let cache = cmake_cache(case);
        let mut entries = cache.iter().flat_map(|cache| &cache.entries);
        let cached = entries.find(|entry| entry.value.lossy().split_whitespace().any(|word| is_flag(word, flag)));
        let corrected = |value: &Text| {
            let value = value.lossy();
            let mut words = Vec::new();
            let mut old = value.split_whitespace();
            while let Some(word) = old.next() {
                words.extend(if is_flag(word, flag) { instead } else { Some(word) });
                // These take the next word.
                if word == flag && ["-fp-model", "-assume"].contains(&word) {
                    old.next();
                }
            }
            words.join(" ")
        };
        let is_typed = is_in_arguments(case, |word| word.contains(&**flag));
        if let Some((who, variables)) = &self.holders {
            description = description.stating(
                variables.iter().map(|(name, value)| Statement::new(format!("{name} is {value}"), "environment")),
            );
            let change = |(name, value): &(String, &Text)| match corrected(value) {
                value if value.is_empty() => Change::unset(name),
                value => Change::set(name, value),
            };
            let remedy = case.remedy_by(*who, &edit, variables.iter().map(change)).filter(|_| !is_typed);
            description =
                description.remedy(if cached.is_some() { forgetting(case, "CMAKE_*_FLAGS", remedy) } else { remedy });
        } else if let Some((cache, entry)) = cache.zip(cached).filter(|_| !is_typed) {
            let option = Text::new(format!("-D{}={}", entry.name, corrected(&entry.value))).quoted();
            description = description
                .because(format!("{} is {}", entry.name, entry.value), cache.directory.join("CMakeCache.txt"))
                .remedy(
                    Remedy::new(format!("{edit}, in CMake's cache"))
                        .command(format!("cmake {option} {}", cache.directory.quoted())),
                );
        }
        if description.remedies.is_empty() {
            let place = if is_typed { "the command" } else { "the variable or build file that has it" };
            description = description.remedy(Remedy::new(format!("{edit}, in {place}")));
        }
        let other = match foreign(flag) {
            Some((whose, _)) => Some(format!("or build with {whose}")),
            None => BY_RELEASE
                .iter()
                .any(|it| flag.starts_with(it))
                .then(|| "or build with a later compiler, which knows it".into()),
        };
        description
            .remedy(other.map(Remedy::new))
            .avoid("installing the same compiler again changes nothing")
            .verify_command(format!("{look}; grep -rnF -e {} .", Text::new(flag).quoted()))
    }
}
