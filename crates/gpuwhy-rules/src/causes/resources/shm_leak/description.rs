use gpuwhy_model::facts::{Family, Hold};
use gpuwhy_model::{Change, age, counted, size};

use super::Leak;
use crate::engine::prelude::*;
use crate::support::shm::{SHM, Shortage};
use crate::support::system_v::{Bound, Exhaustion};

impl Fault for Leak<'_, '_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        const FILES: &str = "rm /dev/shm/* also takes what running jobs are using";
        const OBJECTS: &str = "ipcrm --all also takes what running jobs are using";
        match self {
            Leak::NoRoom(shortage, families) => no_room(case, shortage, families).avoid(FILES),
            Leak::NoSlot(exhaustion, hold) => no_slot(case, exhaustion, *hold).avoid(OBJECTS),
            Leak::Files(files) => files.describe(case).avoid(FILES),
            Leak::Objects(objects) => objects.describe().avoid(OBJECTS),
            Leak::NameTaken(process, call, path) => Description::new(
                path,
                format!("an earlier process left {path} behind, and this one must create that name"),
            )
            .stating(call.map(|call| {
                Statement::new(format!("{} could not create it ({call}: EEXIST)", process.name()), "trace")
            }))
            .because("it is older than this run, and no process holds it", SHM)
            .remedy(Remedy::new("remove it").command(format!("rm {}", path.quoted())))
            .remedy(case.remedy_by(
                process.who(),
                "or give the job an empty /dev/shm",
                [Change::FreshShm { roomy: false }],
            ))
            .avoid(FILES),
            Leak::SuspectedObjects => Description::new(
                "System V IPC",
                "objects that earlier processes left behind may have used up System V IPC",
            )
            .remedy(Remedy::new("remove your own unused objects with ipcrm; ipcs lists them"))
            .verify_command("ipcs -u; ipcs -l")
            .avoid(OBJECTS),
            Leak::SuspectedFiles(listing) => Description::new(
                SHM,
                format!("files that earlier processes left behind in {SHM} seem to be in the way"),
            )
            .citing(*listing)
            .remedy(Remedy::new(format!(
                "remove your own files in {SHM} that no process holds, and make the program remove them at exit"
            )))
            .verify_command(format!("df -h {SHM}; df -i {SHM}; ls -lt {SHM} | tail"))
            .avoid(FILES),
        }
    }
}

/// `families` has the largest first.
fn no_room(case: &Case, shortage: &Shortage, families: &[&Family]) -> Description {
    let (main, hold) = (families[0], families[0].hold);
    let (used, all) = (shortage.amount(families.iter().copied()), shortage.show(shortage.capacity()));

    let used = if shortage.of_inodes { used.to_string() } else { size(used) };
    let headline = format!("files that earlier processes left behind take up {used} of the {all} in {SHM}");
    let mut description = Description::new(SHM, headline).stating(shortage.seen.clone()).stating([shortage.state()]);
    description = clearing(
        case,
        shortage.who,
        description.stating(families.iter().take(3).map(|family| of_family(family))),
        main,
    );
    // An empty /dev/shm would also cure a shortage that others' live files cause, and so would prove nothing.
    if hold == Hold::Unheld {
        description = description.remedy(case.remedy_by(
            shortage.who,
            "or give the job an empty /dev/shm",
            [Change::FreshShm { roomy: false }],
        ));
    }
    description = description.remedy(Remedy::new(match main.maker.as_deref() {
        Some("CUDA") => {
            "stop the leak: call cudaDeviceReset() before exit, or create events without the inter-process flag"
        }
        Some("Python") => "stop the leak: call unlink() on each SharedMemory, also when the program fails",
        _ => "stop the leak: jobs that are killed with SIGKILL cannot remove their files, so end them with SIGTERM",
    }));
    description.verify_command(format!("sudo fuser -v {SHM}/{}", main.example.quoted()))
}

pub fn of_family(family: &Family) -> Statement {
    let maker = family.maker.as_ref().map(|maker| format!("{maker}'s, ")).unwrap_or_default();
    let held = match family.hold {
        Hold::Unheld => "no process holds them",
        _ => "only their owner or root can tell whether they are held",
    };
    let Family { pattern, uid, .. } = family;
    let (files, bytes, age) = (counted(family.files, "file"), size(family.bytes), age(family.oldest));
    Statement::new(format!("{files} named {pattern} ({maker}{bytes}, user {uid}, up to {age} old): {held}"), SHM)
}

pub fn clearing(case: &Case, who: Who, description: Description, family: &Family) -> Description {
    const TITLE: &str = "move those that no process holds into a quarantine";
    let clean = format!("gpuwhy shm clean{}", if family.newest < 3600 { " --older-than 0" } else { "" });
    if family.maker.is_none() {
        return description.remedy(Remedy::new(format!("remove {SHM}/{}, if that is no one's data", family.pattern)));
    }
    match is_own(case, who, family.uid) {
        true => description.remedy(Remedy::new(TITLE).command(clean)),
        false => description.remedy(Remedy::new(TITLE).command(clean).needs_root()),
    }
}

fn is_own(case: &Case, who: Who, uid: u32) -> bool {
    case.evidence.context(who).is_some_and(|context| context.uid == uid)
}

fn no_slot(case: &Case, exhaustion: &Exhaustion, hold: Hold) -> Description {
    let (noun, option) = (exhaustion.sort.noun, exhaustion.sort.option);
    let count: u64 = exhaustion.groups(hold).map(|group| group.objects).sum();

    let mut description = match exhaustion.bound {
        Bound::Key(key) => Description::new(
            format!("System V {noun}s"),
            format!("a System V {noun} that an earlier process left behind has the key that this one needs"),
        )
        .stating(exhaustion.seen.clone())
        .because(format!("key {key:#x} exists, and the process that used it is gone"), "/proc/sysvipc")
        .remedy(Remedy::new("remove it").command(format!("ipcrm {} {key:#x}", option.to_uppercase()))),
        _ => {
            let headline = format!(
                "earlier processes left {} behind, and no more can be made",
                counted(count, &format!("System V {noun}"))
            );
            Description::new(format!("System V {noun}s"), headline)
                .stating(exhaustion.seen.clone())
                .because(exhaustion.limit(), "/proc/sys/kernel")
        }
    };
    for group in exhaustion.groups(hold).take(2).filter(|_| !matches!(exhaustion.bound, Bound::Key(_))) {
        let state = match (hold, group.pid) {
            (Hold::Unheld, Some(pid)) => format!("the processes that last used them, such as {pid}, are gone"),
            (Hold::Unheld, None) => "nothing has ever used them".to_owned(),
            _ => "only their owner or root can tell whether they are in use".to_owned(),
        };
        description =
            description.because(format!("{} belong to user {}; {state}", group.objects, group.uid), "/proc/sysvipc");
        let remove = format!("for id in {}; do ipcrm {option} $id; done", id_words(&group.ids));
        description = match (hold, is_own(case, exhaustion.who, group.uid)) {
            (Hold::Unheld, true) => description.remedy(
                Remedy::new(format!("remove {} of them, if no job of yours is using them", group.ids.len()))
                    .command(remove),
            ),
            (Hold::Unheld, false) => description
                .remedy(Remedy::new(format!("remove {} of them", group.ids.len())).command(remove).needs_root()),
            _ => description.remedy(
                Remedy::new(format!("look at them with ipcs {option}, and remove those that are unused")).needs_root(),
            ),
        };
    }
    let description = description
        .remedy(case.remedy_by(
            exhaustion.who,
            "or give the job System V objects of its own",
            (hold == Hold::Unheld).then_some(Change::FreshIpc { roomy: false }),
        ))
        .remedy(Remedy::new("stop the leak: these objects outlive their process unless it removes them with IPC_RMID"));
    description.verify_command(format!("sudo ipcs {option} -t"))
}

/// Sorted ids as shell words, with runs folded: `{0..127} 300`.
fn id_words(ids: &[i32]) -> String {
    let word = |run: &[i32]| match run {
        [first, _, .., last] => format!("{{{first}..{last}}}"),
        _ => run.iter().map(i32::to_string).collect::<Vec<_>>().join(" "),
    };
    ids.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(word).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn folds_runs_of_ids() {
        assert_eq!(super::id_words(&[0, 1, 2, 3, 7, 9, 10]), "{0..3} 7 9 10");
    }
}
