mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Symptom;
use gpuwhy_model::facts::{GpuCensus, Who};

use super::weight::{best, graded, warning};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};
use crate::support::state::decide;

pub const CAUSE: Cause = Cause::new("p2p-blocked", include_str!("page.md"), rule).checked_by(check);

/// A blocked path stops the first transfers. A job that hangs later has ranks that disagree, or one that died.
const FIRST_COLLECTIVES: u64 = 10;

/// GPUs on an NVSwitch do not reach each other over PCI.
fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if case.ask(GpuCensus { who: Who::Shell }).is_some_and(|gpus| gpus.nvswitches == 0) {
        live::state(case, Who::Shell, false).warn(leads);
    }
}

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let direct = case.has(kind::PEER_TO_PEER_IN_USE);
    let hang = |line: &Symptom| match line.number(field::SEQUENCE) {
        _ if !line.line.text.to_lowercase().contains("watchdog") => None,
        Some(sequence) if sequence > FIRST_COLLECTIVES => None,
        Some(_) if direct => Some(Fit::Usual),
        Some(_) => Some(Fit::Sometimes),
        None => Some(Fit::Rare),
    };
    let obstacle = [kind::IOMMU_FAULT, kind::ACS_REDIRECTS, kind::IOMMU_TRANSLATES].map(|kind| case.symptom(kind));
    let [fault, acs, _] = obstacle;
    let corrupted = case.clue(&[(kind::PEER_COPY_WRONG, Fit::Usual), (kind::RDMA_PROTECTION_ERROR, Fit::Usual)]);
    let hung = graded(case, kind::COLLECTIVE_TIMED_OUT, hang);
    let Some(clue) = best([
        corrupted.map(|clue| if fault.or(acs).is_some() { clue.with(Fit::Settles) } else { clue }),
        hung.map(|clue| match (fault, acs) {
            (Some(_), _) => clue.with(Fit::Settles),
            (_, Some(_)) => clue.with(Fit::Usual),
            _ => clue,
        }),
        graded(case, kind::IOMMU_FAULT, |_| Some(if direct { Fit::Settles } else { Fit::Sometimes })),
        case.clue(&[(kind::ACS_REDIRECTS, Fit::Usual)]),
        warning(case, &[(kind::IOMMU_TRANSLATES, Fit::Usual)]),
        // The log of a hang just stops.
        warning(case, &[(kind::PEER_TO_PEER_IN_USE, Fit::Usual)]).filter(|clue| clue.fit > Fit::Rare),
    ]) else {
        return;
    };
    let is_typical = clue.fit == Fit::Settles || corrupted.is_some() || hung.is_some_and(|hung| hung.fit >= Fit::Usual);
    if decide(case, leads, Some(clue), || live::state(case, case.who(), is_typical)) {
        return;
    }
    let verb = if clue.fit == Fit::Settles { "blocks" } else { "may block" };
    let lead =
        Lead::from_clue(clue, "PCI", format!("the IOMMU or PCI ACS {verb} direct transfers to and from the GPUs"))
            .citing(obstacle.into_iter().flatten().filter(|line| line.kind != clue.symptom.kind).collect::<Vec<_>>())
            .fix("until it is repaired, go through host memory", "export NCCL_P2P_DISABLE=1 NCCL_NET_GDR_LEVEL=LOC");
    leads.add(with_repair(case, lead));
}

fn with_repair<'a>(case: &Case, lead: Lead<'a>) -> Lead<'a> {
    lead.ask_admin("on bare metal, switch ACS off in the firmware, and boot with iommu=pt or without the IOMMU")
        .avoid("leaving NCCL_P2P_DISABLE on: it costs bandwidth, and other programs' transfers still fail")
        .settle(format!("NCCL_P2P_DISABLE=1 NCCL_NET_GDR_LEVEL=LOC {}", case.command()))
}
