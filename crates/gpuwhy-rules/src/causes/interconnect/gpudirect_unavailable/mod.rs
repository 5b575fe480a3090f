mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::Who;

use super::weight::{best, graded, warning};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("gpudirect-unavailable", include_str!("page.md"), rule)
    .checked_by(|case, leads| live::state(case, Who::Shell).warn(leads));

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if !live::SIGNS.decide(case, leads, || live::state(case, case.who())) {
        from_message(case, leads);
    }
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let on_gpu = case.symptom(kind::GPU_BUFFER);
    let Some(clue) = best([
        case.clue(&[(kind::GPUDIRECT_REFUSED, Fit::Settles), (kind::PEER_MEMORY_MODULE_FAILED, Fit::Usual)]),
        graded(case, kind::RDMA_REGISTRATION_REFUSED, |line| match line.field(field::REASON) {
            _ if on_gpu.is_some() => Some(Fit::Settles),
            // This is how the kernel answers when it cannot pin an address as host memory.
            Some("Bad address") => Some(Fit::Usual),
            _ => Some(Fit::Sometimes),
        }),
        graded(case, kind::GPU_BUFFER, |line| line.line.text.contains("failed to register").then_some(Fit::Usual)),
        warning(case, &[(kind::GPUDIRECT_OFF, Fit::Usual)]).filter(|clue| clue.fit > Fit::Rare),
        case.clue(&[(kind::RDMA_PROTECTION_ERROR, Fit::Sometimes)]),
    ]) else {
        return;
    };
    // With the module loaded, the limit on locked memory, the GPU's BAR or its model are as likely.
    let loaded = case.symptom(kind::PEER_MEMORY_LOADED);
    let out_of_memory = case.evidence.output.symptoms.iter().any(|line| line.line.text.contains("Cannot allocate mem"));
    let clue = if loaded.is_some() || out_of_memory { clue.at_most(Fit::Usual) } else { clue };
    let verb = if clue.fit == Fit::Settles { "cannot" } else { "may be unable to" };
    let headline = format!("the RDMA device {verb} reach GPU memory, for want of a peer-memory module or dma-buf");
    let lead = Lead::from_clue(clue, "GPUDirect RDMA", headline)
        .citing(on_gpu.filter(|line| line.line != clue.symptom.line))
        .citing(loaded)
        .fix("go through host memory, which is slower", "export NCCL_NET_GDR_LEVEL=LOC UCX_IB_GPU_DIRECT_RDMA=no");
    leads.add(with_modules(lead));
}

fn with_modules(lead: Lead) -> Lead {
    lead.admin(
        "on NVIDIA, load the module; it must have been built after OFED was installed",
        "modprobe nvidia-peermem",
    )
    .ask_admin("or use dma-buf, which needs Linux 5.12 or later and, on NVIDIA, the open kernel modules")
    .settle("lsmod | grep -E 'peermem|peer_mem'; uname -r")
}
