mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Symptom;
use gpuwhy_model::facts::Who;

use super::weight::{best, graded, warning};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::headers::{against_suggestion, spoken, unknown_names};

pub const CAUSE: Cause = Cause::new("rdma-stack-mixed", include_str!("page.md"), rule)
    .checked_by(|case, leads| live::state(case, Who::Shell).warn(leads))
    .beats(&[
        "library-missing",
        "library-too-old",
        "library-shadowed",
        "abi-mismatch",
        "header-missing",
        "rdma-provider-missing",
    ]);

/// How the symbol versions of the RDMA libraries begin.
const VERSIONS: [&str; 6] = ["IBVERBS_", "RDMACM_", "MLX4_", "MLX5_", "EFA_", "IBUMAD_"];
const LIBRARIES: [&str; 6] = ["libibverbs", "librdmacm", "libmlx4", "libmlx5", "libefa", "-rdmav"];

const AVOID: &str = "copying single headers or libraries between the stacks: their structures differ";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if !live::SIGNS.decide(case, leads, || live::state(case, case.who())) {
        from_message(case, leads);
    }
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if let Some(lead) = legacy_code(case).or_else(|| installation(case)) {
        leads.add(lead.avoid(AVOID));
    }
}

fn is_legacy(name: &str) -> bool {
    name.to_lowercase().starts_with("ibv_exp_")
}

/// A build of code for the experimental verbs, which Mellanox OFED had up to 4.9 and rdma-core never had.
fn legacy_code<'a>(case: &Case<'a>) -> Option<Lead<'a>> {
    let unknown = unknown_names(case).into_iter().find(|unknown| is_legacy(&unknown.name));
    let (clue, name) = match unknown {
        Some(unknown) => (Clue { symptom: unknown.symptom, fit: Fit::Settles }, unknown.name),
        None => {
            let unlinked = |line: &Symptom| is_legacy(line.field(field::SYMBOL)?).then_some(Fit::Settles);
            let header = case.clue(&[(kind::LEGACY_VERBS_HEADER, Fit::Settles)]);
            let clue = header.or_else(|| graded(case, kind::UNDEFINED_REFERENCE, unlinked))?;
            (clue, clue.symptom.field(field::HEADER).or(clue.symptom.field(field::SYMBOL))?.to_owned())
        }
    };
    // A legacy header was read, and is either too old or has the name under its right spelling.
    let has_similar = clue.symptom.line.text.split_once("did you mean '").is_some_and(|(_, name)| is_legacy(name));
    let clue = if has_similar { clue.with(Fit::Sometimes) } else { clue };
    let lead = if name.contains('.') || has_similar {
        let headline = format!("the code needs a later Mellanox OFED than this one, which lacks {}", spoken(&name));
        Lead::from_clue(clue, "Mellanox OFED", headline)
            .advise("build a version of the program for this OFED, or leave out its verbs component")
            .ask_admin("or upgrade Mellanox OFED on the build and compute nodes")
    } else {
        let headline = format!("the code is written for a legacy OFED, and this RDMA stack has no {name}");
        Lead::from_clue(clue, "Mellanox OFED", headline)
            .advise("build a version or transport of the program that is written for rdma-core")
            .advise("or build and run it where the legacy libraries of Mellanox OFED 4.9 or earlier are installed")
    };
    Some(against_suggestion(lead, clue.symptom).settle("ofed_info -s; ls /usr/include/infiniband"))
}

fn installation<'a>(case: &Case<'a>) -> Option<Lead<'a>> {
    let kernel_abi = match case.has(kind::NO_RDMA_DEVICE) {
        true => case.clue(&[(kind::VERBS_KERNEL_ABI, Fit::Settles)]),
        false => warning(case, &[(kind::VERBS_KERNEL_ABI, Fit::Settles)]),
    };
    // What a peer-memory module that does not load costs is GPUDirect.
    let module =
        |line: &Symptom| Some(if line.field(field::MODULE)?.contains("peer") { Fit::Usual } else { Fit::Settles });
    let in_kernel = best([kernel_abi, graded(case, kind::RDMA_MODULE_MISMATCH, module)]);
    let clue = best([
        graded(case, kind::VERSION_NOT_FOUND, unresolved),
        graded(case, kind::UNDEFINED_SYMBOL, unresolved),
        graded(case, kind::UNDEFINED_REFERENCE, |line| unresolved(line).filter(|&fit| fit == Fit::Settles)),
        case.clue(&[(kind::LEGACY_VERBS_REFUSED, Fit::Settles)]),
        in_kernel,
        warning(
            case,
            &[(kind::VERBS_PROVIDER_NOT_LOADED, Fit::Sometimes), (kind::VERBS_PROVIDER_ABSENT, Fit::Sometimes)],
        ),
    ])?;
    let verb = if clue.fit == Fit::Settles { "come" } else { "may come" };
    let (parts, remedy) = match clue.symptom {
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
    let lead = Lead::from_clue(clue, "RDMA stack", format!("{parts} {verb} from different stacks or releases"))
        .advise(remedy)
        .ask_admin("install one release of rdma-core or OFED, whole, on build and compute nodes")
        .settle("ofed_info -s; ldconfig -p | grep -E 'ibverbs|mlx5|rdmacm'; modinfo -n ib_core");
    Some(lead)
}

/// A missing public version may only mean an old library. A private one, or a gap inside the stack, is a mixture.
fn unresolved(line: &Symptom) -> Option<Fit> {
    let [version, symbol, by] =
        [field::VERSION, field::SYMBOL, field::BY].map(|name| line.field(name).unwrap_or_default());
    let is_rdma = VERSIONS.iter().any(|start| version.starts_with(start))
        || ["ibv_", "mlx5dv_", "verbs_"].iter().any(|start| symbol.starts_with(start));
    let is_mixture = ["PRIVATE", "OFED"].iter().any(|mark| version.contains(mark))
        || is_legacy(symbol)
        || LIBRARIES.iter().any(|library| by.contains(library));
    is_rdma.then_some(if is_mixture { Fit::Settles } else { Fit::Usual })
}
