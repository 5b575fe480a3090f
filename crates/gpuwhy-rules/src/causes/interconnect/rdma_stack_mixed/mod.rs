mod live;

use std::ops::RangeInclusive;

use crate::engine::prelude::*;
use crate::support::headers::{against_suggestion, spoken, unknown_names};

pub const CAUSE: Cause = Cause::new(CauseId::RdmaStackMixed, rule)
    .about(live::TOPICS)
    .leads_to(&[kind::NO_RDMA_DEVICE])
    .checked_by(|case, hypotheses| hypotheses.survey(live::look(case, Who::Shell)))
    .beats(&[
        CauseId::LibraryMissing,
        CauseId::LibraryTooOld,
        CauseId::LibraryShadowed,
        CauseId::AbiMismatch,
        CauseId::HeaderMissing,
        CauseId::RdmaProviderMissing,
    ]);

/// How the symbol versions of the RDMA libraries begin.
const VERSIONS: [&str; 6] = ["IBVERBS_", "RDMACM_", "MLX4_", "MLX5_", "EFA_", "IBUMAD_"];
const LIBRARIES: [&str; 6] = ["libibverbs", "librdmacm", "libmlx4", "libmlx5", "libefa", "-rdmav"];

pub enum Mixed<'a> {
    Parts(live::Parts<'a>),
    /// The kernel's interface for a device, or for verbs as a whole, is not one that rdma-core supports.
    Kernel {
        ofed: Option<&'a str>,
        name: &'a str,
        abi: u32,
        supported: RangeInclusive<u32>,
    },
    /// Code for the experimental verbs needs this name.
    Legacy {
        message: &'a Symptom,
        name: String,
        needs_later: bool,
    },
    Reported(&'a Symptom),
}

impl Fault for Mixed<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        const AVOID: &str = "copying single headers or libraries between the stacks: their structures differ";
        let description = match self {
            Mixed::Legacy { message, name, needs_later } => {
                return against_suggestion(of_legacy_code(name, *needs_later), message).avoid(AVOID);
            }
            Mixed::Parts(parts) => parts.describe(case),
            Mixed::Reported(message) => as_reported(message, certainty.pick("come", "may come")),
            Mixed::Kernel { ofed, name, abi, supported } => {
                let origin = ofed.map_or("the kernel's RDMA driver".into(), |it| format!("OFED {it}'s driver"));
                Description::new(
                    name,
                    format!("{origin} has ABI {abi} for {name}, which the user-space libraries do not support"),
                )
                .because(format!("they support {} to {}", supported.start(), supported.end()), "rdma-core")
                .remedy(Remedy::new(
                    "use the libraries from the release of the host's kernel driver, inside containers too",
                ))
                .critical_if(true)
            }
        };
        description
            .remedy(
                Remedy::new("install one release of rdma-core or OFED, whole, on build and compute nodes").needs_root(),
            )
            .avoid(AVOID)
            .verify_command("ofed_info -s; ldconfig -p | grep -E 'ibverbs|mlx5|rdmacm'; modinfo -n ib_core")
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    hypotheses.explain(live::MESSAGES, super::ports::user(case, live::MESSAGES), || live::look(case, case.who()));
    from_message(case, hypotheses);
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    if let Some((found, fault)) = legacy_code(case) {
        hypotheses.propose(found, &fault);
    } else if let Some(found) = installation(case) {
        hypotheses.propose(Hypothesis::from(found).degrading(), &Mixed::Reported(found.symptom));
    }
}

fn is_legacy(name: &str) -> bool {
    name.to_lowercase().starts_with("ibv_exp_")
}

/// A build of code for the experimental verbs, which Mellanox OFED had up to 4.9 and rdma-core never had.
fn legacy_code<'a>(case: &Case<'a>) -> Option<(Match<'a>, Mixed<'a>)> {
    let unknown = unknown_names(case).into_iter().find(|unknown| is_legacy(&unknown.name));
    let (found, name) = match unknown {
        Some(unknown) => (Match::new(unknown.symptom, NearlyAlways), unknown.name),
        None => {
            let unlinked = |line: &Symptom| is_legacy(line.field(field::SYMBOL)?).then_some(NearlyAlways);
            let header = case.best_match(&[(kind::LEGACY_VERBS_HEADER, NearlyAlways)]);
            let found = header.or_else(|| case.best_graded(kind::UNDEFINED_REFERENCE, unlinked))?;
            (found, found.symptom.field(field::HEADER).or(found.symptom.field(field::SYMBOL))?.to_owned())
        }
    };
    // A legacy header was read, and is either too old or has the name under its right spelling.
    let has_similar = found.symptom.line.text.split_once("did you mean '").is_some_and(|(_, name)| is_legacy(name));
    let found = if has_similar { found.with(Sometimes) } else { found };
    Some((found, Mixed::Legacy { message: found.symptom, needs_later: name.contains('.') || has_similar, name }))
}

fn of_legacy_code(name: &str, needs_later: bool) -> Description {
    let description = if needs_later {
        let headline = format!("the code needs a later Mellanox OFED than this one, which lacks {}", spoken(name));
        Description::new("Mellanox OFED", headline)
            .remedy(Remedy::new("build a version of the program for this OFED, or leave out its verbs component"))
            .remedy(Remedy::new("or upgrade Mellanox OFED on the build and compute nodes").needs_root())
    } else {
        let headline = format!("the code is written for a legacy OFED, and this RDMA stack has no {name}");
        Description::new("Mellanox OFED", headline)
            .remedy(Remedy::new("build a version or transport of the program that is written for rdma-core"))
            .remedy(Remedy::new(
                "or build and run it where the legacy libraries of Mellanox OFED 4.9 or earlier are installed",
            ))
    };
    description.verify_command("ofed_info -s; ls /usr/include/infiniband")
}

fn installation<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let kernel_abi = case.best_match(&[(kind::VERBS_KERNEL_ABI, NearlyAlways)]);
    // What a peer-memory module that does not load costs is GPUDirect.
    let module = |line: &Symptom| Some(if line.field(field::MODULE)?.contains("peer") { Usual } else { NearlyAlways });
    let in_kernel = case.best_of([kernel_abi, case.best_graded(kind::RDMA_MODULE_MISMATCH, module)]);
    case.best_of([
        case.best_graded(kind::VERSION_NOT_FOUND, unresolved),
        case.best_graded(kind::UNDEFINED_SYMBOL, unresolved),
        case.best_graded(kind::UNDEFINED_REFERENCE, |line| {
            unresolved(line).filter(|&likelihood| likelihood == NearlyAlways)
        }),
        case.best_match(&[(kind::LEGACY_VERBS_REFUSED, NearlyAlways)]),
        in_kernel,
        case.best_match(&[(kind::VERBS_PROVIDER_NOT_LOADED, Sometimes), (kind::VERBS_PROVIDER_ABSENT, Sometimes)]),
    ])
}

fn as_reported(message: &Symptom, verb: &str) -> Description {
    let (parts, remedy) = match message {
        line if kind::VERBS_KERNEL_ABI.matches(line) => (
            "the kernel's RDMA driver and its user-space provider",
            "use the provider from the release of the host's kernel driver, inside containers too",
        ),
        line if kind::RDMA_MODULE_MISMATCH.matches(line) => {
            ("the RDMA kernel modules", "have the module rebuilt against the OFED that is loaded, then reload both")
        }
        _ => (
            "the RDMA libraries and the code that calls them",
            "rebuild the program, UCX or MPI against the RDMA libraries of the nodes that run it",
        ),
    };
    Description::new("RDMA stack", format!("{parts} {verb} from different stacks or releases"))
        .remedy(Remedy::new(remedy))
}

/// A missing public version may only mean an old library. A private one, or a gap inside the stack, is a mixture.
fn unresolved(line: &Symptom) -> Option<Likelihood> {
    let [version, symbol, by] =
        [field::VERSION, field::SYMBOL, field::BY].map(|name| line.field(name).unwrap_or_default());
    let is_rdma = VERSIONS.iter().any(|start| version.starts_with(start))
        || ["ibv_", "mlx5dv_", "verbs_"].iter().any(|start| symbol.starts_with(start));
    let is_mixture = ["PRIVATE", "OFED"].iter().any(|mark| version.contains(mark))
        || is_legacy(symbol)
        || LIBRARIES.iter().any(|library| by.contains(library));
    is_rdma.then_some(if is_mixture { NearlyAlways } else { Usual })
}
