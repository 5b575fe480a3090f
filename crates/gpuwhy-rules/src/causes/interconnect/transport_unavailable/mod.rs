mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::Who;
use gpuwhy_model::{Symptom, Text};

use super::weight::{best, graded, is_only_complaint};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("transport-unavailable", include_str!("page.md"), rule)
    .checked_by(|case, leads| live::faults(case, Who::Shell).into_iter().for_each(|lead| leads.add(lead)));

const TRANSPORT_FRAMEWORKS: [&str; 7] = ["pml", "mtl", "btl", "osc", "spml", "coll", "oob"];

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if !live::SIGNS.decide(case, leads, || live::state(case, case.who())) {
        from_message(case, leads);
    }
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    // The transport may be there, and have failed for a reason that the log gives.
    let reasons = [
        kind::LIBRARY_NOT_FOUND,
        kind::UNDEFINED_SYMBOL,
        kind::VERSION_NOT_FOUND,
        kind::VERBS_PROVIDER_ABSENT,
        kind::VERBS_KERNEL_ABI,
        kind::NO_ACTIVE_PORT,
        kind::UCX_DEVICE_ABSENT,
    ];
    let has_reason = reasons.into_iter().any(|kind| case.has(kind));
    let failed = case.has(kind::NO_TRANSPORT_TO_PEER) || case.has(kind::MPI_START_FAILED);
    // Open MPI and PMIx use the same words for components that carry no messages.
    let framework = case.symptoms(kind::MCA_COMPONENT_NAMED).find_map(|line| line.field(field::FRAMEWORK));
    let of_another_sort = framework.is_some_and(|framework| !TRANSPORT_FRAMEWORKS.contains(&framework));
    let absent = |line: &Symptom| match line.soft {
        _ if of_another_sort && line.field(field::VARIABLE) == Some("OMPI_MCA") => Fit::Sometimes,
        _ if has_reason => Fit::Sometimes,
        // Open MPI and NCCL say this of any transport that failed to start, whether or not it was asked for.
        _ if line.field(field::FRAMEWORK).is_some() || line.line.text.contains("any NET plugin") => Fit::Usual,
        true if !failed && !is_only_complaint(case, line) => Fit::Sometimes,
        _ => Fit::Settles,
    };
    let Some(clue) = best([
        graded(case, kind::TRANSPORT_ABSENT, |line| Some(absent(line))),
        case.clue(&[
            (kind::UCX_DEVICE_ABSENT, Fit::Usual),
            (kind::NO_FABRIC_PROVIDER, Fit::Usual),
            (kind::NO_TRANSPORT_TO_PEER, Fit::Usual),
            (kind::PSM_DEVICE_ABSENT, Fit::Sometimes),
            // An MPI that was built without GPU support copies from a device pointer.
            (kind::TRANSFER_TOUCHED_PROTECTED_MEMORY, Fit::Sometimes),
            (kind::MPI_START_FAILED, Fit::Rare),
        ]),
    ]) else {
        return;
    };
    let line = clue.symptom;
    let setting = case.symptom(kind::TRANSPORT_SETTING).filter(|_| kind::NO_FABRIC_PROVIDER.matches(line));
    let said = setting.unwrap_or(line);
    let field =
        |name| said.field(name).or_else(|| case.symptoms(kind::MCA_COMPONENT_NAMED).find_map(|s| s.field(name)));
    let variable = match said.field(field::VARIABLE) {
        Some("OMPI_MCA") => Some(format!("OMPI_MCA_{}", field(field::FRAMEWORK).unwrap_or("btl"))),
        other => other.map(str::to_owned),
    };
    let verb = if clue.fit == Fit::Settles { "is not" } else { "may not be" };
    let headline = match field(field::NAME) {
        Some(name) => format!("{name} was asked for, and {verb} built in or present on this node"),
        None => format!("the transport that the job needs {verb} built in or present on this node"),
    };
    let mut lead = Lead::from_clue(clue, variable.as_deref().unwrap_or("transport"), headline).citing(setting);
    if let Some(variable) = &variable {
        let title = "let the library choose; look for the setting in the launcher's options and the site's files too";
        lead = lead.fix(title, format!("unset {}", Text::new(variable).quoted()));
    }
    if let Some(offered) = case.symptoms(kind::TRANSPORT_ABSENT).find_map(|line| line.field(field::OFFERED)) {
        lead = lead.advise(format!("or choose among those on offer: {offered}"));
    }
    let listing = match variable.as_deref().and_then(|name| name.split('_').next()) {
        Some("UCX") => "ucx_info -d | grep -E 'Transport|Device'",
        Some("OMPI") => "ompi_info | grep -E 'MCA (pml|mtl|btl)'",
        Some("NCCL") => "env | grep ^NCCL_; ibv_devices",
        _ => "env | grep -E '^(FI|I_MPI|UCX|OMPI_MCA)_'; fi_info -l",
    };
    leads.add(lead.advise("if the job needs that transport, use a build that has it").settle(listing));
}
