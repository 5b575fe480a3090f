mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::Who;
use gpuwhy_model::{Role, Symptom};

use super::weight::{best, warning};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("rdma-provider-missing", include_str!("page.md"), rule)
    .checked_by(|case, leads| live::state(case, Who::Shell).warn(leads))
    .beats(&["library-missing"]);

const AVOID: &str = "linking one -rdmavNN.so name to another: a provider fits only its own release of libibverbs";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if !live::SIGNS.decide(case, leads, || live::state(case, case.who())) {
        from_message(case, leads);
    }
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let warnings = [(kind::VERBS_PROVIDER_ABSENT, Fit::Settles), (kind::VERBS_PROVIDER_NOT_LOADED, Fit::Usual)];
    let consequences =
        [kind::NO_RDMA_DEVICE, kind::RDMA_PASSED_OVER, kind::UCX_DEVICE_ABSENT, kind::NO_FABRIC_PROVIDER];
    let consequence = consequences.into_iter().find_map(|kind| case.symptom(kind));
    // A library that merely went on to another network leaves the failure unexplained.
    let mattered = consequences.into_iter().any(|kind| case.symptoms(kind).any(|line| line.role != Role::Fact));
    let warned = if mattered { case.clue(&warnings) } else { warning(case, &warnings) };
    let not_there =
        |line: &Symptom| line.line.text.contains("cannot open shared") || line.field(field::PROVIDER).is_none();
    let warned = warned.map(|clue| match clue.symptom {
        line if mattered && not_there(line) && case.has(kind::NO_RDMA_DEVICE) => clue.with(Fit::Settles),
        _ => clue,
    });
    let Some(clue) = best([
        warned,
        case.clue(&[
            (kind::NO_RDMA_DEVICE, Fit::Sometimes),
            (kind::UCX_DEVICE_ABSENT, Fit::Rare),
            (kind::NO_FABRIC_PROVIDER, Fit::Rare),
        ]),
        warning(case, &[(kind::RDMA_PASSED_OVER, Fit::Sometimes), (kind::NCCL_VERBS_PROBED, Fit::Sometimes)])
            .filter(|clue| clue.fit > Fit::Rare),
    ]) else {
        return;
    };
    // The provider is there, and was refused.
    let unresolved = [kind::VERSION_NOT_FOUND, kind::UNDEFINED_SYMBOL, kind::VERBS_KERNEL_ABI];
    let clue = if unresolved.into_iter().any(|kind| case.has(kind)) { clue.at_most(Fit::Sometimes) } else { clue };

    let provider = case.symptoms(kind::VERBS_PROVIDER_NOT_LOADED).find_map(|line| line.field(field::PROVIDER));
    let verb = if clue.fit == Fit::Settles { "lacks" } else { "may lack" };
    let headline = format!("libibverbs {verb} the user-space driver for this machine's RDMA device");
    let lead = Lead::from_clue(clue, provider.unwrap_or("libibverbs"), headline)
        .citing(consequence.filter(|line| line.kind != clue.symptom.kind))
        .advise("in a container, add the providers to the image: ibverbs-providers (Debian) or libibverbs (Red Hat)")
        .ask_admin("on the host, install that package, or the provider of the adapter's vendor")
        .avoid(AVOID)
        .settle("ls /sys/class/infiniband /etc/libibverbs.d; ibv_devices");
    leads.add(lead);
}
