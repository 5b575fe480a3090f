//! Compares the headers that a compiler read with the copies that lost to them.

use std::collections::HashSet;

use gpuwhy_knowledge::field;
use gpuwhy_model::facts::{Contender, Contest, HeaderSearch, Headers, Origin, SearchDirectory};
use gpuwhy_model::{Text, Tool};

use super::declarations::{declared, included};
use super::{Invocation, is_driver, order};
use crate::{Answer, Side};

const MOST_FOLLOWED: usize = 200;
const MOST_CONTESTS: usize = 32;

pub fn headers(side: &Side, question: &HeaderSearch) -> Answer<HeaderSearch> {
    let compiler = side.process.filter(|process| Tool::of(&process.program).is_some_and(Tool::reads_headers));
    // For a link, the compiling was done earlier, and perhaps by another command.
    let compiles = |arguments: &[Text]| arguments.iter().any(is_source);
    let earlier = || {
        Invocation::of(
            side,
            side.evidence.processes().iter().rfind(|process| is_driver(process) && compiles(&process.arguments))?,
        )
    };
    let above = Invocation::driver_above(side).filter(|driver| compiler.is_some() || compiles(&driver.arguments));
    let driver = above
        .or_else(earlier)
        .or_else(|| Invocation::driver_above(side))
        .map_or_else(|| Invocation::presumed(side), Ok)?;
    let is_cpp = compiler.is_some_and(|process| process.name() == "cc1plus") || driver.is_cpp();
    let order = order::includes(&driver, is_cpp);
    let search = Search {
        side,
        names: &question.names,
        real_order: order.iter().map(|dir| side.real(&dir.path)).collect(),
        order: &order,
    };

    let seen = compiler
        .map(|process| &process.headers)
        .or(side.evidence.run.as_ref().map(|run| &run.headers))
        .filter(|read| !read.is_empty());
    let read: Vec<Text> = seen.map_or_else(
        || search.presumably_read(&driver.arguments),
        |read| read.iter().filter(|path| side.root.is_file(path)).map(|path| side.real(path)).collect(),
    );
    let mut found = Headers { compiler: driver.program.clone(), traced: seen.is_some(), ..Headers::default() };
    let mut done = HashSet::new();
    for file in read.iter().filter(|file| done.insert(*file)) {
        let has = declared(&side.text(file), &question.names);
        found.declared.extend(has.iter().cloned());
        let contest = search.contest(file, has);
        let matters =
            question.include.contains(&contest.name) || contest.copies.iter().any(|copy| !copy.has.is_empty());
        if matters && found.headers.len() < MOST_CONTESTS {
            found.headers.push(contest);
        }
    }
    found.declared.sort();
    found.declared.dedup();
    Ok(Headers { order, ..found })
}

fn is_source(word: &Text) -> bool {
    [".c", ".cc", ".cpp", ".cxx", ".cu"].iter().any(|end| word.name().ends_with(end))
}

struct Search<'a> {
    side: &'a Side<'a>,
    names: &'a [String],
    order: &'a [SearchDirectory],
    real_order: Vec<Text>,
}

impl Search<'_> {
    /// `file` was read, and declares `has`.
    fn contest(&self, file: &Text, has: Vec<String>) -> Contest {
        // A file can be below two directories, as /usr/include/x86_64-linux-gnu is. The deeper one is how it is named.
        let below = self.real_order.iter().enumerate().filter(|(_, directory)| file.is_under(directory));
        let Some((index, directory)) = below.max_by_key(|(_, directory)| directory.bytes().len()) else {
            let directory = SearchDirectory { path: file.dir(), origin: Origin::NotSearched };
            return Contest { name: file.name().into(), copies: vec![Contender::new(file.clone(), directory, has)] };
        };
        let name = Text::new(file.path().strip_prefix(directory).unwrap_or(file.path()));
        let mut copies = vec![Contender::new(self.order[index].path.join(&name), self.order[index].clone(), has)];
        for directory in &self.order[index + 1..] {
            let path = directory.path.join(&name);
            if self.side.root.is_file(&path) && self.side.real(&path) != *file {
                let texts =
                    with_its_parts(self.side, &directory.path, &name).into_iter().map(|part| self.side.text(part));
                let has = texts.flat_map(|text| declared(&text, self.names)).collect();
                copies.push(Contender::new(path, directory.clone(), has));
            }
        }
        Contest { name: name.to_string(), copies }
    }

    /// Without a trace: what the files named in the errors and on the command line include.
    fn presumably_read(&self, arguments: &[Text]) -> Vec<Text> {
        let sources =
            self.side.evidence.output.symptoms.iter().filter_map(|symptom| symptom.field(field::FILE)).take(8);
        let typed =
            self.side.evidence.run.iter().flat_map(|run| &run.command).chain(arguments).filter(|word| is_source(word));
        let files = sources.map(Text::from).chain(typed.cloned());
        let names = files
            .flat_map(|file| included(&self.side.text(self.side.absolute(&file))))
            .map(|(name, _)| Text::new(name));
        let winner = |name: Text| {
            Some(with_its_parts(
                self.side,
                self.real_order.iter().find(|dir| self.side.root.is_file(dir.join(&name)))?,
                &name,
            ))
        };
        names.filter_map(winner).flatten().collect()
    }
}

/// A header and what it includes of its own library, since releases move declarations between those.
pub fn with_its_parts(side: &Side, directory: &Text, name: &Text) -> Vec<Text> {
    let family = |name: &str| name.split(['/', '.', '_']).next().unwrap_or_default().to_owned();
    let mut parts = vec![directory.join(name)];
    let mut next = 0;
    while let Some(part) = parts.get(next).cloned().filter(|_| next < MOST_FOLLOWED) {
        for (other, quoted) in included(&side.text(&part)) {
            let beside = Some(part.dir().join(&other).tidy()).filter(|path| quoted && side.root.is_file(path));
            let in_family = Some(directory.join(&other)).filter(|_| quoted || family(&other) == family(&name.lossy()));
            parts.extend(beside.or(in_family).filter(|path| !parts.contains(path)));
        }
        next += 1;
    }
    parts
}
