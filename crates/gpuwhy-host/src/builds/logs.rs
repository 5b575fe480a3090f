//! Finds the logs that a failed build wrote.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_logs::BuildLog;
use gpuwhy_model::facts::Who;
use gpuwhy_model::{Evidence, Text, Unchecked};

use super::directories;
use crate::deadline::within;
use crate::{DEADLINE, Side};

const MOST_READ: u64 = 2 << 20;
/// File times come from a coarser clock than the run's.
const TICK_NANOSECONDS: u64 = 10_000_000;

/// Adds the reason that a build left in its own logs to the output of a failed command.
pub fn read_build_logs(evidence: &mut Evidence) {
    let mut stops = evidence.output.symptoms.iter().filter(|symptom| kind::BUILD_STOPPED.matches(symptom));
    if !stops.any(|stop| stop.field(field::BY).is_some()) {
        return;
    }
    let mut copy = evidence.clone();
    let read = move || {
        // The output of a step may in turn point to a configuration's log.
        add_first(&mut copy, |side| {
            let paths = directories::printed_paths(side).into_iter();
            paths.filter_map(|path| Some((BuildLog::of_steps(&path.name())?, path))).collect()
        });
        add_first(&mut copy, |side| {
            let within = |directory: Text| BuildLog::OF_PROBES.map(|(log, name)| (log, directory.join(name)));
            directories::all(side).into_iter().flat_map(within).collect()
        });
        copy.output
    };
    match within(DEADLINE, read) {
        Ok(output) => evidence.output = output,
        Err(why) => evidence.unchecked.push(Unchecked { what: "the build's own logs".into(), why }),
    }
}

fn add_first(evidence: &mut Evidence, candidates: fn(&Side) -> Vec<(BuildLog, Text)>) {
    let Ok(side) = Side::of(evidence, Who::Shell) else { return };
    let mut output = evidence.output.clone();
    for (log, path) in candidates(&side).into_iter().filter(|(log, path)| is_of_this_run(&side, *log, path)) {
        let source = Text::new(path.path().strip_prefix(&side.context.cwd).unwrap_or(path.path())).to_string();
        if end_of(&side, &path).is_some_and(|(text, skipped)| log.add_to(&mut output, &source, &text, skipped)) {
            break;
        }
    }
    evidence.output = output;
}

/// A run that is known only from its output has no start. config.log repeats the error, which then has to do.
fn is_of_this_run(side: &Side, log: BuildLog, path: &Text) -> bool {
    let (Some(run), Ok(file)) = (&side.evidence.run, side.root.metadata(path)) else { return false };
    let modified = (file.mtime() as u64).saturating_mul(1_000_000_000).saturating_add(file.mtime_nsec() as u64);
    modified.saturating_add(TICK_NANOSECONDS) >= run.started || (run.command.is_empty() && log == BuildLog::Autoconf)
}

/// With the number of lines before it.
fn end_of(side: &Side, path: &Text) -> Option<(String, usize)> {
    let mut file = side.root.open(path).ok()?;
    let mut start = BufReader::new((&file).take(file.metadata().ok()?.len().saturating_sub(MOST_READ)));
    let mut skipped = 0;
    while start.skip_until(b'\n').ok()? > 0 {
        skipped += 1;
    }
    let mut bytes = Vec::new();
    file.by_ref().take(MOST_READ).read_to_end(&mut bytes).ok()?;
    Some((String::from_utf8_lossy(&bytes).into_owned(), usize::saturating_sub(skipped, 1)))
}
