use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Alteration, Lack, Object, Reason, StrayCopies, Unfit};
use gpuwhy_model::{Confidence, Role, Statement, Symptom, Text};

use crate::Cause;
use crate::case::Case;
use crate::causes::loader::altered::{altered, hazard};
use crate::causes::loader::clues::{graded, strongest};
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::loading::{FailedLoad, How, failed_loads};
use crate::support::search_path::{link_first, owned, preload, reach};
use crate::support::tie::Strength;

pub const CAUSE: Cause = Cause::new("library-missing", include_str!("page.md"), rule).checked_by(check);

const AVOID: &str = "a link from this name to another version of the library can load and then misbehave";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for failed in failed_loads(case).iter().filter(|failed| failed.problem.lack == Lack::Library) {
        let foreign = |object: &&Object| object.losers.iter().any(|l| matches!(l.unfit, Some(Unfit::Architecture(_))));
        if let Some(lead) = failed.object().filter(|object| !foreign(object)).and_then(|o| from_load(case, failed, o)) {
            leads.add(lead);
        }
    }
    if leads.is_empty() {
        from_message(case, leads);
    }
}

fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    rule(case, leads);
    altered(case).filter(|file| file.alteration == Alteration::Gone).for_each(|file| leads.add(hazard(file)));
}

fn from_load<'a>(case: &Case<'a>, failed: &FailedLoad<'a>, object: &Object) -> Option<Lead<'a>> {
    let (who, name, needer) = (failed.who(), &object.name, failed.needer());
    let asked_for_itself = failed.needed_by().is_none();
    // Programs try optional libraries all the time.
    if asked_for_itself && failed.tie.strength < Strength::Close && failed.tie.said.is_none() {
        return None;
    }
    // The vendor file is then what is wrong.
    let is_driver = asked_for_itself && matches!(failed.attempt.how, How::Driver { .. });
    if is_driver && name.bytes().contains(&b'/') {
        return None;
    }
    let first = failed.attempt.load.objects.first().and_then(Object::path);
    let near = [failed.needed_by().and_then(Object::path), first, failed.attempt.program];
    let strays_of = |object: &Object| {
        let (name, near) = (Text::new(&*object.name.name()), near.into_iter().flatten().cloned().collect());
        case.ask(StrayCopies { who, name, near })
    };
    let strays = strays_of(object);
    let unlinked = strays.and_then(|strays| strays.unlinked.first());
    let beside = object.not_inherited.first();
    let copy = beside.map(|copy| &copy.path).or(strays.and_then(|strays| strays.copies.first()));

    let most = match failed.attempt.how {
        _ if is_driver && copy.or(unlinked).is_none() => return None,
        How::Dlopen if failed.tie.said.is_none() && asked_for_itself && copy.or(unlinked).is_none() => return None,
        // An optional plug-in for something that is not installed.
        How::Dlopen if failed.tie.strength == Strength::None && copy.or(unlinked).is_none() => return None,
        How::Dlopen if failed.tie.said.is_none() && (asked_for_itself || copy.is_none()) => Strength::Loose,
        _ => Strength::Firm,
    };
    let headline = match copy {
        Some(copy) => {
            format!("{needer} needs {name}, which is in {} where the loader does not look", copy.dir().tidy())
        }
        None if let Some(file) = unlinked => format!("{needer} needs {name}, and {file} has no link of that name"),
        None => format!("{needer} needs {name}, and the loader finds no copy of it"),
    };
    let mut lead =
        Lead::new(Confidence::Observed, name, headline).stating(failed.occasion()).stating([searched(object)]);
    for unreadable in &object.losers {
        let why = unreadable.unfit.as_ref().map(Unfit::to_string).unwrap_or_default();
        lead = lead.because(format!("{} cannot be opened: {why}", unreadable.copy.path), "loader simulation");
    }
    if let Some(Reason::Runpath { of }) = beside.map(|copy| &copy.reason) {
        let says = format!(
            "{} is in the RUNPATH of {}, but a RUNPATH serves only that file's own needs, not those of {needer}",
            copy?.tidy(),
            of.name()
        );
        lead = lead.because(says, of);
    } else if let Some(copy) = copy {
        lead = lead.because(format!("there is a copy at {}", owned(case, who, copy)), "file system");
    }
    if let Some(other) = strays.and_then(|strays| strays.other_versions.first()).filter(|_| copy.is_none()) {
        lead = lead.because(format!("only another version is installed: {}", owned(case, who, other)), "file system");
    }
    lead = match (copy, unlinked) {
        // The loader would stop at the next library that is missing.
        (Some(copy), _) => {
            let missing = failed.attempt.load.objects.iter().filter(|other| other.chosen.is_none() && *other != object);
            let copy_of = |other: &'a Object| {
                other.not_inherited.first().map(|copy| &copy.path).or_else(|| strays_of(other)?.copies.first())
            };
            reach(case, who, lead, &Vec::from_iter([copy].into_iter().chain(missing.take(3).filter_map(copy_of))))
        }
        (None, Some(file)) => lead
            .cure(case, who, "make the link in a directory of your own", link_first(case, who, name, file))
            .cure(case, who, "or load it first", preload(file))
            .admin("or make the link beside it", format!("ldconfig -n {}", file.dir().quoted())),
        (None, None) if is_of_the_driver(&name.name()) => lead
            .advise(format!("run it on a machine with an NVIDIA GPU: {name} comes with the driver, and not with CUDA"))
            .advise("in a container, start that with --gpus all or --nv"),
        (None, None) => lead.advise(format!("load the module, or install the package, that provides {name}")),
    };
    let is_beside = |file: &&Text| beside.is_some_and(|copy| file.dir().tidy() == copy.path.dir().tidy());
    if let Some(file) = failed.needed_by().and_then(Object::path).filter(is_beside) {
        let patch = format!("patchelf --add-rpath '$ORIGIN' {}", file.tidy().quoted());
        lead = lead.fix(format!("or give {needer} a search path of its own"), patch);
    }
    Some(failed.apply_at_most(most, lead.avoid(AVOID).settle(failed.settle())))
}

fn is_of_the_driver(name: &str) -> bool {
    ["libcuda.so", "libnvidia-ml.so"].iter().any(|driver| name.starts_with(driver))
}

fn searched(object: &Object) -> Statement {
    let mut places: Vec<String> = object.searched.iter().map(|place| place.reason.to_string()).collect();
    places.dedup();
    let places = places.join(", ").replace("system directory", "the system directories");
    Statement::new(format!("{} is in none of: {places}", object.name), "loader simulation")
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    // Mesa prints only the last place that it tried, whatever went wrong at the first.
    let telling = |symptom: &&Symptom| !symptom.line.text.contains("MESA-LOADER");
    let all = || case.symptoms(kind::LIBRARY_NOT_FOUND);
    let Some(symptom) = all().filter(telling).min_by_key(|symptom| symptom.soft).or(all().next()) else {
        // The driver is evidently there, so it may be only its library that the loader does not find.
        let driver_is_there = case.has(kind::GPU_PASSED_TO_CONTAINER) || case.has(kind::GPU_DRIVER_LOADED);
        if let Some(clue) = case.clue(&[(kind::NO_CUDA_DRIVER, Fit::Sometimes)]).filter(|_| driver_is_there) {
            let clue = if clue.symptom.field(field::LINK).is_some() { clue.with(Fit::Usual) } else { clue };
            let lead =
                Lead::from_clue(clue, "libcuda.so.1", "the NVIDIA driver's libraries may be off the loader's path");
            leads.add(
                lead.advise("run ldconfig, or put their directory on LD_LIBRARY_PATH")
                    .settle("gpuwhy libs libcuda.so.1"),
            );
        } else if !case.is_live() {
            from_bare_failure(case, leads);
        }
        return;
    };
    let name = symptom
        .field(field::LIBRARY)
        .map_or_else(|| format!("lib{}.so", symptom.field(field::STEM).unwrap_or("?")), str::to_owned);
    let fit = match () {
        _ if !telling(&symptom) || (case.is_live() && symptom.soft) => Fit::Rare,
        _ if symptom.soft && only_the_gpu_was_given_up(case) => Fit::Settles,
        _ if symptom.soft || name.contains("torch_extensions") => Fit::Sometimes,
        _ if case.is_live() || is_of_the_driver(&name) || name.contains('/') => Fit::Usual,
        _ => Fit::Settles,
    };
    let file = Text::new(&*Text::new(&name).name());
    let lead = Lead::from_clue(Clue { symptom, fit }, &name, format!("the loader finds no copy of {name}"))
        .advise(format!(
            "put the directory that holds {file} on LD_LIBRARY_PATH, or install the package that provides it"
        ))
        .avoid(AVOID)
        .settle(format!("find / -xdev -name {} 2>/dev/null", file.quoted()));
    leads.add(lead);
}

/// A framework warned of its libraries, went without the GPU for want of them, and nothing else went wrong.
fn only_the_gpu_was_given_up(case: &Case) -> bool {
    let is_quiet = |line: &Symptom| match line.role {
        Role::Fact | Role::Harmless => true,
        _ if kind::LIBRARY_NOT_FOUND.matches(line) => !line.line.text.contains("libcuda.so"),
        _ => kind::LIBRARY_NOT_LOADED.matches(line) || kind::LOAD_FAILED.matches(line),
    };
    let last = case.evidence.output.tail.last().map_or(0, |line| line.number);
    let ends_the_log = |line: &Symptom| line.field(field::NEEDED).is_some() && last <= line.line.number + 3;
    case.symptoms(kind::LIBRARY_NOT_LOADED).any(ends_the_log) && case.evidence.output.symptoms.iter().all(is_quiet)
}

/// The program says that a library did not load, and nothing gives the loader's reason.
fn from_bare_failure<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let reasons = [
        kind::VERSION_NOT_FOUND,
        kind::UNDEFINED_SYMBOL,
        kind::MAP_SEGMENT_FAILED,
        kind::INVALID_LIBRARY,
        kind::WRONG_ELF_CLASS,
    ];
    let clue = strongest(case, graded(case, kind::LIBRARY_NOT_LOADED, |_| Some(Fit::Usual)));
    let Some(clue) = clue.filter(|_| !reasons.into_iter().any(|kind| case.has(kind))) else { return };
    let name = clue.symptom.field(field::LIBRARY).unwrap_or("a library");
    let lead = Lead::from_clue(clue, name, format!("the loader may not find {name}, or a library that it needs"))
        .advise("put the missing library's directory on LD_LIBRARY_PATH, or install the package that provides it")
        .avoid(AVOID);
    leads.add(lead);
}
