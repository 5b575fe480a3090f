use gpuwhy_model::facts::Api;
use gpuwhy_model::{Change, End, Level, Process, signal};

use crate::engine::prelude::*;
use crate::support::loading::{How, attempts, driver_loads, surveyed, suspects};
use crate::support::search_path::{link_first, owned, preload, stop_preloading};

pub const CAUSE: Cause = Cause::new(CauseId::DuplicateRuntime, rule).checked_by(check);

/// Runtimes that a process can hold only once, each with the names that its libraries start with.
const FAMILIES: [(&str, &[&str]); 5] = [
    ("OpenMP", &["libgomp", "libiomp5", "libomp.", "libomp-"]),
    ("LLVM", &["libLLVM-", "libLLVM."]),
    ("MPI", &["libmpi.", "libmpich.", "libmpi-"]),
    ("HIP", &["libamdhip64"]),
    ("HSA", &["libhsa-runtime64"]),
];

/// Two files of one runtime, in the order of loading.
struct Pair<'a> {
    runtime: String,
    copies: [&'a Text; 2],
}

/// What a library says when it finds its state already set up.
const TWICE: Topic = Topic::new(&[
    "already initiali*",
    "already registered",
    "more than once",
    "multiple copies",
    "two copies",
    "twice",
]);

enum Duplicate<'f, 'a> {
    Loaded {
        pair: &'f Pair<'a>,
        process: Option<&'a Process>,
    },
    /// With the lines of a listing that show both.
    Reported {
        runtime: &'a str,
        listed: Vec<&'a Symptom>,
    },
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let kinds = [kind::RUNTIME_LOADED_TWICE, kind::REGISTERED_TWICE];
    let said = kinds.into_iter().find_map(|kind| case.symptom(kind));
    for process in suspects(case) {
        let files = files_of(case, process);
        let mut pairs = pairs(&files);
        let is_meant = |pair: &Pair| said.is_some_and(|said| said.field(field::RUNTIME) == Some(&pair.runtime));
        let is_meant_here = pairs.iter().any(is_meant);
        let complains = said.is_some() || case.ending.is_about(TWICE);
        let is_new = |pair: &Pair| pairs.iter().all(|known| known.copies != pair.copies);
        pairs.extend(namesakes(&files).filter(|pair| complains && !is_meant_here && is_new(pair)));
        for pair in pairs {
            let words = pair.copies.map(|copy| copy.name().into_owned());
            let is_told = is_meant(&pair) || (complains && !is_meant_here && !is_a_family(&pair, said));

            let within = [process.ended_by.as_ref(), process.fault.as_ref().and_then(|fault| fault.running.as_ref())];
            let stem = |name: &str| name.split(".so").next().unwrap_or_default().to_owned();
            let ended_there =
                within.iter().flatten().any(|file| words.iter().any(|word| stem(word) == stem(&file.name())));
            let crashed = matches!(process.end, Some(End::Signal(signal::SEGV | signal::ABRT)));
            // Many programs live with two copies, so their being there is not enough.
            let answer = if is_meant(&pair) {
                Answer::Observed
            } else if is_told || (ended_there && pair.runtime == "MPI") {
                Answer::Confirms
            } else if ended_there || (crashed && pair.runtime != "OpenMP") {
                Answer::Suggests
            } else {
                continue;
            };
            let hypothesis = Hypothesis::in_process(process).answer(answer);
            let hypothesis = if is_told { hypothesis.leading_to(&kinds).about(TWICE) } else { hypothesis };
            hypotheses.propose(hypothesis, &Duplicate::Loaded { pair: &pair, process: Some(process) });
        }
    }
    from_message(case, hypotheses);
}

fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let mapped = case.evidence.survey.iter().map(|survey| survey.mapped.iter().collect());
    let loads =
        surveyed(case).into_iter().map(|attempt| attempt.load.objects.iter().filter_map(|o| o.path()).collect());
    for files in mapped.chain(loads).collect::<Vec<Vec<&Text>>>() {
        // Distributions give each LLVM its own symbol versions, so that two can be loaded.
        for pair in pairs(&files).iter().filter(|pair| pair.runtime != "LLVM") {
            hypotheses.warn(Answer::Observed, &Duplicate::Loaded { pair, process: None });
        }
    }
}

/// A stranger's pair is not what a message about one named runtime means.
fn is_a_family(pair: &Pair, said: Option<&Symptom>) -> bool {
    said.is_some() && FAMILIES.iter().any(|(runtime, _)| *runtime == pair.runtime)
}

fn files_of<'a>(case: &Case<'a>, process: &'a Process) -> Vec<&'a Text> {
    match case.level() {
        Level::Plain => {
            let certain = attempts(case, process).into_iter().filter(|attempt| !matches!(attempt.how, How::Dlopen));
            certain.flat_map(|attempt| &attempt.load.objects).filter_map(|object| object.path()).collect()
        }
        _ if process.libraries.is_empty() => process.code().collect(),
        _ => {
            let stayed = |file| process.mapped_at_end.as_ref().is_none_or(|mapped| mapped.contains(file));
            process.libraries.iter().filter(|library| stayed(&library.file)).map(|library| &library.path).collect()
        }
    }
}

fn pairs<'a>(files: &[&'a Text]) -> Vec<Pair<'a>> {
    let pair = |(runtime, names): &(&str, &[&str])| {
        let is_of_it =
            |file: &&Text| names.iter().any(|name| file.name().starts_with(name)) && !file.name().contains("plugin");
        let mut copies = files.iter().copied().filter(is_of_it);
        let first = copies.next()?;
        Some(Pair { runtime: (*runtime).into(), copies: [first, copies.find(|other| *other != first)?] })
    };
    FAMILIES.iter().filter_map(pair).collect()
}

/// The last library of which there are two versions or copies, whatever it is.
fn namesakes<'a>(files: &[&'a Text]) -> Option<Pair<'a>> {
    let stem = |file: &Text| Some(file.name().strip_prefix("lib")?.split(['.', '-']).next()?.to_owned());
    let is_version = |file: &Text| {
        file.name().split_once('-').is_none_or(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let files: Vec<(String, &Text)> =
        files.iter().filter(|f| is_version(f)).filter_map(|f| Some((stem(f)?, *f))).collect();
    files.iter().enumerate().rev().find_map(|(index, (stem, second))| {
        let (_, first) = files[..index].iter().find(|(other, first)| other == stem && first != second)?;
        Some(Pair { runtime: format!("lib{stem}"), copies: [first, second] })
    })
}

fn of_pair(case: &Case, who: Who, process: Option<&Process>, pair: &Pair) -> Description {
    let Pair { runtime, copies: [first, second] } = pair;
    let headline = format!("two copies of {runtime} are in one process: {first} and {second}");
    let mut description = Description::new(runtime, headline)
        .because(format!("the first is {}", owned(case, who, first)), first)
        .because(format!("the second is {}", owned(case, who, second)), second);
    description = description.remedy(case.remedy_by(
        who,
        "stop preloading one",
        pair.copies.iter().find_map(|copy| stop_preloading(case, who, copy)),
    ));
    // Each of two drivers may bring its own.
    let drivers = process.filter(|_| runtime == "LLVM").map(|p| driver_loads(case, who, Some(&p.program), Api::OpenCl));
    for copy in pair.copies {
        let mut drivers = drivers.iter().flatten();
        if let Some((driver, _)) = drivers.find(|(_, load)| load.objects.iter().any(|o| o.path() == Some(copy))) {
            let only = [Change::set("OCL_ICD_VENDORS", &driver.registered_in)];
            description =
                description.remedy(case.remedy_by(who, format!("use only the driver {}", driver.library), only));
        }
    }
    // Intel's and LLVM's OpenMP also serve programs built for GNU's, and one copy of a soname serves all its users.
    let [kept, other] = if first.name().starts_with("libgomp") { [second, first] } else { [first, second] };
    if runtime == "OpenMP" || first.name() == second.name() {
        let link = link_first(case, who, other, kept).filter(|_| first.name() != second.name());
        description = description.remedy(case.remedy_by(who, format!("let {} serve for both", kept.name()), link));
        description = description.remedy(case.remedy_by(
            who,
            format!("load {} first, in this job only", kept.name()),
            preload(kept),
        ));
    }
    description
}

impl Fault for Duplicate<'_, '_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let (mut description, who, runtime) = match *self {
            Duplicate::Loaded { pair, process } => {
                let who = process.map_or(Who::Shell, Process::who);
                (of_pair(case, who, process, pair), who, &*pair.runtime)
            }
            Duplicate::Reported { runtime, ref listed } => {
                let headline =
                    format!("two copies of {runtime} {} in one process", certainty.pick("are", "seem to be"));
                (Description::new(runtime, headline).citing(listed.iter().copied()), Who::Shell, runtime)
            }
        };
        if case.symptoms(kind::RUNTIME_LOADED_TWICE).any(|said| said.field(field::SECOND) == Some("libgomp")) {
            let gnu = [Change::set("MKL_THREADING_LAYER", "GNU")];
            description = description.remedy(case.remedy_by(who, "make MKL use GNU's runtime too", gnu));
        } else if runtime == "OpenMP" {
            description =
                description.avoid("KMP_DUPLICATE_LIB_OK=TRUE hides the check, and results can then be silently wrong");
        } else if runtime == "LLVM" {
            description = description
                .remedy(Remedy::new("if two OpenCL drivers bring it, name only one's vendor file in OCL_ICD_VENDORS"));
        }
        let show = format!("LD_DEBUG=files {} 2>&1 | grep 'needed by'", case.command());
        let list = Remedy::new("list what is loaded, to find both copies").command(&show);
        description
            .remedy(Remedy::new("take the packages that bring it from one source, so that they share one copy"))
            .remedy(matches!(self, Duplicate::Reported { .. }).then_some(list))
            .verify_command(show)
    }
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let said = case.best_match(&[(kind::RUNTIME_LOADED_TWICE, NearlyAlways), (kind::REGISTERED_TWICE, Usual)]);
    let listed = listed_twice(case);
    let by_listing = listed.map(|(_, [_, symptom])| Match::new(symptom, Usual));
    let Some(found) = case.best(said.into_iter().chain(by_listing)) else { return };

    let runtime = found.symptom.field(field::RUNTIME).or(listed.map(|(runtime, _)| runtime)).unwrap_or("a runtime");

    let copies = listed.into_iter().filter(|(family, _)| *family == runtime).flat_map(|(_, copies)| copies);
    hypotheses.propose(found, &Duplicate::Reported { runtime, listed: copies.collect() });
}

/// Two libraries of one family in one listing by ldd.
fn listed_twice<'a>(case: &Case<'a>) -> Option<(&'static str, [&'a Symptom; 2])> {
    FAMILIES.iter().find_map(|&(runtime, names)| {
        let of_family =
            |line: &&Symptom| line.field(field::LIBRARY).is_some_and(|l| names.iter().any(|n| l.starts_with(n)));
        let first = case.symptoms(kind::RESOLVED_LIBRARY).find(of_family)?;
        let mut others = case.near(kind::RESOLVED_LIBRARY, first).filter(of_family);
        Some((runtime, [first, others.find(|other| other.field(field::LIBRARY) != first.field(field::LIBRARY))?]))
    })
}
