use gpuwhy_model::counted;
use gpuwhy_model::facts::{SlotSource, Slots, SlotsOf};

use crate::engine::prelude::*;
use crate::support::scheduler::failed_command;

pub const CAUSE: Cause = Cause::new(CauseId::MpiSlotsExhausted, rule);

const COUNTS: [&str; 6] = ["-n", "-np", "--np", "--n", "--ntasks", "--ntasks="];

struct TooManyRanks<'a> {
    ranks: Option<u64>,
    /// The cores of each, as in `--map-by slot:PE=4`.
    width: Option<u64>,
    slots: Option<&'a Slots>,
    /// The launcher's command line, where it was seen.
    command: Vec<Text>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let grade = |it: &Symptom| Some(Usual.raised_if(it.field(field::UNSURE).is_none()));
    let Some(found) = case.best_graded(kind::TOO_FEW_SLOTS, grade) else { return };
    let launchers: &[&str] =
        if found.symptom.field(field::BY).is_some() { &["srun"] } else { &["mpirun", "mpiexec", "orterun", "prterun"] };
    let (who, command) = failed_command(case, launchers).unwrap_or((case.who(), Vec::new()));
    let ranks = found.symptom.number(field::RANKS).or(count_in(&command).map(|(_, _, ranks)| ranks));
    let width = command
        .iter()
        .find_map(|word| word.lossy().to_uppercase().split("PE=").nth(1)?.split(':').next()?.parse().ok());
    let slots = case.ask(SlotsOf { who, command: command.clone() }).and_then(Option::as_ref);
    let slots = slots.filter(|slots| ranks.is_some_and(|ranks| ranks.saturating_mul(width.unwrap_or(1)) > slots.count));
    let answer = if slots.is_some() && !command.is_empty() { Answer::Observed } else { Answer::Silent };
    hypotheses.propose(
        Hypothesis::from(found).answer(answer),
        &TooManyRanks { ranks, width: width.filter(|cores| *cores > 1), slots, command },
    );
}

/// The word that has the number of ranks, what stands before the number in it, and the number.
fn count_in(command: &[Text]) -> Option<(usize, String, u64)> {
    (1..command.len()).find_map(|at| {
        let word = command[at].lossy();
        let start = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let option = if start.is_empty() { command[at - 1].lossy() } else { start.into() };
        Some((at, start.to_owned(), word[start.len()..].parse().ok().filter(|_| COUNTS.contains(&&*option))?))
    })
}

impl Fault for TooManyRanks<'_> {
    fn describe(&self, _: &Case, certainty: Certainty) -> Description {
        let asked = self.ranks.map_or("more ranks".into(), |ranks| counted(ranks, "rank"));
        let asked = asked + &self.width.map(|cores| format!(" with {cores} cores each")).unwrap_or_default();
        let ntasks = self.ranks.map_or("--ntasks".into(), |ranks| format!("--ntasks={ranks}"));
        let in_a_job =
            format!("give the job as many tasks as it has ranks: in Slurm {ntasks}, and not --cpus-per-task");
        let description = match self.slots {
            None => {
                let than = if self.ranks.is_some() { ", which is more than" } else { " than" };
                let headline = format!(
                    "the launcher {} for {asked}{than} it has slots for",
                    certainty.pick("was asked", "may have been asked")
                );
                Description::new("the launcher", headline)
                    .remedy(Remedy::new("lower -n to the number of slots, or leave it out to get one rank in each"))
                    .remedy(Remedy::new(format!("or {in_a_job}")))
            }
            Some(Slots { count, .. }) if self.width.is_some() => {
                let headline = format!("the launcher was asked for {asked}, and has {}", counted(*count, "slot"));
                Description::new("the launcher", headline).remedy(Remedy::new(format!(
                    "keep the ranks times PE= within {count}, or ask the scheduler for more cores"
                )))
            }
            Some(Slots { count, source }) => {
                let (holder, read_from, more) = match source {
                    SlotSource::HostFile(file) => (
                        format!("the host file {file}"),
                        file.to_string(),
                        format!("list more slots in {file}, if the nodes have the cores"),
                    ),
                    SlotSource::HostOption => {
                        ("--host".into(), "the command".into(), "give each host its slots, as in --host NODE:4".into())
                    }
                    SlotSource::Allocation(variable) => ("the job".into(), variable.clone(), in_a_job),
                    SlotSource::Cores => {
                        ("this machine".into(), "its cores".into(), "run it in a job that has that many cores".into())
                    }
                };
                let fewer = count_in(&self.command).map(|(at, start, _)| {
                    let mut words = Vec::from_iter(self.command.iter().map(Text::quoted));
                    words[at] = format!("{start}{count}");
                    words.join(" ")
                });
                let slots = counted(*count, "slot");
                Description::new(
                    "the launcher",
                    format!("the launcher was asked for {asked}, and {holder} has {slots}"),
                )
                .because(format!("{slots}, going by {read_from}"), read_from)
                .remedy(Remedy { command: fewer, ..Remedy::new(format!("start {}", counted(*count, "rank"))) })
                .remedy(Remedy::new(format!("or {more}")))
            }
        };
        description
            .avoid("--oversubscribe as a habit: ranks that share a core run many times slower")
            .verify_command("mpirun --display-allocation true")
    }
}
