use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Lack, Namesake, Object, Provides, StrayCopies};
use gpuwhy_model::{Confidence, Symptom, Text};

use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::{graded, later_failure, strongest};
use crate::lead::{Fit, Lead, Leads};
use crate::support::loading::{FailedLoad, How, attempts, failed_loads, suspects};
use crate::support::search_path::{owned, prefer};
use crate::support::tie::Strength;

pub const CAUSE: Cause =
    Cause::new("abi-mismatch", include_str!("page.md"), rule).checked_by(from_loads).beats(&["library-shadowed"]);

const AVOID: &str = "a plain reinstall takes the same binary from pip's cache";

/// The mangled namespaces of frameworks that keep no C++ ABI between releases, and the libraries that are their own.
const HOSTS: [(&str, &[&str], &[&str]); 2] = [
    (
        "torch",
        &["3c10", "2at", "5torch", "6caffe2"],
        &["libtorch_", "libtorch.", "libc10", "libshm", "libcaffe2", "/torch/_C."],
    ),
    ("tensorflow", &["10tensorflow", "3tsl", "15stream_executor"], &["libtensorflow_", "_pywrap_", "/tensorflow/"]),
];

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_loads(case, leads);
    if leads.is_empty() || case.has(kind::BUILT_FOR_OTHER_VERSION) {
        from_message(case, leads);
    }
}

fn from_loads<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for failed in failed_loads(case).into_iter().chain(unloaded_for_a_symbol(case)) {
        let Lack::Symbol { name, version, .. } = &failed.problem.lack else { continue };
        match failed.problem.better.first() {
            Some(better) if failed.tie.said.is_some() => leads.rule_out(format!("{} has {name}", better.path)),
            None if version.is_none() => from_load(case, &failed, name).into_iter().for_each(|lead| leads.add(lead)),
            _ => {}
        }
    }
}

/// Where the program keeps the loader's message to itself, a function that `RTLD_NOW` could not bind is the only sign.
fn unloaded_for_a_symbol<'a>(case: &Case<'a>) -> Vec<FailedLoad<'a>> {
    let attempts = suspects(case).into_iter().flat_map(|process| attempts(case, process));
    let unloaded = attempts.filter(|attempt| matches!(attempt.how, How::Dlopen) && attempt.step.is_some());
    unloaded.filter_map(|attempt| attempt.bound_at_once(case)).collect()
}

fn from_load<'a>(case: &Case<'a>, failed: &FailedLoad<'a>, symbol: &str) -> Option<Lead<'a>> {
    let (who, extension) = (failed.who(), failed.needed_by()?);
    let (path, objects) = (&extension.path()?.tidy(), &failed.attempt.load.objects);
    let needed: Vec<&Object> = extension.needs.iter().filter_map(|index| objects.get(*index)).collect();
    let earlier = failed.attempt.process.into_iter().flat_map(|process| process.libraries.iter().map(|l| &l.path));
    let paths = needed.iter().filter_map(|object| object.path()).chain(failed.attempt.program).chain(earlier);
    let paths = paths.filter(|other| other.tidy() != *path).take(64).cloned().collect();
    let namesake = case.ask(Namesake { who, paths, symbol: symbol.into() })?.as_ref();

    // Another build of a library that it links may lie off the search path.
    let is_private =
        |object: &&&Object| object.path().is_some_and(|path| !path.is_under("/lib") && !path.is_under("/usr/lib"));
    let matching = needed.iter().filter(is_private).take(3).find_map(|object| {
        let near = vec![path.clone(), object.path()?.clone()];
        let strays = case.ask(StrayCopies { who, name: Text::new(&*object.name.name()), near })?;
        let has_it =
            |copy: &&Text| case.ask(Provides { who, path: (*copy).clone(), name: symbol.into() }) == Some(&true);
        Some((*object, strays.copies.iter().find(has_it)?))
    });

    let (guessed, fit) = host_of(symbol, &path.lossy(), false);
    let file = namesake.map(|(file, _)| file).or(matching.and_then(|(object, _)| object.path()));
    let host = file.map_or(guessed.to_owned(), |file| file.name().into());
    let is_settled = namesake.is_some() || fit == Fit::Settles || guessed == "Python";
    if !is_settled && failed.attempt.process.is_none() {
        return None;
    }
    let verb = if is_settled { "was" } else { "may have been" };
    let headline = format!("{} {verb} built for another version or C++ ABI of {host} than the one in use", path.name());
    let mut lead = Lead::new(Confidence::Observed, path, headline)
        .stating(failed.occasion())
        .because(format!("{} needs {symbol}, which nothing on the search path defines", owned(case, who, path)), path);
    if let Some((file, other)) = namesake {
        let how = match (symbol.contains("cxx11"), other.contains("cxx11")) {
            (true, false) => "built with _GLIBCXX_USE_CXX11_ABI=0",
            (false, true) => "built with _GLIBCXX_USE_CXX11_ABI=1",
            _ => "with other parameters",
        };
        lead = lead.because(format!("{} has that function {how}: {other}", owned(case, who, file)), file);
    }
    if let Some((object, copy)) = matching {
        lead = prefer(case, who, lead.because(format!("{copy} has it, but is not on the path"), copy), object, copy);
    }
    let lead = lead.advise(format!("install or make a build of {} that matches what is installed", path.name()));
    let lead = if path.lossy().contains("-packages/") { lead.avoid(AVOID) } else { lead };
    Some(failed.apply_at_most(if is_settled { Strength::Firm } else { Strength::Loose }, lead.settle(failed.settle())))
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let said = graded(case, kind::BUILT_FOR_OTHER_VERSION, |symptom| {
        let outlived = symptom.field(field::SURVIVABLE).is_some()
            && later_failure(case, symptom, &[kind::BUILT_FOR_OTHER_VERSION]);
        let fit = if symptom.field(field::UNSURE).is_some() { Fit::Usual } else { Fit::Settles };
        Some(if outlived { Fit::Sometimes } else { fit })
    });
    let symbols = graded(case, kind::UNDEFINED_SYMBOL, |symptom| Some(by_symbol(symptom)?.1));
    let Some(clue) = strongest(case, said.into_iter().chain(symbols)) else { return };

    let symptom = clue.symptom;
    let host = symptom.field(field::HOST).or(by_symbol(symptom).map(|(host, _)| host)).unwrap_or("its host library");
    let extension =
        symptom.field(field::BY).map_or_else(|| "an extension".into(), |by| Text::from(by).name().into_owned());
    let verb = if clue.fit == Fit::Settles { "was" } else { "may have been" };
    let headline = format!("{extension} {verb} built for another version or C++ ABI of {host} than the one in use");
    let lead = Lead::from_clue(clue, &extension, headline)
        .advise(format!("install the build of it that was made for this version of {host}"))
        .advise("or rebuild it here; with pip, pass --no-build-isolation --no-cache-dir --no-binary and its name")
        .avoid(AVOID);
    leads.add(match symptom.field(field::BY) {
        Some(by) => lead.settle(format!("gpuwhy libs {}", Text::from(by).quoted())),
        None => lead.settle("python3 -m pip check"),
    });
}

/// The library that should have defined the symbol, and how well its absence fits.
fn by_symbol(symptom: &Symptom) -> Option<(&'static str, Fit)> {
    Some(host_of(symptom.field(field::SYMBOL)?, symptom.field(field::BY)?, symptom.field(field::VERSION).is_some()))
}

fn host_of(symbol: &str, by: &str, is_versioned: bool) -> (&'static str, Fit) {
    let scope = symbol.strip_prefix("_Z").map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_uppercase()));
    let host =
        HOSTS.iter().find(|(_, spaces, _)| spaces.iter().any(|space| scope.is_some_and(|s| s.starts_with(space))));
    match host {
        // A framework's own parts were built together, so one of them has met another installation.
        Some((host, _, own)) if own.iter().any(|part| by.contains(part)) => (host, Fit::Sometimes),
        Some((host, ..)) => (host, Fit::Settles),
        None if symbol.trim_start_matches('_').starts_with("Py") => ("Python", Fit::Usual),
        None if is_versioned => ("a library", Fit::Rare),
        None if scope.is_some() => ("a C++ library", Fit::Usual),
        None => ("a library", Fit::Sometimes),
    }
}
