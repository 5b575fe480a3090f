use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Family, Hold, ShmCensus, Who};
use gpuwhy_model::{Change, Confidence, Symptom, counted, size};

use super::logged::semaphore_error;
use crate::Cause;
use crate::case::Case;
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::place;
use crate::support::shm::{SHM, SMALL, Shortage, is_leftover, shortage};
use crate::support::system_v::exhaustion;

pub const CAUSE: Cause = Cause::new("shm-too-small", include_str!("page.md"), rule).checked_by(check);

const AVOID: &str = "NCCL_SHM_DISABLE=1 or num_workers=0 hides this by making the job slower";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    match shortage(case) {
        Some(shortage) if shortage.is_down_to(shortage.amount(shortage.leftovers(Hold::Unheld))) => {}
        Some(shortage) => leads.add(no_room(case, &shortage)),
        None if case.is_live() && (case.has(kind::SHM_FULL) || case.has(kind::BUS_ERROR)) => {
            leads.rule_out(format!("{SHM} had room"));
        }
        None => {}
    }
    if let Some(found) = exhaustion(case).filter(|found| !found.is_down_to(Hold::Unheld)) {
        let noun = found.sort.noun;
        let confidence = if found.is_down_to(Hold::Unknown) { Confidence::Possible } else { Confidence::Observed };
        let lead = Lead::new(
            confidence,
            format!("System V {noun}s"),
            format!("the kernel's limit on System V {noun}s is too low for this job"),
        )
        .stating(found.seen.clone())
        .because(found.limit(), "/proc/sys/kernel")
        .cure(
            case,
            found.who,
            "run it under the kernel's default limits",
            (confidence == Confidence::Observed).then_some(Change::FreshIpc { roomy: true }),
        )
        .ask_admin("raise that limit with sysctl, or with --sysctl for a container")
        .settle("sudo ipcs -a; ipcs -l");
        leads.add(found.tie.apply(lead));
    }
    if !case.is_live() {
        from_message(case, leads);
    }
}

fn no_room<'a>(case: &Case, shortage: &Shortage) -> Lead<'a> {
    let capacity = shortage.capacity();
    let maybe_leak = shortage.is_down_to(shortage.amount(shortage.leftovers(Hold::Unknown)));
    let confidence = if maybe_leak { Confidence::Possible } else { Confidence::Observed };
    let need = match shortage.wanted.filter(|wanted| !shortage.of_inodes && *wanted > capacity) {
        Some(wanted) => format!("needs {} there for one object alone", size(wanted)),
        None => "needs more than is free there".to_owned(),
    };
    let mut lead = Lead::new(confidence, SHM, format!("{SHM} has {}, and the job {need}", shortage.show(capacity)))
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
        lead = lead.because(says, SHM);
    }

    let gib = (shortage.space.bytes.saturating_add(shortage.wanted.unwrap_or(0)).saturating_mul(4) >> 30) + 1;
    lead = enlarging(case, shortage.who, lead, gib);
    if !maybe_leak {
        lead = lead.cure(
            case,
            shortage.who,
            "give the job a larger /dev/shm of its own",
            [Change::FreshShm { roomy: true }],
        );
    }
    let option =
        if shortage.of_inodes { format!("nr_inodes={}", (capacity * 4).max(1 << 20)) } else { format!("size={gib}G") };
    let lead = lead.admin(format!("enlarge {SHM}"), format!("mount -o remount,{option} {SHM}"));
    shortage.tie.apply(lead.avoid(AVOID).settle(format!("df -h {SHM}; df -i {SHM}")))
}

fn enlarging<'a>(case: &Case, who: Who, lead: Lead<'a>, gib: u64) -> Lead<'a> {
    let recorded = || case.evidence.machine.as_ref().and_then(|machine| machine.container.as_deref());
    match recorded().or_else(|| place::container(case, who)) {
        Some("kubernetes") => lead.advise(format!("mount an emptyDir volume with medium: Memory at {SHM}")),
        Some(engine @ ("docker" | "podman")) => {
            lead.advise(format!("start the container with {engine} run --shm-size={gib}g"))
        }
        _ => lead,
    }
}

fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let who = Who::Shell;
    let Some(census) = case.file(who, SHM).and_then(|_| case.ask(ShmCensus { who, singled_out: Vec::new() })) else {
        return;
    };
    let space = census.space;
    let leftovers = || census.families.iter().filter(|family| family.hold == Hold::Unheld && is_leftover(family));
    let bytes = space.bytes_free + leftovers().map(|family| family.bytes).sum::<u64>();
    let inodes = space.inodes_free + leftovers().map(|family| family.files).sum::<u64>();
    // A tmpfs without a limit has 0 of both.
    let (headline, option) = match () {
        _ if (1..=SMALL).contains(&space.bytes) => (format!("{SHM} has only {}", size(space.bytes)), "size=8G"),
        _ if space.bytes > 0 && bytes <= SMALL / 2 => {
            (format!("only {} of {SHM} is free", size(space.bytes_free)), "size=75%")
        }
        _ if space.inodes > 0 && inodes < 32 => {
            (format!("{SHM} has room for only {}", counted(inodes, "more file")), "nr_inodes=1m")
        }
        _ => return,
    };
    let lead = Lead::new(Confidence::Observed, SHM, format!("{headline}, too little for data loaders, NCCL and MPI"))
        .because(format!("it holds {}, of which {} are free", size(space.bytes), size(space.bytes_free)), "statfs");
    let lead =
        enlarging(case, who, lead, 8).admin(format!("enlarge {SHM}"), format!("mount -o remount,{option} {SHM}"));
    leads.add(lead.avoid(AVOID));
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let fits = [
        (kind::SHM_FULL, if semaphore_error(case).is_some() { Fit::Sometimes } else { Fit::Usual }),
        (kind::BUS_ERROR, Fit::Usual),
        (kind::SYSTEM_V_FULL, Fit::Sometimes),
        (kind::CUDA_MAP_FAILED, Fit::Rare),
    ];
    if let Some(clue) = case.clue(&[(kind::SYSTEM_V_REFUSED, Fit::Usual)]).filter(|_| case.clue(&fits).is_none()) {
        let lead = Lead::from_clue(clue, "System V IPC", "the segment may be larger than the kernel allows")
            .ask_admin("raise kernel.shmmax and kernel.shmall")
            .settle("ipcs -lm");
        return leads.add(lead);
    }
    let semaphore = semaphore_error(case).map(|symptom| Clue { symptom, fit: Fit::Sometimes });
    let Some(mut clue) = case.clue(&fits).or(semaphore) else { return };
    let tiny =
        case.symptoms(kind::SHM_SPACE).find(|df| matches!(df.field(field::SIZE), Some("64M" | "64.0M" | "65536")));
    let in_loader =
        |line: &Symptom| ["dataloader", "in worker"].iter().any(|word| line.line.text.to_lowercase().contains(word));
    if tiny.is_some() || case.symptoms(kind::SHM_FULL).chain(case.symptoms(kind::BUS_ERROR)).any(in_loader) {
        clue = clue.with(Fit::Settles);
    }
    let lead = Lead::from_clue(
        clue,
        SHM,
        format!("{SHM} seems too small for this job; a container's is 64 MiB unless set"),
    )
    .citing(tiny)
    .advise("start the container with --shm-size=8g; in Kubernetes, mount an emptyDir with medium: Memory at /dev/shm")
    .avoid(AVOID)
    .settle(format!("df -h {SHM}"));
    leads.add(lead);
}
