use gpuwhy_model::facts::{FileAt, FileKind, Presence};
use gpuwhy_model::{Action, Change, Errno, FailedCall};

use super::logged::python_failure;
use crate::engine::description::cite;
use crate::engine::prelude::*;
use crate::support::shm::SHM;

pub const CAUSE: Cause = Cause::new(CauseId::ShmUnusable, rule)
    .beats(&[CauseId::CacheUnwritable])
    .checked_by(|case, hypotheses| hypotheses.survey(look(case, Who::Shell)))
    .leads_to(&[kind::SHM_REFUSED, kind::SHM_ABSENT, kind::SHM_SETUP_FAILED, kind::CUDA_MAP_FAILED]);

const MOUNT: &str = "mkdir -p /dev/shm && mount -t tmpfs -o mode=1777,nosuid,nodev tmpfs /dev/shm";

const ENOENT: u64 = 2;
const EACCES: u64 = 13;
const EROFS: u64 = 30;
const ENOSYS: u64 = 38;

struct Unusable {
    who: Who,
    trouble: Trouble,
    evidence: Vec<Statement>,
}

#[derive(PartialEq)]
enum Trouble {
    Missing,
    ReadOnly {
        is_a_mount: bool,
    },
    Closed,
    /// Root can use it, and would not hear of it otherwise.
    ClosedToOthers,
    /// Only a message tells of it. `is_denied` if that is about permission.
    Reported {
        is_denied: bool,
    },
}

fn look(case: &Case, who: Who) -> Machine<Unusable> {
    let found =
        |trouble, fact: String| Machine::Confirms(Unusable { who, trouble, evidence: vec![Statement::new(fact, SHM)] });
    let directory = match case.ask(FileAt { who, path: SHM.into() }) {
        Some(Presence::Present(file)) if file.kind == FileKind::Directory => file,
        None | Some(Presence::Hidden { .. }) => return Machine::Silent,
        Some(_) => return found(Trouble::Missing, format!("there is no directory at {SHM}")),
    };
    let mode = format!("its mode is {:o} and not 1777, and it belongs to user {}", directory.mode, directory.uid);
    match case.evidence.view(who).and_then(|view| view.mount_of(&directory.path)).filter(|mount| mount.has("ro")) {
        Some(mount) => found(
            Trouble::ReadOnly { is_a_mount: mount.point == directory.path },
            format!("{} is mounted with ro", mount.point),
        ),
        None if !(directory.may.write && directory.may.execute) => found(Trouble::Closed, mode),
        None if directory.mode & 0o7 != 7 && directory.uid == 0 && case.evidence.survey.is_some() => {
            found(Trouble::ClosedToOthers, mode)
        }
        None => Machine::Refutes(format!("this user can create files in {SHM}")),
    }
}

impl Fault for Unusable {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let own = || case.remedy_by(self.who, "give the job one of its own", [Change::FreshShm { roomy: true }]);
        let in_a_container = Some(Remedy::new(format!(
            "in a container or sandbox, give it a writable {SHM}, such as with --tmpfs or --bind"
        )));
        let (chmod, mount) = (
            Remedy::new("restore its mode").command(format!("chmod 1777 {SHM}")),
            Remedy::new("mount it").command(MOUNT),
        );
        let (what, for_the_user, for_root) = match self.trouble {
            Trouble::Missing => ("is missing", in_a_container, mount),
            Trouble::ReadOnly { is_a_mount } => {
                let line = if is_a_mount { format!("mount -o remount,rw {SHM}") } else { MOUNT.into() };
                ("is read-only", own(), Remedy::new("make it writable").command(line))
            }
            Trouble::Closed => ("is closed to this user", own(), chmod),
            Trouble::ClosedToOthers => ("is closed to ordinary users", None, chmod),
            Trouble::Reported { is_denied } => (
                certainty.pick("is of no use to this user", "may be of no use to this user"),
                in_a_container,
                if is_denied { chmod } else { mount },
            ),
        };
        Description::new(SHM, format!("{SHM}, where shared memory lives, {what}"))
            .stating(self.evidence.clone())
            .remedy(for_the_user)
            .remedy(for_root.needs_root())
            .avoid("chmod 777 lets any user delete another's segments")
            .verify_command(format!("ls -ld {SHM}; findmnt {SHM}"))
            .critical_if(self.trouble != Trouble::ClosedToOthers)
    }
}

fn is_refusal(call: &&FailedCall) -> bool {
    let refusals = [Errno::ENOENT, Errno::ENOTDIR, Errno::EACCES, Errno(EROFS as i32)];
    call.action == Action::Create
        && refusals.contains(&call.errno)
        && call.path.as_ref().is_some_and(|path| path.is_under(SHM))
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for process in case.processes() {
        let Some(call) = process.failed_calls.iter().rfind(is_refusal) else { continue };
        let Machine::Confirms(mut fault) = look(case, process.who()) else { continue };
        let seen = format!("{} could not create a file there ({}: {})", process.name(), call.call, call.errno);
        fault.evidence.push(Statement::new(seen, "trace"));
        hypotheses.propose(Hypothesis::at_step(process, call.step).named_by([SHM]), &fault);
    }
    from_message(case, hypotheses);
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let semaphore = python_failure(case, "make a semaphore", &[ENOENT, EACCES, EROFS, ENOSYS]);
    let from_python = semaphore.map(|(_, symptom)| Match::new(symptom, NearlyAlways));
    // Open MPI gives the reason on a line of its own.
    let setup = if case.has(kind::PERMISSION_DENIED) { Sometimes } else { Rare };
    let table = [(kind::SHM_REFUSED, NearlyAlways), (kind::SHM_ABSENT, Usual), (kind::SHM_SETUP_FAILED, setup)];
    let Some(mut found) = from_python.or(case.best_match(&table)) else { return };

    hypotheses.consult(found.with(found.likelihood.max(Sometimes)), || look(case, case.who()));
    let listing = case.symptom(kind::SHM_MODE);
    let open_to_all = listing.and_then(|listing| listing.field(field::MODE)).map(|mode| mode.starts_with("rwxrwxrw"));
    let denied = found.symptom.line.text.contains("Permission denied");
    found = match open_to_all {
        Some(false) => found.with(NearlyAlways),
        Some(true) if denied => found.at_most(Rare),
        _ if denied && may_be_anothers(found.symptom) => found.at_most(Usual),
        _ => found,
    };
    let evidence = semaphore.map(|(frame, _)| frame).into_iter().chain(listing).map(cite).collect();
    hypotheses
        .propose(found, &Unusable { who: case.who(), trouble: Trouble::Reported { is_denied: denied }, evidence });
}

/// Whether the refusal may concern one file with a fixed name, and not the directory.
fn may_be_anothers(symptom: &Symptom) -> bool {
    let text = &symptom.line.text;
    let random_name = ["NCCL", "torch_", "psm", "ucx_shm", "_segment", "pym-"].iter().any(|mark| text.contains(mark));
    kind::SHM_REFUSED.matches(symptom) && !random_name && symptom.field(field::PATH) != Some(SHM)
}
