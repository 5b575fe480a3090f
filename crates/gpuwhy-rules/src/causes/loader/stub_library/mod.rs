use gpuwhy_model::facts::{Candidate, Object, RealPath, Reason, StrayCopies, StubSign};
use gpuwhy_model::{End, Level, Process};

use crate::engine::prelude::*;
use crate::support::loading::{DEVICES, How, attempts, dlopen, surveyed, suspects};
use crate::support::search_path::{prefer, without_entry};

pub const CAUSE: Cause = Cause::new(CauseId::StubLibrary, rule).checked_by(check).beats(&[
    CauseId::LibraryShadowed,
    CauseId::LibraryTooOld,
    CauseId::AbiMismatch,
    CauseId::DriverTooOld,
    CauseId::DriverNotLoaded,
    CauseId::DeviceNotInContainer,
]);

const OF_THE_DRIVER: [&str; 2] = ["libcuda.so", "libnvidia-ml.so"];

/// `cudaErrorStubLibrary`, for a program that prints only the number.
const ITS_CODE: Topic = Topic::new(&["34"]);

enum Stub<'a> {
    /// With what shows that it is a stub.
    Loaded(Who, &'a Object, String),
    Reported(&'a Symptom),
}

impl Fault for Stub<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            Stub::Loaded(who, object, sign) => as_loaded(case, *who, object, sign).critical_if(true),
            Stub::Reported(symptom) => as_reported(case, symptom, certainty),
        };
        description.avoid("linking libcuda.so.1 to the stub lets a program start, but never reach a GPU")
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let kinds = [kind::STUB_LOADED, kind::CUDA_DRIVER_INSUFFICIENT, kind::NO_CUDA_DRIVER];
    let complains = kinds.iter().any(|kind| case.has(*kind));
    let (mut real, mut is_found) = (None, false);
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
            let need = if process.end == Some(End::Exit(34)) { Need::Required } else { Need::Probed };
            let hypothesis = Hypothesis::at_step(process, step).named_by([object.name.name()]).leading_to(&kinds);
            hypotheses.propose(hypothesis.about(DEVICES).about(ITS_CODE).need(need), &Stub::Loaded(who, object, sign));
            is_found = true;
        }
    }
    match (message(case), real.filter(|_| !is_found && !case.has(kind::STUB_LOADED))) {
        (Some(found), Some(path)) => hypotheses.refute(found, format!("{path} is no stub")),
        (Some(found), None) => hypotheses.propose(found, &Stub::Reported(found.symptom)),
        (None, _) => {}
    }
}

fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for object in surveyed(case).iter().flat_map(|attempt| &attempt.load.objects) {
        if let Some(sign) = object.path().filter(|path| may_be_stub(path)).and_then(|p| sign(case, Who::Shell, p)) {
            hypotheses.warn(Answer::Observed, &Stub::Loaded(Who::Shell, object, sign));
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

fn as_loaded(case: &Case, who: Who, object: &Object, sign: &str) -> Description {
    let Candidate { path, reason } = object.chosen.as_ref().expect("its sign was read from its path");
    let name = Text::new(&*object.name.name());
    let description = Description::new(path, format!("{path} is only a stub for linking, and is loaded as {name}"))
        .because(format!("the loader takes it through {reason}"), "loader simulation")
        .because(sign, path);
    let is_real = |copy: &&Text| case.ask(StubSign { who, path: (*copy).clone() }) == Some(&None) && !is_in_stubs(copy);
    let mut losers = object.losers.iter().filter(|loser| loser.unfit.is_none()).map(|loser| &loser.copy.path);
    let stray = || {
        let strays = case.ask(StrayCopies { who, name: name.clone(), near: vec![path.clone()] })?;
        strays.copies.iter().chain(&strays.unlinked).find(is_real)
    };
    let description = match (losers.find(is_real).or_else(stray), reason) {
        (Some(real), _) => {
            prefer(case, who, description.because(format!("the real one is {real}"), real), object, real)
        }
        (None, Reason::LibraryPath { entry }) => description
            .remedy(Remedy::new("take it off the run-time path").command(without_entry(
                case,
                who,
                "LD_LIBRARY_PATH",
                entry,
            )))
            .remedy(Remedy::new(format!("then run where the driver is installed: no real {name} was found here"))),
        (None, _) => {
            description.remedy(Remedy::new(format!("run where the driver is installed: no real {name} was found here")))
        }
    };
    let description = match reason {
        Reason::Rpath { of } | Reason::Runpath { of } => {
            description.remedy(Remedy::new(format!("link {of} with -L for the stubs, and no -rpath")))
        }
        Reason::Cache => description.remedy(
            Remedy::new(format!("remove that copy, or take {} out of /etc/ld.so.conf.d", path.dir())).needs_root(),
        ),
        _ => description,
    };
    description.verify_command(format!("gpuwhy libs {}", name.quoted()))
}

fn message<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let resolved = case.symptom(kind::STUB_RESOLVED);
    let on_path = case.symptom(kind::STUBS_ON_PATH);
    // Stubs older than error 34 make the runtime call the driver too old.
    let insufficient = match (resolved, on_path) {
        (Some(_), _) => NearlyAlways,
        (None, Some(_)) => Usual,
        (None, None) => Rare,
    };
    let table = [
        (kind::STUB_LOADED, NearlyAlways),
        (kind::CUDA_DRIVER_INSUFFICIENT, insufficient),
        (kind::STUB_RESOLVED, Usual),
        (kind::STUBS_ON_PATH, Rare),
    ];
    case.best_match(&table)
}

fn as_reported(case: &Case, symptom: &Symptom, certainty: Certainty) -> Description {
    let (resolved, on_path) = (case.symptom(kind::STUB_RESOLVED), case.symptom(kind::STUBS_ON_PATH));

    let path = case.symptoms(kind::STUB_LOADED).chain(resolved).find_map(|line| line.field(field::PATH));
    let library = path.or(symptom.field(field::LIBRARY)).unwrap_or("libcuda");
    let verb = certainty.pick("is", "may be");
    let without =
        "export LD_LIBRARY_PATH=\"$(printf %s \"$LD_LIBRARY_PATH\" | tr : '\\n' | grep -v /stubs | paste -sd:)\"";
    Description::new(library, format!("the {library} that was loaded {verb} the toolkit's stub for linking"))
        .citing(resolved)
        .citing(on_path)
        .remedy(Remedy::new("take the stubs directory off the run-time path").command(without))
        .remedy(Remedy::new(
            "if it is not there, look for it in the program's RPATH and in /etc/ld.so.conf.d, and for copies of the \
             stub",
        ))
        .verify_command(format!("LD_DEBUG=libs {} 2>&1 | grep -E 'init: .*(libcuda|libnvidia-ml)'", case.command()))
}
