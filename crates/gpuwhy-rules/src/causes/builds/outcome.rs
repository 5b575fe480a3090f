//! Whether an error is what stopped the build. Configuration compiles many programs that are meant to fail.

use std::cmp::Reverse;

use gpuwhy_knowledge::{Kind, field, kind};
use gpuwhy_model::facts::ToolFamily;
use gpuwhy_model::{Confidence, Line, Process, Role, Symptom, Tool};

use crate::case::Case;
use crate::lead::{Clue, Fit, Lead, cite};
use crate::support::tie::{bug_after, failure_reached_the_top, superseded};

/// A build system reports a failed step within about this many lines of its error.
const NEAR: u64 = 12;
const PROBE_FILES: [&str; 8] =
    ["conftest", "_configtest", "CMakeTmp", "CMakeScratch", "CheckInclude", "meson-private", "ffconf", "probe"];

/// The best of the symptoms of a kind, each with the fit that `fit` gives it, lowered where the build outlived it.
pub fn decisive<'a>(case: &Case<'a>, kind: Kind, fit: impl Fn(&Symptom) -> Option<Fit>) -> Option<Clue<'a>> {
    let weigh = |symptom: &'a Symptom| {
        let clue = Clue { symptom, fit: fit(symptom)? };
        match is_probe(case, symptom) {
            true => (!case.is_live()).then(|| clue.at_most(Fit::Rare)),
            false if stopped_the_build(case, symptom) => Some(clue),
            false => Some(clue.at_most(if case.is_live() { Fit::Rare } else { Fit::Usual })),
        }
    };
    case.symptoms(kind).filter_map(weigh).min_by_key(|clue| Reverse(clue.fit))
}

/// Joins the facts of `lead` to the message that they explain. They are sure only if the message is.
pub fn settled<'a>(case: &Case, clue: Clue<'a>, mut lead: Lead<'a>) -> Lead<'a> {
    lead.finding.evidence.insert(0, cite(clue.symptom));
    let is_sure = clue.fit == Fit::Settles && !clue.symptom.soft && !was_outlived(case);
    if is_sure && bug_after(case, Some(&clue.symptom.line)).is_none() {
        let seen = if failed_steps(case).next().is_some() { Confidence::Observed } else { Confidence::Likely };
        lead.finding.confidence = lead.finding.confidence.min(seen);
        return Lead { fit: Some(clue.fit), ..lead };
    }
    lead.finding.confidence = if is_sure { Confidence::Likely } else { Confidence::Possible };
    Lead { clue: Some(clue), ..lead }
}

fn failed_steps<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a Process> {
    let families = [ToolFamily::Nvcc, ToolFamily::Ptxas, ToolFamily::Assembler, ToolFamily::Linker];
    let is_step = move |process: &Process| {
        Tool::of(&process.program).is_some() || families.iter().any(|family| family.run_by(process).is_some())
    };
    case.processes().iter().filter(move |process| process.failed() && is_step(process))
}

/// Whether the trace shows that the command got over every compiler and linker that failed.
fn was_outlived(case: &Case) -> bool {
    let mut steps = failed_steps(case).peekable();
    steps.peek().is_some() && steps.all(|step| !failure_reached_the_top(case, step) || superseded(case, step))
}

/// Whether a build system said that a step had failed soon after this line.
pub fn closing_line_follows(case: &Case, symptom: &Symptom) -> bool {
    case.symptoms(kind::BUILD_STOPPED).any(|stop| is_near(stop, symptom))
}

fn is_near(one: &Symptom, other: &Symptom) -> bool {
    one.line.source == other.line.source && one.line.number.abs_diff(other.line.number) <= NEAR
}

fn is_probe(case: &Case, symptom: &Symptom) -> bool {
    match symptom.field(field::FILE) {
        Some(file) => PROBE_FILES.iter().any(|name| file.contains(name)),
        None => {
            symptom.field(field::BY).is_none()
                && case.symptoms(kind::PROBE_COMPILED).any(|probe| is_near(probe, symptom))
        }
    }
}

fn stopped_the_build(case: &Case, symptom: &Symptom) -> bool {
    let output = &case.evidence.output;
    let later =
        output.symptoms.iter().skip(case.position(symptom)).filter(|later| later.line.number != symptom.line.number);
    let until_the_stop = later.take_while(|later| !kind::BUILD_STOPPED.matches(later));
    let mut others = until_the_stop.filter(|later| later.kind != symptom.kind && !later.soft);
    if symptom.soft || was_outlived(case) || others.any(|later| matches!(later.role, Role::Error | Role::Bug)) {
        return false;
    }
    let of_its_source = || output.tail.iter().filter(|line| line.source == symptom.line.source);
    if !case.is_live() {
        // People cut a log down to what matters.
        let near_the_end = of_its_source().filter(|line| line.number > symptom.line.number).count() as u64 <= NEAR;
        return case.has(kind::BUILD_STOPPED) || (near_the_end && of_its_source().next().is_some());
    }
    // A live run has it all, so only the compiler may speak between the error and the end of the build.
    let is_stop = |line: &Line| {
        case.symptoms(kind::BUILD_STOPPED).any(|stop| stop.line.text == line.text)
            || (output.tail.last() == Some(line) && says_the_build_failed(line))
    };
    let mut after = of_its_source().skip_while(|line| line.number < symptom.line.number).peekable();
    match after.next_if(|line| line.number == symptom.line.number) {
        Some(error) => {
            is_stop(error) || after.take_while(|line| !is_stop(line)).all(|line| is_the_compilers(case, symptom, line))
        }
        None => closing_line_follows(case, symptom),
    }
}

/// In a script's own words.
fn says_the_build_failed(line: &Line) -> bool {
    let text = line.text.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
    has(&["build", "compil", "link"]) && has(&["fail", "error", "abort", "could not"])
}

/// Whether a line quotes the source, repeats the error or closes the compiler's output.
fn is_the_compilers(case: &Case, error: &Symptom, line: &Line) -> bool {
    let text = &line.text;
    text.starts_with(['#', '|', '^'])
        || [" | ", "note: ", "In file included from"].iter().any(|mark| text.contains(mark))
        || text.ends_with("Assembler messages:")
        || case.evidence.output.symptoms.iter().any(|other| {
            other.line.text == *text && (other.kind == error.kind || kind::COMPILER_GAVE_UP.matches(other))
        })
}

#[cfg(test)]
mod tests {
    use gpuwhy_model::{Confidence, Evidence, Failure, Run};

    const MISSING: &str = "t.c:1:10: fatal error: numa.h: No such file or directory\ncompilation terminated.\n";
    const UNLINKED: &str = "/usr/bin/ld: cannot find -lnuma\ncollect2: error: ld returned 1 exit status\n";
    const STOP: &str = "make: *** [Makefile:3: all] Error 1\n";

    /// The cause that a failed live run with this output is sure of.
    fn named(output: &str) -> Option<String> {
        let mut scanner = gpuwhy_logs::Scanner::new("stderr");
        scanner.feed(output.as_bytes());
        let run = Some(Run { failure: Some(Failure::Status), ..Run::default() });
        let evidence =
            Evidence { output: scanner.finish(), run, machine: Some(Default::default()), ..Evidence::default() };
        let causes = crate::diagnose(&evidence).report.causes;
        causes.into_iter().find(|cause| cause.confidence > Confidence::Possible).map(|cause| cause.id)
    }

    #[test]
    fn an_error_that_ends_a_live_build_settles_it() {
        for (error, id) in [(MISSING, "header-missing"), (UNLINKED, "link-library-missing")] {
            assert_eq!(named(error).as_deref(), Some(id));
            assert_eq!(named(&format!("{error}{STOP}")).as_deref(), Some(id));
        }
    }

    #[test]
    fn a_probe_that_a_live_build_outlived_settles_nothing() {
        for error in [MISSING, UNLINKED] {
            for rest in [
                "building without NUMA\nthe tests failed\n".to_owned(),
                format!("checking for numa... no\n{STOP}"),
                "checking for numa... no\nconfigure: error: no acceptable m4\n".to_owned(),
                format!("a.c:3:5: error: too few arguments to function 'f'\n{STOP}"),
            ] {
                assert_eq!(named(&format!("{error}{rest}")), None, "{rest}");
            }
        }
    }

    #[test]
    fn the_projects_own_header_settles_nothing() {
        assert_eq!(named(&format!("{}{STOP}", MISSING.replace("numa.h", "solver.h"))), None);
    }
}
