use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{FileAt, FileKind, Presence, Who};
use gpuwhy_model::{Action, Change, Confidence, Errno, FailedCall, Symptom};

use super::logged::python_failure;
use crate::Cause;
use crate::case::Case;
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::shm::SHM;
use crate::support::state::{State, decide};
use crate::support::tie::{Mishap, tie};

pub const CAUSE: Cause = Cause::new("shm-unusable", include_str!("page.md"), rule)
    .beats(&["cache-unwritable"])
    .checked_by(|case, leads| state(case, Who::Shell).warn(leads));

const AVOID: &str = "chmod 777 lets any user delete another's segments";
const MOUNT: &str = "mkdir -p /dev/shm && mount -t tmpfs -o mode=1777,nosuid,nodev tmpfs /dev/shm";

const ENOENT: u64 = 2;
const EACCES: u64 = 13;
const EROFS: u64 = 30;
const ENOSYS: u64 = 38;

fn state<'a>(case: &Case<'a>, who: Who) -> State<'a> {
    let Some(presence) = case.ask(FileAt { who, path: SHM.into() }) else { return State::Unknown };
    let lead = |what: &str, fact: String| {
        let lead = Lead::new(Confidence::Observed, SHM, format!("{SHM}, where shared memory lives, {what}"));
        lead.because(fact, SHM).avoid(AVOID).critical()
    };
    let directory = match presence {
        Presence::Present(file) if file.kind == FileKind::Directory => file,
        Presence::Hidden { .. } => return State::Unknown,
        _ => {
            let lead = lead("is missing", format!("there is no directory at {SHM}"));
            return State::wrong(
                lead.advise("in a container or sandbox, give it one with --tmpfs").admin("mount it", MOUNT),
            );
        }
    };
    let own = |lead: Lead<'a>| lead.cure(case, who, "give the job one of its own", [Change::FreshShm { roomy: true }]);
    let mount = case.evidence.view(who).and_then(|view| view.mount_of(&directory.path));
    let mode = format!("its mode is {:o} and not 1777, and it belongs to user {}", directory.mode, directory.uid);
    let chmod = |lead: Lead<'a>| lead.admin("restore its mode", format!("chmod 1777 {SHM}"));
    State::wrong(match mount.filter(|mount| mount.has("ro")) {
        Some(mount) => {
            let cure = if mount.point == directory.path { format!("mount -o remount,rw {SHM}") } else { MOUNT.into() };
            own(lead("is read-only", format!("{} is mounted with ro", mount.point))).admin("make it writable", cure)
        }
        None if !(directory.may.write && directory.may.execute) => chmod(own(lead("is closed to this user", mode))),
        // Root can use it, and would not hear of it otherwise.
        None if directory.mode & 0o7 != 7 && directory.uid == 0 && case.evidence.survey.is_some() => {
            let mut lead = chmod(lead("is closed to ordinary users", mode));
            lead.finding.severity = None;
            lead
        }
        None => return State::Sound(format!("this user can create files in {SHM}")),
    })
}

fn is_refusal(call: &&FailedCall) -> bool {
    let refusals = [Errno::ENOENT, Errno::ENOTDIR, Errno::EACCES, Errno(EROFS as i32)];
    call.action == Action::Create
        && refusals.contains(&call.errno)
        && call.path.as_ref().is_some_and(|path| path.is_under(SHM))
}

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for process in case.processes() {
        let Some(call) = process.failed_calls.iter().rfind(is_refusal) else { continue };
        let State::Wrong(mut lead) = state(case, process.who()) else { continue };
        lead.finding.severity = None;
        let kinds = [kind::SHM_REFUSED, kind::SHM_ABSENT, kind::SHM_SETUP_FAILED, kind::CUDA_MAP_FAILED];
        let tie = tie(case, Mishap { process, step: Some(call.step), words: &[SHM.into()], kinds: &kinds });
        let seen = format!("{} could not create a file there ({}: {})", process.name(), call.call, call.errno);
        leads.add(tie.apply(lead.because(seen, "trace")));
    }
    if leads.is_empty() {
        from_message(case, leads);
    }
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let semaphore = python_failure(case, "make a semaphore", &[ENOENT, EACCES, EROFS, ENOSYS]);
    let from_python = semaphore.map(|(_, symptom)| Clue { symptom, fit: Fit::Settles });
    // Open MPI gives the reason on a line of its own.
    let setup = if case.has(kind::PERMISSION_DENIED) { Fit::Sometimes } else { Fit::Rare };
    let fits = [(kind::SHM_REFUSED, Fit::Settles), (kind::SHM_ABSENT, Fit::Usual), (kind::SHM_SETUP_FAILED, setup)];
    let Some(mut clue) = from_python.or(case.clue(&fits)) else { return };

    if decide(case, leads, Some(clue), || state(case, case.who())) {
        return;
    }
    let listing = case.symptom(kind::SHM_MODE);
    let open_to_all = listing.and_then(|listing| listing.field(field::MODE)).map(|mode| mode.starts_with("rwxrwxrw"));
    let denied = clue.symptom.line.text.contains("Permission denied");
    clue = match open_to_all {
        Some(false) => clue.with(Fit::Settles),
        Some(true) if denied => clue.at_most(Fit::Rare),
        _ if clue.symptom.soft || (denied && may_be_anothers(clue.symptom)) => clue.at_most(Fit::Usual),
        _ => clue,
    };
    let verb = if clue.fit == Fit::Settles { "cannot" } else { "may be unable to" };
    let lead = Lead::from_clue(clue, SHM, format!("this user {verb} create files in {SHM}, where shared memory lives"))
        .citing(semaphore.map(|(frame, _)| frame))
        .citing(listing)
        .advise(format!("in a container or sandbox, give it a writable {SHM}, such as with --tmpfs or --bind"));
    let lead = match denied {
        true => lead.admin("restore its mode", format!("chmod 1777 {SHM}")),
        false => lead.admin("mount it", MOUNT),
    };
    leads.add(lead.avoid(AVOID).settle(format!("ls -ld {SHM}; findmnt {SHM}")));
}

/// Whether the refusal may concern one file with a fixed name, and not the directory.
fn may_be_anothers(symptom: &Symptom) -> bool {
    let text = &symptom.line.text;
    let random_name = ["NCCL", "torch_", "psm", "ucx_shm", "_segment", "pym-"].iter().any(|mark| text.contains(mark));
    kind::SHM_REFUSED.matches(symptom) && !random_name && symptom.field(field::PATH) != Some(SHM)
}
