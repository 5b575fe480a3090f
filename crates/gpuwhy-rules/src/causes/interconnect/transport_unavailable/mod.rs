mod live;

use super::ports;
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::TransportUnavailable, rule)
    .about(live::TOPICS)
    .leads_to(&[kind::NO_TRANSPORT_TO_PEER, kind::MPI_START_FAILED])
    .checked_by(|case, hypotheses| {
        live::requests(case, Who::Shell).into_iter().for_each(|it| hypotheses.survey(Some(Unavailable::Requested(it))))
    });

const TRANSPORT_FRAMEWORKS: [&str; 7] = ["pml", "mtl", "btl", "osc", "spml", "coll", "oob"];

pub enum Unavailable<'a> {
    Requested(live::Request),
    Reported(&'a Symptom),
}

impl Fault for Unavailable<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            Unavailable::Requested(request) => request.describe(case, certainty),
            Unavailable::Reported(line) => as_reported(case, line, certainty.pick("is not", "may not be")),
        };
        description.remedy(Remedy::new("if the job needs that transport, use a build and a node that have it"))
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    hypotheses.explain(live::MESSAGES, case.culprit(), || live::look(case, case.who()));

    if let Some((process, request)) = live::stopped_open_mpi(case) {
        hypotheses.propose(Hypothesis::in_process(process), &Unavailable::Requested(request));
    }
    from_message(case, hypotheses);
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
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
    // Or a step whose variables were not seen may have chosen a port that is down.
    let has_idle_port = || ports::all(case, case.who()).iter().any(|it| !it.port.is_active());
    let has_reason =
        case.has_any(&reasons) || (case.is_culprit_presumed() && case.has(kind::TRANSPORT_ABSENT) && has_idle_port());

    // Open MPI and PMIx use the same words for components that carry no messages.
    let framework = case.symptoms(kind::MCA_COMPONENT_NAMED).find_map(|line| line.field(field::FRAMEWORK));
    let of_another_sort = framework.is_some_and(|framework| !TRANSPORT_FRAMEWORKS.contains(&framework));
    let absent = |line: &Symptom| {
        if has_reason || (of_another_sort && line.field(field::VARIABLE) == Some("OMPI_MCA")) {
            return Sometimes;
        }
        // Open MPI and NCCL say this of any transport that failed to start, whether or not it was asked for.
        Usual.raised_if(line.field(field::FRAMEWORK).is_none() && !line.line.text.contains("any NET plugin"))
    };
    let Some(found) = case.best_of([
        case.best_graded(kind::TRANSPORT_ABSENT, |line| Some(absent(line))),
        case.best_match(&[
            (kind::UCX_DEVICE_ABSENT, Usual),
            (kind::NO_FABRIC_PROVIDER, Usual),
            (kind::NO_TRANSPORT_TO_PEER, Usual),
            (kind::PSM_DEVICE_ABSENT, Sometimes),
            // An MPI that was built without GPU support copies from a device pointer.
            (kind::TRANSFER_TOUCHED_PROTECTED_MEMORY, Sometimes),
            (kind::MPI_START_FAILED, Rare),
        ]),
    ]) else {
        return;
    };
    hypotheses.propose(Hypothesis::from(found).degrading(), &Unavailable::Reported(found.symptom));
}

fn as_reported(case: &Case, line: &Symptom, verb: &str) -> Description {
    let setting = case.symptom(kind::TRANSPORT_SETTING).filter(|_| kind::NO_FABRIC_PROVIDER.matches(line));
    let said = setting.unwrap_or(line);
    let field =
        |name| said.field(name).or_else(|| case.symptoms(kind::MCA_COMPONENT_NAMED).find_map(|s| s.field(name)));
    let variable = match said.field(field::VARIABLE) {
        Some("OMPI_MCA") => Some(format!("OMPI_MCA_{}", field(field::FRAMEWORK).unwrap_or("btl"))),
        other => other.map(str::to_owned),
    };

    let headline = match field(field::NAME) {
        Some(name) => format!("{name} was asked for, and {verb} built in or present on this node"),
        None => format!("the transport that the job needs {verb} built in or present on this node"),
    };
    let mut description = Description::new(variable.as_deref().unwrap_or("transport"), headline).citing(setting);
    if let Some(variable) = &variable {
        let title = "let the library choose; look for the setting in the launcher's options and the site's files too";
        description = description.remedy(Remedy::new(title).command(format!("unset {}", Text::new(variable).quoted())));
    }
    if let Some(offered) = case.symptoms(kind::TRANSPORT_ABSENT).find_map(|line| line.field(field::OFFERED)) {
        description = description.remedy(Remedy::new(format!("or choose among those on offer: {offered}")));
    }
    let listing = match variable.as_deref().and_then(|name| name.split('_').next()) {
        Some("UCX") => "ucx_info -d | grep -E 'Transport|Device'",
        Some("OMPI") => "ompi_info | grep -E 'MCA (pml|mtl|btl)'",
        Some("NCCL") => "env | grep ^NCCL_; ibv_devices",
        _ => "env | grep -E '^(FI|I_MPI|UCX|OMPI_MCA)_'; fi_info -l",
    };
    description.verify_command(listing)
}
