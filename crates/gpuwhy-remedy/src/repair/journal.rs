//! Where repairs are recorded: a numbered directory for each, with `record.json` and the bytes that it displaced.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, io};

use anyhow::{Context, Result, anyhow, bail};
use gpuwhy_model::{Text, Unchecked};
use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::step::Step;

/// The version of `record.json`.
const FORMAT: u32 = 1;
const RECORD: &str = "record.json";
const UNFINISHED: &str = "unfinished";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    pub id: u32,
    /// Seconds since 1970.
    pub time: u64,
    pub hostname: String,
    pub title: String,
    pub state: State,
    pub(super) steps: Vec<Step>,
    /// The private directories that it relies on, whether or not it made them.
    pub(super) uses: Vec<Text>,
    #[serde(skip)]
    directory: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Begun,
    Done,
    Undoing,
    Undone,
    Expired,
}

/// While it lives, no other gpuwhy of this user repairs or undoes anything.
pub struct Journal {
    /// New records go into the first that takes them.
    places: Vec<PathBuf>,
    _locks: Vec<File>,
}

fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

/// The state directory, and the fall-back for when that cannot be written.
fn places() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = variable("XDG_STATE_HOME").or(variable("HOME").map(|home| home.join(".local/state")));
    let fallback = PathBuf::from(format!("/var/tmp/gpuwhy-journal-{}", rustix::process::geteuid().as_raw()));
    state.map(|state| state.join("gpuwhy/journal")).into_iter().chain([fallback]).collect()
}

/// A record says which files to overwrite, so nobody else may have been able to write it.
fn is_private(place: &Path) -> bool {
    let uid = rustix::process::geteuid().as_raw();
    place.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == uid && found.mode() & 0o022 == 0)
}

fn lock(place: &Path, on_wait: &dyn Fn()) -> io::Result<File> {
    let lock = File::options().create(true).append(true).open(place.join("lock"))?;
    match lock.try_lock() {
        Err(fs::TryLockError::WouldBlock) => (on_wait(), lock.lock()?).1,
        other => other?,
    }
    Ok(lock)
}

impl Journal {
    /// With `to_write`, it makes a place if there is none. `on_wait` is called if another gpuwhy has the journal.
    pub fn open(to_write: bool, on_wait: &dyn Fn()) -> Journal {
        let mut journal = Journal { places: Vec::new(), _locks: Vec::new() };
        for place in places() {
            if to_write && !journal.places.iter().any(|place| has_room(place)) {
                // Under sudo, HOME may still be the user's, and root must not leave directories there.
                let uid = rustix::process::geteuid().as_raw();
                let above = place.ancestors().find_map(|above| above.metadata().ok());
                if above.is_some_and(|above| above.uid() == uid || above.mode() & 0o022 != 0) {
                    let _ = DirBuilder::new().recursive(true).mode(0o700).create(&place);
                }
            }
            if is_private(&place) {
                let lock = lock(&place, on_wait);
                // A place that has become read-only can still be read.
                journal.places.extend((lock.is_ok() || !to_write).then_some(place));
                journal._locks.extend(lock);
            }
        }
        journal
    }

    /// Oldest first. One that cannot be read is named by its number.
    pub fn records(&self) -> Vec<Result<Record, Unchecked>> {
        let read = |id, directory: PathBuf| -> Result<Record> {
            let bytes = fs::read(directory.join(RECORD))?;
            let json: serde_json::Value = serde_json::from_slice(&bytes)?;
            if json["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
                bail!("it was written by a newer gpuwhy");
            }
            Ok(Record { id, directory, ..serde_json::from_slice(&bytes)? })
        };
        let damaged = |id: u32, directory: &Path, error| Unchecked {
            what: id.to_string(),
            why: format!("{} cannot be read: {error}", directory.join(RECORD).display()),
        };
        self.numbered()
            .into_iter()
            .map(|(id, path)| read(id, path.clone()).map_err(|error| damaged(id, &path, error)))
            .collect()
    }

    fn numbered(&self) -> Vec<(u32, PathBuf)> {
        let entries = self.places.iter().flat_map(fs::read_dir).flatten().flatten();
        let mut all: Vec<_> =
            entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path()))).collect();
        all.sort();
        all
    }

    /// The record appears whole, with all that undoing needs, or not at all.
    pub(super) fn begin(&self, title: &str, plan: &Plan) -> Result<Record> {
        let id = self.numbered().last().map_or(1, |(id, _)| id.saturating_add(1));
        let begin_in = |place: &Path| -> Result<Record> {
            let directory = place.join(UNFINISHED);
            DirBuilder::new().mode(0o700).create(&directory)?;
            let mut data = File::create_new(directory.join("data"))?;
            let steps = plan.steps(&mut data)?;
            data.sync_all()?;
            let (time, hostname, title, uses) = (now(), hostname(), title.into(), plan.uses.clone());
            let mut record =
                Record { format: FORMAT, id, time, hostname, title, state: State::Begun, steps, uses, directory };
            self.mark(&mut record, State::Begun)?;
            record.directory = place.join(id.to_string());
            fs::rename(place.join(UNFINISHED), &record.directory)?;
            File::open(place)?.sync_all()?;
            Ok(record)
        };
        let mut result = Err(anyhow!("neither the state directory nor /var/tmp can be written"));
        for place in &self.places {
            let _ = fs::remove_dir_all(place.join(UNFINISHED));
            result = begin_in(place).with_context(|| place.display().to_string());
            if result.is_ok() {
                break;
            }
            let _ = fs::remove_dir_all(place.join(UNFINISHED));
        }
        result
    }

    pub(super) fn mark(&self, record: &mut Record, state: State) -> Result<()> {
        record.state = state;
        let next = record.directory.join("record.next");
        let mut file = File::create(&next)?;
        file.write_all(&serde_json::to_vec(record)?)?;
        file.sync_all()?;
        fs::rename(next, record.directory.join(RECORD))?;
        Ok(File::open(&record.directory)?.sync_all()?)
    }

    /// Only its line in the history remains.
    pub(super) fn close(&self, record: &mut Record, state: State) -> Result<()> {
        record.steps.clear();
        self.mark(record, state).context("the files are restored, but the journal cannot be updated")?;
        let _ = fs::remove_file(record.data());
        Ok(())
    }
}

fn has_room(place: &Path) -> bool {
    let write = |mut probe: File| probe.write_all(&[1; 8192]).and_then(|()| probe.sync_all());
    tempfile::tempfile_in(place).and_then(write).is_ok()
}

impl Record {
    pub(super) fn data(&self) -> PathBuf {
        self.directory.join("data")
    }

    pub fn age(&self) -> Duration {
        Duration::from_secs(now().saturating_sub(self.time))
    }

    pub fn is_in_force(&self) -> bool {
        !matches!(self.state, State::Undone | State::Expired)
    }

    /// Nodes share a home directory, and with it the journal, but not `/dev/shm`.
    pub fn is_of_this_node(&self) -> bool {
        self.hostname == hostname() || !self.steps.iter().any(|step| matches!(step, Step::Orphan { .. }))
    }

    /// What undoing it will do, a line each.
    pub fn undoing(&self) -> Vec<String> {
        let orphans = self.steps.iter().filter(|step| matches!(step, Step::Orphan { .. })).count() as u64;
        let line = |step: &Step| match step {
            Step::Orphan { .. } => None,
            Step::File { path, before: Some(_), .. } => Some(format!("restore {path}")),
            step => Some(format!("remove {}", step.path())),
        };
        let back = (orphans > 0).then(|| format!("put {} back into /dev/shm", gpuwhy_model::counted(orphans, "file")));
        self.steps.iter().rev().filter_map(line).chain(back).collect()
    }
}
