//! The logs that builds write beside their output, and the one part of each that tells why the build stopped.
//!
//! A configuration tries hundreds of programs that fail by design. Only the last can be fatal, and it is taken to be so
//! only where the error speaks of the same thing. EasyBuild and Spack hide a step's whole output, and that is read as
//! any output is.

use std::ops::Range;

use gpuwhy_knowledge::kind;
use gpuwhy_model::{Form, Line, Output, Place, Role};

use crate::{Exit, Scanner, merge};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BuildLog {
    Autoconf,
    CMake,
    CMakeEvents,
    Meson,
    EasyBuild,
    Spack,
}

/// Words that any check and any error may share.
const COMMON: &str = "the for and not with checking whether error configure was are required found find library \
                      libraries header headers could cannot failed following output cmake message missing test usr \
                      modules share cmakelists txt meson build";

impl BuildLog {
    /// Where each lies in a build directory.
    pub const OF_PROBES: [(BuildLog, &str); 4] = [
        (BuildLog::Autoconf, "config.log"),
        (BuildLog::CMakeEvents, "CMakeFiles/CMakeConfigureLog.yaml"),
        (BuildLog::CMake, "CMakeFiles/CMakeError.log"),
        (BuildLog::Meson, "meson-logs/meson-log.txt"),
    ];

    /// For the name of a file that holds the output of a build's steps.
    pub fn of_steps(name: &str) -> Option<BuildLog> {
        if name.starts_with("easybuild-") && name.ends_with(".log") {
            return Some(BuildLog::EasyBuild);
        }
        (name == "spack-build-out.txt").then_some(BuildLog::Spack)
    }

    /// Adds what the log says of the failure to the command's output. Returns whether it said anything.
    /// `text` is its end, which has `skipped` lines before it.
    pub fn add_to(self, output: &mut Output, source: &str, text: &str, skipped: usize) -> bool {
        let lines = Vec::from_iter(text.lines());
        let ending = output.timeline.as_ref().and_then(|timeline| timeline.ending.clone()).unwrap_or_default();
        let error = ending.text();
        let part = match self {
            BuildLog::EasyBuild => last_command(&lines),
            BuildLog::Spack => {
                Some(lines.iter().rposition(|it| it.contains("Executing phase")).unwrap_or(0)..lines.len())
            }
            BuildLog::Autoconf if error.contains("configure: error") => last_check(&lines, output),
            BuildLog::CMake if ending.form == Form::CMake => last_cmake_failure(&lines),
            BuildLog::CMakeEvents if ending.form == Form::CMake => last_cmake_event(&lines),
            BuildLog::Meson if error.contains("ERROR:") => last_meson_check(&lines),
            _ => None,
        };
        let Some(part) = part else { return false };
        let mut scanner = Scanner::starting_at(source, (skipped + part.start + 1) as u64);
        scanner.feed((lines[part.clone()].join("\n") + "\n").as_bytes());
        let found = scanner.finish_after(Exit::Failed);
        if matches!(self, BuildLog::EasyBuild | BuildLog::Spack) {
            *output = merge([found, std::mem::take(output)]);
        } else {
            let check = lines[part].iter().filter(|line| self.names_the_check(line)).copied();
            let is_fatal = output.symptoms.iter().any(|it| kind::COMPILER_TEST_FAILED.matches(it))
                || share_a_word(&Vec::from_iter(check).join(" "), &errors_of(output, &error));
            add_probe(output, found, is_fatal);
        }
        true
    }

    fn names_the_check(self, line: &str) -> bool {
        let marks: &[&str] = match self {
            BuildLog::Autoconf => &[": checking "],
            BuildLog::CMake => &[" failed"],
            BuildLog::CMakeEvents => &["variable: ", "description: ", "(find_package)", "/Find"],
            _ => &["Checking ", "Has header ", "Library ", "Check usable "],
        };
        marks.iter().any(|mark| line.contains(mark))
    }
}

/// A `config.log` that is given in the place of the output. Its error lies in the middle, among hundreds of others.
#[derive(Default)]
pub(crate) struct ConfigLog {
    text: Vec<u8>,
    is_none: bool,
}

impl ConfigLog {
    const HEADING: &[u8] = b"This file contains any messages produced by compilers";
    const LONGEST: usize = 8 << 20;

    pub fn keep(&mut self, bytes: &[u8]) {
        let is_another = self.text.is_empty() && !bytes.starts_with(Self::HEADING);
        self.is_none |= is_another || self.text.len() > Self::LONGEST;
        if !self.is_none {
            self.text.extend(bytes);
        }
    }

    /// What configure printed last, with what the log says of it.
    pub fn failure(&self, source: &str) -> Option<Output> {
        let text = String::from_utf8_lossy(Some(&self.text).filter(|_| !self.is_none)?);
        let (at, message) = text.lines().enumerate().filter_map(|(at, line)| Some((at, error_in(line)?))).last()?;
        let mut scanner = Scanner::starting_at(source, at as u64 + 1);
        scanner.feed(format!("configure: error: {message}\n").as_bytes());
        let mut output = scanner.finish_after(Exit::Failed);
        BuildLog::Autoconf.add_to(&mut output, source, &text, 0);
        Some(output)
    }
}

/// The message of `configure:2649: error: MESSAGE`.
fn error_in(line: &str) -> Option<String> {
    let (place, message) = line.strip_prefix("configure:")?.split_once(": error: ")?;
    place.parse::<u32>().ok().and_then(|_| Some(crate::clean::clean(message.as_bytes()).pop()?.text))
}

/// configure's first line of error often names only the directory.
fn errors_of(output: &Output, ending: &str) -> String {
    let more = output.tail.iter().map(|line| &*line.text).filter(|text| text.starts_with("configure: error"));
    Vec::from_iter(more.chain([ending])).join("\n")
}

fn add_probe(output: &mut Output, found: Output, is_fatal: bool) {
    let is_new = |line: &Line, output: &Output| output.symptoms.iter().all(|it| it.quoted().text != line.text);
    let known = found.symptoms.iter().find(|it| it.role == Role::Error && !it.soft).map(|it| it.quoted());
    let last = found.timeline.as_ref().and_then(|it| it.ending.as_ref()).filter(|it| it.form == Form::Diagnostic);
    let reason = known.or(last.and_then(|it| it.lines.last())).filter(|line| is_fatal && is_new(line, output)).cloned();
    if let Some(timeline) = &mut output.timeline {
        timeline.context.extend(reason);
    }
    // That a test program does not compile is no bug of the user's.
    for mut symptom in found.symptoms.into_iter().filter(|it| it.role != Role::Bug) {
        (symptom.place, symptom.soft) = if is_fatal { (Place::Ending, symptom.soft) } else { (Place::Before, true) };
        if !output
            .symptoms
            .iter()
            .any(|it| (&it.kind, &it.fields, it.place) == (&symptom.kind, &symptom.fields, symptom.place))
        {
            output.symptoms.push(symptom);
        }
    }
}

/// `-lz` and zlib are one word, and so are the forms of a longer one.
fn share_a_word(check: &str, error: &str) -> bool {
    let words = |text: &str| {
        let text = text.to_lowercase().replace("-l", " lib");
        let all = text.split(|c: char| !c.is_ascii_alphanumeric());
        let telling = all.filter(|word| word.len() > 2 && !COMMON.split_whitespace().any(|it| it == *word));
        let bare = telling.map(|word| word.trim_start_matches("lib").trim_end_matches("lib"));
        let stems = bare.map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()).chars().take(6).collect());
        Vec::from_iter(stems.filter(|stem: &String| !stem.is_empty()))
    };
    let of_the_error = words(error);
    words(check).iter().any(|word| of_the_error.contains(word))
}

fn last_command(lines: &[&str]) -> Option<Range<usize>> {
    let is_entry = |line: &&str| line.starts_with("== 2");
    let is_failure =
        |line: &&str| is_entry(line) && (line.contains("FAILED (exit code") || line.contains("exited with exit code"));
    let start = lines.iter().rposition(is_failure)? + 1;
    Some(start..lines[start..].iter().position(is_entry).map_or(lines.len(), |length| start + length))
}

/// From the last check to its failed program, if this log ends with the error that the output has.
fn last_check(lines: &[&str], output: &Output) -> Option<Range<usize>> {
    let end = lines.iter().rposition(|line| error_in(line).is_some())?;
    let said = error_in(lines[end])?;
    output.tail.iter().find(|line| line.text.contains(said.trim()))?;
    let start = lines[..end].iter().rposition(|line| line.starts_with("configure:") && line.contains(": checking "))?;
    let is_failure = |line: &&str| line.split_once("$? = ").is_some_and(|(_, status)| status != "0");
    Some(start..start + lines[start..end].iter().position(is_failure)?)
}

fn last_cmake_failure(lines: &[&str]) -> Option<Range<usize>> {
    let is_heading = |line: &&str| line.contains("with the following output") || line.ends_with("\" failed.");
    Some(lines.iter().rposition(is_heading)?..lines.len())
}

/// Each run of CMake appends a document of its own.
fn last_cmake_event(lines: &[&str]) -> Option<Range<usize>> {
    let run = lines.iter().rposition(|line| *line == "---").unwrap_or(0);
    let end = lines.iter().rposition(|line| line.trim_start().starts_with("exitCode: ")).filter(|end| *end > run)?;
    let start = lines[..end].iter().rposition(|line| line.trim_start().starts_with("kind: \"try_"))?;
    (lines[end].trim() != "exitCode: 0").then_some(start..end)
}

fn last_meson_check(lines: &[&str]) -> Option<Range<usize>> {
    let end = lines.iter().rposition(|line| line.contains("ERROR: "))?;
    let starts = ["Running compile:", "Sanity testing ", "Detecting linker via"];
    Some(lines[..end].iter().rposition(|line| starts.iter().any(|start| line.starts_with(start)))?..end)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The kinds of error that a log adds to an output, each with whether it counts as the ending.
    fn added(log: BuildLog, printed: &str, text: &str) -> Vec<(String, u64, bool)> {
        let mut scanner = Scanner::new("stderr");
        scanner.feed(printed.as_bytes());
        let mut output = scanner.finish_after(Exit::Failed);
        log.add_to(&mut output, "log", text, 100);
        let errors = output.symptoms.into_iter().filter(|it| it.line.source == "log" && it.role == Role::Error);
        errors.map(|it| (it.kind, it.line.number, it.place == Place::Ending)).collect()
    }

    #[test]
    fn only_the_last_check_counts_and_only_where_the_error_speaks_of_it() {
        let checks = "configure:1: checking for a.h\nconftest.c:1:10: fatal error: a.h: No such file or directory\n\
                      configure:1: $? = 1\nconfigure:2: checking for deflate in -lz\n/usr/bin/ld: cannot find -lz\n\
                      configure:2: $? = 1\n";
        let read = |printed: &str, logged: &str| {
            let log = format!("{checks}configure:3: error: {logged}\n");
            added(BuildLog::Autoconf, &format!("configure: error: {printed}\n"), &log)
        };
        assert_eq!(read("we need zlib", "we need zlib"), [("link-library-not-found".into(), 105, true)]);
        assert_eq!(read("choose a grid", "choose a grid"), [("link-library-not-found".into(), 105, false)]);
        assert_eq!(read("we need zlib", "another run's error"), []);
    }

    #[test]
    fn a_config_log_alone_ends_with_its_last_error() {
        let mut log = ConfigLog::default();
        log.keep(ConfigLog::HEADING);
        log.keep(b"\nconfigure:2: checking for f in -lz\nld: cannot find -lz\nconfigure:2: $? = 1\n");
        assert!(log.failure("log").is_none());
        log.keep(b"configure:3: error: we need zlib\nac_cv_objext=o\nconfigure: exit 1\n");
        let timeline = log.failure("log").unwrap().timeline.unwrap();
        assert_eq!(Vec::from_iter(timeline.quoted().iter().map(|line| line.number)), [3, 5]);
    }

    #[test]
    fn of_cmakes_events_only_the_last_runs_count() {
        let printed = "CMake Error at CMakeLists.txt:4 (message):\n  NUMA is a must\n";
        let run = "---\nevents:\n  -\n    kind: \"try_compile-v1\"\n    buildResult:\n      variable: \"HAVE_NUMA\"\n      \
                   stdout: |\n        /usr/bin/ld: cannot find -lnuma\n      exitCode: 2\n...\n";
        assert_eq!(added(BuildLog::CMakeEvents, printed, run), [("link-library-not-found".into(), 108, true)]);
        assert_eq!(added(BuildLog::CMakeEvents, printed, &format!("{run}---\nevents:\n")), []);
    }

    #[test]
    fn the_last_phase_of_spacks_log_is_the_ending() {
        let log = "==> a: Executing phase: 'configure'\n/usr/bin/ld: cannot find -lx\n==> a: Executing phase: 'build'\n\
                   a.c:1:10: fatal error: zlib.h: No such file or directory\nmake: *** [Makefile:2: a.o] Error 1\n";
        let printed = "==> Error: ProcessError: Command exited with status 2:\n";
        assert_eq!(added(BuildLog::Spack, printed, log), [("header-not-found".into(), 104, true)]);
    }
}
