//! The files of PyTorch's Flight Recorder, as pickles or as JSON. Each lists the last collectives of one rank.
//!
//! Nothing in a file says which rank that is, so the names of all the files are compared at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use gpuwhy_model::{Collective, Dumps, Frame, Line, Progress};
use memchr::memmem;
use serde::{Deserialize, Deserializer};

use super::{pickle, rank_named_in};
use crate::lines::excerpt;

const LARGEST: u64 = 64 << 20;
/// NCCL can finish a collective on which the ranks disagreed, and hang in a later one.
const MOST_KEPT: usize = 8;
const MOST_FRAMES: usize = 48;

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    entries: Vec<Entry>,
    #[serde(default)]
    pg_config: BTreeMap<String, Group>,
}

#[derive(Deserialize)]
struct Group {
    /// A list, as text.
    ranks: String,
}

#[derive(Deserialize)]
struct Entry {
    /// Its name, and a description.
    process_group: (String, String),
    collective_seq_id: u64,
    #[serde(default)]
    is_p2p: bool,
    /// Such as `nccl:all_reduce`.
    profiling_name: String,
    input_sizes: Vec<Vec<u64>>,
    state: String,
    #[serde(default, deserialize_with = "innermost")]
    frames: Vec<Frame>,
}

fn innermost<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Frame>, D::Error> {
    #[derive(Deserialize)]
    struct Recorded {
        name: String,
        filename: String,
        line: u32,
    }
    let frames = Vec::<Recorded>::deserialize(deserializer)?.into_iter().take(MOST_FRAMES);
    Ok(frames.map(|it| Frame::python(excerpt(&it.name, 0), excerpt(&it.filename, 0), Some(it.line))).collect())
}

pub fn is_dump(start: &[u8]) -> bool {
    let has = |word: &str| memmem::find(start, word.as_bytes()).is_some();
    match start {
        [0x80, 2..=5, ..] => has("pg_config") || has("profiling_name") || (has("entries") && has("frames")),
        [b'{', ..] => has("\"pg_config\":") || has("\"collective_seq_id\":"),
        _ => false,
    }
}

pub fn read(name: &str, reader: impl Read) -> io::Result<Dumps> {
    let refuse =
        |why: &dyn std::fmt::Display| io::Error::other(format!("this Flight Recorder dump was not read: {why}"));
    let mut bytes = Vec::new();
    if reader.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 > LARGEST {
        return Err(refuse(&"it has over 64 MiB"));
    }
    let json = if bytes.starts_with(b"{") { bytes } else { pickle::to_json(&bytes).map_err(|why| refuse(&why))? };
    let unknown = |error| refuse(&format!("it is damaged, or older than PyTorch 2.4 ({error})"));
    let file = serde_json::from_slice(&json).map_err(unknown)?;
    Ok(progress(name, file))
}

fn progress(name: &str, file: File) -> Dumps {
    let members = |group: &Group| group.ranks.split(',').filter(|rank| rank.contains(char::is_numeric)).count() as u32;
    let world_size = file.pg_config.values().map(members).max().filter(|size| *size > 0);

    let mut groups: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
    // A rank that has launched nothing in a group is the furthest behind.
    groups.extend(file.pg_config.keys().filter(|_| file.entries.is_empty()).map(|group| (&**group, Vec::new())));
    for entry in file.entries.iter().filter(|entry| !entry.is_p2p) {
        groups.entry(&entry.process_group.0).or_default().push(entry);
    }
    let mut dumps = Dumps::default();
    for (group, mut entries) in groups.into_iter().take(256) {
        entries.dedup_by_key(|entry| entry.collective_seq_id);
        // Gloo before PyTorch 2.16 calls all its collectives scheduled, whatever became of them.
        let is_mute = entries.iter().all(|it| it.profiling_name.starts_with("gloo:") && it.state == "scheduled");
        let unfinished = entries.iter().position(|entry| entry.state != "completed").filter(|_| !is_mute);
        let kept = &entries[..unfinished.map_or(entries.len(), |at| at + 1)];
        let collective = |entry: &&Entry| Collective {
            number: entry.collective_seq_id,
            name: excerpt(entry.profiling_name.rsplit(':').next().unwrap_or_default().trim_start_matches('_'), 0),
            size: entry.input_sizes.first().map(|sizes| sizes.iter().fold(1, |all: u64, one| all.saturating_mul(*one))),
            frames: entry.frames.iter().map(|frame| dumps.stacks.index_of(frame)).collect(),
        };
        let collectives = kept[kept.len().saturating_sub(MOST_KEPT)..].iter().map(collective).collect();
        dumps.progress.push(Progress {
            group: Some(excerpt(group, 0)),
            world_size,
            launched: Some(entries.last().map_or(0, |entry| entry.collective_seq_id)),
            awaited: unfinished.map(|at| entries[at].collective_seq_id),
            may_be_unfinished: is_mute && !entries.is_empty(),
            collectives,
            line: Line { source: name.into(), ..Line::default() },
            ..Progress::default()
        });
    }
    dumps
}

/// Gives the dumps the ranks that their names say, if a number at one place in those can be the rank.
pub fn number_ranks(all: &mut [Progress]) {
    let is_a_dump = |progress: &&mut Progress| progress.line.number == 0;
    let dumps = Vec::from_iter(all.iter_mut().filter(is_a_dump));
    let names = BTreeSet::from_iter(dumps.iter().map(|dump| dump.line.source.clone()));
    let world_size = dumps.iter().filter_map(|dump| dump.world_size).max();
    let ranks_by = |read: &dyn Fn(&str) -> Option<u32>| {
        let ranks = names.iter().map(|name| Some((read(name)?, name))).collect::<Option<BTreeMap<_, _>>>()?;
        (ranks.len() == names.len()).then_some(ranks)
    };
    // Gloo does not record the members. Then the numbers must begin at 0, and leave few out.
    let are_ranks = |ranks: &BTreeMap<u32, &String>| {
        let size = world_size.or(ranks.contains_key(&0).then_some(2 * ranks.len() as u32));
        ranks.keys().all(|rank| Some(*rank) < size)
    };
    let from_the_end = |place| {
        let number =
            |name: &str| name.rsplit(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok()).nth(place);
        ranks_by(&number).filter(are_ranks)
    };
    let ranks = ranks_by(&rank_named_in).or_else(|| (0..8).find_map(from_the_end)).unwrap_or_default();
    let ranks = BTreeMap::from_iter(ranks.into_iter().map(|(rank, name)| (name, rank)));
    dumps.into_iter().for_each(|dump| dump.rank = ranks.get(&dump.line.source).copied());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranks_of(names: &[&str]) -> Option<Vec<u32>> {
        let dump =
            |name: &&str| Progress { line: Line { source: (*name).into(), ..Line::default() }, ..Progress::default() };
        let mut all = Vec::from_iter(names.iter().map(dump));
        number_ranks(&mut all);
        all.iter().map(|dump| dump.rank).collect()
    }

    #[test]
    fn a_number_in_the_names_is_the_rank_only_where_it_can_be() {
        assert_eq!(ranks_of(&["j7/1_step9.pkl", "j7/0_step9.pkl"]), Some(vec![1, 0]));
        assert_eq!(ranks_of(&["trace_rank_40", "trace_rank_9"]), Some(vec![40, 9]));
        assert_eq!(ranks_of(&["dump.4711", "dump.4712"]), None);
        assert_eq!(ranks_of(&["dump1", "dump2"]), None);
    }
}
