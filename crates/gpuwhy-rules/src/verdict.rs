//! Turns the ranking into a report, and says what can be said where no cause was found.

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Load, Object};
use gpuwhy_model::{
    Action, Confidence, End, FailedCall, Failure, Level, Note, Process, Report, Role, RunSummary, SCHEMA,
};
use gpuwhy_model::{Finding, Statement, Symptom, Text, Verdict, signal};

use crate::case::Case;
use crate::lead::cite;
use crate::rank::Ranked;
use crate::support::tie::{bug_after, failure_reached_the_top, superseded};

pub fn report(case: &Case, mut ranked: Ranked) -> Report {
    let run = case.evidence.run.as_ref();
    let disturbed = run.iter().flat_map(|run| &run.notes).any(Note::is_disturbance);
    let mut evidence = Vec::new();
    let (verdict, summary) = match ranked.causes.first() {
        Some(best) if best.confidence > Confidence::Possible => (Verdict::CauseFound, best.headline.clone()),
        Some(_) => (Verdict::Candidates, "the evidence does not settle the cause".into()),
        None if !case.failed() && case.evidence.inspection.is_some() => {
            let verdict = if ranked.hazards.is_empty() { Verdict::Ok } else { Verdict::HazardsFound };
            (verdict, "no process is stuck on anything that gpuwhy knows to be wrong".into())
        }
        None if !case.failed() && ranked.hazards.is_empty() => (Verdict::Ok, "nothing is wrong".into()),
        None if !case.failed() => (Verdict::HazardsFound, "nothing failed, but something is wrong".into()),
        None => {
            evidence = if disturbed { Vec::new() } else { own_bug(case, ranked.own_bug) };
            if evidence.is_empty() {
                evidence = what_is_known(case);
                (Verdict::Undetermined, "the evidence does not say why it failed".into())
            } else {
                (Verdict::NoEnvironmentCause, "the fault is in the program or its input, not in this machine".into())
            }
        }
    };
    if verdict == Verdict::Undetermined
        && run.is_some_and(|run| !run.command.is_empty())
        && case.is_live()
        && case.level() < Level::Calls
    {
        case.note_unchecked("failed system calls", format!("level {} does not see them", case.level()));
    }
    let grounds = ranked.causes.first_mut().map_or(&mut evidence, |best| &mut best.evidence);
    grounds.extend(crate::ranks::first_and_victims(case, grounds));
    grounds.extend(crate::waiting::odd_rank(case));
    grounds.extend(case.evidence.job.iter().map(crate::causes::job::record::summary));
    let mut harmless_kinds = Vec::new();
    for symptom in case.evidence.output.symptoms.iter().filter(|symptom| symptom.role == Role::Harmless) {
        if case.failed() && !harmless_kinds.contains(&&symptom.kind) {
            harmless_kinds.push(&symptom.kind);
            ranked.harmless.push(cite(symptom));
        }
    }
    ranked.ruled_out.retain(|_| case.failed() || case.evidence.inspection.is_none());
    ranked.ruled_out.retain(|out| ranked.causes.iter().all(|cause| cause.id != out.id));
    ranked.ruled_out.dedup_by(|a, b| a.id == b.id);
    ranked.harmless.dedup();
    let spinning = crate::waiting::may_all_spin(case).filter(|_| ranked.causes.is_empty());
    let load = ranked.causes.first().or(ranked.hazards.first()).and_then(|best| load_of(case, best)).cloned();
    let timeline = case.evidence.output.timeline.as_ref();
    Report {
        schema: SCHEMA,
        verdict,
        summary,
        outcome: timeline.map(|timeline| timeline.outcome),
        error: timeline.and_then(|timeline| timeline.ending.as_ref()).and_then(|event| {
            let first = event.lines.first()?;
            let (source, rank) = (first.source.clone(), event.speaker.rank);
            Some(gpuwhy_model::RealError { text: event.text(), source, number: first.number, rank })
        }),
        attempts: timeline.map(|timeline| timeline.attempts),
        hypotheses: Vec::new(),
        causes: ranked.causes,
        hazards: ranked.hazards,
        harmless: ranked.harmless,
        unchecked: case.unchecked(),
        evidence,
        ruled_out: ranked.ruled_out,
        stack: Vec::new(),
        processes: case.evidence.inspection.iter().flat_map(|seen| seen.tasks.clone()).collect(),
        ranks: None,
        load,
        notes: run.iter().flat_map(|run| &run.notes).map(Note::to_string).chain(spinning).collect(),
        run: run.filter(|run| case.is_live() && !run.command.is_empty()).map(|run| RunSummary {
            command: run.command.iter().map(Text::to_string).collect(),
            observer: run.level,
            end: run.end,
            failure: run.failure,
        }),
    }
}

/// The first load in which the finding's subject was chosen, or was looked for in vain.
fn load_of<'a>(case: &Case<'a>, finding: &Finding) -> Option<&'a Load> {
    let answers = case.evidence.facts.loading.loads.iter().filter_map(|entry| entry.answer.as_ref()?.known());
    let is_subject = |object: &Object| object.path().unwrap_or(&object.name).to_string() == finding.subject;
    answers.into_iter().find(|load| load.objects.iter().any(is_subject))
}

/// Positive signs that the program is at fault. Finding no cause is not one.
fn own_bug(case: &Case, from_rules: Vec<Statement>) -> Vec<Statement> {
    let failure = case.evidence.run.as_ref().and_then(|run| run.failure);
    if matches!(failure, Some(Failure::Interrupted | Failure::NotStarted)) {
        return Vec::new();
    }
    if !from_rules.is_empty() {
        return from_rules;
    }
    let errors = || case.evidence.output.symptoms.iter().filter(|s| !s.soft);
    let first_error = errors().find(|symptom| matches!(symptom.role, Role::Error | Role::Bug));
    // A bug that follows an error which no rule explains may be that error's consequence.
    match first_error {
        Some(bug) if bug.role == Role::Bug && (!case.is_live() || bug_after(case, None).is_some()) => vec![cite(bug)],
        Some(_) => Vec::new(),
        None => {
            let failed = case.processes().iter().filter(|process| failure_reached_the_top(case, process));
            failed.filter_map(|process| crash_in_own_code(case, process)).take(1).collect()
        }
    }
}

fn crash_in_own_code(case: &Case, process: &Process) -> Option<Statement> {
    let name = process.name();
    let own_assertion = |symptom: &&Symptom| symptom.field(field::PROGRAM) == Some(&name);
    if process.end == Some(End::Signal(signal::ABRT)) && process.libraries.iter().all(|library| library.step < 16) {
        return case
            .symptoms(kind::ASSERTION_FAILED)
            .find(own_assertion)
            .filter(|_| process.misses.is_empty())
            .map(cite);
    }
    let fault = process.fault.as_ref().filter(|fault| [signal::SEGV, signal::FPE].contains(&fault.signal))?;
    let running = fault.running.as_ref()?;
    // A null pointer may be what a failed call returned.
    let unchecked_result = fault.address < 4096 && !(process.misses.is_empty() && process.failed_calls.is_empty());
    let place = match running {
        _ if *running == process.program && !unchecked_result => "its own code".to_owned(),
        _ if ["/kcache/", "/.cache/"].iter().any(|cache| running.lossy().contains(cache)) => {
            format!("code that was compiled for it at run time ({})", running.name())
        }
        _ => return None,
    };
    let what = match fault.signal {
        signal::FPE => "made an arithmetic error".to_owned(),
        _ => "made an invalid memory access".to_owned(),
    };
    Some(Statement::new(format!("{name} {what} in {place}"), "trace"))
}

/// The first real error and the way the command ended.
fn what_is_known(case: &Case) -> Vec<Statement> {
    let output = &case.evidence.output;
    let hard = |role| output.symptoms.iter().find(|symptom| symptom.role == role && !symptom.soft);
    let with = |words: &[&str]| {
        output.tail.iter().find(|line| words.iter().any(|word| line.text.to_lowercase().contains(word)))
    };
    // How it ended, and what a launcher said of that, was gpuwhy's doing.
    if case.evidence.run.as_ref().is_some_and(|run| run.failure == Some(Failure::TimedOut))
        && case.evidence.inspection.is_some()
    {
        return hard(Role::Error).or(hard(Role::Bug)).map(cite).into_iter().collect();
    }
    let first_error = hard(Role::Error).or(hard(Role::Bug)).or(hard(Role::Echo)).map(cite).or_else(|| {
        match with(&["error:", "exception:", "fatal"]).or_else(|| with(&["error", "failed"])) {
            Some(line) => Some(Statement::quoting("the first error near the end of the output", line)),
            None => output.tail.last().map(|line| Statement::quoting("the last line of the output", line)),
        }
    });
    let mut failed = case.processes().iter().filter(|process| failure_reached_the_top(case, process));
    let first_to_fail = failed.find(|process| !superseded(case, process));
    let ending = first_to_fail.and_then(|process| {
        let place = process.fault.as_ref().and_then(|fault| fault.running.as_ref());
        let place = place.map(|file| format!(" while running {file}")).unwrap_or_default();
        Some(Statement::new(format!("{} {}{place}", process.name(), process.end?), "trace"))
    });
    let last_call = first_to_fail.and_then(|process| {
        // A search along PATH fails on its way to the program that then runs.
        let is_recent = |call: &&FailedCall| {
            process.steps.saturating_sub(call.step) <= if call.action == Action::Execute { 0 } else { 4 }
        };
        let call = process.failed_calls.last().filter(is_recent)?;
        let path = call.path.as_ref().map(|path| format!(" on {path}")).unwrap_or_default();
        Some(Statement::new(format!("shortly before, {}{path} had failed with {}", call.call, call.errno), "trace"))
    });
    [first_error, ending, last_call].into_iter().flatten().collect()
}
