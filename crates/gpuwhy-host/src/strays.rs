//! Looks for a library in the places where people install things, within a fixed budget. A stub is no copy of it.

use std::collections::{HashSet, VecDeque};
use std::fs;

use gpuwhy_loader::elf::Elf;
use gpuwhy_model::Text;
use gpuwhy_model::facts::{StrayCopies, Strays};

use crate::loading::stub_sign;
use crate::{Answer, Side, owner};

/// Directories listed below each starting point, and in all.
const EACH: usize = 600;
const IN_ALL: usize = 5000;
/// How many directories with unpromising names a path may go through.
const MOST_DETOURS: u8 = 3;
const ENOUGH: usize = 4;
const PROMISING: [&str; 10] =
    ["lib", "python", "site-packages", "dist-packages", "nvidia", "cuda", "rocm", "targets", "x86_64", "aarch64"];
/// `stubs` holds libraries to link against that cannot run.
const BARREN: [&str; 13] = [
    "stubs",
    "share",
    "include",
    "bin",
    "doc",
    "man",
    "__pycache__",
    "node_modules",
    ".git",
    "tests",
    "modules",
    "firmware",
    "locale",
];

pub fn find(side: &Side, question: &StrayCopies) -> Answer<StrayCopies> {
    let architecture = |file: &Text| Elf::open(&side.root, &side.absolute(file)).ok().map(|elf| elf.architecture);
    let wanted = question.near.iter().find_map(architecture).unwrap_or(Elf::empty().architecture);
    let name = question.name.lossy();
    let stem = format!("{}.so.", name.split(".so").next().unwrap_or_default());

    let (mut strays, mut seen, mut files) = (Strays::default(), HashSet::new(), HashSet::new());
    for start in starting_points(side, &question.near) {
        let (mut queue, budget) = (VecDeque::from([(start, 0)]), (seen.len() + EACH).min(IN_ALL));
        while let Some((directory, detours)) =
            queue.pop_front().filter(|_| seen.len() < budget && strays.copies.len() < ENOUGH)
        {
            let entries =
                seen.insert(directory.clone()).then(|| fs::read_dir(side.root.reach(&directory).ok()?).ok()).flatten();
            let mut entries: Vec<fs::DirEntry> = entries.into_iter().flatten().flatten().take(20_000).collect();
            entries.sort_by_key(fs::DirEntry::file_name);
            for entry in entries {
                let path = directory.join(entry.file_name());
                let (found, is_dir) = (path.name(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
                if is_dir && PROMISING.iter().any(|prefix| found.starts_with(prefix)) {
                    queue.push_front((path.clone(), detours));
                } else if is_dir && detours < MOST_DETOURS && !BARREN.contains(&&*found) {
                    queue.push_back((path.clone(), detours + 1));
                } else if !is_dir
                    && (found == name || found.starts_with(&stem))
                    && architecture(&path) == Some(wanted)
                    && is_ours(side, &path, &question.near)
                    && files.insert((side.real(&path), found == name))
                    && !matches!(stub_sign(side, &path), Ok(Some(_)))
                {
                    let soname = || Elf::open(&side.root, &path).ok()?.soname;
                    let list = match found == name {
                        true => &mut strays.copies,
                        false if soname().as_ref() == Some(&question.name) => &mut strays.unlinked,
                        false => &mut strays.other_versions,
                    };
                    list.push(path.clone());
                }
            }
        }
    }
    strays.other_versions.truncate(ENOUGH);
    strays.unlinked.truncate(ENOUGH);
    Ok(strays)
}

/// A copy in another environment or in a package cache goes when that does, and one for another CUDA loads and then
/// misbehaves.
fn is_ours(side: &Side, copy: &Text, near: &[Text]) -> bool {
    let environment = |file: &Text| {
        file.path()
            .ancestors()
            .skip(1)
            .map(Text::new)
            .find(|it| side.is_environment(it))
            .map(|prefix| side.real(&prefix))
    };
    let is_cached = copy.path().iter().any(|part| ["pkgs", ".cache"].iter().any(|name| part == *name));
    let active = side.active_environments().map(|it| side.real(it));
    let own = Vec::from_iter(near.iter().filter_map(|file| environment(&side.absolute(file))));
    let is_in_reach = environment(copy)
        .is_none_or(|its| if own.is_empty() { active.clone().any(|it| it == its) } else { own.contains(&its) });
    let wanted = near.iter().find_map(|file| cuda_major(side, file));
    !is_cached && is_in_reach && wanted.zip(cuda_major(side, copy)).is_none_or(|(wanted, its)| wanted == its)
}

/// By the runtime that a file links, or else by a directory such as `cuda-12.4` or `cu13`.
fn cuda_major(side: &Side, file: &Text) -> Option<u32> {
    let number = |text: &str| text.split('.').next()?.parse().ok().filter(|major| (9..100).contains(major));
    let needed = Elf::open(&side.root, &side.absolute(file)).map_or(Vec::new(), |elf| elf.needed);
    let linked = needed.iter().find_map(|name| {
        ["libcudart.so.", "libcublas.so."].iter().find_map(|start| number(name.lossy().strip_prefix(start)?))
    });
    let real = side.real(file);
    linked.or_else(|| {
        real.lossy().split('/').find_map(|part| number(part.strip_prefix("cuda-").or(part.strip_prefix("cu"))?))
    })
}

/// Likeliest first.
fn starting_points(side: &Side, near: &[Text]) -> Vec<Text> {
    let mut points: Vec<Text> =
        near.iter().map(|file| side.real(file)).flat_map(|file| [file.dir(), owner::prefix_of(&file)]).collect();
    let entries = |variable| side.variable(variable).into_iter().flat_map(Text::entries);
    points.extend(
        entries("LD_LIBRARY_PATH").chain(entries("LIBRARY_PATH")).flat_map(|entry| [entry.clone(), entry.dir()]),
    );
    let names_a_prefix = |name: &str| {
        name.starts_with("EBROOT")
            || name == "VIRTUAL_ENV"
            || ["_PREFIX", "_HOME", "_ROOT", "_PATH", "_DIR"].iter().any(|end| name.ends_with(end))
    };
    points.extend(
        side.context
            .environment
            .0
            .iter()
            .filter(|(name, _)| names_a_prefix(&name.lossy()))
            .map(|(_, value)| value.clone()),
    );
    points.push(side.context.cwd.clone());
    points.extend(entries("PATH").map(|entry| entry.dir()));
    points.extend(["/opt", "/usr/local", "/usr/lib", "/usr/lib64"].map(Text::from));
    points.extend(side.variable("HOME").cloned());
    let is_too_wide = |point: &Text| ["/", "/usr", "/home"].iter().any(|wide| point == wide);
    points
        .into_iter()
        .filter(|point| point.path().is_absolute())
        .map(|point| side.real(&point))
        .filter(|point| !is_too_wide(point))
        .collect()
}
