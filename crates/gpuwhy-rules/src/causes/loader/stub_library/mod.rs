use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Candidate, Object, RealPath, Reason, StrayCopies, StubSign, Who};
use gpuwhy_model::{Confidence, End, Level, Process, Text};

use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::speaks_of_devices;
use crate::lead::{Fit, Lead, Leads};
use crate::support::loading::{How, attempts, dlopen, surveyed, suspects};
use crate::support::search_path::{prefer, without_entry};
use crate::support::tie::{Mishap, Strength, tie};

pub const CAUSE: Cause = Cause::new("stub-library", include_str!("page.md"), rule).checked_by(check).beats(&[
    "library-shadowed",
    "library-too-old",
    "abi-mismatch",
    "driver-too-old",
    "driver-not-loaded",
    "device-not-in-container",
]);

const AVOID: &str = "linking libcuda.so.1 to the stub lets a program start, but never reach a GPU";
const OF_THE_DRIVER: [&str; 2] = ["libcuda.so", "libnvidia-ml.so"];

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let kinds = [kind::STUB_LOADED, kind::CUDA_DRIVER_INSUFFICIENT, kind::NO_CUDA_DRIVER];
    let complains = kinds.iter().any(|kind| case.has(*kind));
    let mut real = None;
    for process in suspects(case) {
        let who = process.who();
        for object in loaded(case, process, complains) {
            let Some(path) = object.path() else { continue };
            let said = case.symptoms(kind::STUB_LOADED).filter_map(|symptom| symptom.field(field::LIBRARY));
            let confessed = said.into_iter().any(|library| object.name.name().starts_with(&format!("{library}.")));
            let Some(sign) = sign(case, who, path).or(confessed.then(|| "it said so itself".into())) else {
                real = Some(path);
                continue;
            };
            let step = process.libraries.iter().find(|library| library.path == *path).map(|library| library.step);
            let tie = tie(case, Mishap { process, step, words: &[object.name.name().into()], kinds: &kinds });
            let has_number =
                case.evidence.output.tail.last().is_some_and(|line| {
                    line.text.split(|c: char| !c.is_ascii_alphanumeric()).next_back() == Some("34")
                });
            let is_about_it =
                tie.said.is_some() || speaks_of_devices(case) || has_number || process.end == Some(End::Exit(34));
            let most = if is_about_it { Strength::Firm } else { Strength::Loose };
            leads.add(tie.at_most(most).apply(finding(case, who, object, sign)));
        }
    }
    match real.filter(|_| !case.has(kind::STUB_LOADED)) {
        _ if !leads.is_empty() => {}
        Some(path) if complains => leads.rule_out(format!("{path} is no stub")),
        _ => from_message(case, leads),
    }
}

fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for object in surveyed(case).iter().flat_map(|attempt| &attempt.load.objects) {
        if let Some(sign) = object.path().filter(|path| may_be_stub(path)).and_then(|p| sign(case, Who::Shell, p)) {
            leads.add(finding(case, Who::Shell, object, sign).critical());
        }
    }
}

fn may_be_stub(path: &Text) -> bool {
    is_in_stubs(path) || OF_THE_DRIVER.iter().any(|name| path.name().starts_with(name))
}

fn is_in_stubs(path: &Text) -> bool {
    path.dir().tidy().name() == "stubs"
}

/// The libraries of a process that could be stubs, as the loader came to choose them.
fn loaded<'a>(case: &Case<'a>, process: &'a Process, complains: bool) -> Vec<&'a Object> {
    let mut names: Vec<Text> = match case.level() >= Level::Calls {
        true => {
            let seen =
                process.libraries.iter().filter(|library| may_be_stub(&library.path) || is_in_stubs(&library.file));
            seen.map(|library| library.path.clone()).collect()
        }
        false => process.code().filter(|file| may_be_stub(file)).cloned().collect(),
    };
    if case.level() < Level::Calls && complains {
        names.insert(0, "libcuda.so.1".into());
    }
    let tried = attempts(case, process).into_iter().filter(|attempt| matches!(attempt.how, How::Start));
    let linked =
        tried.flat_map(|attempt| &attempt.load.objects).filter(|object| object.path().is_some_and(may_be_stub));
    let mut found: Vec<&Object> = linked.collect();
    for name in names.iter().take(4) {
        let first = |library| dlopen(case, process, library)?.objects.first();
        let is_it = |object: &&Object| object.path() == Some(name) || !name.path().is_absolute();
        let object = first(Text::new(&*name.name())).filter(is_it).or_else(|| first(name.clone()));
        let is_new = |object: &&Object| found.iter().all(|known| known.path() != object.path());
        found.extend(object.filter(is_new));
    }
    found
}

/// What shows that a file is a stub.
fn sign(case: &Case, who: Who, path: &Text) -> Option<String> {
    let by_contents = case.ask(StubSign { who, path: path.clone() })?.clone();
    let real = case.ask(RealPath { who, path: path.clone() })?;
    // Test suites have directories of that name too.
    let is_a_vendors = ["libcu", "libnv", "libnpp"].iter().any(|family| path.name().starts_with(family));
    by_contents.or((is_a_vendors && is_in_stubs(real)).then(|| format!("it is {real}, among the stubs")))
}

fn finding<'a>(case: &Case<'a>, who: Who, object: &Object, sign: String) -> Lead<'a> {
    let Candidate { path, reason } = object.chosen.as_ref().expect("its sign was read from its path");
    let name = Text::new(&*object.name.name());
    let lead =
        Lead::new(Confidence::Observed, path, format!("{path} is only a stub for linking, and is loaded as {name}"))
            .because(format!("the loader takes it through {reason}"), "loader simulation")
            .because(sign, path);
    let is_real = |copy: &&Text| case.ask(StubSign { who, path: (*copy).clone() }) == Some(&None) && !is_in_stubs(copy);
    let mut losers = object.losers.iter().filter(|loser| loser.unfit.is_none()).map(|loser| &loser.copy.path);
    let stray = || {
        let strays = case.ask(StrayCopies { who, name: name.clone(), near: vec![path.clone()] })?;
        strays.copies.iter().chain(&strays.unlinked).find(is_real)
    };
    let lead = match (losers.find(is_real).or_else(stray), reason) {
        (Some(real), _) => prefer(case, who, lead.because(format!("the real one is {real}"), real), object, real),
        (None, Reason::LibraryPath { entry }) => lead
            .fix("take it off the run-time path", without_entry(case, who, "LD_LIBRARY_PATH", entry))
            .advise(format!("then run where the driver is installed: no real {name} was found here")),
        (None, _) => lead.advise(format!("run where the driver is installed: no real {name} was found here")),
    };
    let lead = match reason {
        Reason::Rpath { of } | Reason::Runpath { of } => {
            lead.advise(format!("link {of} with -L for the stubs, and no -rpath"))
        }
        Reason::Cache => lead.ask_admin(format!("remove that copy, or take {} out of /etc/ld.so.conf.d", path.dir())),
        _ => lead,
    };
    lead.avoid(AVOID).settle(format!("gpuwhy libs {}", name.quoted()))
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let resolved = case.symptom(kind::STUB_RESOLVED);
    let on_path = case.symptom(kind::STUBS_ON_PATH);
    // Stubs older than error 34 make the runtime call the driver too old.
    let insufficient = match (resolved, on_path) {
        (Some(_), _) => Fit::Settles,
        (None, Some(_)) => Fit::Usual,
        (None, None) => Fit::Rare,
    };
    let fits = [
        (kind::STUB_LOADED, Fit::Settles),
        (kind::CUDA_DRIVER_INSUFFICIENT, insufficient),
        (kind::STUB_RESOLVED, Fit::Usual),
        (kind::STUBS_ON_PATH, Fit::Rare),
    ];
    let Some(clue) = case.clue(&fits) else { return };

    let path = case.symptoms(kind::STUB_LOADED).chain(resolved).find_map(|line| line.field(field::PATH));
    let library = path.or(clue.symptom.field(field::LIBRARY)).unwrap_or("libcuda");
    let verb = if clue.fit == Fit::Settles { "is" } else { "may be" };
    let others = resolved.into_iter().chain(on_path).filter(|line| line.line != clue.symptom.line);
    let without =
        "export LD_LIBRARY_PATH=\"$(printf %s \"$LD_LIBRARY_PATH\" | tr : '\\n' | grep -v /stubs | paste -sd:)\"";
    let lead = Lead::from_clue(
        clue,
        library,
        format!("the {library} that was loaded {verb} the toolkit's stub for linking"),
    )
    .citing(others.collect::<Vec<_>>())
    .fix("take the stubs directory off the run-time path", without)
    .advise(
        "if it is not there, look for it in the program's RPATH and in /etc/ld.so.conf.d, and for copies of the stub",
    )
    .avoid(AVOID)
    .settle(format!("LD_DEBUG=libs {} 2>&1 | grep -E 'init: .*(libcuda|libnvidia-ml)'", case.command()));
    leads.add(lead);
}
