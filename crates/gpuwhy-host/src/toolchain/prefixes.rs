//! Where software may be installed, without searching the whole file system.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::os::unix::fs::MetadataExt;

use gpuwhy_model::Text;

use crate::Side;
use crate::owner::prefix_of;

const MOST_PREFIXES: usize = 1500;
const MOST_ENTRIES: usize = 5000;
const MOST_WALKED: usize = 400;
/// Where people install below their home directory.
const OWN_SOFTWARE: [&str; 7] = ["software", "sw", "opt", "local", "apps", "install", "libs"];

/// What variables point to, then the usual places and what lies beside those, then the working directory's tree.
pub fn all(side: &Side) -> Vec<Text> {
    let values = side.context.environment.0.iter().filter(|(name, _)| *name != "PWD" && *name != "OLDPWD");
    let entries = values.flat_map(|(_, value)| value.entries()).filter(|entry| entry.bytes().starts_with(b"/"));
    let entries: Vec<Text> = entries.filter(|entry| side.root.is_dir(entry)).collect();
    let named: Vec<Text> = entries.iter().map(|entry| prefix_of(&entry.join("x"))).collect();

    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let usual = ["/usr/local/cuda", "/opt/rocm", "/usr/local", "/usr"].map(Text::from);
    let home = side.variable("HOME").map(|home| home.join(".local"));
    let packaged = ["/usr/local", "/usr/lib", "/usr/lib64", &multiarch].map(|dir| below(side, &dir.into())).concat();
    let optional = walk(side, &"/opt".into(), 3);
    let own = side.variable("HOME").map(|home| OWN_SOFTWARE.map(|name| home.join(name))).into_iter().flatten();
    let own: Vec<Text> = own.filter(|top| side.root.is_dir(top)).flat_map(|top| walk(side, &top, 2)).collect();
    // Modules keep releases side by side, and the neighbours of a home directory are other people's.
    let is_installation =
        |prefix: &&Text| side.root.is_dir(prefix.join("bin")) && side.variable("HOME") != Some(prefix);
    let parents: HashSet<Text> =
        named.iter().filter(is_installation).map(Text::dir).filter(|dir| *dir != "/").collect();
    let mut beside: Vec<Text> = parents.iter().flat_map(|parent| below(side, parent)).collect();
    beside.sort();
    let pythons = named.iter().chain(&home).flat_map(|prefix| below(side, &prefix.join("lib")));
    let pythons = pythons.filter(|dir| dir.name().starts_with("python"));
    let wheels: Vec<Text> = pythons.flat_map(|python| below(side, &python.join("site-packages/nvidia"))).collect();

    let mut seen = HashSet::new();
    let all = [named, usual.into(), Vec::from_iter(home), own, wheels, beside, optional, packaged].concat();
    let all = all.into_iter().take(MOST_PREFIXES).chain(source_tree(side));
    all.filter(|prefix| seen.insert(prefix.clone()) && !is_open_to_all(side, prefix)).collect()
}

pub fn source_tree(side: &Side) -> Vec<Text> {
    if side.context.cwd == "/" { Vec::new() } else { walk(side, &side.context.cwd, 5) }
}

/// The directories in one, and the links, which may be such.
pub fn below(side: &Side, directory: &Text) -> Vec<Text> {
    let entries = side.root.reach(directory).and_then(fs::read_dir).into_iter().flatten().flatten().take(MOST_ENTRIES);
    let found = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink()));
    let mut paths: Vec<Text> = found.map(|entry| directory.join(entry.file_name())).collect();
    paths.retain(|path| !path.name().starts_with('.') && !path.name().contains(".so"));
    if is_open_to_all(side, directory) {
        let owner = |path: &Text| side.root.metadata(path).map(|found| found.uid());
        paths.retain(|path| owner(path).is_ok_and(|uid| uid == 0 || uid == side.context.uid));
    }
    paths.sort();
    paths
}

/// What a stranger left in such a place must not become a remedy.
fn is_open_to_all(side: &Side, directory: &Text) -> bool {
    side.root.metadata(directory).is_ok_and(|found| found.mode() & 0o002 != 0)
}

/// Breadth first, so that the bound costs the deepest.
fn walk(side: &Side, top: &Text, depth: usize) -> Vec<Text> {
    let (mut found, mut queue) = (Vec::new(), VecDeque::from([(top.clone(), depth)]));
    while let Some((directory, left)) = queue.pop_front().filter(|_| found.len() < MOST_WALKED) {
        if left > 0 && !["bin", "share", "lib", "lib64"].contains(&&*directory.name()) {
            queue.extend(below(side, &directory).into_iter().map(|inner| (inner, left - 1)));
        }
        found.push(directory);
    }
    found
}
