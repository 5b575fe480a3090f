use gpuwhy_model::{Change, Level, Mount};

use super::place::{is_shared, real};
use crate::engine::prelude::*;
use crate::support::locks::{files_behind, library};

pub const CAUSE: Cause = Cause::new(CauseId::FileLockingUnsupported, rule).beats(&[CauseId::LockHeld]);

const HDF5_SWITCH: &str = "HDF5_USE_FILE_LOCKING";

struct NoLocks<'a> {
    message: &'a Symptom,
    /// The file, and its mount.
    place: Option<(&'a Text, &'a Mount)>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let in_python = |it: &'a Symptom| case.near(kind::PYTHON_LOCKING, it).next().map(|_| NearlyAlways);
    // SQLite also gives up so where many processes race for its write-ahead log.
    let grade = |it: &Symptom| Some(Usual.raised_if(it.field(field::LIBRARY) != Some("SQLite")));
    let told = case
        .best_of([case.best_graded(kind::LOCK_UNSUPPORTED, grade), case.best_graded(kind::NOT_IMPLEMENTED, in_python)]);
    let vague = case.best_graded(kind::LOCK_SUSPECTED, |it| it.field(field::LIBRARY).map(|_| Sometimes));
    let Some(found) = told.or(vague) else { return };
    let (who, path) = files_behind(case, found.symptom).into_iter().next().unwrap_or((case.who(), ".".into()));
    let place = real(case, who, &path).and_then(|path| Some((path, case.evidence.view(who)?.mount_of(path)?)));
    // Without a name or a trace, that file is a guess.
    let is_known = found.symptom.field(field::PATH).is_some() || case.level() >= Level::Calls;
    let place = place.filter(|(_, mount)| is_known || lacks_locks(mount).is_some());
    let fault = NoLocks { message: found.symptom, place };
    match place.map(|(_, mount)| mount) {
        Some(mount) if lacks_locks(mount).is_some() => {
            hypotheses.propose(Hypothesis::from(found).answer(Answer::Confirms).only_as_cause(), &fault);
        }
        _ if told.is_some() => hypotheses.propose(found, &fault),
        Some(mount) if is_shared(mount) => {
            hypotheses.propose(Hypothesis::from(found).answer(Answer::Suggests).only_as_cause(), &fault);
        }
        _ => {}
    }
}

/// How it is mounted, if that means no locks. With NFS's `nolock` they succeed, and hold on one node only.
fn lacks_locks(mount: &Mount) -> Option<&'static str> {
    let has_none = mount.filesystem == "lustre" && !mount.has("flock") && !mount.has("localflock");
    has_none.then_some("without the option flock")
}

impl Fault for NoLocks<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let (library, mount) = (library(self.message), self.place.map(|(_, mount)| mount));
        // A local file system has locks, so the file was another.
        let place = self.place.filter(|(_, mount)| mount.has_a_server() || is_shared(mount));
        let system = place.map_or("the file system".into(), |(_, it)| format!("{} ({})", it.point, it.filesystem));
        let headline = format!(
            "{system} {} the file locks that {} takes",
            certainty.pick("does not support", "may not support"),
            library.unwrap_or("the program")
        );
        let mounted = place.map(|(path, mount)| {
            let how = lacks_locks(mount).map(|how| format!(", mounted {how}")).unwrap_or_default();
            Statement::new(
                format!("{path} is on {} from {}{how}", mount.filesystem, mount.source),
                "/proc/PID/mountinfo",
            )
        });
        let switch = match library {
            Some("HDF5") => {
                case.remedy_by(case.who(), "have HDF5 do without locks", [Change::set(HDF5_SWITCH, "FALSE")])
            }
            Some("SQLite") => Some(Remedy::new("open the database as file:NAME?vfs=unix-dotfile, and without WAL")),
            Some("MPI-IO") => {
                Some(Remedy::new("give MPI-IO the hint romio_ds_write=disable, in the file that ROMIO_HINTS names"))
            }
            _ if self.message.line.text.contains("SoftFileLock") => Some(Remedy::new("use filelock's SoftFileLock")),
            _ => None,
        };
        let for_admins = match mount.map(|mount| &*mount.filesystem) {
            Some("lustre") => "mount it with -o flock",
            Some("nfs" | "nfs4") => "see that lockd and rpc.statd run, on this node and on the server",
            _ => "mount it with locks: -o flock for Lustre, and lockd and rpc.statd for NFS",
        };
        Description::new(place.map_or("locks".into(), |(_, mount)| mount.point.to_string()), headline)
            .stating(mounted)
            .remedy(switch)
            .remedy(Remedy::new("keep the file on a local disk while the job runs, and copy it back at its end"))
            .remedy(Remedy::new(for_admins).needs_root())
            .avoid("without locks, nothing keeps two jobs from writing the same file")
            .verify_command("flock -n . true; findmnt -T .    # in the file's directory")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lustre_needs_an_option_for_locks() {
        let lacks = |(filesystem, option): (&str, &str)| {
            let mount = Mount { filesystem: filesystem.into(), options: vec![option.into()], ..Mount::default() };
            lacks_locks(&mount).is_some()
        };
        let mounts = [("lustre", "noflock"), ("lustre", "flock"), ("lustre", "localflock"), ("nfs", "nolock")];
        assert_eq!(mounts.map(lacks), [true, false, false, false]);
    }
}
