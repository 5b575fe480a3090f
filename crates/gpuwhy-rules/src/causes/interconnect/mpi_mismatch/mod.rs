mod live;

use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::MpiMismatch, rule)
    .checked_by(|case, hypotheses| hypotheses.survey(live::on_path(case, Who::Shell)));

pub enum Mismatch<'a> {
    Seen(live::Pairing<'a>),
    Reported(&'a Symptom),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    live::rule(case, hypotheses);
    from_message(case, hypotheses);
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let sized = case.symptoms(kind::MPI_INVALID_RANK).find(|line| line.field(field::SIZE).is_some());
    let out_of_range = sized.filter(|line| line.number(field::SIZE) != Some(1) || line.number(field::RANK).is_none());
    if let Some(symptom) = out_of_range {
        let says = Statement::new(
            "the job had more than one rank, so the program asked for one that it does not have",
            symptom.line.place(),
        );
        return hypotheses.blame_program(Match::new(symptom, Rare), says);
    }

    // A world of one is also what a program gets that was started without a launcher.
    let several = case.symptom(kind::RANKS_REQUESTED);
    let Some(found) = case.best_of([
        case.best_graded(kind::LAUNCHER_UNSUPPORTED, |_| Some(NearlyAlways)),
        case.best_graded(kind::ALONE_IN_WORLD, |line| match (line.count, several) {
            (1, None) => None,
            (1, Some(_)) => Some(Sometimes),

            _ => Some(NearlyAlways),
        }),
        case.best_graded(kind::MPI_INVALID_RANK, |line| match (line.number(field::SIZE), several) {
            (Some(1), Some(_)) => Some(NearlyAlways),
            (Some(1), None) => Some(Usual),
            _ => Some(Sometimes),
        }),
        case.best_match(&[
            (kind::PMI_FAILED, Usual),
            (kind::FOREIGN_MPI_HANDLE, Usual),
            (kind::MPI_SYMBOL_FOREIGN, Usual),
            (kind::MPI_START_FAILED, Rare),
        ]),
    ]) else {
        return;
    };
    hypotheses.propose(Hypothesis::from(found).degrading(), &Mismatch::Reported(found.symptom));
}

impl Fault for Mismatch<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        match self {
            Mismatch::Seen(pairing) => pairing.describe(case),
            Mismatch::Reported(line) => as_reported(case, line, certainty.pick("do not", "may not")),
        }
    }
}

fn as_reported(case: &Case, line: &Symptom, verb: &str) -> Description {
    let description = if kind::FOREIGN_MPI_HANDLE.matches(line) || kind::MPI_SYMBOL_FOREIGN.matches(line) {
        Description::new("MPI", format!("the program's parts {verb} all come from the same MPI"))
            .remedy(Remedy::new("build the program and its libraries with one mpicc, and load that MPI to run it"))
    } else {
        Description::new("MPI", format!("the launcher and the program's MPI library {verb} belong together"))
            .citing(case.symptom(kind::RANKS_REQUESTED))
            .remedy(Remedy::new("start it with the mpiexec that lies beside the mpicc that built it"))
            .remedy(
                Remedy::new(
                    "with srun, choose the --mpi= that the library speaks: pmix for Open MPI, mostly pmi2 else",
                )
                .command("srun --mpi=list"),
            )
    };
    let description = match line.line.text.contains("I_MPI_PMI_LIBRARY") {
        true => description
            .remedy(Remedy::new("for Intel MPI under srun, also point I_MPI_PMI_LIBRARY at Slurm's libpmi2.so")),
        false => description,
    };
    description.verify_command("type -a mpiexec mpicc; mpiexec --version")
}
