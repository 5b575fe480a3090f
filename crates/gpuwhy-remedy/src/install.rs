//! Installs releases beside a Python environment, for experiments. The environment itself is only read.
//!
//! The user's own [`installer`] unpacks each wheel, without its dependencies, into a [`Store`]. What those wheels then
//! require and the environment lacks is installed in the same way. Letting the installer resolve that would either
//! fetch every dependency again, PyTorch included, or uninstall from the environment. An [`overlay`] joins the wheels
//! into a directory for `PYTHONPATH`, and [`nearest`] tries one release after another.

mod installer;
pub mod nearest;
mod overlay;

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io::{self, PipeWriter, Read};
use std::os::unix::fs::PermissionsExt;

use gpuwhy_model::Text;
use gpuwhy_model::facts::{Distribution, PythonEnvironment, Site};
use gpuwhy_model::python::{Install, Requirement};
use installer::Installer;
pub use installer::MOST_BYTES;
use tempfile::TempDir;

use crate::rerun::Halt;

const MOST_WHEELS: usize = 64;

/// All that experiments have installed. It goes when this is dropped, or when gpuwhy is killed.
pub struct Store<'a> {
    /// Told of each distribution before the first of its releases is fetched.
    announce: Box<dyn Fn(&str) + 'a>,
    announced: Vec<String>,
    directory: Option<(TempDir, PipeWriter)>,
    unpacked: HashMap<(Text, Requirement), Text>,
}

impl<'a> Store<'a> {
    pub fn new(announce: impl Fn(&str) + 'a) -> Store<'a> {
        Store { announce: Box::new(announce), announced: Vec::new(), directory: None, unpacked: HashMap::new() }
    }

    /// The releases that the first requirement allows and that have a wheel, nearest to `from` first.
    pub fn releases(&mut self, install: &Install, from: &str) -> Result<Vec<String>, Halt> {
        let wanted = install.requirements.first().ok_or(Halt::Cannot("nothing was named".into()))?;
        self.installer(install, wanted)?.releases(wanted, from)
    }

    /// The same change with exact versions, and with a directory that holds them.
    pub fn stage(&mut self, install: &Install) -> Result<Install, Halt> {
        let read = |first: &[Text]| {
            let environment = gpuwhy_host::python::environment(&install.python, first);
            environment.ok_or_else(|| Halt::Cannot(format!("{} is no Python here", install.python)))
        };
        let (before, mut wheels, mut wanted) = (read(&[])?, Vec::new(), install.requirements.clone());
        let mut after = before.clone();
        while !wanted.is_empty() {
            for requirement in wanted {
                wheels.push(self.unpack(install, requirement)?);
            }
            after = read(&wheels)?;
            wanted = still_needed(&after, &wheels)?;
        }
        let top = Text::new(self.top(install)?);
        let staged = overlay::make(&top, &before, &wheels).map_err(|error| cannot_write(&top, &error))?;
        // The installer finds new dependencies by itself when the change is made for good.
        let is_worth_a_pin = |one: &&Distribution| {
            install.requirements.iter().any(|it| one.is_named(&it.name)) || before.distribution(&one.name).is_some()
        };
        let pins =
            added(&after, &wheels).filter(is_worth_a_pin).map(|one| Requirement::exactly(&one.name, &one.version));
        Ok(Install { requirements: pins.collect(), search_from: None, staged: Some(staged), ..install.clone() })
    }

    fn unpack(&mut self, install: &Install, requirement: Requirement) -> Result<Text, Halt> {
        let key = (install.python.clone(), requirement);
        if !self.unpacked.contains_key(&key) {
            let target = Text::new(self.top(install)?).join(format!("wheel-{}", self.unpacked.len()));
            let installed = self.installer(install, &key.1)?.unpack(&key.1, &target);
            installed.inspect_err(|_| drop(fs::remove_dir_all(&target)))?;
            self.unpacked.insert(key.clone(), target);
        }
        Ok(self.unpacked[&key].clone())
    }

    fn installer<'i>(&mut self, install: &'i Install, wanted: &Requirement) -> Result<Installer<'i>, Halt> {
        if !wanted.is_well_formed() {
            return Err(Halt::Cannot(format!("{wanted} is not the name of a release")));
        }
        if !self.announced.contains(&wanted.name) {
            (self.announce)(&wanted.name);
            self.announced.push(wanted.name.clone());
        }
        Ok(Installer { install, scratch: Text::new(self.top(install)?) })
    }

    /// On the file system where a repair would lie, so that `fix` only has to rename.
    fn top(&mut self, install: &Install) -> Result<&std::path::Path, Halt> {
        let make = || -> io::Result<(TempDir, PipeWriter)> {
            let above = install.below.path().ancestors().find(|above| above.is_dir()).unwrap_or(".".as_ref());
            let directory = tempfile::Builder::new()
                .prefix(".gpuwhy-")
                .permissions(Permissions::from_mode(0o755))
                .tempdir_in(above)?;
            let lifeline = remove_when_we_end(directory.path())?;
            Ok((directory, lifeline))
        };
        let directory = match self.directory.take() {
            Some(directory) => directory,
            None => make().map_err(|error| cannot_write(&install.below, &error))?,
        };
        Ok(self.directory.insert(directory).0.path())
    }
}

fn cannot_write(directory: &Text, error: &io::Error) -> Halt {
    Halt::Cannot(format!("cannot write in {directory}: {error}"))
}

/// Starts a process that removes the directory once the returned pipe has closed.
fn remove_when_we_end(directory: &std::path::Path) -> io::Result<PipeWriter> {
    let (mut lifeline, held) = io::pipe()?;
    let mut held = Some(held);
    gpuwhy_trace::fork(|| {
        held = None;
        let _ = rustix::process::setsid();
        let _ = lifeline.read(&mut [0]);
        let _ = fs::remove_dir_all(directory);
        0
    })?;
    held.ok_or_else(|| io::Error::other("its pipe was lost"))
}

fn added<'e>(environment: &'e PythonEnvironment, wheels: &[Text]) -> impl Iterator<Item = &'e Distribution> {
    let is_added =
        |one: &&Distribution| environment.site_of(one) == Some(&Site::Repair) && wheels.contains(&one.metadata.dir());
    environment.distributions.iter().filter(is_added)
}

/// What the added wheels require, and the environment does not have.
fn still_needed(environment: &PythonEnvironment, wheels: &[Text]) -> Result<Vec<Requirement>, Halt> {
    let is_added = |one: &Distribution| added(environment, wheels).any(|other| other.is(one));
    let mut needed: Vec<Requirement> = Vec::new();
    for unmet in environment.unmet().into_iter().filter(|unmet| is_added(unmet.by)) {
        if unmet.installed.is_some_and(is_added) {
            return Err(Halt::Cannot(format!("the releases contradict each other: {unmet}")));
        }
        match needed.iter_mut().find(|earlier| earlier.name == unmet.requirement.name) {
            Some(earlier) => *earlier = earlier.and(&unmet.requirement.versions),
            None => needed.push(unmet.requirement.clone()),
        }
    }
    match wheels.len() + needed.len() > MOST_WHEELS {
        true => Err(Halt::Cannot(format!("it would take more than {MOST_WHEELS} packages"))),
        false => Ok(needed),
    }
}
