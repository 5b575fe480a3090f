mod live;

use gpuwhy_model::Change;

use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::GpudirectUnavailable, rule)
    .about(live::TOPICS)
    .checked_by(|case, hypotheses| hypotheses.survey(live::look(case, Who::Shell)));

const VERSION_FILE: &str = "/proc/driver/nvidia/version";
const OFF: [(&str, &str); 2] = [("NCCL_NET_GDR_LEVEL", "LOC"), ("UCX_IB_GPU_DIRECT_RDMA", "no")];

pub struct NoGpuDirect {
    /// Where the machine was seen to have no peer-memory module: why dma-buf is no way either.
    no_dma_buf: Option<String>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    hypotheses.explain(live::MESSAGES, super::ports::user(case, live::MESSAGES), || live::look(case, case.who()));
    from_message(case, hypotheses);
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let on_gpu = case.symptom(kind::GPU_BUFFER);
    let Some(found) = case.best_of([
        case.best_match(&[(kind::GPUDIRECT_REFUSED, NearlyAlways), (kind::PEER_MEMORY_MODULE_FAILED, Usual)]),
        case.best_graded(kind::RDMA_REGISTRATION_REFUSED, |line| match line.field(field::REASON) {
            _ if on_gpu.is_some() => Some(NearlyAlways),
            // This is how the kernel answers when it cannot pin an address as host memory.
            Some("Bad address") => Some(Usual),
            _ => Some(Sometimes),
        }),
        case.best_graded(kind::GPU_BUFFER, |line| line.line.text.contains("failed to register").then_some(Usual)),
        case.best_match(&[(kind::GPUDIRECT_OFF, Usual)]).map(Match::in_passing),
        case.best_match(&[(kind::RDMA_PROTECTION_ERROR, Sometimes)]),
    ]) else {
        return;
    };
    // With the module loaded, the limit on locked memory, the GPU's BAR or its model are as likely.
    let loaded = case.symptom(kind::PEER_MEMORY_LOADED);
    let out_of_memory = case.all_symptoms().any(|line| line.line.text.contains("Cannot allocate mem"));
    let found = if loaded.is_some() || out_of_memory { found.at_most(Usual) } else { found };
    hypotheses.propose(Hypothesis::from(found).degrading(), &NoGpuDirect { no_dma_buf: None });
}

impl Fault for NoGpuDirect {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let verb = certainty.pick("cannot", "may be unable to");
        let description = Description::new(
            "GPUDirect RDMA",
            format!("RDMA devices {verb} reach GPU memory: it takes a peer-memory module or dma-buf"),
        );
        let description = match &self.no_dma_buf {
            Some(why) => description
                .because("neither nvidia_peermem nor nv_peer_mem is loaded", "/sys/module")
                .because(format!("dma-buf cannot stand in, because {why}"), VERSION_FILE),
            None => description.citing(case.symptom(kind::GPU_BUFFER)).citing(case.symptom(kind::PEER_MEMORY_LOADED)),
        };
        description
            .critical_if(case.evidence.survey.is_none())
            .remedy(case.remedy_by(
                case.who(),
                "go through host memory, which is slower",
                OFF.map(|(name, off)| Change::set(name, off)),
            ))
            .remedy(
                Remedy::new("on NVIDIA, load the module; it must have been built after OFED was installed")
                    .command("modprobe nvidia-peermem")
                    .needs_root(),
            )
            .remedy(
                Remedy::new("or use dma-buf, which needs Linux 5.12 or later and, on NVIDIA, the open kernel modules")
                    .needs_root(),
            )
            .verify_command("lsmod | grep -E 'peermem|peer_mem'; uname -r")
    }
}
