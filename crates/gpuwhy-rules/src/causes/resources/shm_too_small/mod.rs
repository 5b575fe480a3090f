use gpuwhy_model::facts::{Family, Hold, ShmCensus};
use gpuwhy_model::{Change, Space, counted, size};

use super::logged::semaphore_error;
use crate::engine::prelude::*;
use crate::support::place;
use crate::support::shm::{SHM, SMALL, Shortage, is_leftover, shortage};
use crate::support::system_v::{Exhaustion, exhaustion};

pub const CAUSE: Cause = Cause::new(CauseId::ShmTooSmall, rule).checked_by(check);

enum TooSmall<'f, 'a> {
    /// With whether another user's leftovers could be why.
    NoRoom(&'f Shortage<'a>, bool),
    SystemV(&'f Exhaustion<'a>, bool),
    /// For `check`: what is short, and the mount option that would mend it.
    Cramped(Space, String, &'static str),
    /// With a line of `df` that shows its size.
    Suspected(Option<&'a Symptom>),
    SuspectedSegment,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let answer = |may_be_a_leak| if may_be_a_leak { Answer::Suggests } else { Answer::Observed };
    let is_down_to = |shortage: &Shortage, hold| shortage.is_down_to(shortage.amount(shortage.leftovers(hold)));
    match (shortage(case), case.best_match(&[(kind::SHM_FULL, Usual), (kind::BUS_ERROR, Usual)])) {
        (Some(shortage), _) if is_down_to(&shortage, Hold::Unheld) => {}
        (Some(shortage), _) => {
            let may_be_a_leak = is_down_to(&shortage, Hold::Unknown);
            hypotheses.propose(
                shortage.hypothesis.clone().answer_at_most(answer(may_be_a_leak)),
                &TooSmall::NoRoom(&shortage, may_be_a_leak),
            );
        }
        (None, Some(found)) if case.is_live() => hypotheses.refute(found, format!("{SHM} had room")),
        (None, _) => {}
    }
    if let Some(found) = exhaustion(case).filter(|found| !found.is_down_to(Hold::Unheld)) {
        let may_be_a_leak = found.is_down_to(Hold::Unknown);
        hypotheses.propose(
            found.hypothesis.clone().answer_at_most(answer(may_be_a_leak)),
            &TooSmall::SystemV(&found, may_be_a_leak),
        );
    }
    if !case.is_live() {
        from_message(case, hypotheses);
    }
}

impl Fault for TooSmall<'_, '_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let description = match *self {
            TooSmall::NoRoom(shortage, may_be_a_leak) => no_room(case, shortage, may_be_a_leak),
            TooSmall::Cramped(space, ref lack, option) => {
                let description = Description::new(SHM, format!("{lack}, too little for data loaders, NCCL and MPI"))
                    .because(
                        format!("it holds {}, of which {} are free", size(space.bytes), size(space.bytes_free)),
                        "statfs",
                    );
                enlarging(case, Who::Shell, description, 8).remedy(
                    Remedy::new(format!("enlarge {SHM}"))
                        .command(format!("mount -o remount,{option} {SHM}"))
                        .needs_root(),
                )
            }
            TooSmall::Suspected(df) => {
                Description::new(SHM, format!("{SHM} seems too small for this job; a container's is 64 MiB unless set"))
                    .citing(df)
                    .remedy(Remedy::new(
                        "start the container with --shm-size=8g; in Kubernetes, mount an emptyDir with medium: Memory \
                         at /dev/shm",
                    ))
            }
            TooSmall::SystemV(found, may_be_a_leak) => {
                let (noun, fresh) = (found.sort.noun, (!may_be_a_leak).then_some(Change::FreshIpc { roomy: true }));
                return Description::new(
                    format!("System V {noun}s"),
                    format!("the kernel's limit on System V {noun}s is too low for this job"),
                )
                .stating(found.seen.clone())
                .because(found.limit(), "/proc/sys/kernel")
                .remedy(case.remedy_by(found.who, "run it under the kernel's default limits", fresh))
                .remedy(Remedy::new("raise that limit with sysctl, or with --sysctl for a container").needs_root())
                .verify_command("sudo ipcs -a; ipcs -l");
            }
            TooSmall::SuspectedSegment => {
                return Description::new("System V IPC", "the segment may be larger than the kernel allows")
                    .remedy(Remedy::new("raise kernel.shmmax and kernel.shmall").needs_root())
                    .verify_command("ipcs -lm");
            }
        };
        description
            .avoid("NCCL_SHM_DISABLE=1 or num_workers=0 hides this by making the job slower")
            .verify_command(format!("df -h {SHM}; df -i {SHM}"))
    }
}

fn no_room(case: &Case, shortage: &Shortage, maybe_leak: bool) -> Description {
    let capacity = shortage.capacity();

    let need = match shortage.wanted.filter(|wanted| !shortage.of_inodes && *wanted > capacity) {
        Some(wanted) => format!("needs {} there for one object alone", size(wanted)),
        None => "needs more than is free there".to_owned(),
    };
    let mut description = Description::new(SHM, format!("{SHM} has {}, and the job {need}", shortage.show(capacity)))
        .stating(shortage.seen.clone())
        .stating([shortage.state()]);
    let large =
        |family: &&Family| family.hold != Hold::ThisRun && shortage.amount(std::iter::once(*family)) > capacity / 10;
    for family in shortage.census.families.iter().filter(large).take(2) {
        let state = match family.hold {
            Hold::Held => "in use by running processes",
            Hold::Unknown => "another user's",
            _ => "not in use, but possibly someone's data",
        };
        let says = format!(
            "{} ({}, user {}) takes {}: {state}",
            family.pattern,
            counted(family.files, "file"),
            family.uid,
            size(family.bytes)
        );
        description = description.because(says, SHM);
    }

    let gib = (shortage.space.bytes.saturating_add(shortage.wanted.unwrap_or(0)).saturating_mul(4) >> 30) + 1;
    description = enlarging(case, shortage.who, description, gib);
    if !maybe_leak {
        description = description.remedy(case.remedy_by(
            shortage.who,
            "give the job a larger /dev/shm of its own",
            [Change::FreshShm { roomy: true }],
        ));
    }
    let option =
        if shortage.of_inodes { format!("nr_inodes={}", (capacity * 4).max(1 << 20)) } else { format!("size={gib}G") };
    description
        .remedy(Remedy::new(format!("enlarge {SHM}")).command(format!("mount -o remount,{option} {SHM}")).needs_root())
}

fn enlarging(case: &Case, who: Who, description: Description, gib: u64) -> Description {
    let recorded = || case.evidence.machine.as_ref().and_then(|machine| machine.container.as_deref());
    match recorded().or_else(|| place::container(case, who)) {
        Some("kubernetes") => {
            description.remedy(Remedy::new(format!("mount an emptyDir volume with medium: Memory at {SHM}")))
        }
        Some(engine @ ("docker" | "podman")) => {
            description.remedy(Remedy::new(format!("start the container with {engine} run --shm-size={gib}g")))
        }
        _ => description,
    }
}

fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let who = Who::Shell;
    let Some(census) = case.file(who, SHM).and_then(|_| case.ask(ShmCensus { who, singled_out: Vec::new() })) else {
        return;
    };
    let space = census.space;
    let leftovers = || census.families.iter().filter(|family| family.hold == Hold::Unheld && is_leftover(family));
    let bytes = space.bytes_free + leftovers().map(|family| family.bytes).sum::<u64>();
    let inodes = space.inodes_free + leftovers().map(|family| family.files).sum::<u64>();
    // A tmpfs without a limit has 0 of both.
    let (lack, option) = if (1..=SMALL).contains(&space.bytes) {
        (format!("{SHM} has only {}", size(space.bytes)), "size=8G")
    } else if space.bytes > 0 && bytes <= SMALL / 2 {
        (format!("only {} of {SHM} is free", size(space.bytes_free)), "size=75%")
    } else if space.inodes > 0 && inodes < 32 {
        (format!("{SHM} has room for only {}", counted(inodes, "more file")), "nr_inodes=1m")
    } else {
        return;
    };
    hypotheses.warn(Answer::Observed, &TooSmall::Cramped(space, lack, option));
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let table = [
        (kind::SHM_FULL, if semaphore_error(case).is_some() { Sometimes } else { Usual }),
        (kind::BUS_ERROR, Usual),
        (kind::SYSTEM_V_FULL, Sometimes),
        (kind::CUDA_MAP_FAILED, Rare),
    ];
    if let Some(found) =
        case.best_match(&[(kind::SYSTEM_V_REFUSED, Usual)]).filter(|_| case.best_match(&table).is_none())
    {
        return hypotheses.propose(found, &TooSmall::SuspectedSegment);
    }
    let semaphore = semaphore_error(case).map(|symptom| Match::new(symptom, Sometimes));
    let Some(mut found) = case.best_match(&table).or(semaphore) else { return };
    let tiny =
        case.symptoms(kind::SHM_SPACE).find(|df| matches!(df.field(field::SIZE), Some("64M" | "64.0M" | "65536")));
    let in_loader =
        |line: &Symptom| ["dataloader", "in worker"].iter().any(|word| line.line.text.to_lowercase().contains(word));
    if tiny.is_some() || case.symptoms(kind::SHM_FULL).chain(case.symptoms(kind::BUS_ERROR)).any(in_loader) {
        found = found.with(NearlyAlways);
    }
    hypotheses.propose(found, &TooSmall::Suspected(tiny));
}
