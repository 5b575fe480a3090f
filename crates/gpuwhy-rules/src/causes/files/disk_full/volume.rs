//! A file system's room, or the user's share of it, and how to say that it is used up.

use gpuwhy_model::facts::{ContentsOf, RoomAt};
use gpuwhy_model::{Mount, Space, counted, size};

use crate::causes::files::place::{Place, real};
use crate::causes::files::relocation::Target;
use crate::engine::prelude::*;

pub const MOVE: &str = "use a directory on a file system with room";
pub const PAGE: u64 = 4096;
/// A file system with less to spare may have been filled by the run, which then cleaned up.
pub const TIGHT: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
pub struct Volume<'a> {
    pub mount: &'a Mount,
    pub space: Space,
    pub is_quota: bool,
}

impl<'a> Volume<'a> {
    pub fn at(case: &Case<'a>, who: Who, path: &Text) -> Option<Volume<'a>> {
        let path = real(case, who, path)?;
        let mount = case.evidence.view(who)?.mount_of(path)?;
        let of_memory = ["/dev", "/sys", "/proc"].iter().any(|place| path.is_under(place))
            || path.bytes().starts_with(b"/memfd:")
            || ["hugetlbfs", "mqueue"].contains(&&*mount.filesystem);
        let room = (!of_memory && !mount.has("ro")).then(|| case.ask(RoomAt { who, path: path.clone() }))??;
        let share = room.quota.map(|space| Volume { mount, space, is_quota: true });
        Some(share.filter(Volume::is_full).unwrap_or(Volume { mount, space: room.space, is_quota: false }))
    }

    pub fn lacks_bytes(&self) -> bool {
        self.space.bytes > 0 && self.space.bytes_free < (self.space.bytes / 20).clamp(512 << 10, TIGHT)
    }

    pub fn lacks_inodes(&self) -> bool {
        self.space.inodes > 0 && self.space.inodes_free < (self.space.inodes / 20).clamp(8, 256)
    }

    pub fn is_full(&self) -> bool {
        self.lacks_bytes() || self.lacks_inodes()
    }

    /// Not even a small file fits.
    pub fn is_exhausted(&self) -> bool {
        (self.lacks_bytes() && self.space.bytes_free < 64 * PAGE) || (self.lacks_inodes() && self.space.inodes_free < 4)
    }

    fn is_about_inodes(&self) -> bool {
        self.lacks_inodes() && (self.space.inodes_free == 0 || !self.lacks_bytes())
    }

    pub fn trouble(&self) -> String {
        let point = &self.mount.point;
        if self.is_quota {
            format!("your quota on {point} is used up")
        } else if self.is_about_inodes() {
            format!("{point} has run out of inodes")
        } else if self.is_exhausted() {
            format!("{point} is full")
        } else if self.is_full() {
            format!("{point} has only {} left", size(self.space.bytes_free))
        } else {
            format!("{point} has too little room")
        }
    }

    /// The numbers, and what takes the most.
    pub fn facts(&self, case: &Case, who: Who, near: &Text) -> Vec<Statement> {
        let Space { bytes, bytes_free, inodes, inodes_free } = self.space;
        let (point, filesystem) = (&self.mount.point, &self.mount.filesystem);
        let numbers = match self.is_about_inodes() {
            true => format!("{point} ({filesystem}) has {inodes_free} of {inodes} inodes free"),
            false => format!("{point} ({filesystem}) has {} of {} free", size(bytes_free), size(bytes)),
        };
        // A short walk says nothing of a large file system as a whole.
        let directory = if bytes <= 4 << 30 { point } else { near };
        let contents = self.is_full().then(|| case.ask(ContentsOf { who, directory: directory.clone() })).flatten();
        let filler = contents.and_then(|contents| match self.is_about_inodes() {
            true => contents
                .most_files
                .as_ref()
                .filter(|(_, files)| *files >= (inodes / 10).clamp(2, 200))
                .map(|(p, n)| (p, counted(*n, "file"))),
            false => contents
                .largest
                .as_ref()
                .filter(|(_, used)| *used >= (bytes / 10).clamp(1, 1 << 30))
                .map(|(p, n)| (p, size(*n))),
        });
        let filler =
            filler.map(|(path, amount)| Statement::new(format!("{path} takes at least {amount}"), "file system"));
        [Statement::new(numbers, if self.is_quota { "quota" } else { "statfs" })].into_iter().chain(filler).collect()
    }

    pub fn advising(&self, description: Description) -> Description {
        let (point, unit) = (self.mount.point.quoted(), if self.is_about_inodes() { " --inodes" } else { "" });
        let description = description.remedy(
            Remedy::new("see what fills it").command(format!("du -xh{unit} -d 2 {point} 2>/dev/null | sort -h | tail")),
        );
        description.verify_command(format!("df -h {point}; df -i {point}; quota -s"))
    }

    pub fn describe(
        &self,
        case: &Case,
        who: Who,
        path: &Text,
        place: Option<Place>,
        seen: Option<Statement>,
    ) -> Description {
        let holds = place.as_ref().map_or_else(|| path.to_string(), |place| place.cache.name());
        let is_whole = place.is_none() && *path == self.mount.point;
        let headline = if is_whole { self.trouble() } else { format!("{}, and holds {holds}", self.trouble()) };
        let description = Description::new(&self.mount.point, headline);
        let near = place.as_ref().map_or_else(|| path.dir(), |place| place.root.clone());
        let description =
            description.stating(seen).stating(place.as_ref().map(Place::origin)).stating(self.facts(case, who, &near));
        self.advising(match place {
            Some(place) => place.moved(case, description, MOVE, Target::Off(self.mount)),
            None => description.remedy(Remedy::new("write to a file system with room, or make room on this one")),
        })
    }
}
