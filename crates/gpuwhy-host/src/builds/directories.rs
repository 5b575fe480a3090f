//! Where a failed build worked.

use std::collections::HashSet;

use gpuwhy_model::Text;

use crate::Side;
use crate::toolchain::prefixes::below;

const MOST_DIRECTORIES: usize = 200;

/// The absolute paths in the last lines of the output, latest first.
pub fn printed_paths(side: &Side) -> Vec<Text> {
    let lines = side.evidence.output.tail.iter().rev();
    let words = lines.flat_map(|line| line.text.split([' ', '\'', '"', ',', '(', ')']));
    words.filter(|word| word.starts_with('/')).map(|word| word.trim_end_matches(['.', ':']).into()).collect()
}

/// The likeliest first: those that failed processes name or ran in, then those that the output and the command name.
pub fn named(side: &Side) -> Vec<Text> {
    let in_words = |cwd: &Text, words: &[Text]| {
        let parts = words.iter().take(64).flat_map(|word| word.bytes().split(|byte| b" ;&".contains(byte)));
        let names = parts.map(|part| part.strip_prefix(b"-B").or(part.strip_prefix(b"-C")).unwrap_or(part));
        let paths = names.filter(|name| !name.is_empty()).map(|name| cwd.join(Text::from_bytes(name)));
        Vec::from_iter(paths.chain([cwd.clone()]))
    };
    let failed = side.evidence.processes().iter().rev().filter(|process| process.failed()).take(16);
    let of_processes = failed.filter_map(|it| Some(in_words(&it.context.as_ref()?.cwd, &it.arguments))).flatten();
    let printed = printed_paths(side).into_iter().flat_map(|path| [path.clone(), path.dir(), path.dir().dir()]);
    let typed = in_words(&side.context.cwd, side.evidence.run.as_ref().map_or(&[], |run| &run.command));
    let mut seen = HashSet::new();
    let all = of_processes.chain(printed).chain(typed).map(|path| path.tidy());
    all.filter(|path| seen.insert(path.clone()) && side.root.is_dir(path)).take(MOST_DIRECTORIES).collect()
}

/// Those, and the ones just below the working directory.
pub fn all(side: &Side) -> Vec<Text> {
    named(side).into_iter().chain(below(side, &side.context.cwd).into_iter().take(MOST_DIRECTORIES)).collect()
}
