use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{CodeDirectory, FstabLine, RealPath, Who};
use gpuwhy_model::{Action, Confidence, Errno, FailedCall, Level, Mount, Process, Statement, Symptom, Text};

use super::caches::{Cache, JVM, TEMPORARY, Use};
use super::hints::is_cache;
use super::place::Place;
use super::refuge::Refuge;
use super::survey::{grouped, hazard, names};
use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::graded;
use crate::lead::{Fit, Lead, Leads};
use crate::support::tie::{Mishap, Strength, Tie, tie};

pub const CAUSE: Cause =
    Cause::new("noexec-mount", include_str!("page.md"), rule).beats(&["library-missing"]).checked_by(check);

const MOVE: &str = "use a directory that allows code";
const AVOID: &str = "chmod +x changes nothing: the mount forbids it, not the file's mode";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for process in case.processes() {
        for call in process.failed_calls.iter().rev().filter(|call| is_refusal(call)) {
            from_call(case, process, call, leads);
        }
    }
    if leads.is_empty() && case.is_live() && case.level() < Level::Calls {
        from_named_path(case, leads);
    }
    if leads.is_empty() {
        from_message(case, leads);
    }
}

fn is_refusal(call: &FailedCall) -> bool {
    matches!(call.action, Action::MapCode | Action::Execute | Action::TestExecute)
        && [Errno::EPERM, Errno::EACCES].contains(&call.errno)
}

fn from_call<'a>(case: &Case<'a>, process: &Process, call: &FailedCall, leads: &mut Leads<'a>) {
    let Some(path) = &call.path else { return };
    let who = process.who();
    let mount = case.evidence.view(who).and_then(|view| view.mount_of(path));
    let is_mapping = call.action == Action::MapCode;
    match mount {
        Some(mount) if mount.has("noexec") => {}
        Some(mount) if is_mapping => return leads.rule_out(format!("{path} is on {}, which allows code", mount.point)),
        // Of all that refuses code, only noexec answers mmap with EPERM.
        None if is_mapping && call.errno == Errno::EPERM => {}
        None if listed_mount(case, &path.lossy()).is_some() => {}
        _ => return,
    }

    let words = [path.name().into_owned()];
    let kinds = [
        kind::MAP_SEGMENT_FAILED,
        kind::KERNEL_LOAD_FAILED,
        kind::NOEXEC_SUSPECTED,
        kind::PERMISSION_DENIED,
        kind::LOAD_FAILED,
        kind::OPENCL_CALL_FAILED,
    ];
    let mut tie = tie(case, Mishap { process, step: Some(call.step), words: &words, kinds: &kinds });
    let second_guess =
        process.misses.iter().find(|miss| miss.step >= call.step && miss.path.dir().name() == path.dir().name());
    if let Some(miss) = second_guess.filter(|_| is_mapping) {
        let says = format!("the missing {} is only the program's second guess at the name", miss.path);
        leads.harmless.push(Statement::new(says, "trace"));
        if tie.said.is_none() {
            let words = [miss.path.name().into_owned()];
            tie =
                crate::support::tie::tie(case, Mishap { process, step: Some(miss.step), words: &words, kinds: &kinds });
        }
    }
    let found_elsewhere = process.libraries.iter().any(|later| later.step >= call.step && same_role(&later.file, path))
        || (process.program != *path && process.program.name() == path.name() && process.steps > call.step);
    if found_elsewhere {
        tie = tie.at_most(Strength::None);
    } else if call.action == Action::TestExecute && tie.said.is_none() {
        // Shells and `ls` test files that they have no wish to run.
        let last_act = process.steps.saturating_sub(call.step) <= 3;
        tie = tie.at_most(if last_act { Strength::Close } else { Strength::Loose });
    }

    let verb = match call.action {
        Action::MapCode => format!("could not map {path} as code"),
        Action::Execute => format!("could not execute {path}"),
        _ => format!("found that it may not execute {path}"),
    };
    let seen = Statement::new(format!("{} {verb} ({}: {})", process.name(), call.call, call.errno), "trace");
    leads.add(finding(case, who, path, mount, Some(seen), &tie));
}

/// Whether `later` is the same thing as `refused`, built or unpacked in another place.
fn same_role(later: &Text, refused: &Text) -> bool {
    let stem =
        |path: &Text| path.name().chars().take_while(|c| c.is_ascii_lowercase() || *c == '_').collect::<String>();
    later.name() == refused.name()
        || (stem(refused).len() >= 3 && stem(refused) != "lib" && stem(later) == stem(refused))
}

/// Below the level `calls`, the message must give the path.
fn from_named_path<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let Some(process) = case.processes().iter().find(|process| process.failed()).or(case.processes().last()) else {
        return;
    };
    let who = process.who();
    for kind in [kind::MAP_SEGMENT_FAILED, kind::PERMISSION_DENIED] {
        for named in
            case.symptoms(kind).filter_map(|symptom| symptom.field(field::PATH)).filter(|p| p.contains('/')).take(4)
        {
            let Some(path) = case.ask(RealPath { who, path: named.into() }) else { continue };
            let Some(mount) = case.evidence.view(who).and_then(|view| view.mount_of(path)) else { continue };
            let is_mapping = kind.id == kind::MAP_SEGMENT_FAILED.id;
            if mount.has("noexec") {
                let tie = tie(case, Mishap { process, step: None, words: &[named.to_owned()], kinds: &[kind] });
                let tie = tie.at_most(if is_mapping { Strength::Close } else { Strength::Loose });
                leads.add(finding(case, who, path, Some(mount), None, &tie));
            } else if is_mapping {
                leads.rule_out(format!("{path} is on {}, which allows code", mount.point));
            }
        }
    }
}

fn finding<'a>(
    case: &Case<'a>,
    who: Who,
    path: &Text,
    mount: Option<&Mount>,
    seen: Option<Statement>,
    tie: &Tie,
) -> Lead<'a> {
    let point = mount.map_or_else(|| path.dir(), |mount| mount.point.clone());
    let place = Place::holding(case, who, path).filter(|place| place.holds_generated(path));
    let need = match &place {
        Some(place) => format!("{} puts the code that it builds or unpacks there", place.user()),
        None => format!("{} is there", path.name()),
    };
    let confidence = if mount.is_some() { Confidence::Observed } else { Confidence::Likely };
    let lead = Lead::new(confidence, &point, format!("{point} does not allow code to run, and {need}")).stating(seen);
    let lead = match mount {
        Some(mount) => lead.stating([mounted(case, who, mount)]),
        None => lead
            .because("the kernel gives that error for a file on a noexec mount", "mmap(2), execve(2)")
            .citing(listed_mount(case, &path.lossy())),
    };
    let lead = match place {
        Some(place) => place.moved(case, lead, MOVE, Refuge::Any),
        None if !case.is_live() && (path.is_under("/tmp") || path.is_under("/var/tmp") || is_cache(&path.lossy())) => {
            lead.fix(MOVE, guessed_move(case, path))
        }
        None if path.is_under("/dev") && !path.is_under("/dev/shm") => lead,
        None => {
            let safe = case.ask(CodeDirectory { who }).and_then(Option::as_ref);
            let example = safe.map(|directory| format!(", such as {}", directory.join("bin"))).unwrap_or_default();
            lead.advise(format!("move {} to a file system that allows code{example}", path.dir()))
        }
    };
    tie.apply(remounting(lead, &point).settle(format!("findmnt -o TARGET,OPTIONS -T {}", path.dir().quoted())))
}

fn mounted(case: &Case, who: Who, mount: &Mount) -> Statement {
    let line = case.ask(FstabLine { who, point: mount.point.clone(), option: "noexec".into() }).copied().flatten();
    let (origin, source) = match line {
        Some(line) => (format!(" (/etc/fstab, line {line})"), "/etc/fstab"),
        None => (String::new(), "/proc/PID/mountinfo"),
    };
    Statement::new(format!("{} ({}) is mounted with noexec{origin}", mount.point, mount.filesystem), source)
}

fn remounting<'a>(lead: Lead<'a>, point: &Text) -> Lead<'a> {
    let remount = format!("mount -o remount,exec {}", point.quoted());
    lead.admin(format!("allow code on {point}, if the site's policy permits"), remount).avoid(AVOID)
}

fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let refusing =
        |place: &Place| place.mount(case).filter(|mount| mount.has("noexec") && place.cache.usage == Use::Code);
    for (mount, places) in grouped(case, refusing) {
        let headline = format!("{} does not allow code to run, and holds {}", mount.point, names(&places));
        let lead = Lead::new(Confidence::Observed, &mount.point, headline).stating([mounted(case, Who::Shell, mount)]);
        leads.add(remounting(hazard(case, lead, &places, MOVE, Refuge::Any), &mount.point));
    }
}

/// The shell line that moves what `path` seems to be in, where nothing is known of the process.
fn guessed_move(case: &Case, path: &Text) -> String {
    let is_java = case.evidence.output.symptoms.iter().any(|symptom| symptom.line.text.contains("java.lang."));
    let cache = Cache::holding(&path.lossy()).unwrap_or(if is_java { JVM } else { TEMPORARY });
    cache.move_to("\"$HOME\"/.cache/gpuwhy")
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let fits = [
        (kind::MAP_SEGMENT_FAILED, Fit::Usual),
        (kind::KERNEL_LOAD_FAILED, Fit::Usual),
        (kind::NOEXEC_SUSPECTED, Fit::Usual),
    ];
    let in_temporary = |path: &str| ["/tmp/", "/var/tmp/", "/dev/shm/"].iter().any(|dir| path.starts_with(dir));
    let listed = |path: &str| listed_mount(case, path);
    let denied = case
        .symptoms(kind::PERMISSION_DENIED)
        .find(|s| s.field(field::PATH).is_some_and(|p| listed(p).is_some() || in_temporary(p)));
    let denied = denied.filter(|_| !case.is_live() || case.level() < Level::Calls);
    let denied = denied.map(|symptom| crate::lead::Clue { symptom, fit: Fit::Sometimes });
    // Mostly the file just lacks its x bit.
    let executed = case.clue(&[(kind::EXECUTION_REFUSED, Fit::Sometimes)]);
    let unpacked = graded(case, kind::LIBRARY_NOT_LOADED, |line| {
        (in_temporary(line.field(field::LIBRARY)?) && !case.has(kind::LIBRARY_NOT_FOUND)).then_some(Fit::Usual)
    });
    let hint = executed.or(unpacked.first().copied()).filter(|_| !case.is_live());
    let Some(mut clue) = case.clue(&fits).or(hint).or(denied) else { return };

    let path = clue.symptom.field(field::PATH).filter(|path| path.starts_with('/'));
    let mount = path.or((!kind::EXECUTION_REFUSED.matches(clue.symptom)).then_some("/tmp")).and_then(listed);
    let just_written =
        |path: &str| in_temporary(path) || ["/.cache/", "/.triton/"].iter().any(|dir| path.contains(dir));
    let is_mapping = kind::MAP_SEGMENT_FAILED.matches(clue.symptom);
    clue = match clue.symptom.field(field::REASON) {
        Some("Cannot allocate memory") => return,
        Some("Permission denied") => clue.with(Fit::Rare),
        _ if case.is_live() => clue,
        Some("Operation not permitted") => clue.with(Fit::Settles),
        _ if clue.symptom.field(field::CHECKED).is_some() && !clue.symptom.soft => clue.with(Fit::Settles),
        _ if mount.is_some() || (is_mapping && path.is_some_and(just_written)) => clue.with(Fit::Settles),
        _ => clue,
    };
    let unnamed = if kind::EXECUTION_REFUSED.matches(clue.symptom) { "." } else { "/tmp" };
    let directory = path.map_or_else(|| unnamed.into(), |path| Text::from(path).dir());
    let place = mount.and_then(|mount| mount.field(field::POINT)).map_or_else(|| directory.to_string(), str::to_owned);
    let lead = Lead::from_clue(clue, &place, format!("{place} seems to be on a mount that does not allow code to run"))
        .citing(mount)
        .fix(MOVE, guessed_move(case, &directory.join("x")))
        .ask_admin("remove noexec from that mount, if the site's policy permits")
        .avoid(AVOID)
        .settle(format!("findmnt -o TARGET,OPTIONS -T {}", directory.quoted()));
    leads.add(lead);
}

/// The pasted line of `mount` or `fstab` that shows `path` to be on a noexec mount.
fn listed_mount<'a>(case: &Case<'a>, path: &str) -> Option<&'a Symptom> {
    case.symptoms(kind::NOEXEC_LISTED)
        .find(|mount| mount.field(field::POINT).is_some_and(|point| Text::from(path).is_under(point)))
}
