//! A census of `/dev/shm`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, File, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use gpuwhy_model::Text;
use gpuwhy_model::facts::{Family, Hold, Shm, ShmCensus, ShmFacts};

use crate::{Answer, Host, Side, proc, sys};

pub fn answer(host: &Host, asked: ShmFacts) -> ShmFacts {
    ShmFacts {
        shm: host.each(asked.shm, |q| q.who, census),
        system_v: host.each(asked.system_v, |q| q.who, crate::system_v::census),
    }
}

/// In nanoseconds, at the kernel's lowest rate.
const TICK: u64 = 10_000_000;
const MOST_FAMILIES: usize = 64;
/// Names without a common pattern are lumped together beyond this.
const MOST_PATTERNS: usize = 2048;

/// How runtimes begin the names of their files.
const MAKERS: [(&str, &str); 24] = [
    ("cuda.shm.", "CUDA"),
    ("cudart.shm.", "CUDA"),
    ("nccl-", "NCCL"),
    ("rccl-", "RCCL"),
    ("torch_", "PyTorch"),
    ("ucx_shm_", "UCX"),
    ("vader_segment.", "Open MPI"),
    ("sm_segment.", "Open MPI"),
    ("osc_sm.", "Open MPI"),
    ("osc_rdma.", "Open MPI"),
    ("open_mpi.", "Open MPI"),
    ("mpich_shar_tmp", "MPICH"),
    ("mpich_shm_", "MPICH"),
    ("Intel_MPI_", "Intel MPI"),
    ("psm_shm.", "PSM"),
    ("psm2_shm.", "PSM"),
    ("psm3_shm.", "PSM"),
    ("sem.psm2_", "PSM"),
    ("psm_", "Python"),
    ("sem.mp-", "Python"),
    ("sem.loky-", "Python"),
    ("pym-", "Python"),
    ("__KMP_REGISTERED_LIB_", "OpenMP"),
    ("fi_shm_", "libfabric"),
];

/// The maker of a file whose whole name is of the form that it generates. People call files `torch_model.pt` too.
pub fn maker_of_generated(name: &str) -> Option<&'static str> {
    let (prefix, maker) = MAKERS.iter().find(|(prefix, _)| name.starts_with(prefix))?;
    let rest = &name[prefix.len()..];
    let consists_of = |allowed: fn(char) -> bool, others: &str| rest.chars().all(|c| allowed(c) || others.contains(c));
    // What mkstemp gives is all small letters once in two hundred times, and a word always.
    let is_random = |part: &str| {
        part.len() == 6
            && part.chars().all(|c| c.is_ascii_alphanumeric())
            && !part[1..].chars().all(|c| c.is_ascii_lowercase())
    };
    let fits = match *prefix {
        "torch_" => consists_of(|c| c.is_ascii_digit(), "_") && rest.contains('_'),
        "psm_" => consists_of(|c| c.is_ascii_hexdigit(), ""),
        "cuda.shm." | "cudart.shm." => consists_of(|c| c.is_ascii_hexdigit(), "."),
        "nccl-" | "rccl-" => is_random(rest) || rest.starts_with("shm-"),
        "pym-" => rest.starts_with(|c: char| c.is_ascii_digit()),
        _ => extension(name).is_none(),
    };
    (fits && !rest.is_empty()).then_some(maker)
}

/// The name of the family that a file belongs to.
pub fn pattern_in_shm(name: &str) -> String {
    let known = MAKERS.iter().find(|(prefix, _)| name.starts_with(prefix) && extension(name).is_none());
    known.map_or_else(|| pattern(name), |(prefix, _)| format!("{prefix}*"))
}

/// Each file that a process which we may look into has open or mapped: its name, and that process's pid and name.
pub fn holders_in_shm() -> BTreeSet<(Text, i32, String)> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut found = BTreeSet::new();
    for (pid, process) in processes.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
    {
        let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        let open = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok().map(Text::new));
        let mapped =
            proc::mappings(&fs::read(process.join("maps")).unwrap_or_default()).into_iter().map(|one| one.file);
        let program = fs::read_to_string(process.join("comm")).unwrap_or_default();
        let in_shm = open.chain(mapped).filter(|file| file.dir() == "/dev/shm");
        found.extend(in_shm.map(|file| (Text::new(&*file.name()), pid, program.trim().to_owned())));
    }
    found
}

pub fn census(side: &Side, question: &ShmCensus) -> Answer<ShmCensus> {
    let directory = side.root.reach("/dev/shm").map_err(|error| error.to_string())?;
    let entries = fs::read_dir(&directory).map_err(|error| error.to_string())?;
    let run = side.evidence.run.as_ref();
    let created: HashSet<&Text> = run.iter().flat_map(|run| &run.shm_created).collect();
    let now = SystemTime::now();

    let (mut families, mut singled_out) = (BTreeMap::<_, Family>::new(), Vec::new());
    for (entry, metadata) in
        entries.flatten().filter_map(|entry| entry.metadata().ok().map(|metadata| (entry, metadata)))
    {
        let name = Text::new(entry.file_name());
        let path = Text::from("/dev/shm").join(&name);
        // The clock that stamps files lags by up to a tick. Within that, the trace decides.
        let is_new = |started| born(&metadata) + if created.contains(&path) { TICK } else { 0 } > started;
        let hold = match metadata.is_file() {
            _ if run.is_some_and(|run| is_new(run.started)) => Hold::ThisRun,
            true => hold(&entry.path()),
            false => Hold::Directory,
        };
        if question.singled_out.contains(&path) {
            singled_out.push((path, hold));
        }
        let maker = MAKERS.iter().find(|(prefix, _)| name.bytes().starts_with(prefix.as_bytes()));
        let maker = maker.filter(|_| metadata.is_file() && extension(&name.lossy()).is_none());
        let pattern = match maker {
            Some((prefix, _)) => format!("{prefix}*"),
            None if families.len() < MOST_PATTERNS => pattern(&name.to_string()),
            None => "other names".into(),
        };
        let age =
            metadata.modified().ok().and_then(|time| now.duration_since(time).ok()).map_or(0, |age| age.as_secs());
        let (maker, uid) = (maker.map(|(_, maker)| (*maker).to_owned()), metadata.uid());
        let family = Family {
            pattern: pattern.clone(),
            example: name,
            maker,
            uid,
            hold,
            files: 0,
            bytes: 0,
            oldest: age,
            newest: age,
        };
        let family = families.entry((pattern, uid, hold)).or_insert(family);
        let (files, bytes) = usage(&entry.path(), &metadata, 32);
        (family.files, family.bytes) = (family.files + files, family.bytes + bytes);
        (family.oldest, family.newest) = (family.oldest.max(age), family.newest.min(age));
    }

    let space = proc::space(&directory).ok_or("its size cannot be read")?;
    let share = |family: &Family| {
        (family.bytes as f64 / space.bytes.max(1) as f64).max(family.files as f64 / space.inodes.max(1) as f64)
    };
    let mut families: Vec<Family> = families.into_values().collect();
    families.sort_by(|a, b| share(b).total_cmp(&share(a)));
    families.truncate(MOST_FAMILIES);
    Ok(Shm { space, families, singled_out })
}

/// Nanoseconds since 1970. Older kernels record no birth for tmpfs, and then the last change stands in.
fn born(metadata: &Metadata) -> u64 {
    let birth = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    birth
        .map_or(metadata.ctime() as u64 * 1_000_000_000 + metadata.ctime_nsec() as u64, |birth| birth.as_nanos() as u64)
}

fn hold(path: &Path) -> Hold {
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    match file.and_then(sys::is_held_elsewhere) {
        Ok(true) => Hold::Held,
        Ok(false) => Hold::Unheld,
        Err(_) => Hold::Unknown,
    }
}

/// The ending that marks a file as data.
fn extension(name: &str) -> Option<&str> {
    name.rsplit_once('.').map(|(_, end)| end).filter(|end| {
        end.len() <= 11
            && end.starts_with(|c: char| c.is_ascii_lowercase())
            && end.bytes().all(|b| b.is_ascii_alphanumeric())
            && !end.bytes().all(|b| b.is_ascii_hexdigit())
            && *end != "shm"
    })
}

/// A name with its serial part replaced by `*`. An extension stays.
fn pattern(name: &str) -> String {
    let extension = extension(name);
    let stem = &name[..name.len() - extension.map_or(0, |end| end.len() + 1)];
    let Some(digit) = stem.find(|c: char| c.is_ascii_digit()) else { return name.to_owned() };
    let serial = stem[..digit].rfind(['.', '_', '-']).map_or(digit, |at| at + 1);
    format!("{}*{}", &stem[..serial], &name[stem.len()..])
}

/// Inodes and bytes, without following links.
fn usage(path: &Path, metadata: &Metadata, depth: u8) -> (u64, u64) {
    let children =
        (metadata.is_dir() && depth > 0).then(|| fs::read_dir(path).ok()).flatten().into_iter().flatten().flatten();
    let below = children.filter_map(|child| Some(usage(&child.path(), &child.metadata().ok()?, depth - 1)));
    below.fold((1, metadata.blocks() * 512), |sum, one| (sum.0 + one.0, sum.1 + one.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn serial_parts_fold_and_extensions_stay() {
        let names = ["halo_4711_3", "seg.ab12.f", "shard-003.npy", "weights.bin", "buf7"];
        assert_eq!(names.map(pattern), ["halo_*", "seg.*", "shard-*.npy", "weights.bin", "buf*"]);
    }

    #[test]
    fn only_names_that_a_runtime_would_generate_have_a_maker() {
        let generated =
            "cuda.shm.0.7f.a nccl-Xa9bQ2 torch_12_34_0 psm_0a1b2c3d sem.mp-x1_abcde vader_segment.n1.0.7c.3";
        assert!(generated.split(' ').all(|name| maker_of_generated(name).is_some()));
        let data = "torch_model.pt torch_cache torch_2 nccl-tests nccl-report nccl-2.18.tgz psm_notes cuda.shm.txt vader_segment.log";
        assert_eq!(data.split(' ').find(|name| maker_of_generated(name).is_some()), None);
    }

    #[test]
    fn a_file_is_held_only_while_it_is_open() {
        let (file, path) = tempfile::NamedTempFile::new_in("/dev/shm").unwrap().into_parts();
        assert_eq!(hold(&path), Hold::Held);
        drop(file);
        assert_eq!(hold(&path), Hold::Unheld);
    }
}
