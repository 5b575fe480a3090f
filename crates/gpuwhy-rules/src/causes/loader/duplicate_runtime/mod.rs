use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Api, Who};
use gpuwhy_model::{Change, Confidence, End, Level, Process, Symptom, Text, signal};

use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::{near, strongest};
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::loading::{How, attempts, driver_loads, surveyed, suspects};
use crate::support::search_path::{link_first, owned, preload, stop_preloading};
use crate::support::tie::{Mishap, Strength, tie};

pub const CAUSE: Cause = Cause::new("duplicate-runtime", include_str!("page.md"), rule).checked_by(check);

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

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let kinds = [kind::RUNTIME_LOADED_TWICE, kind::REGISTERED_TWICE];
    let said = kinds.into_iter().find_map(|kind| case.symptom(kind));
    for process in suspects(case) {
        let files = files_of(case, process);
        let mut pairs = pairs(&files);
        let is_meant = |pair: &Pair| said.is_some_and(|said| said.field(field::RUNTIME) == Some(&pair.runtime));
        let is_meant_here = pairs.iter().any(is_meant);
        let complains =
            said.is_some() || case.evidence.output.tail.iter().rev().take(4).any(|line| speaks_of_two(&line.text));
        let is_new = |pair: &Pair| pairs.iter().all(|known| known.copies != pair.copies);
        pairs.extend(namesakes(&files).filter(|pair| complains && !is_meant_here && is_new(pair)));
        for pair in pairs {
            let words = pair.copies.map(|copy| copy.name().into_owned());
            let is_told = is_meant(&pair) || (complains && !is_meant_here && !is_a_family(&pair, said));
            let tie = tie(case, Mishap { process, step: None, words: &[], kinds: if is_told { &kinds } else { &[] } });
            let within = [process.ended_by.as_ref(), process.fault.as_ref().and_then(|fault| fault.running.as_ref())];
            let stem = |name: &str| name.split(".so").next().unwrap_or_default().to_owned();
            let ended_there =
                within.iter().flatten().any(|file| words.iter().any(|word| stem(word) == stem(&file.name())));
            let crashed = matches!(process.end, Some(End::Signal(signal::SEGV | signal::ABRT)));
            // Many programs live with two copies, so their being there is not enough.
            let most = match () {
                _ if is_meant(&pair) => Strength::Firm,
                _ if is_told || (ended_there && pair.runtime == "MPI") => Strength::Close,
                _ if ended_there || (crashed && pair.runtime != "OpenMP") => Strength::Loose,
                _ => continue,
            };
            let lead = finding(case, process.who(), Some(process), &pair);
            leads.add(tie.at_most(most).apply(lead));
        }
    }
    if leads.is_empty() {
        from_message(case, leads);
    }
}

fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let mapped = case.evidence.survey.iter().map(|survey| survey.mapped.iter().collect());
    let loads =
        surveyed(case).into_iter().map(|attempt| attempt.load.objects.iter().filter_map(|o| o.path()).collect());
    for files in mapped.chain(loads).collect::<Vec<Vec<&Text>>>() {
        // Distributions give each LLVM its own symbol versions, so that two can be loaded.
        for pair in pairs(&files).iter().filter(|pair| pair.runtime != "LLVM") {
            leads.add(finding(case, Who::Shell, None, pair));
        }
    }
}

/// A stranger's pair is not what a message about one named runtime means.
fn is_a_family(pair: &Pair, said: Option<&Symptom>) -> bool {
    said.is_some() && FAMILIES.iter().any(|(runtime, _)| *runtime == pair.runtime)
}

fn speaks_of_two(line: &str) -> bool {
    let phrases =
        ["already initiali", "already registered", "more than once", "multiple copies", "two copies", "twice"];
    phrases.iter().any(|phrase| line.to_lowercase().contains(phrase))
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

fn finding<'a>(case: &Case<'a>, who: Who, process: Option<&Process>, pair: &Pair) -> Lead<'a> {
    let Pair { runtime, copies: [first, second] } = pair;
    let headline = format!("two copies of {runtime} are in one process: {first} and {second}");
    let mut lead = Lead::new(Confidence::Observed, runtime, headline)
        .because(format!("the first is {}", owned(case, who, first)), first)
        .because(format!("the second is {}", owned(case, who, second)), second);
    lead = lead.cure(
        case,
        who,
        "stop preloading one",
        pair.copies.iter().find_map(|copy| stop_preloading(case, who, copy)),
    );
    // Each of two drivers may bring its own.
    let drivers = process.filter(|_| runtime == "LLVM").map(|p| driver_loads(case, who, Some(&p.program), Api::OpenCl));
    for copy in pair.copies {
        let mut drivers = drivers.iter().flatten();
        if let Some((driver, _)) = drivers.find(|(_, load)| load.objects.iter().any(|o| o.path() == Some(copy))) {
            let only = [Change::set("OCL_ICD_VENDORS", &driver.registered_in)];
            lead = lead.cure(case, who, format!("use only the driver {}", driver.library), only);
        }
    }
    // Intel's and LLVM's OpenMP also serve programs built for GNU's, and one copy of a soname serves all its users.
    let [kept, other] = if first.name().starts_with("libgomp") { [second, first] } else { [first, second] };
    if runtime == "OpenMP" || first.name() == second.name() {
        let link = link_first(case, who, other, kept).filter(|_| first.name() != second.name());
        lead = lead.cure(case, who, format!("let {} serve for both", kept.name()), link);
        lead = lead.cure(case, who, format!("load {} first, in this job only", kept.name()), preload(kept));
    }
    hints(case, who, lead, runtime)
        .advise("take the packages that bring it from one source, so that they share one copy")
        .settle(format!("LD_DEBUG=files {} 2>&1 | grep 'needed by'", case.command()))
}

fn hints<'a>(case: &Case<'a>, who: Who, lead: Lead<'a>, runtime: &str) -> Lead<'a> {
    match runtime {
        _ if case.symptoms(kind::RUNTIME_LOADED_TWICE).any(|said| said.field(field::SECOND) == Some("libgomp")) => {
            lead.cure(case, who, "make MKL use GNU's runtime too", [Change::set("MKL_THREADING_LAYER", "GNU")])
        }
        "OpenMP" => lead.avoid("KMP_DUPLICATE_LIB_OK=TRUE hides the check, and results can then be silently wrong"),
        "LLVM" => lead.advise("if two OpenCL drivers bring it, name only one's vendor file in OCL_ICD_VENDORS"),
        _ => lead,
    }
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let said = case.clue(&[(kind::RUNTIME_LOADED_TWICE, Fit::Settles), (kind::REGISTERED_TWICE, Fit::Usual)]);
    let listed = listed_twice(case);
    let by_listing = listed.map(|(_, [_, symptom])| Clue { symptom, fit: Fit::Usual });
    let Some(clue) = strongest(case, said.into_iter().chain(by_listing)) else { return };

    let runtime = clue.symptom.field(field::RUNTIME).or(listed.map(|(runtime, _)| runtime)).unwrap_or("a runtime");
    let verb = if clue.fit == Fit::Settles { "are" } else { "seem to be" };
    let copies = listed.into_iter().filter(|(family, _)| *family == runtime).flat_map(|(_, copies)| copies);
    let lead = Lead::from_clue(clue, runtime, format!("two copies of {runtime} {verb} loaded into one process"))
        .citing(copies.filter(|copy| copy.line != clue.symptom.line).collect::<Vec<_>>());
    let lead = hints(case, Who::Shell, lead, runtime);
    let show = format!("LD_DEBUG=files {} 2>&1 | grep 'calling init'", case.command());
    let lead = lead.advise("take the packages that bring it from one source, so that they share one copy");
    leads.add(lead.fix("list what is loaded, to find both copies", &show).settle(show));
}

/// Two libraries of one family in one listing by ldd.
fn listed_twice<'a>(case: &Case<'a>) -> Option<(&'static str, [&'a Symptom; 2])> {
    FAMILIES.iter().find_map(|&(runtime, names)| {
        let of_family =
            |line: &&Symptom| line.field(field::LIBRARY).is_some_and(|l| names.iter().any(|n| l.starts_with(n)));
        let first = case.symptoms(kind::RESOLVED_LIBRARY).find(of_family)?;
        let mut others = near(case, kind::RESOLVED_LIBRARY, first).filter(of_family);
        Some((runtime, [first, others.find(|other| other.field(field::LIBRARY) != first.field(field::LIBRARY))?]))
    })
}
