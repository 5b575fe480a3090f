//! Compares the transports that settings ask for with those that are installed and have a device.
//!
//! The names come from the sources of UCX, libfabric, Open MPI and NCCL. Checked 2026-12-29, except for Intel MPI's
//! variable and for which driver each libfabric provider needs.

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Rdma, TransportParts, Transports, Who};
use gpuwhy_model::{Confidence, Role, Symptom};

use crate::case::Case;
use crate::causes::interconnect::ports;
use crate::causes::interconnect::settings::Setting;
use crate::causes::interconnect::signs::{Signs, is_critical, worst};
use crate::lead::{Fit, Lead};
use crate::support::state::State;

pub const SIGNS: Signs = Signs {
    kinds: &[
        (kind::TRANSPORT_ABSENT, Fit::Usual),
        (kind::UCX_DEVICE_ABSENT, Fit::Usual),
        (kind::NO_FABRIC_PROVIDER, Fit::Usual),
        (kind::NO_TRANSPORT_TO_PEER, Fit::Usual),
        (kind::PSM_DEVICE_ABSENT, Fit::Sometimes),
        (kind::COLLECTIVE_LIBRARY_FAILED, Fit::Rare),
        (kind::MPI_START_FAILED, Fit::Rare),
    ],
    libraries: &[],
    words: &[&["transport*", "provider*", "fabric*", "libfabric", "fi", "ofi", "ucp", "ucx", "network*", "init*"]],
};

/// Each variable, and a value that leaves the choice to the library.
const VARIABLES: [(&str, Option<&str>); 10] = [
    ("UCX_TLS", Some("all")),
    ("UCX_NET_DEVICES", Some("all")),
    ("FI_PROVIDER", None),
    ("I_MPI_OFI_PROVIDER", None),
    ("NCCL_NET", Some("Socket")),
    ("NCCL_IB_HCA", None),
    ("OMPI_MCA_pml", Some("ob1")),
    ("OMPI_MCA_btl", Some("^openib,ofi,uct")),
    ("OMPI_MCA_mtl", None),
    ("OMPI_MCA_osc", Some("^ucx")),
];

const UCX_BUILT_IN: [&str; 8] = ["all", "self", "sm", "shm", "mm", "posix", "sysv", "tcp"];
/// How a transport's name begins, and its module.
const UCX_MODULES: [(&str, &str); 16] = [
    ("rc", "ib"),
    ("ud", "ib"),
    ("dc", "ib"),
    ("ib", "ib"),
    ("srd", "ib"),
    ("gga", "ib"),
    ("cuda", "cuda"),
    ("gdr", "cuda"),
    ("rocm", "rocm"),
    ("ze", "ze"),
    ("gaudi", "gaudi"),
    ("cma", "cma"),
    ("knem", "knem"),
    ("xpmem", "xpmem"),
    ("ugni", "ugni"),
    ("rdmacm", "rdmacm"),
];
const FABRIC_WITHOUT_RDMA: &str = "tcp udp sockets shm sm2 net psm3 mlx ucx lnx lpp cxi gni usnic rxm rxd mrail";

/// Why a name in a setting cannot be had.
#[derive(PartialEq)]
enum Absence {
    Unknown,
    NotBuilt,
    NoDevice,
    NoPort,
    SwitchedOff,
}

pub fn state<'a>(case: &Case<'a>, who: Who) -> State<'a> {
    match worst(faults(case, who)) {
        State::Unknown => worst(refused(case, who)),
        state => state,
    }
}

pub fn faults<'a>(case: &Case<'a>, who: Who) -> Vec<Lead<'a>> {
    let judge = |(variable, neutral)| {
        let setting = Setting::of(case, who, variable).filter(|it| !it.excludes())?;
        (variable != "OMPI_MCA_mtl" || allows_pml(case, who, "cm")).then_some(())?;
        let is_spoken_of = setting.is_spoken_of(case);
        (is_spoken_of || setting.may_matter(case)).then_some(())?;
        let lead = fault(case, who, &setting).filter(|lead| is_spoken_of || is_critical(lead))?;
        Some(remedies(case, who, &setting, neutral, lead))
    };
    VARIABLES.into_iter().filter_map(judge).collect()
}

/// Open MPI opens an `mtl` only for `cm`, and sends through a `btl` only with `ob1`.
fn allows_pml(case: &Case, who: Who, name: &str) -> bool {
    Setting::of(case, who, "OMPI_MCA_pml").is_none_or(|pml| pml.names().contains(&name) != pml.excludes())
}

/// With an RDMA device and a free choice, UCX or libfabric carries the messages.
fn sends_by_btl(case: &Case, who: Who) -> bool {
    let is_forced = Setting::of(case, who, "OMPI_MCA_pml").is_some_and(|pml| pml.value == "ob1");
    is_forced || (allows_pml(case, who, "ob1") && ports::devices(case, who).is_empty())
}

fn fault<'a>(case: &Case<'a>, who: Who, setting: &Setting) -> Option<Lead<'a>> {
    let parts = case.ask(Transports { who })?;
    case.ask(Rdma { who })?;
    let names = setting.names();
    let absent =
        Vec::from_iter(names.iter().filter_map(|name| Some((*name, absence(case, who, parts, setting, name)?))));
    let others = Vec::from_iter(names.iter().filter(|name| absent.iter().all(|(lacking, _)| lacking != *name)));
    // These carry nothing from one process to another.
    let is_left =
        others.iter().any(|name| !["self", "cma", "knem", "cuda_copy", "rocm_copy", "gdr_copy"].contains(name));
    let is_open_mpi = setting.variable.starts_with("OMPI_");
    let (headline, is_fatal) = match absent.first() {
        // Open MPI stops at any name that it does not have; the others go on with the rest.
        Some((name, why)) => {
            let has = |absence| absent.iter().any(|(_, why)| *why == absence);
            let falls_back = setting.variable == "NCCL_IB_HCA";
            let is_fatal = (!is_left && !falls_back) || (is_open_mpi && has(Absence::NotBuilt));
            (is_fatal || has(Absence::Unknown) || !is_left || case.evidence.survey.is_none()).then_some(())?;
            let why = match why {
                Absence::Unknown => "is not a name that the library knows",
                Absence::NotBuilt => "is not part of the installed build",
                Absence::NoDevice => "needs an RDMA device that this node lacks",
                Absence::NoPort => "is not an RDMA port of this node",
                Absence::SwitchedOff => "NCCL_IB_DISABLE=1 switches off",
            };
            (format!("{setting} asks for {name}, which {why}"), is_fatal)
        }
        None if setting.variable == "OMPI_MCA_btl"
            && sends_by_btl(case, who)
            && (!is_left || !names.contains(&"self")) =>
        {
            let has_peers = case.variable(who, "OMPI_COMM_WORLD_SIZE").is_some_and(|size| *size != "1");
            let gap =
                if is_left { "lacks self, by which a rank reaches itself" } else { "leaves no way to other ranks" };
            (format!("{setting} {gap}"), !is_left && has_peers || case.has(kind::NO_TRANSPORT_TO_PEER))
        }
        None => return None,
    };
    let framework = setting.variable.strip_prefix("OMPI_MCA_").map(|framework| format!("{framework}_"));
    let offered = framework.zip(parts.open_mpi.as_ref()).map(|(start, all)| {
        Vec::from_iter(all.iter().filter_map(|component| component.strip_prefix(&start))).join(", ")
    });
    let lead =
        Lead::new(Confidence::Likely, setting, headline).because(format!("the setting is {setting}"), setting.source());
    let lead = offered.into_iter().fold(lead, |lead, list| lead.because(format!("installed are {list}"), "Open MPI"));
    Some(if is_fatal { lead.critical() } else { lead })
}

fn absence(case: &Case, who: Who, parts: &TransportParts, setting: &Setting, name: &str) -> Option<Absence> {
    let devices = ports::devices(case, who);
    let needs = |provider: &str| {
        let is_there = devices.iter().any(|it| it.provider.as_ref().is_none_or(|own| own.starts_with(provider)));
        (!is_there).then_some(Absence::NoDevice)
    };
    match setting.variable {
        "UCX_TLS" => {
            let name = name.trim_start_matches('\\').split(':').next()?;
            match UCX_MODULES.iter().find(|(start, _)| name.starts_with(start)) {
                None => (!UCX_BUILT_IN.contains(&name)).then_some(Absence::Unknown),
                Some((_, module)) if parts.ucx.as_ref().is_some_and(|all| !all.iter().any(|it| it == module)) => {
                    Some(Absence::NotBuilt)
                }
                Some((_, module)) => needs("").filter(|_| *module == "ib"),
            }
        }
        "UCX_NET_DEVICES" | "NCCL_IB_HCA" => {
            let is_port = name.contains(':') || setting.variable == "NCCL_IB_HCA";
            let has_any = ports::all(case, who).iter().any(|port| port.is_chosen_by(setting));
            (is_port && !has_any).then_some(Absence::NoPort)
        }
        "FI_PROVIDER" | "I_MPI_OFI_PROVIDER" => match &*name.split(';').next()?.to_lowercase() {
            "verbs" => needs(""),
            "efa" => needs("efa"),
            "psm2" | "opx" => needs("hfi1"),
            "psm" => needs("ipath"),
            name => {
                let mut known = FABRIC_WITHOUT_RDMA.split(' ').chain(parts.libfabric.iter().map(|it| &**it));
                (!name.starts_with("ofi_") && !known.any(|it| it == name)).then_some(Absence::Unknown)
            }
        },
        "NCCL_NET" if !name.eq_ignore_ascii_case("IB") => None,
        "NCCL_NET" if case.variable(who, "NCCL_IB_DISABLE").is_some_and(|value| *value == "1") => {
            Some(Absence::SwitchedOff)
        }
        "NCCL_NET" => needs(""),
        variable => {
            let component = format!("{}_{name}", variable.strip_prefix("OMPI_MCA_")?);
            let is_alias = |it: &String| component == "btl_vader" && it == "btl_sm";
            match &*component {
                _ if parts
                    .open_mpi
                    .as_ref()
                    .is_some_and(|all| !all.iter().any(|it| *it == component || is_alias(it))) =>
                {
                    Some(Absence::NotBuilt)
                }
                "btl_openib" => needs(""),
                "mtl_psm2" => needs("hfi1"),
                _ => None,
            }
        }
    }
}

/// A setting that files do not fault, and that the library refused all the same.
fn refused<'a>(case: &Case<'a>, who: Who) -> Option<Lead<'a>> {
    let kinds = [kind::TRANSPORT_ABSENT, kind::NO_FABRIC_PROVIDER, kind::NO_TRANSPORT_TO_PEER];
    let line = kinds.into_iter().flat_map(|kind| case.symptoms(kind)).find(|line| !line.soft)?;
    let framework = line
        .field(field::FRAMEWORK)
        .or(case.symptoms(kind::MCA_COMPONENT_NAMED).find_map(|it| it.field(field::FRAMEWORK)));
    let variable = match line.field(field::VARIABLE)? {
        "OMPI_MCA" => format!("OMPI_MCA_{}", framework.unwrap_or("btl")),
        variable => variable.to_owned(),
    };
    let (variable, neutral) = VARIABLES.into_iter().find(|(known, _)| *known == variable)?;
    let setting = Setting::of(case, who, variable).filter(|it| !it.excludes())?;
    // What is installed can also fail to start for lack of memory, a library or a link.
    let is_hard = |other: &&Symptom| !other.soft && other.role == Role::Error;
    let mut errors = case.evidence.output.symptoms.iter().filter(is_hard);
    let is_sure = !kind::NO_TRANSPORT_TO_PEER.matches(line)
        && ports::devices(case, who).is_empty()
        && errors.all(|error| kinds.iter().any(|kind| kind.matches(error)));
    let (confidence, verb) = if is_sure { (Confidence::Likely, "allows") } else { (Confidence::Possible, "may allow") };
    let lead = Lead::new(confidence, &setting, format!("{setting} {verb} no transport that works on this node"))
        .because(format!("the setting is {setting}"), setting.source())
        .settle(format!("env -u {variable} {}", case.command()));
    Some(remedies(case, who, &setting, neutral, lead))
}

fn remedies<'a>(case: &Case, who: Who, setting: &Setting, neutral: Option<&str>, lead: Lead<'a>) -> Lead<'a> {
    setting
        .clear(case, who, lead, neutral)
        .advise("if the job needs that transport, use a build and a node that have it")
}
