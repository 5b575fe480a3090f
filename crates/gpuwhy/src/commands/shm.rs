//! `gpuwhy shm` and `shm clean`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use gpuwhy_host::{holders_in_shm, pattern_in_shm};
use gpuwhy_model::facts::{Family, Hold, SystemV};
use gpuwhy_model::{Finding, SCHEMA, Space, Unchecked, counted};
use gpuwhy_remedy::repair::{Orphans, Plan, QUARANTINE_LIFE};
use serde::Serialize;

use crate::cli::{self, FailOn, ShmAction};
use crate::consent::{Action, Dialogue, journal};
use crate::destination::{Destination, Plain};
use crate::render;

const MOST_HOLDERS: usize = 8;

#[derive(Serialize)]
pub struct Listing {
    schema: u32,
    pub space: Option<Space>,
    pub files: Vec<Row>,
    pub system_v: Option<SystemV>,
    pub hazards: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub family: Family,
    /// Those that gpuwhy may look into, as `name (pid)`.
    pub holders: Vec<String>,
}

pub fn run(options: cli::Shm) -> Result<i32> {
    if let Some(ShmAction::Clean(options)) = options.action {
        return clean(options);
    }
    let destination = Destination::stdout_or(&options.report)?;
    let evidence = super::snapshot::take()?;
    let mut report = gpuwhy_rules::diagnose(&evidence).report;
    let causes = || gpuwhy_rules::all_causes().filter(|cause| cause.id.as_str().starts_with("shm-"));
    report.hazards.retain(|hazard| causes().any(|cause| cause.id.as_str() == hazard.id));
    report.unchecked = gpuwhy_rules::unchecked_by(causes(), &evidence);
    let status = super::check::status(&report, FailOn::Warning);

    let facts = evidence.facts.shm;
    let census = facts.shm.into_iter().find_map(|entry| entry.answer?.known().cloned());
    let held = holders_in_shm();
    let row = |family: Family| {
        let of_family = held
            .iter()
            .filter(|(name, ..)| family.hold == Hold::Held && pattern_in_shm(&name.to_string()) == family.pattern);
        let holders: std::collections::BTreeSet<String> =
            of_family.map(|(_, pid, program)| format!("{program} ({pid})")).collect();
        Row { holders: holders.into_iter().take(MOST_HOLDERS).collect(), family }
    };
    let listing = Listing {
        schema: SCHEMA,
        space: census.as_ref().map(|census| census.space),
        files: census.into_iter().flat_map(|census| census.families).map(row).collect(),
        system_v: facts.system_v.into_iter().find_map(|entry| entry.answer?.known().cloned()),
        hazards: report.hazards,
        unchecked: report.unchecked,
    };
    destination.report(&Plain(&listing, |width| render::shm(&listing, width)))?;
    Ok(status)
}

fn clean(options: cli::Clean) -> Result<i32> {
    let mut dialogue = Dialogue::new(&options.report)?;
    let mut which = Orphans::older_than(Duration::from_secs(options.age.older_than));
    if which.owner.zip(options.uid).is_some_and(|(own, named)| own != named) {
        bail!("only root can tell whether another user's files are held");
    }
    which.owner = which.owner.or(options.uid);
    let journal = journal(!options.discard && !options.consent.dry_run);
    let plan = Plan::quarantining(which.find().context("cannot read /dev/shm")?);
    let objects = if options.discard { which.find_system_v() } else { Vec::new() };
    if plan.is_empty() && objects.is_empty() {
        // An epilog that fails drains its node.
        return dialogue.end(Action::done(None, "there is no orphan to clear; gpuwhy shm shows what is there"), None);
    }
    let mut steps = if plan.is_empty() { Vec::new() } else { plan.shown.clone() };
    if !objects.is_empty() {
        steps.push((format!("remove {}", counted(objects.len() as u64, "abandoned System V object")), String::new()));
    }
    let heading = if options.discard { "For good, without a quarantine:" } else { "Into the quarantine:" };
    let action = match dialogue.propose(heading, steps, &options.consent)? {
        Some(why) => Action::not_done(why),
        None if options.discard => {
            Action::done(None, format!("{} removed", counted(which.discard(&plan.orphans, &objects)? as u64, "orphan")))
        }
        None => {
            journal.expire();
            match journal.make("orphans in /dev/shm", &plan)? {
                Ok(mut made) => {
                    journal.keep(&mut made.record)?;
                    let (id, days) = (made.record.id, QUARANTINE_LIFE.as_secs() / 86_400);
                    let files = counted((plan.orphans.len() - made.spared) as u64, "file");
                    Action::done(Some(id), format!("{files} moved; for {days} days, gpuwhy undo {id} puts them back"))
                }
                Err(why) => Action::not_done(why),
            }
        }
    };
    dialogue.end(action, None)
}
