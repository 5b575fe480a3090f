//! Reads `CMakeCache.txt`.

use gpuwhy_model::Text;
use gpuwhy_model::facts::{CMakeCache, CMakeCacheOf, CacheEntry};

use super::directories;
use crate::{Answer, Side};

const MOST_ENTRIES: usize = 64;

pub fn cache(side: &Side, _: &CMakeCacheOf) -> Answer<CMakeCacheOf> {
    let has_one = |directory: &Text| side.root.is_file(directory.join("CMakeCache.txt"));
    // Of several that nothing names, none is known to be this build's.
    let only = || <[Text; 1]>::try_from(Vec::from_iter(directories::all(side).into_iter().filter(has_one))).ok();
    let directory = directories::named(side).into_iter().find(has_one).or_else(|| only().map(|[one]| one));
    Ok(directory.map(|directory| read(side, directory)))
}

fn read(side: &Side, directory: Text) -> CMakeCache {
    let text = side.text(directory.join("CMakeCache.txt"));
    let lines = text.lines().filter(|line| !line.starts_with(['#', '/']));
    let all = Vec::from_iter(lines.filter_map(|line| {
        let (key, value) = line.split_once('=')?;
        key.split_once(':').map(|(name, sort)| (name, sort, value))
    }));
    let get = |name: &str| all.iter().find(|entry| entry.0 == name).map_or("", |entry| entry.2);
    let entries = all.iter().filter_map(|&(name, sort, value)| {
        let is_tool = name.starts_with("CMAKE_") && (name.ends_with("_COMPILER") || name.ends_with("_FLAGS"));
        // Where a build is to write need not exist yet.
        let is_input =
            sort.ends_with("PATH") && !["INSTALL", "OUTPUT", "FETCHCONTENT"].iter().any(|it| name.contains(it));
        let is_path = (is_input || is_tool) && value.starts_with('/') && !value.contains(';');
        let is_gone = is_path && side.root.metadata(value).is_err();
        (is_gone || (is_tool && !value.is_empty())).then(|| CacheEntry {
            name: name.into(),
            value: value.into(),
            is_gone,
        })
    });
    let (home, made_in) = (Text::from(get("CMAKE_HOME_DIRECTORY")), Text::from(get("CMAKE_CACHEFILE_DIR")));
    let source = match made_in.path().strip_prefix(&home) {
        Ok(inside) => directory.path().ancestors().nth(inside.components().count()).map(Text::new),
        Err(_) => Some(home),
    };
    CMakeCache {
        source: source.filter(|source| side.root.is_file(source.join("CMakeLists.txt"))),
        version: format!("{}.{}", get("CMAKE_CACHE_MAJOR_VERSION"), get("CMAKE_CACHE_MINOR_VERSION")),
        is_generated: side.root.is_file(directory.join("cmake_install.cmake")),
        entries: entries.take(MOST_ENTRIES).collect(),
        directory,
    }
}
