use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{
    Alteration, Altered, Api, Load, LoadOf, Object, Problem, Provenance, Reason, StrayCopies, Vendor, VendorOf, Who,
};
use gpuwhy_model::{Change, Confidence, End, Failure, Level, Process, Statement, Text, signal};

use crate::Cause;
use crate::case::Case;
use crate::causes::loader::altered::{altered, hazard};
use crate::causes::loader::clues::graded;
use crate::lead::{Fit, Lead, Leads};
use crate::support::loading::{dlopen, driver_loads, failed_loads};
use crate::support::search_path::{owned, prefer};
use crate::support::tie::{Mishap, Strength, Tie, tie};

pub const CAUSE: Cause = Cause::new("gl-vendor-conflict", include_str!("page.md"), rule)
    .beats(&["library-shadowed", "library-too-old"])
    .checked_by(check)
    .also_on_success();

const AVOID: &str = "deleting or relinking the system's GL libraries breaks the other vendor's driver and the desktop";

/// One vendor's driver that gets another's GL.
struct Conflict<'a> {
    load: &'a Load,
    driver: &'a Text,
    /// `None` for a registered driver that does not say whose it is.
    maker: Option<&'a Provenance>,
    gl: &'a Object,
    gl_maker: &'a Provenance,
}

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let mut examined: Vec<&Text> = Vec::new();
    let mut processes: Vec<&Process> = case.processes().iter().collect();
    processes.sort_by_key(|process| !process.failed());
    for process in processes {
        if !examined.contains(&&process.program) && may_have_vendor_gl(case, process) {
            examined.push(&process.program);
            for conflict in conflicts(case, process) {
                let lead = finding(case, process.who(), &conflict);
                leads.add(if case.failed() { blame(case, process, &conflict).apply(lead) } else { lead });
            }
        }
    }
    if leads.is_empty() && case.failed() {
        from_message(case, leads);
    }
}

fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let program = case.evidence.survey.as_ref().and_then(|survey| survey.program.as_ref());
    let registered = driver_loads(case, Who::Shell, program, Api::OpenCl).into_iter().map(|(_, load)| (load, true));
    for conflict in among(case, Who::Shell, registered, None) {
        let lead = finding(case, Who::Shell, &conflict);
        leads.add(if conflict.load.problems.iter().any(Problem::stops_load) { lead.critical() } else { lead });
    }
    altered(case).filter(|file| is_vendors_gl(case, file)).for_each(|file| leads.add(hazard(file)));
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
    let blind = case.failed() && case.level() < Level::Calls && (process.failed() || process.id == 0);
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
                    found.push(Conflict { load, driver, maker, gl, gl_maker });
                }
            }
        }
    }
    found
}

fn finding<'a>(case: &Case<'a>, who: Who, conflict: &Conflict<'a>) -> Lead<'a> {
    let Conflict { load, driver, maker, gl, gl_maker } = *conflict;
    let name = &gl.name;
    let winner = gl.chosen.clone().expect("its vendor was read from its path");
    let whose = maker.map_or_else(|| "another vendor".to_owned(), |maker| maker.vendor.to_string());
    let headline =
        format!("{whose}'s driver {} gets {}'s own {name}, from {}", driver.name(), gl_maker.vendor, winner.path.dir());
    let mut lead =
        Lead::new(if maker.is_some() { Confidence::Observed } else { Confidence::Possible }, &winner.path, headline)
            .because(
                format!("{driver} needs {name}, and gets {} through {}", winner.path, winner.reason),
                "loader simulation",
            )
            .because(
                format!("that file is {}'s own, not the neutral glvnd: {}", gl_maker.vendor, gl_maker.sign),
                &winner.path,
            );
    if let Some(problem) = load.problems.iter().find(|problem| problem.stops_load()) {
        lead = lead.because(format!("it lacks {}, so the driver cannot load", problem.lack), "loader simulation");
    }

    let suits = |path: &Text| {
        vendor(case, who, path)
            .is_some_and(|other| !is_exclusive(&other) || Some(other.vendor) == maker.map(|m| m.vendor))
    };
    let losers = gl.losers.iter().filter(|loser| loser.unfit.is_none());
    let on_path = losers.map(|loser| &loser.copy.path).find(|path| suits(path));
    let stray = || {
        case.ask(StrayCopies { who, name: name.clone(), near: vec![driver.clone(), winner.path.clone()] })?
            .copies
            .iter()
            .find(|path| suits(path))
    };
    lead = match on_path.or_else(stray) {
        Some(better) => {
            let lead = lead.because(format!("{} would suit the driver", owned(case, who, better)), better);
            // A RUNPATH comes before only these, and serves only the file that has it.
            let is_direct = gl.parent.and_then(|index| load.objects.get(index)).and_then(Object::path) == Some(driver);
            let would_win = is_direct
                && matches!(winner.reason, Reason::Cache | Reason::SystemDirectory)
                && better.name() == name.name();
            let runpath = would_win.then(|| Change::Runpath {
                file: driver.clone(),
                directory: better.dir(),
                library: name.clone(),
            });
            prefer(case, who, lead, gl, better).cure(
                case,
                who,
                "or set the driver's RUNPATH, if you may write it",
                runpath,
            )
        }
        None => lead
            .because(
                format!("no other {name} is left; the vendor's installer may have removed the system's"),
                "file system",
            )
            .ask_admin(format!(
                "reinstall the distribution's {name} (libgl1 or libglvnd-glx), for this program's ELF class"
            )),
    };
    if winner.reason == Reason::Cache {
        lead = lead.ask_admin(format!(
            "take {} out of /etc/ld.so.conf.d, or install the vendor's glvnd driver",
            winner.path.dir()
        ));
    }
    lead.avoid(AVOID).settle(format!("gpuwhy libs {}", driver.quoted()))
}

fn blame<'a>(case: &Case<'a>, process: &'a Process, conflict: &Conflict<'a>) -> Tie {
    if conflict.load.problems.iter().any(Problem::stops_load)
        && let Some(failed) =
            failed_loads(case).into_iter().find(|failed| std::ptr::eq(failed.attempt.load, conflict.load))
    {
        return failed.tie;
    }
    // The driver loaded. What the two libraries then do to each other leaves no trace, so this is never `observed`.
    let kinds = [kind::AMD_SEMAPHORE_ABORT, kind::NO_PLATFORM, kind::NO_OPENCL_DEVICE, kind::OPENCL_CALL_FAILED];
    let mut tie = tie(case, Mishap { process, step: None, words: &[], kinds: &kinds });
    let running = process.fault.as_ref().and_then(|fault| fault.running.as_ref());
    let hung = case.evidence.run.as_ref().is_some_and(|run| run.failure == Some(Failure::TimedOut));
    let is_of_the_conflict = |file: &&Text| {
        let opened_as = process.libraries.iter().find(|library| library.file == **file).map(|library| &library.path);
        opened_as.is_some_and(|path| conflict.load.objects.iter().any(|object| object.path() == Some(path)))
    };
    let most = match process.end {
        _ if running == Some(&process.program) => Strength::None,
        _ if tie.said.is_some() || hung => Strength::Close,
        Some(end) if let Some(file) = process.ended_by.as_ref().filter(is_of_the_conflict) => {
            tie.said = Some(Statement::new(format!("{} {end}, from within {}", process.name(), file.name()), "trace"));
            Strength::Close
        }
        Some(End::Signal(signal::ABRT))
            if case.symptoms(kind::ASSERTION_FAILED).any(|s| s.line.text.contains(" main")) =>
        {
            Strength::None
        }
        Some(end @ End::Signal(_)) => {
            tie.said = Some(Statement::new(format!("{} {end} with both loaded", process.name()), "trace"));
            Strength::Close
        }
        _ => Strength::Loose,
    };
    tie.at_most(most)
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    // The parts of one GL stack call each other by these names.
    let private = graded(case, kind::UNDEFINED_SYMBOL, |line| {
        let symbol = line.field(field::SYMBOL).filter(|_| !case.is_live())?;
        ["_glapi_", "_nv0", "__glDispatch", "__GLXGL_"]
            .iter()
            .any(|start| symbol.starts_with(start))
            .then_some(Fit::Usual)
    });
    let said = case.clue(&[(kind::AMD_SEMAPHORE_ABORT, Fit::Usual), (kind::NO_GLX_VISUAL, Fit::Usual)]);
    let Some(mut clue) = said.or(private.first().copied()) else { return };
    let vendors_own = case.symptoms(kind::RESOLVED_LIBRARY).find(|line| {
        let path = line.field(field::PATH).unwrap_or_default();
        is_gl(&line.field(field::LIBRARY).unwrap_or_default().into())
            && ["nvidia", "fglrx"].iter().any(|name| path.contains(name))
    });
    if !case.is_live()
        && (vendors_own.is_some() || case.symptoms(kind::NO_GLX_VISUAL).any(|s| s.field(field::VENDOR).is_some()))
    {
        clue = clue.with(Fit::Settles);
    }
    let subject = vendors_own.and_then(|line| line.field(field::PATH)).unwrap_or("libGL.so.1");
    let user = if kind::AMD_SEMAPHORE_ABORT.matches(clue.symptom) { "AMD's OpenCL driver" } else { "the display" };
    let lead = Lead::from_clue(clue, subject, format!("{user} seems to get another vendor's own GL library"))
        .citing(vendors_own)
        .advise("put the directory of Mesa's or glvnd's libGL.so.1 first on LD_LIBRARY_PATH, for this program only")
        .avoid(AVOID)
        .settle("ldconfig -p | grep libGL.so.1");
    leads.add(lead);
}
