//! `gpuwhy bisect`.

use anyhow::{Context, Result};
use gpuwhy_host::describe_machine;
use gpuwhy_model::Situation;
use gpuwhy_model::{
    Change, Confidence, Difference, Evidence, Experiment, Finding, Private, Report, SCHEMA, Text, Verdict, counted,
};
use gpuwhy_remedy::Stdin;
use gpuwhy_remedy::bisect::{self, Gap};
use gpuwhy_trace::Inherited;
use serde::Serialize;

use crate::destination::Destination;
use crate::observation::level_for;
use crate::{cli, complain, redact, reruns, saved};

#[derive(Serialize)]
pub struct Bisection {
    /// Its causes are the rules' reading of the differences.
    #[serde(flatten)]
    pub report: Report,
    pub differences: Vec<Difference>,
    /// Indices into `differences`. Those of one group fail only together.
    pub groups: Vec<Vec<usize>>,
    pub experiment: Option<Experiment>,
    pub runs: u32,
}

pub fn run(options: cli::Bisect, inherited: &Inherited) -> Result<i32> {
    let good = saved::read(&options.good, options.report.output.as_deref())?;
    let destination = Destination::stdout_or(&options.report)?;
    destination.learn(Private::of(&good));
    let shell = |evidence: Evidence| {
        evidence.machine.map(|machine| machine.shell).context("the snapshot holds no machine's facts")
    };
    // As a snapshot would have it, so that secrets are left out on both sides alike.
    let masked =
        |evidence: &Evidence| shell(Evidence::from_json(&serde_json::to_vec(&redact::saved(evidence, false)?)?)?);
    let here = describe_machine();
    let gap = Gap::with_modules(&shell(good)?, &masked(&here)?, &options.spare, |environment| {
        let mut here = here.clone();
        here.machine.iter_mut().for_each(|machine| machine.shell.environment = environment.clone());
        Ok(masked(&here)?.environment)
    });

    let report = Report { schema: SCHEMA, unchecked: gap.left_out.clone(), ..Report::default() };
    let mut result = Bisection { report, differences: Vec::new(), groups: Vec::new(), experiment: None, runs: 0 };
    if options.dry_run {
        result.report.summary = format!("{} would be tried", counted(gap.differences.len() as u64, "difference"));
        result.differences = gap.differences;
    } else {
        complain(format!(
            "{} to try, with the snapshot's values:",
            counted(gap.differences.len() as u64, "difference")
        ));
        gap.differences.iter().for_each(|difference| complain(format!("  {difference}")));
        search(&options, inherited, &gap, &mut result);
    }
    options.verbosity.apply(&mut result.report);
    destination.report(&result)?;
    Ok(match result.report.verdict {
        Verdict::CauseFound => 2,
        verdict => i32::from(verdict != Verdict::Ok && !options.dry_run),
    })
}

fn search(options: &cli::Bisect, inherited: &Inherited, gap: &Gap, result: &mut Bisection) {
    let command: Vec<Text> = options.command.iter().map(Text::new).collect();
    let mut lab = reruns::lab(&command, &options.watching, &options.reruns, false, inherited, Stdin::find(inherited));
    reruns::announce(&lab);
    let found = bisect::bisect(&mut lab, gap, level_for(&command, &options.watching));
    let report = &mut result.report;
    if let Ok((_, Some(rules))) = &found {
        (report.hypotheses, report.private) = (rules.hypotheses.clone(), rules.private.clone());
    }
    reruns::finish(&lab, report);
    result.runs = lab.runs;
    let (situation, summary) = match found {
        Err(halt) => (Situation::Unexplained, format!("the search stopped early: {halt}")),
        Ok((bisect::Finding::PassesAsItIs, _)) => (Situation::NothingFailed, "the command passes as it is".into()),
        Ok((bisect::Finding::Elsewhere, rules)) => {
            report.causes = rules.map(|rules| rules.causes).unwrap_or_default();
            (
                Situation::Unexplained,
                "it fails with the snapshot's variables and limits too, so the difference is in files or the machine"
                    .into(),
            )
        }
        Ok((bisect::Finding::Culprits { groups, experiment }, rules)) => {
            for group in groups {
                result.groups.push((result.differences.len()..).take(group.len()).collect());
                result.differences.extend(group.iter().map(|index| gap.differences[*index].clone()));
            }
            let is_proven = experiment.outcome == gpuwhy_model::Showing::Proven;
            let explains =
                |cause: &Finding| cause.confidence > Confidence::Possible && touches(cause, &result.differences);
            report.causes = rules.into_iter().flat_map(|rules| rules.causes).filter(explains).collect();
            result.experiment = Some(experiment);
            match is_proven {
                true => (
                    Situation::Isolated,
                    format!(
                        "the failure comes down to {} from the snapshot",
                        counted(result.differences.len() as u64, "difference")
                    ),
                ),
                false => {
                    (Situation::Suspected, "the search ended at these differences, but they did not hold up".into())
                }
            }
        }
    };
    report.conclude(situation);
    // What the search showed matters more here than a cause's headline.
    report.summary = summary;
}

/// Whether a cause is about one of the differences.
fn touches(cause: &Finding, differences: &[Difference]) -> bool {
    let changes = || cause.remedies.iter().flat_map(|remedy| &remedy.changes);

    differences.iter().any(|Difference { name, good, bad, .. }| {
        let is_changed = |change: &Change| {
            change.variable() == Some(name) || matches!(change, Change::Limit { name: limit, .. } if limit == name)
        };
        changes().any(is_changed)
            || good.as_ref() == Some(&cause.subject)
            || (name.len() > 3 && cause.concerns(name))
            || bad.as_ref().is_some_and(|value| value.starts_with('/') && cause.concerns(value))
    })
}
