mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::Who;

use super::weight::{best, graded, is_only_complaint};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads, cite};

pub const CAUSE: Cause = Cause::new("mpi-mismatch", include_str!("page.md"), rule)
    .checked_by(|case, leads| live::hazard(case, Who::Shell).warn(leads));

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if !live::rule(case, leads) {
        from_message(case, leads);
    }
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let sized = case.symptoms(kind::MPI_INVALID_RANK).find(|line| line.field(field::SIZE).is_some());
    let out_of_range = sized.filter(|line| line.number(field::SIZE) != Some(1) || line.number(field::RANK).is_none());
    leads.own_bug.extend(out_of_range.map(cite));

    // A world of one is also what a program gets that was started without a launcher.
    let several = case.symptom(kind::RANKS_REQUESTED);
    let Some(clue) = best([
        graded(case, kind::LAUNCHER_UNSUPPORTED, |line| Some(if line.soft { Fit::Usual } else { Fit::Settles })),
        graded(case, kind::ALONE_IN_WORLD, |line| match (line.count, several) {
            (1, None) => None,
            (1, Some(_)) => Some(Fit::Sometimes),
            (_, None) if !is_only_complaint(case, line) => Some(Fit::Usual),
            _ => Some(Fit::Settles),
        }),
        graded(case, kind::MPI_INVALID_RANK, |line| match (line.number(field::SIZE), several) {
            _ if out_of_range.is_some() => None,
            (Some(1), Some(_)) => Some(Fit::Settles),
            (Some(1), None) => Some(Fit::Usual),
            _ => Some(Fit::Sometimes),
        }),
        case.clue(&[
            (kind::PMI_FAILED, Fit::Usual),
            (kind::FOREIGN_MPI_HANDLE, Fit::Usual),
            (kind::MPI_SYMBOL_FOREIGN, Fit::Usual),
            (kind::MPI_START_FAILED, Fit::Rare),
        ]),
    ]) else {
        return;
    };
    let line = clue.symptom;
    let verb = if clue.fit == Fit::Settles { "do not" } else { "may not" };
    let lead = if kind::FOREIGN_MPI_HANDLE.matches(line) || kind::MPI_SYMBOL_FOREIGN.matches(line) {
        Lead::from_clue(clue, "MPI", format!("the program's parts {verb} all come from the same MPI"))
            .advise("build the program and its libraries with one mpicc, and load that MPI to run it")
    } else {
        Lead::from_clue(clue, "MPI", format!("the launcher and the program's MPI library {verb} belong together"))
            .citing(several)
            .advise("start it with the mpiexec that lies beside the mpicc that built it")
            .fix(
                "with srun, choose the --mpi= that the library speaks: pmix for Open MPI, mostly pmi2 else",
                "srun --mpi=list",
            )
    };
    let lead = match line.line.text.contains("I_MPI_PMI_LIBRARY") {
        true => lead.advise("for Intel MPI under srun, also point I_MPI_PMI_LIBRARY at Slurm's libpmi2.so"),
        false => lead,
    };
    leads.add(lead.settle("type -a mpiexec mpicc; mpiexec --version"));
}
