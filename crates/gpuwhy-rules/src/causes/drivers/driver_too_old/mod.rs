mod live;
mod versions;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::Who;

use super::reading::{best_clue, driver_version, settles_if};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};
use crate::support::cuda;
use crate::support::frameworks::{GPU_WORDS, mapped_named};
use crate::support::state::decide;
use crate::support::vague::{blame, complaint};

pub const CAUSE: Cause = Cause::new("driver-too-old", include_str!("page.md"), rule)
    .checked_by(|case, leads| live::state(case, Who::Shell, Needs::Major).warn(leads));

const AVOID: &str = "installing a newer CUDA toolkit does not make the driver newer";

/// How closely the driver must follow the program's CUDA.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Major,
    /// PTX and new calls are outside minor-version compatibility.
    Minor,
}

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let who = case.who();
    let of_new_feature =
        best_clue(case, &[(kind::NEWER_DRIVER_NEEDED, Fit::Settles), (kind::DRIVER_SYMBOL_ABSENT, Fit::Usual)]);
    let clue = of_new_feature.or_else(|| {
        best_clue(
            case,
            &[
                (kind::CUDA_DRIVER_INSUFFICIENT, Fit::Usual),
                (kind::FRAMEWORK_SEES_NO_GPU, Fit::Sometimes),
                (kind::DRIVER_UPDATE_ADVISED, Fit::Sometimes),
                (kind::GPU_IMAGE_REJECTED, Fit::Sometimes),
                (kind::CUDA_COMPAT_REFUSED, Fit::Sometimes),
                (kind::CUDA_INIT_FAILED, Fit::Rare),
                (kind::GPU_LIBRARY_INIT_FAILED, Fit::Rare),
            ],
        )
    });
    let needs = if of_new_feature.is_some() { Needs::Minor } else { Needs::Major };
    if decide(case, leads, clue, || live::state(case, who, needs)) {
        return;
    }
    // A program that never went to the driver has not failed over it, whatever it is linked with.
    let reached = mapped_named(case, who, &["libcuda.so"]).is_some();
    let topics = if reached { [GPU_WORDS, &["driver", "init*", "device*", "35"]].concat() } else { vec!["cuda*"] };
    let said = complaint(case, &topics);
    let is_silent = reached && case.evidence.output.tail.is_empty();
    if clue.is_none() && (said.is_some() || is_silent) {
        blame(case, leads, said, || live::state(case, who, needs));
    }
    from_message(case, leads);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let loaded = driver_version(case);
    let used = case.symptom(kind::CUDA_VERSION_USED);
    let needed = used.and_then(|used| versions::least_driver(cuda::release(used.field(field::CUDA)?)?));
    let branch = loaded.and_then(|(version, _)| version.split('.').next()?.parse::<u32>().ok());
    let enough = branch.zip(needed).map(|(branch, needed)| branch >= needed);

    let mut fits = vec![
        (kind::NEWER_DRIVER_NEEDED, Fit::Settles),
        (kind::DRIVER_SYMBOL_ABSENT, Fit::Usual),
        (kind::DRIVER_UPDATE_ADVISED, Fit::Sometimes),
        (kind::GPU_IMAGE_REJECTED, Fit::Sometimes),
    ];
    // The installed nvcc need not be the one that built the program, which may bring a newer runtime.
    if enough != Some(true) || used.is_some_and(|used| used.field(field::TOOLKIT).is_some()) {
        // "Insufficient" is also what the runtime says where there is no driver at all.
        let absent = case.has(kind::NO_CUDA_DRIVER) || case.has(kind::GPU_DRIVER_UNREACHABLE);
        let too_old = enough == Some(false);
        // A driver that answers nvidia-smi is there, unless the program ran elsewhere or found a stub.
        let doubts = [kind::CONTAINER_SHOWN, kind::BATCH_JOB_SHOWN, kind::STUBS_ON_PATH, kind::STUB_RESOLVED];
        let present = loaded.is_some() && enough.is_none() && !absent && !doubts.into_iter().any(|kind| case.has(kind));
        fits.extend([
            (
                kind::CUDA_DRIVER_INSUFFICIENT,
                settles_if(too_old || present, if absent { Fit::Rare } else { Fit::Usual }),
            ),
            (kind::FRAMEWORK_SEES_NO_GPU, if too_old { Fit::Usual } else { Fit::Sometimes }),
            (kind::CUDA_COMPAT_REFUSED, Fit::Sometimes),
        ]);
    }
    let Some(clue) = best_clue(case, &fits) else { return };

    let version = live::kernel_driver(case, case.who()).or(loaded.map(|(version, _)| version));
    let driver = match (version, clue.symptom.number(field::FOUND)) {
        (Some(version), _) => format!("NVIDIA driver {version}"),
        (None, Some(found)) => format!("the NVIDIA driver, made for CUDA {}.{},", found / 1000, found % 1000 / 10),
        (None, None) => "the NVIDIA driver".to_owned(),
    };
    let cuda = clue.symptom.field(field::CUDA).or(used.and_then(|used| used.field(field::CUDA)));
    let program = cuda.map_or("the CUDA that this program was built with".to_owned(), |cuda| format!("CUDA {cuda}"));
    let is = if clue.fit == Fit::Settles { "is" } else { "may be" };
    let upgrade = match needed.filter(|_| enough == Some(false)) {
        Some(needed) => format!("upgrade the driver to release {needed} or later"),
        None => "upgrade the driver".to_owned(),
    };
    let lead = Lead::from_clue(clue, "NVIDIA driver", format!("{driver} {is} too old for {program}"))
        .citing(loaded.map(|(_, line)| line))
        .citing(used)
        .advise("use a build or image for a CUDA no newer than the one in nvidia-smi's header")
        .advise("or, on a data-centre GPU, put the libcuda of NVIDIA's cuda-compat package on LD_LIBRARY_PATH")
        .ask_admin(upgrade)
        .avoid(AVOID)
        .settle("nvidia-smi | head -4");
    leads.add(lead);
}
