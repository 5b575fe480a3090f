//! The counts that PyTorch's NCCL watchdog prints at a timeout.
//!
//! Only the prefix `[rank3]:` gives a rank's number in the whole job. The others are within a group, and serve only
//! where there is no prefix. The timeout's own line names no group: the next one of that rank does.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use gpuwhy_model::{Collective, Dumps, Frame, Line, Progress, Stacks};
use regex::bytes::Regex;

use super::{number, part};
use crate::clean::Cleaned;
use crate::lines::excerpt;
use crate::pattern;

const MOST_FRAMES: usize = 64;

#[derive(Default)]
pub struct Reader {
    ranks: BTreeMap<(u32, Option<String>), Progress>,
    /// The one whose collective's stack follows, without prefixes.
    last: Option<(u32, Option<String>)>,
    /// Some rank's number within its group is not its own, so the job has several groups.
    has_subgroups: bool,
}

impl Reader {
    pub fn read(&mut self, line: &Cleaned, quote: &dyn Fn() -> Line, stacks: &mut Stacks) {
        static TIMEOUT: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"\[Rank (\d+)\] Watchdog caught .*?WorkNCCL\(SeqNum=(\d+), OpType=(\w+)(?:, NumelIn=(\d+))?")
        });
        static COUNTS: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"\[PG (?:ID \d+ PG GUID )?(\w+) ?(?:\([^)]*\))? Rank (\d+)\](.*)[Ll]ast enqueued (?:NCCL )?work: (-?\d+), last completed (?:NCCL )?work: (-?\d+)",
            )
        });
        static FRAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^#\d+ (\S+) from (.+):(\d+)$"));
        let bytes = line.text.as_bytes();
        if self.ranks.len() >= Dumps::MOST {
            return;
        }
        if let Some(found) = TIMEOUT.captures(bytes)
            && let Some((within, awaited)) = number(&found, 1).zip(number(&found, 2))
        {
            let rank = line.speaker.rank.unwrap_or(within);
            self.has_subgroups |= rank != within;
            let name = part(&found, 3).unwrap_or_default().trim_start_matches('_');
            // Sends and receives are counted apart, and by each pair.
            let is_new = self.of(rank).all(|known| known.collectives.iter().all(|it| it.number != awaited));
            if is_new && !["SEND", "RECV", "COALESCED"].contains(&name) {
                let collective =
                    Collective { number: awaited, name: excerpt(name, 0), size: number(&found, 4), frames: Vec::new() };
                let (awaited, collectives) = (Some(awaited), vec![collective]);
                let progress =
                    Progress { rank: Some(rank), awaited, collectives, line: quote(), ..Progress::default() };
                self.ranks.entry((rank, None)).or_insert(progress);
            }
        } else if let Some(found) = COUNTS.captures(bytes)
            && let Some(within) = number(&found, 2)
        {
            let key = (line.speaker.rank.unwrap_or(within), part(&found, 1).map(|group| excerpt(group, 0)));
            let [launched, completed] = [4, 5].map(|group| number::<u64>(&found, group).unwrap_or(0));
            let awaited = (launched > completed).then(|| completed + 1);
            let is_of_the_timeout = self.ranks.get(&(key.0, None)).is_some_and(|it| it.awaited == awaited);
            let known = self.ranks.remove(&if is_of_the_timeout { (key.0, None) } else { key.clone() });
            let known = known.unwrap_or_else(|| Progress { rank: Some(key.0), line: quote(), ..Progress::default() });
            self.ranks
                .insert(key.clone(), Progress { group: key.1.clone(), launched: Some(launched), awaited, ..known });
            self.last = Some(key);
        } else if let Some(found) = FRAME.captures(bytes)
            && let Some(collective) = self.last.as_ref().and_then(|key| self.ranks.get_mut(key)?.collectives.last_mut())
        {
            // Another rank's stack has come in between.
            if line.text.starts_with("#0 ") && !collective.frames.is_empty() {
                self.last = None;
            } else if collective.frames.len() < MOST_FRAMES {
                let [function, file] = [1, 2].map(|group| excerpt(part(&found, group).unwrap_or_default(), 0));
                collective.frames.push(stacks.index_of(&Frame::python(function, file, number(&found, 3))));
            }
        }
    }

    fn of(&self, rank: u32) -> impl Iterator<Item = &Progress> {
        self.ranks.range((rank, None)..).take_while(move |((other, _), _)| *other == rank).map(|(_, progress)| progress)
    }

    /// Where all ranks have their own numbers and no line names another group, the group is the whole job.
    pub fn finish(self) -> impl Iterator<Item = Progress> {
        let is_of_the_world = |group: &Option<String>| group.as_ref().is_none_or(|group| group == "0");
        let has_one_group = !self.has_subgroups && self.ranks.keys().all(|(_, group)| is_of_the_world(group));
        self.ranks
            .into_values()
            .map(move |it| if has_one_group { Progress { group: Some("0".into()), ..it } } else { it })
    }
}
