//! Why a command that succeeded never opened a GPU. It may have said nothing at all, so where no rule explains it, a
//! hazard does, if it lies on the way of a runtime that the command tried.

use gpuwhy_model::facts::Facts;
use gpuwhy_model::{Evidence, Process, Situation, Statement, Survey, Text};

use super::{Conclusion, picture};
use crate::causes::{all_causes, drivers};
use crate::engine::case::Case;
use crate::engine::cause::CauseId::{self, *};
use crate::engine::hypotheses::{Assessed, Results, Status};
use crate::engine::ranking::standing;
use crate::engine::reason::Reason;
use crate::rules;

const OF_THE_NODE: [CauseId; 12] = [
    DevicesHidden,
    DriverNotLoaded,
    DriverLibraryMismatch,
    DriverTooOld,
    NouveauConflict,
    SecureBootBlocksModule,
    DeviceNodeMissing,
    DevicePermission,
    DeviceNotInContainer,
    DeviceCgroupDenied,
    GpuNotAllocated,
    FabricManagerDown,
];
/// The starts of a runtime's libraries, and the further causes that keep it from a GPU.
const RUNTIMES: [(&[&str], &[CauseId]); 4] = [
    (
        &["libOpenCL", "libvulkan", "libEGL"],
        &[IcdBroken, IcdMissing, GlVendorConflict, LibraryShadowed, LibraryMissing, LibraryTooOld],
    ),
    (&["libcuda.", "libcudart", "libnvidia-ml"], &[StubLibrary]),
    (&["libamdhip", "libhsa-runtime", "libze_loader"], &[]),
    (&["libtorch", "libtensorflow", "libjax", "xla_extension"], &[CpuOnlyBuild]),
];

/// Adds the hazards that are in the way to `results`, as causes. Returns what to say if there are none.
pub fn explain(case: &Case, results: &mut Results, questions: &mut Facts) -> Option<Conclusion> {
    if results.assessed.iter().any(|it| it.status == Status::Candidate && it.finding.is_confident()) {
        return None;
    }
    results.assessed.retain(|it| it.status != Status::Candidate);
    let first_to_try = case.processes().iter().find_map(|process| Some((process, tried(process).next()?.0)));
    let Some((process, library)) = first_to_try else {
        let looked = Statement::new("it looked for no CUDA, ROCm, Level Zero, OpenCL or Vulkan library", "trace");
        let summary = Some("the program never asked for a GPU");
        return Some(Conclusion { situation: Situation::ProgramAtFault, summary, evidence: vec![looked] });
    };
    let asked = format!("{} loaded or looked for {}, and opened no GPU", process.name(), library.name());
    let asked = Statement::new(asked, "trace");

    let python = process.arguments.first().filter(|_| process.name().starts_with("python")).cloned();
    let survey = Survey { program: Some(process.program.clone()), python, ..Survey::default() };
    let evidence = Evidence { survey: Some(survey), run: None, ..case.evidence.clone() };
    let surveyed = Case::new(&evidence);
    let ids = Vec::from_iter(tried(process).flat_map(|(_, ids)| ids).chain(&OF_THE_NODE));
    let is_in_the_way = |hazard: &Assessed| hazard.cause.is_some_and(|cause| ids.contains(&&cause.id));
    let mut suspects = standing(&surveyed, rules::run(&surveyed, all_causes()).assessed);
    suspects.retain(is_in_the_way);

    let reason = if suspects.len() == 1 { Reason::AllThatIsWrong } else { Reason::OneOfSeveral };
    for mut suspect in suspects {
        suspect.finding.evidence.insert(0, asked.clone());
        suspect.finding.settle = Some("gpuwhy check --probe".into());
        results.assessed.retain(|it| it.finding.id != suspect.finding.id || it.status == Status::Candidate);
        results.assessed.push(suspect.attributed(reason));
    }

    let packages = picture::of(&surveyed).into_iter().filter(|layer| layer.name == "Python");
    let packages = packages.map(|layer| Statement::new(format!("Python has {}", layer.says), "site-packages"));
    let evidence = [asked].into_iter().chain(packages).collect();
    let summary = match drivers::has_gpus(&surveyed) {
        true => "nothing that gpuwhy knows keeps it from the GPU",
        false => "no GPU can be seen on this machine",
    };
    questions.append(surveyed.into_questions());
    Some(Conclusion { situation: Situation::Unexplained, summary: Some(summary), evidence })
}

/// The runtimes that a process loaded or looked for, each with its library and its causes.
fn tried(process: &Process) -> impl Iterator<Item = (&Text, &'static [CauseId])> {
    RUNTIMES.iter().filter_map(move |(starts, ids)| {
        let mut files = process.code().chain(process.misses.iter().map(|miss| &miss.path));
        Some((files.find(|file| starts.iter().any(|start| file.name().starts_with(start)))?, *ids))
    })
}
