//! Stacks as py-spy, faulthandler, gdb and their like print them: innermost frame first, thread by thread.
//!
//! Only py-spy says where one process ends and the next begins. The others print the main thread last.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use gpuwhy_model::{Dumps, Frame, Line, ProcessStacks, Speaker, Stacks, ThreadStacks};
use regex::bytes::Regex;

use super::{number, part, rank_named_in};
use crate::clean::Cleaned;
use crate::lines::excerpt;
use crate::pattern;

const MOST_FRAMES: usize = 128;
const MOST_THREADS: usize = 256;
const MOST_THREADS_KEPT: usize = 12;
/// py-spy cuts the directory of packages off a path, so these would pass for the user's own files.
const INSTALLED: &str = "torch/ deepspeed/ accelerate/ transformers/ lightning/ pytorch_lightning/ megatron/core/ ray/ jax/ \
                         distributed_c10d.py c10d_logger.py";
const STANDARD: &str =
    "multiprocessing/ asyncio/ concurrent/ threading.py runpy.py queue.py selectors.py socket.py subprocess.py";

#[derive(Default)]
pub struct Reader {
    /// Ranks print into each other's dumps.
    speakers: BTreeMap<Speaker, Dump>,
    /// The places of the processes that have a name, which a later dump adds to.
    named: BTreeMap<Speaker, usize>,
}

#[derive(Default)]
struct Dump {
    owner: Speaker,
    line: Option<Line>,
    threads: Vec<Vec<Frame>>,
    /// The thread to put first.
    main: Option<usize>,
    has_crashed: bool,
    /// What the lines before the next dump said.
    next_rank: Option<u32>,
    next_has_crashed: bool,
}

impl Reader {
    pub fn read(&mut self, line: &Cleaned, quote: &dyn Fn() -> Line, stacks: &mut Stacks) {
        static PROCESS: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^(?:Process (\d+): |PID (\d+) - process|Attaching to process (\d+))"));
        static THREAD: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"^(?:Thread \w+ \((?:idle|active)|(?:Current t|T)hread 0x.*call first\):|Stack \(most recent call first|TID \d+:|Thread (\d+) \(.*?(?:LWP|process) (\d+))",
            )
        });
        static CRASH: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"^Fatal Python error: |received signal SIG(?:SEGV|BUS|FPE|ILL|ABRT)|^Error termination\. Backtrace",
            )
        });
        if self.speakers.len() >= Dumps::MOST || stacks.processes.len() >= Dumps::MOST {
            return;
        }
        let (text, bytes) = (&*line.text, line.text.as_bytes());
        let mut dump = self.speakers.remove(&line.speaker).unwrap_or_default();
        let has_its_main =
            dump.main.is_some() && !dump.has_crashed || dump.threads.last().is_some_and(|it| is_main(it));
        let begin = |reader: &mut Reader, dump: &mut Dump, stacks: &mut Stacks| {
            let owner = Speaker { rank: line.speaker.rank.or(dump.next_rank), ..line.speaker.clone() };
            let next = Dump { owner, line: Some(quote()), has_crashed: dump.next_has_crashed, ..Dump::default() };
            reader.close(std::mem::replace(dump, next), stacks);
        };
        if let Some(found) = PROCESS.captures(bytes) {
            begin(self, &mut dump, stacks);
            dump.owner.pid = (1..=3).find_map(|group| number(&found, group));
        } else if let Some(found) = THREAD.captures(bytes) {
            let is_first_first = text.contains("(idle") || text.contains("(active") || text.starts_with("TID");
            if dump.line.is_none() || dump.next_has_crashed || (has_its_main && !is_first_first) {
                begin(self, &mut dump, stacks);
            }
            let is_gdbs_first = part(&found, 1) == Some("1");
            if is_gdbs_first {
                dump.owner.pid = number(&found, 2);
            }
            if is_gdbs_first
                || (is_first_first && dump.threads.is_empty())
                || (dump.has_crashed && text.starts_with("Current"))
            {
                dump.main = Some(dump.threads.len());
            }
            dump.threads.extend((dump.threads.len() < MOST_THREADS).then(Vec::new));
        } else if let Some(frame) = native_frame(text) {
            // A bare `bt` has no heading.
            if text.starts_with("#0 ") && dump.threads.last().is_none_or(|thread| !thread.is_empty()) {
                if dump.line.is_none() || !dump.threads.is_empty() {
                    begin(self, &mut dump, stacks);
                }
                dump.threads.push(Vec::new());
            }
            dump.push(frame);
        } else if let Some(frame) = python_frame(text) {
            dump.push(frame);
        } else if let Some(last) = dump.threads.last_mut().and_then(|it| it.last_mut()).filter(|it| it.file.is_empty())
            && (text.starts_with("at ") || text.starts_with("from "))
        {
            locate(last, &format!(" {text}"));
        } else {
            dump.next_has_crashed |= CRASH.is_match(bytes);
            // A heading that someone's script printed, or py-spy's command line.
            dump.next_rank = rank_named_in(text).filter(|_| text.len() < 80).or(dump.next_rank);
        }
        self.speakers.insert(line.speaker.clone(), dump);
    }

    fn close(&mut self, dump: Dump, stacks: &mut Stacks) {
        let Dump { owner, line, mut threads, main, has_crashed, .. } = dump;
        if let Some(main) = main.or(threads.len().checked_sub(1)).filter(|main| *main < threads.len()) {
            threads[..=main].rotate_right(1);
        }
        threads.retain(|thread| !thread.is_empty());
        if threads.is_empty() {
            return;
        }
        threads[1..].sort_by_key(|thread| thread.iter().all(|frame| frame.line.is_none()));
        let thread = |frames: &Vec<Frame>| ThreadStacks {
            samples: vec![frames.iter().map(|frame| stacks.index_of(frame)).collect()],
            steady: frames.len(),
            unchanged: frames.len(),
        };
        let threads = threads.iter().take(MOST_THREADS_KEPT).map(thread).collect();
        let mut process =
            ProcessStacks { owner: owner.clone(), threads, line, dumps: 1, has_crashed, ..Default::default() };
        match self.named.get(&owner).map(|at| &mut stacks.processes[*at]) {
            Some(earlier) => {
                let (now, before) = (&mut process.threads[0], &earlier.threads[0]);
                let pairs = now.samples[0].iter().rev().zip(before.samples[0].iter().rev());
                now.steady = pairs.take_while(|(a, b)| a == b).count();
                now.unchanged = now.steady;
                *earlier = ProcessStacks { dumps: earlier.dumps + 1, ..process };
            }
            None => {
                self.named.extend(owner.rank.or(owner.pid).map(|_| (owner, stacks.processes.len())));
                stacks.processes.push(process);
            }
        }
    }

    pub fn finish(mut self, source: &str, stacks: &mut Stacks) {
        std::mem::take(&mut self.speakers).into_values().for_each(|dump| self.close(dump, stacks));
        if let [only] = &mut stacks.processes[..] {
            only.owner.rank = only.owner.rank.or(rank_named_in(source));
        }
    }
}

impl Dump {
    fn push(&mut self, frame: Frame) {
        self.threads
            .last_mut()
            .filter(|thread| thread.len() < MOST_FRAMES)
            .into_iter()
            .for_each(|it| it.push(frame.clone()));
    }
}

fn is_main(thread: &[Frame]) -> bool {
    thread.last().is_some_and(|frame| ["<module>", "_run_module_as_main"].contains(&&*frame.function))
}

/// faulthandler's `File "a.py", line 3 in f`, and py-spy's `f (a.py:3)` and `f (libc.so.6)`.
fn python_frame(text: &str) -> Option<Frame> {
    static FAULTHANDLER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^File "([^"]+)", line (\d+|\?+) in (\S+)$"#));
    static PY_SPY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^([\w<].*?) \((<[^>]*>|[^\s():]+\.[^\s():]+)(?::(\d+))?\)$"));
    let owned = |found: &_, group| excerpt(part(found, group).unwrap_or_default(), 0);
    if let Some(found) = FAULTHANDLER.captures(text.as_bytes()) {
        return Some(Frame::python(owned(&found, 3), owned(&found, 1), number(&found, 2)));
    }
    let found = PY_SPY.captures(text.as_bytes()).filter(|_| !text.starts_with("Python v"))?;
    // A variable, with `--locals`.
    text.split(' ').next().filter(|word| !word.ends_with(':'))?;
    let (file, line) = (owned(&found, 2), number(&found, 3));
    let is_among = |starts: &str| starts.split_whitespace().any(|start| file.starts_with(start));
    let object = (!file.ends_with(".py") && !file.starts_with('<'))
        .then(|| if line.is_none() { file.clone() } else { String::new() });
    let directory =
        [(INSTALLED, "site-packages/"), (STANDARD, "/lib/python3/")].into_iter().find(|(it, _)| is_among(it));
    let file = format!("{}{file}", directory.map_or("", |(_, directory)| directory));
    Some(Frame { object, ..Frame::python(owned(&found, 1), file, line) })
}

/// gdb's `#1  0x00007f in f (x=1) at a.c:3`.
fn native_frame(text: &str) -> Option<Frame> {
    static FRAME: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^#\d+ +(?:0x[0-9a-f]+ (?:in )?(.*?)(?: \(| at | from |$)|(\S.*?) \()"));
    let found = FRAME.captures(text.as_bytes())?;
    let name = part(&found, 1).or(part(&found, 2))?.split(['@', '(']).next()?.trim_matches(['?', ' ']);
    let mut frame = Frame { function: excerpt(name, 0), object: Some(String::new()), ..Frame::default() };
    locate(&mut frame, text);
    Some(frame)
}

fn locate(frame: &mut Frame, text: &str) {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r" (?:at (\S+):(\d+)|from (\S+))$"));
    let Some(found) = PLACE.captures(text.as_bytes()) else { return };
    frame.file = excerpt(part(&found, 1).or(part(&found, 3)).unwrap_or_default(), 0);
    frame.line = number(&found, 2);
    frame.object = Some(if frame.line.is_some() { String::new() } else { frame.file.clone() });
}
