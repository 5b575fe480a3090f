//! Moving a temporary or cache directory to a place that works.

use gpuwhy_model::facts::{CodeDirectory, FileAt, Presence, RoomAt};
use gpuwhy_model::{Change, Mount, Usage};

use super::caches::{GENERAL, JVM, Location};
use super::place::{JVM_OPTION, Place, XDG, is_shared};
use crate::engine::prelude::*;

const ENOUGH: u64 = 64 << 20;

/// What the new directory must be, besides writable and fit for code.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Any,
    /// On another file system than this.
    Off(&'a Mount),
    /// One that no earlier repair has filled; the number goes into its name.
    Fresh(u64),
}

impl Place {
    /// Adds the cures that move it: its own variable first, then the more general ones that it may follow.
    pub fn moved(&self, case: &Case, mut description: Description, title: &str, target: Target) -> Description {
        let general = [XDG, "HOME"].contains(&self.set_by.as_deref().unwrap_or_default());
        let own = match self.set_by.as_deref() {
            Some(name) if self.cache.variables.is_empty() || (self.cache == JVM && name.ends_with("OPTIONS")) => {
                vec![name]
            }
            _ => self.cache.variables.to_vec(),
        };
        let follows_xdg = general && matches!(self.cache.location, Location::Xdg(_));
        let at_home = self.set_by.as_deref() == Some("HOME");
        let mut ways = vec![own, Vec::from_iter(follows_xdg.then_some(XDG)), Vec::from_iter(at_home.then_some("HOME"))];
        ways.retain(|way| !way.is_empty());
        ways.dedup();
        let Some(base) = target.base(case, self.who).filter(|_| !ways.is_empty()) else {
            let variable = ways.first().map_or("the program", |way| way[0]);
            return description.remedy(Remedy::new(format!("{title}: point {variable} at it")));
        };
        for (index, way) in ways.into_iter().enumerate() {
            let (leaf, what) = match way[0] {
                "HOME" => ("home".into(), "give this command another home directory"),
                XDG => (GENERAL.leaf(), "move every cache"),
                _ => (self.cache.leaf(), title),
            };
            let path = base.join(if let Target::Fresh(number) = target { format!("{leaf}-{number}") } else { leaf });
            let usage = if self.cache == JVM { Usage::Last(JVM_OPTION.into()) } else { Usage::Value };
            let change = |name: &str| Change::Directory {
                path: path.clone(),
                contents: Vec::new(),
                variable: name.into(),
                usage: usage.clone(),
                owner: crate::support::changes::other_user(case, self.who),
            };
            let title = if index == 0 { title.into() } else { format!("or {what}") };
            description = description.remedy(case.remedy_by(self.who, title, way.into_iter().map(change)));
        }
        description
    }
}

impl Target<'_> {
    fn base(self, case: &Case, who: Who) -> Option<Text> {
        let usual = case.ask(CodeDirectory { who })?.clone();
        let Target::Off(avoided) = self else { return usual };
        let uid = case.evidence.context(who)?.uid;
        let named = ["SLURM_TMPDIR", "TMPDIR"].into_iter().filter_map(|name| case.variable(who, name).cloned());
        let local =
            named.chain(["/var/tmp", "/tmp"].map(Text::from)).map(|parent| parent.join(format!("gpuwhy-{uid}")));
        let suits = |directory: &Text| {
            let (dir, is_ours) = match case.ask(FileAt { who, path: directory.clone() })? {
                Presence::Present(dir) => (dir, dir.uid == uid),
                Presence::Absent { above, dangling } => (above, dangling.is_none()),
                Presence::Hidden { .. } => return None,
            };
            let mount = case.evidence.view(who)?.mount_of(&dir.path)?;
            let is_fit = mount != avoided && !is_shared(mount) && !mount.has("noexec") && !mount.has("ro");
            let has_room = case.ask(RoomAt { who, path: directory.clone() })?.space.bytes_free >= ENOUGH;
            Some(is_ours && dir.may.write && is_fit && has_room)
        };
        usual.into_iter().chain(local).find(|directory| suits(directory) == Some(true))
    }
}
