use gpuwhy_model::Mount;
use gpuwhy_model::facts::{CodeDirectory, FstabLine};

use super::{Noexec, listed_mount};
use crate::causes::files::caches::{Cache, JVM, TEMPORARY};
use crate::causes::files::hints::is_cache;
use crate::causes::files::place::Place;
use crate::causes::files::relocation::Target;
use crate::causes::files::survey::{move_all, names};
use crate::engine::prelude::*;

const MOVE: &str = "use a directory that allows code";

impl Fault for Noexec<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let description = match self {
            Noexec::Refused { who, path, mount, seen } => refused(case, *who, path, *mount, seen.clone()),
            Noexec::Surveyed(mount, places) => {
                let headline = format!("{} does not allow code to run, and holds {}", mount.point, names(places));
                let description = Description::new(&mount.point, headline).stating([mounted(case, Who::Shell, mount)]);
                remounting(move_all(case, description, places, MOVE, Target::Any), &mount.point)
            }
            Noexec::Reported { directory, listed } => {
                let place = listed
                    .and_then(|mount| mount.field(field::POINT))
                    .map_or_else(|| directory.to_string(), str::to_owned);
                Description::new(&place, format!("{place} seems to be on a mount that does not allow code to run"))
                    .citing(*listed)
                    .remedy(Remedy::new(MOVE).command(guessed_move(case, &directory.join("x"))))
                    .remedy(Remedy::new("remove noexec from that mount, if the site's policy permits").needs_root())
                    .verify_command(format!("findmnt -o TARGET,OPTIONS -T {}", directory.quoted()))
            }
        };
        description.avoid("chmod +x changes nothing: the mount forbids it, not the file's mode")
    }
}

fn refused<'a>(case: &Case<'a>, who: Who, path: &Text, mount: Option<&Mount>, seen: Option<Statement>) -> Description {
    let point = mount.map_or_else(|| path.dir(), |mount| mount.point.clone());
    let place = Place::holding(case, who, path).filter(|place| place.holds_generated(path));
    let need = match &place {
        Some(place) => format!("{} puts the code that it builds or unpacks there", place.user()),
        None => format!("{} is there", path.name()),
    };

    let description = Description::new(&point, format!("{point} does not allow code to run, and {need}")).stating(seen);
    let description = match mount {
        Some(mount) => description.stating([mounted(case, who, mount)]),
        None => description
            .because("the kernel gives that error for a file on a noexec mount", "mmap(2), execve(2)")
            .citing(listed_mount(case, &path.lossy())),
    };
    let description = match place {
        Some(place) => place.moved(case, description, MOVE, Target::Any),
        None if !case.is_live() && (path.is_under("/tmp") || path.is_under("/var/tmp") || is_cache(&path.lossy())) => {
            description.remedy(Remedy::new(MOVE).command(guessed_move(case, path)))
        }
        None if path.is_under("/dev") && !path.is_under("/dev/shm") => description,
        None => {
            let safe = case.ask(CodeDirectory { who }).and_then(Option::as_ref);
            let example = safe.map(|directory| format!(", such as {}", directory.join("bin"))).unwrap_or_default();
            description.remedy(Remedy::new(format!("move {} to a file system that allows code{example}", path.dir())))
        }
    };
    remounting(description, &point).verify_command(format!("findmnt -o TARGET,OPTIONS -T {}", path.dir().quoted()))
}

fn mounted(case: &Case, who: Who, mount: &Mount) -> Statement {
    let line = case.ask(FstabLine { who, point: mount.point.clone(), option: "noexec".into() }).copied().flatten();
    let (origin, source) = match line {
        Some(line) => (format!(" (/etc/fstab, line {line})"), "/etc/fstab"),
        None => (String::new(), "/proc/PID/mountinfo"),
    };
    Statement::new(format!("{} ({}) is mounted with noexec{origin}", mount.point, mount.filesystem), source)
}

fn remounting(description: Description, point: &Text) -> Description {
    let remount = format!("mount -o remount,exec {}", point.quoted());
    description.remedy(
        Remedy::new(format!("allow code on {point}, if the site's policy permits")).command(remount).needs_root(),
    )
}

/// The shell line that moves what `path` seems to be in, where nothing is known of the process.
fn guessed_move(case: &Case, path: &Text) -> String {
    let is_java = case.all_symptoms().any(|symptom| symptom.line.text.contains("java.lang."));
    let cache = Cache::holding(&path.lossy()).unwrap_or(if is_java { JVM } else { TEMPORARY });
    cache.move_to("\"$HOME\"/.cache/gpuwhy")
}
