//! `gpuwhy explain`. Without `--here` it reads the files that it is given and the site's rules, and nothing else.

mod here;
mod runs;

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result, bail};
use gpuwhy_logs::{Logs, Reading};
use gpuwhy_model::{Evidence, Name, Private, Verdict};

use runs::Runs;

use crate::destination::Destination;
use crate::inquiry::{report_on, with_site_faults};
use crate::{FAILED, cli, complain};

const MOST_COMPLAINTS_SHOWN: usize = 20;

pub fn run(mut options: cli::Explain) -> Result<i32> {
    let unknown = |id| format!("neither sacct nor scontrol knows job {id}, or Slurm cannot be asked from here");
    let job = options.job.as_ref().map(|id| gpuwhy_host::slurm::job(id).with_context(|| unknown(id))).transpose()?;
    if let Some(record) = job.as_ref().filter(|_| options.paths.is_empty()) {
        options.paths = record.outputs.iter().map(|path| path.path().into()).collect();
    }
    let identity = |path: &Path| path.canonicalize().ok().filter(|path| path.is_file());
    if let Some(output) = options.report.output.as_deref().and_then(identity)
        && options.paths.iter().any(|path| identity(path).as_ref() == Some(&output))
    {
        bail!("--output would overwrite {}, which is to be read", output.display());
    }

    let mut runs = Runs::default();
    let mut on_saved = |name: &str, evidence: Evidence| runs.consider(name, report_on(&evidence), Some(evidence));
    let mut logs = Logs::new(&mut on_saved);
    if options.here || options.report.anonymize {
        logs.find_origin();
    }
    options.paths.iter().for_each(|path| read(&mut logs, path));
    let Reading { evidence, complaints, origin } = logs.finish();
    let names = origin.hosts.iter().cloned().map(Name::Host).collect();
    // A job's record tells how it ended even where its output is gone.
    let evidence = evidence.or(job.is_some().then(Evidence::default)).map(|evidence| Evidence { job, ..evidence });
    match evidence {
        Some(evidence) if options.here => runs.consider("the logs", here::settle(evidence, origin)?, None),
        Some(evidence) => runs.consider("the logs", report_on(&evidence), None),
        None if options.here => complain("--here is for logs; saved evidence has its own machine's facts"),
        None => {}
    }

    for complaint in complaints.iter().take(MOST_COMPLAINTS_SHOWN) {
        complain(format!("{}: {}", complaint.what, complaint.why));
    }
    let Some(mut report) = runs.finish() else { return Ok(FAILED) };
    if !options.here {
        report = with_site_faults(report);
    }
    report.unchecked.extend(complaints);
    options.verbosity.apply(&mut report);
    let destination = Destination::stdout_or(&options.report)?;
    destination.learn(Private { names, ..Private::default() });
    destination.report(&report)?;
    Ok(match report.verdict {
        Verdict::CauseFound => 2,
        Verdict::HazardsFound => super::check::status(&report, cli::FailOn::Warning),
        _ => i32::from(!report.causes.is_empty() || !report.hazards.is_empty()),
    })
}

fn read(logs: &mut Logs, path: &Path) {
    if path == Path::new("-") {
        return logs.read("stdin", Ok(io::stdin().lock()));
    }
    // What is named may be a pipe, as in `<(ssh node dmesg)`. Within a folder, only regular files are opened.
    if !path.is_dir() {
        return logs.read(&path.to_string_lossy(), File::open(path));
    }
    let mut found = false;
    for entry in
        walkdir::WalkDir::new(path).sort_by_key(|entry| (entry.file_name().len(), entry.file_name().to_owned()))
    {
        match entry {
            Ok(entry) if entry.path().is_file() => logs.read(&entry.path().to_string_lossy(), File::open(entry.path())),
            Ok(_) => continue,
            Err(error) => logs.read(&error.path().unwrap_or(path).display().to_string(), Err::<File, _>(error.into())),
        }
        found = true;
    }
    if !found {
        logs.read(&path.to_string_lossy(), Err::<File, _>(io::Error::other("there is no file in it")));
    }
}
