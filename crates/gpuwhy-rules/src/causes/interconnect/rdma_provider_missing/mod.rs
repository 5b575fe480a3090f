mod live;

use gpuwhy_model::facts::{RdmaDevice, VerbsProvider};

use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::RdmaProviderMissing, rule)
    .about(live::TOPICS)
    .leads_to(&CONSEQUENCES)
    .checked_by(|case, hypotheses| hypotheses.survey(live::look(case, Who::Shell)))
    .beats(&[CauseId::LibraryMissing]);

const CONSEQUENCES: [Kind; 4] =
    [kind::NO_RDMA_DEVICE, kind::RDMA_PASSED_OVER, kind::UCX_DEVICE_ABSENT, kind::NO_FABRIC_PROVIDER];

pub enum Missing<'a> {
    Provider {
        who: Who,
        device: &'a RdmaDevice,
        provider: &'a VerbsProvider,
        is_critical: bool,
    },
    /// libibverbs itself.
    Library(&'a RdmaDevice),
    Reported,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    hypotheses.explain(live::MESSAGES, super::ports::user(case, live::MESSAGES), || live::look(case, case.who()));
    from_message(case, hypotheses);
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let warnings = [(kind::VERBS_PROVIDER_ABSENT, NearlyAlways), (kind::VERBS_PROVIDER_NOT_LOADED, Usual)];
    let not_there =
        |line: &Symptom| line.line.text.contains("cannot open shared") || line.field(field::PROVIDER).is_none();
    let warned = case
        .best_match(&warnings)
        .map(|found| found.raised_if(not_there(found.symptom) && case.has(kind::NO_RDMA_DEVICE)));
    let Some(found) = case.best_of([
        warned,
        case.best_match(&[
            (kind::NO_RDMA_DEVICE, Sometimes),
            (kind::UCX_DEVICE_ABSENT, Rare),
            (kind::NO_FABRIC_PROVIDER, Rare),
        ]),
        case.best_match(&[(kind::RDMA_PASSED_OVER, Sometimes), (kind::NCCL_VERBS_PROBED, Sometimes)])
            .map(Match::in_passing),
    ]) else {
        return;
    };
    // The provider is there, and was refused.
    let unresolved = [kind::VERSION_NOT_FOUND, kind::UNDEFINED_SYMBOL, kind::VERBS_KERNEL_ABI];
    let found = if unresolved.into_iter().any(|kind| case.has(kind)) { found.at_most(Sometimes) } else { found };

    hypotheses.propose(Hypothesis::from(found).degrading(), &Missing::Reported);
}

impl Fault for Missing<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match *self {
            Missing::Provider { who, device, provider, is_critical } => {
                live::describe(case, who, device, provider).critical_if(is_critical)
            }
            Missing::Library(device) => Description::new(
                "libibverbs",
                format!("{} is here, and libibverbs is not, so jobs fall back to TCP or fail", device.name),
            ),
            Missing::Reported => {
                let provider =
                    case.symptoms(kind::VERBS_PROVIDER_NOT_LOADED).find_map(|line| line.field(field::PROVIDER));
                let headline = format!(
                    "libibverbs {} the user-space driver for this machine's RDMA device",
                    certainty.pick("lacks", "may lack")
                );
                Description::new(provider.unwrap_or("libibverbs"), headline)
                    .citing(CONSEQUENCES.into_iter().find_map(|kind| case.symptom(kind)))
            }
        };
        description
            .remedy(Remedy::new(
                "in a container, add the providers to the image: ibverbs-providers (Debian) or libibverbs (Red Hat)",
            ))
            .remedy(
                Remedy::new("on the host, install that package, or the provider of the adapter's vendor").needs_root(),
            )
            .avoid("linking one -rdmavNN.so name to another: a provider fits only its own release of libibverbs")
            .verify_command("ls /sys/class/infiniband /etc/libibverbs.d; ibv_devices")
    }
}
