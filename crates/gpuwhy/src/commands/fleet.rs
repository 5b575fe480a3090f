//! `gpuwhy fleet`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use gpuwhy_model::{NodeState, Text, Verdict, hostlist};
use gpuwhy_rules::compare::Tally;
use gpuwhy_rules::diagnose;

use super::check::{ignored, leave_out, status};
use crate::anonymize::Anonymizer;
use crate::cli::{self, FailOn, Format};
use crate::destination::Destination;
use crate::remote::{Remote, Reply};
use crate::{complain, render, saved};
use gpuwhy_model::{Name, Private};

pub fn run(options: cli::Fleet) -> Result<i32> {
    let nodes = options.nodes.as_deref().map(hostlist::expand).transpose().map_err(|why| anyhow!("--nodes: {why}"))?;
    let is_snapshot = |path: &&Path| nodes.is_none() && saved::read(path, None).is_ok();
    ensure!(
        options.report.output.as_deref().filter(|path| path.is_file()).filter(is_snapshot).is_none(),
        "--output would overwrite a snapshot"
    );
    let destination = Destination::for_monitoring(&options.report)?;
    let (ignored, mut tally) = (ignored(&options.judging.ignore), Tally::default());
    let mut take = |node: &str, reply: Reply| {
        // Names are hidden before they are folded into lists.
        let host = Name::Host(node.into());
        let name = if options.report.anonymize { Anonymizer::new([host.clone()]).text(node) } else { node.into() };
        destination.learn(Private { names: [host].into(), ..Private::default() });
        match reply {
            Ok(snapshot) => {
                // Its values are masked already, and the report quotes few of them.
                if options.report.anonymize {
                    destination.learn(Private::of(&snapshot));
                }
                let mut report = diagnose(&snapshot).report;
                leave_out(&mut report, &ignored);
                tally.add(name, &snapshot, report);
            }
            Err((state, why)) => tally.fail(name, state, &why),
        }
    };
    match (&nodes, &options.dir) {
        (Some(nodes), _) => gather(&options, nodes, &mut take)?,
        (None, directory) => read(directory.as_deref().context("no folder was named")?, &destination, &mut take)?,
    }

    let fleet = tally.finish();
    let is_amiss = fleet.report.verdict != Verdict::Ok && options.judging.fail_on == FailOn::Warning;
    let status = status(&fleet.report, options.judging.fail_on).max(is_amiss.into());
    match destination.format {
        Format::Nagios => {
            destination.text(|_| render::nagios(&fleet.report, Some(&fleet), status.max(fleet.nodes.is_empty().into())))
        }
        Format::Prometheus => destination.text(|_| render::prometheus(&fleet.report, Some(&fleet))),
        _ => destination.report(&fleet),
    }?;
    Ok(status.max(fleet.nodes.is_empty().into()))
}

fn gather(options: &cli::Fleet, nodes: &[String], take: &mut impl FnMut(&str, Reply)) -> Result<()> {
    let program =
        options.remote_path.clone().map_or_else(std::env::current_exe, Ok).context("cannot find gpuwhy's own file")?;
    if let Some(directory) = &options.dir {
        fs::create_dir_all(directory).with_context(|| format!("cannot make {}", directory.display()))?;
    }
    let remote = Remote {
        via: options.via,
        arguments: options.via_arg.clone(),
        job: None,
        timeout: options.timeout,
        fanout: options.fanout.into(),
    };
    // pdsh drops very long lines.
    let words = |_: &str| vec![Text::new(&program), "snapshot".into(), "--pretty".into()];
    remote.ask(nodes, &words, |node, reply| {
        if let (Some(directory), Ok(snapshot)) = (&options.dir, &reply) {
            let file = Destination::private(Some(&directory.join(format!("{node}.json"))), options.report.anonymize);
            file.and_then(|file| file.evidence(snapshot.clone(), false))
                .unwrap_or_else(|error| complain(format!("{error:#}")));
        }
        take(node, reply)
    })
}

/// A node is named as its snapshot names it, or after the file where that name is taken or unfit.
fn read(directory: &Path, destination: &Destination, take: &mut impl FnMut(&str, Reply)) -> Result<()> {
    let entries = fs::read_dir(directory).with_context(|| format!("cannot read {}", directory.display()))?;
    let is_meant = |path: &std::path::PathBuf| {
        path.extension().is_some_and(|end| end == "json") && path.is_file() && !destination.is(path)
    };
    let files: BTreeSet<_> = entries.flatten().map(|entry| entry.path()).filter(is_meant).collect();
    ensure!(!files.is_empty(), "there is no .json file in {}", directory.display());
    let mut names = BTreeSet::new();
    for file in files {
        let reply = match saved::read(&file, None) {
            Ok(snapshot) if snapshot.machine.is_some() => Ok(snapshot),
            Ok(_) => Err((NodeState::Garbled, "it holds no machine's facts".into())),
            Err(error) => Err((NodeState::Garbled, error.root_cause().to_string())),
        };
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let choices = reply
            .iter()
            .map(|snapshot| snapshot.hostname.clone())
            .chain([stem.to_string()])
            .chain((2..).map(|count| format!("{stem}.{count}")));
        let name = choices.map(|name| as_host_name(&name)).find(|name| names.insert(name.clone())).unwrap_or_default();
        take(&name, reply);
    }
    Ok(())
}

/// So that it can stand in a host list.
fn as_host_name(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
    if name.starts_with(|c: char| c.is_ascii_alphanumeric()) { name } else { format!("x{name}") }
}
