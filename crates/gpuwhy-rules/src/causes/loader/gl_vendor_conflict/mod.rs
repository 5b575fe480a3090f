mod description;

use gpuwhy_model::facts::{Alteration, Altered, Api, Load, LoadOf, Object, Problem, Provenance, Vendor, VendorOf};
use gpuwhy_model::{End, Level, Process};

use crate::causes::loader::altered::altered;
use crate::engine::prelude::*;
use crate::support::loading::{dlopen, driver_loads, failed_loads};

pub const CAUSE: Cause = Cause::new(CauseId::GlVendorConflict, rule)
    .beats(&[CauseId::LibraryShadowed, CauseId::LibraryTooOld])
    .checked_by(check)
    .also_on_success();

/// One vendor's driver that gets another's GL.
struct Conflict<'a> {
    who: Who,
    load: &'a Load,
    driver: &'a Text,
    /// `None` for a registered driver that does not say whose it is.
    maker: Option<&'a Provenance>,
    gl: &'a Object,
    gl_maker: &'a Provenance,
}

impl Conflict<'_> {
    fn answer(&self) -> Answer {
        if self.maker.is_some() { Answer::Observed } else { Answer::Suggests }
    }
}

/// The same, where only a message tells of it.
struct Suspected<'a> {
    user: &'static str,
    /// A line of `ldd` that shows a vendor's GL.
    vendors_own: Option<&'a Symptom>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let mut examined: Vec<&Text> = Vec::new();
    let mut processes: Vec<&Process> = case.processes().iter().collect();
    processes.sort_by_key(|process| !process.failed());
    for process in processes {
        if !examined.contains(&&process.program) && may_have_vendor_gl(case, process) {
            examined.push(&process.program);
            for conflict in conflicts(case, process) {
                hypotheses.propose(hypothesis(case, process, &conflict), &conflict);
            }
        }
    }
    from_message(case, hypotheses);
}

fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let program = case.evidence.survey.as_ref().and_then(|survey| survey.program.as_ref());
    let registered = driver_loads(case, Who::Shell, program, Api::OpenCl).into_iter().map(|(_, load)| (load, true));
    for conflict in among(case, Who::Shell, registered, None) {
        hypotheses.warn(conflict.answer(), &conflict);
    }
    altered(case).filter(|file| is_vendors_gl(case, file)).for_each(|file| hypotheses.warn(Answer::Observed, file));
}

/// Whether one vendor's own GL has taken the place of the system's.
pub fn is_vendors_gl(case: &Case, file: &Altered) -> bool {
    let maker = || vendor(case, Who::Shell, &file.path).filter(is_exclusive);
    file.alteration != Alteration::Gone && is_gl(&file.path) && maker().is_some()
}

fn is_gl(name: &Text) -> bool {
    ["libGL.so", "libEGL.so", "libGLX.so", "libOpenGL.so", "libGLESv"].iter().any(|gl| name.name().starts_with(gl))
}

fn vendor<'a>(case: &Case<'a>, who: Who, path: &Text) -> Option<&'a Provenance> {
    case.ask(VendorOf { who, path: path.clone() })?.as_ref()
}

/// Mesa's GL and the neutral dispatcher serve every driver.
fn is_exclusive(maker: &&Provenance) -> bool {
    matches!(maker.vendor, Vendor::Nvidia | Vendor::Amd | Vendor::Intel)
}

/// The cheap test that most runs, and all that succeed without GL, stop at.
fn may_have_vendor_gl(case: &Case, process: &Process) -> bool {
    let opened_as_gl = process.libraries.iter().filter(|library| is_gl(&library.path)).map(|library| &library.file);
    let named_like_gl =
        process.code().filter(|file| is_gl(file) || (case.level() == Level::Events && file.name().contains("GL")));
    let blind = case.ending.is_failure() && case.level() < Level::Calls && (process.failed() || process.id == 0);
    blind
        || opened_as_gl
            .chain(named_like_gl)
            .any(|file| vendor(case, process.who(), file).filter(is_exclusive).is_some())
}

fn conflicts<'a>(case: &Case<'a>, process: &Process) -> Vec<Conflict<'a>> {
    let who = process.who();
    let start = case.ask(LoadOf { who, program: Some(process.program.clone()), library: None, symbol: None });
    let linked = start.iter().flat_map(|load| &load.objects).map(|object| &object.name);
    let uses_opencl = process.code().chain(linked).any(|file| file.name().starts_with("libOpenCL"))
        || [kind::NO_PLATFORM, kind::AMD_SEMAPHORE_ABORT].iter().any(|kind| case.has(*kind));
    let registered =
        if uses_opencl { driver_loads(case, who, Some(&process.program), Api::OpenCl) } else { Vec::new() };
    // A driver that the program opened itself is mapped shortly before the GL that it needs.
    let at = process.libraries.iter().position(|library| is_gl(&library.path)).unwrap_or(0);
    let before =
        process.libraries[at.saturating_sub(6)..at].iter().filter(|library| vendor(case, who, &library.path).is_some());
    let opened = before.filter_map(|library| dlopen(case, process, library.path.clone()));

    let loads = registered.iter().map(|(_, load)| (*load, true)).chain(opened.chain(start).map(|load| (load, false)));
    among(case, who, loads, start)
}

/// Each load comes with whether it is a registered driver's. `start` is the program's own.
fn among<'a>(
    case: &Case<'a>,
    who: Who,
    loads: impl Iterator<Item = (&'a Load, bool)>,
    start: Option<&Load>,
) -> Vec<Conflict<'a>> {
    let mut found: Vec<Conflict> = Vec::new();
    for (load, is_registered) in loads {
        for (index, gl) in load.objects.iter().enumerate().filter(|(_, object)| is_gl(&object.name)) {
            let Some(gl_maker) = gl.path().and_then(|path| vendor(case, who, path)).filter(is_exclusive) else {
                continue;
            };
            // A program that merely mentions a vendor is not that vendor's driver.
            let skipped = usize::from(start.is_some_and(|start| std::ptr::eq(start, load)));
            let users = load.objects.iter().skip(skipped).filter(|user| user.needs.contains(&index));
            for driver in
                load.objects.first().filter(|_| is_registered).into_iter().chain(users).filter_map(Object::path)
            {
                let maker = vendor(case, who, driver);
                let foreign =
                    maker.map_or(is_registered, |maker| ![gl_maker.vendor, Vendor::Glvnd].contains(&maker.vendor));
                if maker.is_some_and(|maker| maker.vendor == gl_maker.vendor) {
                    break;
                }
                if foreign && found.iter().all(|known| known.gl.path() != gl.path()) {
                    found.push(Conflict { who, load, driver, maker, gl, gl_maker });
                }
            }
        }
    }
    found
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    // The parts of one GL stack call each other by these names.
    let private = case.graded(kind::UNDEFINED_SYMBOL, |line| {
        let symbol = line.field(field::SYMBOL).filter(|_| !case.is_live())?;
        ["_glapi_", "_nv0", "__glDispatch", "__GLXGL_"].iter().any(|start| symbol.starts_with(start)).then_some(Usual)
    });
    let said = case.best_match(&[(kind::AMD_SEMAPHORE_ABORT, Usual), (kind::NO_GLX_VISUAL, Usual)]);
    let Some(mut found) = said.or(private.first().copied()) else { return };
    let vendors_own = case.symptoms(kind::RESOLVED_LIBRARY).find(|line| {
        let path = line.field(field::PATH).unwrap_or_default();
        is_gl(&line.field(field::LIBRARY).unwrap_or_default().into())
            && ["nvidia", "fglrx"].iter().any(|name| path.contains(name))
    });
    if !case.is_live()
        && (vendors_own.is_some() || case.symptoms(kind::NO_GLX_VISUAL).any(|s| s.field(field::VENDOR).is_some()))
    {
        found = found.with(NearlyAlways);
    }

    let user = if kind::AMD_SEMAPHORE_ABORT.matches(found.symptom) { "AMD's OpenCL driver" } else { "the display" };
    hypotheses.propose(found, &Suspected { user, vendors_own });
}

fn hypothesis<'a>(case: &Case<'a>, process: &'a Process, conflict: &Conflict<'a>) -> Hypothesis<'a> {
    if !case.ending.is_failure() {
        return Hypothesis::state(conflict.answer());
    }
    if conflict.load.problems.iter().any(Problem::stops_load)
        && let Some(failed) =
            failed_loads(case).into_iter().find(|failed| std::ptr::eq(failed.attempt.load, conflict.load))
    {
        return failed.hypothesis().answer_at_most(conflict.answer());
    }
    let is_of_the_conflict = |file: &Text| {
        let opened_as = process.libraries.iter().find(|library| library.file == *file).map(|library| &library.path);
        opened_as.is_some_and(|path| conflict.load.objects.iter().any(|object| object.path() == Some(path)))
    };
    let running = process.fault.as_ref().and_then(|fault| fault.running.as_ref());
    let is_its_own = running == Some(&process.program)
        || case.symptoms(kind::ASSERTION_FAILED).any(|it| it.line.text.contains(" main"));
    // The driver loaded. What the two libraries then do to each other leaves no trace, so this is never `observed`.
    let hypothesis = if process.ended_by.as_ref().is_some_and(is_of_the_conflict) {
        Hypothesis::fatal_to(process)
    } else if is_its_own {
        return Hypothesis::state(conflict.answer());
    } else if case.ending.is_timed_out || matches!(process.end, Some(End::Signal(_))) {
        Hypothesis::in_process(process)
    } else {
        Hypothesis::in_process(process).need(Need::Probed)
    };
    let kinds = [kind::AMD_SEMAPHORE_ABORT, kind::NO_PLATFORM, kind::NO_OPENCL_DEVICE, kind::OPENCL_CALL_FAILED];
    hypothesis.leading_to(&kinds).answer(conflict.answer().min(Answer::Confirms))
}
