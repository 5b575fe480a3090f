//! Looks through the libraries on a link's search path for the symbols that it lacked.

use std::collections::HashSet;

use gpuwhy_model::Text;
use gpuwhy_model::facts::{LinkPlace, Provider, SearchDirectory, SymbolProviders};

use super::{Invocation, links, order};
use crate::{Answer, Side};

const MOST_LIBRARIES: usize = 2000;
const MOST_PROVIDERS: usize = 12;
/// These define the C library's names again, in order to intercept them.
const INTERPOSERS: [&str; 5] = ["-lasan", "-ltsan", "-llsan", "-lhwasan", "-lubsan"];

pub fn providers(side: &Side, question: &SymbolProviders) -> Answer<SymbolProviders> {
    let linker = side.process.and_then(|process| Invocation::of(side, process));
    let driver = Invocation::driver_above(side).map_or_else(|| Invocation::presumed(side), Ok)?;
    let order = order::libraries(&driver, linker.as_ref());
    let command = linker.as_ref().unwrap_or(&driver);

    let named = links::inputs(command).into_iter().filter_map(|(option, files, directory)| {
        let in_one = |it: &SearchDirectory| {
            let path = files.iter().map(|file| it.path.join(file)).find(|path| side.root.is_file(path))?;
            Some((option.clone(), path, it.clone()))
        };
        directory.iter().chain(&order).find_map(in_one)
    });
    let others = order.iter().flat_map(|directory| {
        let mut files = side.root.list(&directory.path);
        files.sort_by_key(|path| (path.name().ends_with(".a"), path.name().len()));
        files.into_iter().filter_map(|path| {
            let name = path.name().into_owned();
            let stem = name.strip_suffix(".so").or(name.strip_suffix(".a"))?.strip_prefix("lib")?;
            Some((format!("-l{stem}"), path, directory.clone())).filter(|it| !INTERPOSERS.contains(&&*it.0))
        })
    });
    let mut seen = HashSet::new();
    let all = named.chain(others).filter(|(option, ..)| seen.insert(option.clone())).take(MOST_LIBRARIES);
    let provider = |(option, path, directory): (String, Text, SearchDirectory)| {
        let (defines, kin) = links::definitions(side, &behind_script(side, &path), &question.symbols);
        let has_family = kin > defines.len() + 4;
        (!defines.is_empty()).then(|| Provider {
            place: place(command, &option),
            option,
            path,
            directory,
            defines,
            has_family,
        })
    };
    Ok(all.filter_map(provider).take(MOST_PROVIDERS).collect())
}

/// glibc's `libm.so` is a linker script, which names the library first.
fn behind_script(side: &Side, path: &Text) -> Text {
    let start = String::from_utf8_lossy(&side.root.read(path, 512).unwrap_or_default()).into_owned();
    let listed = start.split_once("GROUP (").filter(|_| start.starts_with("/*"));
    listed.and_then(|(_, files)| files.split_whitespace().next()).map_or_else(|| path.clone(), Text::from)
}

fn place(command: &Invocation, option: &str) -> LinkPlace {
    let words = &command.arguments;
    let Some(at) = words.iter().rposition(|word| word.name() == option) else { return LinkPlace::Nowhere };
    let is_input = |word: &Text| {
        let name = word.name();
        let is_file = [".o", ".a", ".c", ".cc", ".cpp", ".f", ".f90", ".F90"].iter().any(|end| name.ends_with(end));
        (is_file && !name.starts_with("crt"))
            || name.strip_prefix("-l").is_some_and(|it| !links::IMPLICIT.contains(&it))
    };
    if words[at + 1..].iter().any(is_input) { LinkPlace::BeforeAnInput } else { LinkPlace::AfterAllInputs }
}
