//! Compares the libraries that a linker took with the copies that lost to them.

use gpuwhy_loader::elf::Elf;
use gpuwhy_model::facts::{Contender, Contest, LinkSearch, Links, Origin, SearchDirectory};
use gpuwhy_model::{Text, is_library_name};
use object::read::ReadCache;
use object::read::archive::ArchiveFile;

use super::{Invocation, order};
use crate::{Answer, Side};

/// Every link has these, and they define names of every family.
pub const IMPLICIT: [&str; 6] = ["c", "m", "gcc", "gcc_s", "stdc++", "pthread"];

pub fn links(side: &Side, question: &LinkSearch) -> Answer<LinkSearch> {
    let linker = side.process.and_then(|process| Invocation::of(side, process));
    let driver = Invocation::driver_above(side).map_or_else(|| Invocation::presumed(side), Ok)?;
    let order = order::libraries(&driver, linker.as_ref());
    let command = linker.as_ref().unwrap_or(&driver);

    let beside_headers = question.prefixes.iter().flat_map(directories_of);
    let everywhere: Vec<SearchDirectory> = order.iter().cloned().chain(beside_headers).collect();

    let mut found: Vec<(Contest, bool)> = Vec::new();
    for (option, files, named) in inputs(command) {
        let (mut copies, mut reals, mut related) = (Vec::new(), Vec::new(), false);
        for directory in named.iter().chain(&everywhere) {
            let Some(path) = files.iter().map(|file| directory.path.join(file)).find(|path| side.root.is_file(path))
            else {
                continue;
            };
            if !reals.contains(&side.real(&path)) && (!copies.is_empty() || directory.origin != Origin::NotSearched) {
                let (has, kin) = definitions(side, &path, &question.symbols);
                related |= copies.is_empty() && kin > 0 && !IMPLICIT.contains(&option.trim_start_matches("-l"));
                reals.push(side.real(&path));
                copies.push(Contender::new(path, directory.clone(), has));
            }
        }
        let defines = copies.iter().any(|copy| !copy.has.is_empty());
        if (defines || related) && found.iter().all(|(known, _)| known.name != option) {
            found.push((Contest { name: option, copies }, defines));
        }
    }
    found.sort_by_key(|(_, defines)| !defines);
    Ok(Links { driver: driver.who, order, libraries: found.into_iter().map(|(contest, _)| contest).collect() })
}

/// Where an installation keeps its libraries.
pub fn directories_of(prefix: &Text) -> [SearchDirectory; 3] {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    ["lib", "lib64", &multiarch].map(|lib| SearchDirectory { path: prefix.join(lib), origin: Origin::NotSearched })
}

/// Each library on the command line: how it was written, its possible file names, and its directory if it was given.
pub fn inputs(command: &Invocation) -> Vec<(String, Vec<Text>, Option<SearchDirectory>)> {
    let (mut found, mut is_static) = (Vec::new(), false);
    for (before, argument) in command.arguments.iter().zip(&command.arguments[1.min(command.arguments.len())..]) {
        let (word, name) = (argument.lossy(), argument.name());
        is_static = ["-static", "-Bstatic"].contains(&&*word) || (is_static && word != "-Bdynamic");
        if let Some(file) = word.strip_prefix("-l:") {
            found.push((word.to_string(), vec![file.into()], None));
        } else if let Some(stem) =
            word.strip_prefix("-l").or(Some(&*word).filter(|_| *before == "-l")).filter(|stem| !stem.is_empty())
        {
            let files =
                ["so", "a"][usize::from(is_static)..].iter().map(|ending| Text::new(format!("lib{stem}.{ending}")));
            found.push((format!("-l{stem}"), files.collect(), None));
        } else if (is_library_name(&name) || name.ends_with(".a"))
            && !word.starts_with('-')
            && !before.lossy().ends_with("plugin")
            && *before != "-o"
        {
            let origin = Origin::Flag { flag: argument.to_string(), variable: None };
            let directory = SearchDirectory { path: command.side.absolute(argument).dir(), origin };
            let unversioned = name.split_inclusive(".so").next().unwrap_or_default();
            found.push((name.to_string(), vec![Text::new(&*name), unversioned.into()], Some(directory)));
        }
    }
    found
}

/// Which of `symbols` a library defines, and how many names with the same prefix.
pub fn definitions(side: &Side, path: &Text, symbols: &[String]) -> (Vec<String>, usize) {
    let (mut has, mut kin) = (Vec::new(), 0);
    let families = Vec::from_iter(symbols.iter().filter_map(|symbol| family(symbol)));
    let mut visit = |name: &[u8]| {
        let name = String::from_utf8_lossy(name);
        has.extend(symbols.iter().filter(|symbol| is_symbol(&name, symbol)).cloned());
        kin += usize::from(family(&name).is_some_and(|it| families.contains(&it)));
    };
    if let Ok(elf) = Elf::open(&side.root, path) {
        let _ = elf.for_each_export(|export| visit(export.name));
    } else if let Ok(file) = side.root.open(path).map(ReadCache::new) {
        let index = ArchiveFile::parse(&file).ok().and_then(|archive| archive.symbols().ok()?);
        index.into_iter().flatten().map_while(Result::ok).for_each(|symbol| visit(symbol.name()));
    }
    has.dedup();
    (has, kin)
}

/// The linker prints C++ names demangled.
fn is_symbol(name: &str, printed: &str) -> bool {
    if !name.starts_with("_Z") {
        return name == printed;
    }
    let last = printed.split(['(', '<', '[']).next().and_then(|plain| plain.rsplit(':').next()).unwrap_or(printed);
    let demangled = || Some(cpp_demangle::Symbol::new(name).ok()?.demangle().ok()?.replace(' ', ""));
    name == printed || (last != printed && name.contains(last) && demangled() == Some(printed.replace(' ', "")))
}

/// `ibv` of `_ibv_query_gid_ex`, `cuda` of `cudaMallocAsync`.
fn family(symbol: &str) -> Option<&str> {
    let name = symbol.trim_start_matches('_');
    let is_camel = name.starts_with(|c: char| c.is_ascii_lowercase());
    let end = name.find(|c: char| c == '_' || (is_camel && c.is_ascii_uppercase()))?;
    (end >= 2).then(|| &name[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_symbols_as_the_linker_prints_them() {
        assert!(is_symbol("_ZN3zoo4feedEPKci", "zoo::feed(char const*, int)"));
        assert!(!is_symbol("_ZN3zoo4feedEi", "zoo::feed(char const*, int)") && !is_symbol("_Z4feedi", "feed"));
        assert_eq!(
            ["_ibv_query", "cudaMalloc", "MPI_Send", "main"].map(family),
            [Some("ibv"), Some("cuda"), Some("MPI"), None]
        );
    }
}
