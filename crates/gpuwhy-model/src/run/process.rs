//! What one process did. The tracer and the strace reader both record through the methods here, which keep it small.

use serde::{Deserialize, Serialize};

use crate::facts::Who;
use crate::{Context, Denial, End, Errno, Filter, Fork, Frame, Shared, Shortage, Space, Text};

const MOST_FAILED_CALLS: usize = 128;
const MOST_INPUTS: usize = 16;
const MOST_LIBRARIES: usize = 2048;
const MOST_MISSES: usize = 64;
const MOST_REFUSALS: usize = 16;
const MOST_STDIO_CHANGES: usize = 48;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Process {
    /// Unique in the run, unlike a pid. The command itself is 0.
    pub id: u32,
    pub parent: Option<u32>,
    pub pid: i32,
    pub program: Text,
    /// With response files expanded, for compilers and linkers.
    pub arguments: Vec<Text>,
    /// `None` if it was still running when the command ended.
    pub end: Option<End>,
    /// Processes with this id or a higher one started after it had ended.
    pub followed_by: Option<u32>,
    /// The last process to fail before this one's program was executed, which can be long after its `fork`.
    pub executed_after: Option<u32>,
    /// How many files it opened or mapped, and objects it made. Events carry the count at their time, which tells how
    /// much the process still did afterwards, whatever the machine's speed.
    pub steps: u64,
    pub failed_calls: Vec<FailedCall>,
    /// Files that were mapped as code since the last `exec`, in order, even if they were unloaded again. At
    /// `plain`, those of its last sample, or else those that its program is linked to.
    pub libraries: Vec<Library>,
    /// Libraries that were looked for and never mapped.
    pub misses: Vec<Miss>,
    /// Headers that it tried to read, if it is a compiler. Those that exist are the ones that it read.
    pub headers: Vec<Text>,
    /// The last files that it tried to open without creating them, other than code and the system's own. The latest is last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Input>,
    /// The same for those that it opened in a way that would have created them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<Input>,
    pub stdio: Vec<StdioChange>,
    pub fault: Option<Fault>,
    /// The step at which it asked how much room `/dev/shm` has, and the answer, if it then created nothing there.
    pub measured_shm: Option<(u64, Space)>,
    /// The file whose code called `exit` or `abort`, if it failed with more than a few libraries loaded.
    pub ended_by: Option<Text>,
    /// The last file that it created, with the step and the room then, if that was in `/dev/shm`.
    pub last_created: Option<(u64, Text, Space)>,
    /// The file that its stderr went to, if it failed.
    pub error_log: Option<Text>,
    pub context: Option<Context>,
    /// Files mapped as code when it ended; `None` if that was not seen.
    pub mapped_at_end: Option<Vec<Text>>,
    pub shortages: Vec<Shortage>,
    /// The step at which it was last seen with all the descriptors in use that its limit allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filled_descriptors: Option<u64>,
    pub shared: Option<Shared>,
    /// Limits that it or its ancestors in the command set, each with the program that did.
    pub limits_set_by: Vec<(String, Text)>,
    /// The most bytes of data that it was seen to have, if those are limited.
    pub peak_data: Option<u64>,
    pub filters: Vec<Filter>,
    pub denials: Vec<Denial>,
    /// The program in the command that sent it SIGKILL.
    pub killed_by: Option<Text>,
    pub forked: Option<Fork>,
    /// Where it crashed, innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FailedCall {
    pub step: u64,
    /// The system call, such as `mmap2`.
    pub call: String,
    pub action: Action,
    pub errno: Errno,
    /// Absolute, and for refusals and lack of room also free of links.
    pub path: Option<Text>,
    /// The bytes, or for `semget` the semaphores, that it asked for.
    pub size: Option<u64>,
    /// The System V key.
    pub key: Option<i32>,
    /// The state of the file system at that moment, where it was out of room.
    pub space: Option<Space>,
}

/// What a call set out to do, whatever its name and architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Read,
    Write,
    Create,
    Grow,
    Execute,
    TestExecute,
    MapCode,
    GetSegment,
    GetSemaphores,
    GetQueue,
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Library {
    pub step: u64,
    /// The path as it was opened.
    pub path: Text,
    /// The same without links.
    pub file: Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Input {
    pub step: u64,
    pub path: Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Miss {
    /// Of the last attempt.
    pub step: u64,
    /// The last path that was tried.
    pub path: Text,
    /// One attempt is a path that the program spelled out; more are the loader's search.
    pub attempts: u32,
}

/// Something that happened to descriptor 0, 1 or 2.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct StdioChange {
    pub step: u64,
    pub descriptor: u8,
    pub change: Transition,
    /// The program that did it; `None` if the descriptor was already closed when the command started.
    pub program: Option<Text>,
    pub caller: Option<Caller>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Transition {
    Closed,
    /// It was free, and became a new handle.
    Taken(Handle),
    /// The handle that had taken it was closed or overwritten.
    Released,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Handle {
    /// As `/proc/PID/fd` shows it: a path, `socket:[7]`, `anon_inode:[eventfd]`.
    pub target: Text,
    pub writable: bool,
    pub close_on_exec: bool,
}

/// The code that made a call, looking through the C library.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Caller {
    pub object: Text,
    /// The C library's function that it called, such as `fclose`.
    pub via: Option<String>,
}

/// A signal that the process brought on itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Fault {
    pub step: u64,
    pub signal: i32,
    pub address: u64,
    /// The file that was mapped at that address, and the length of that mapping.
    pub touched: Option<(Text, u64)>,
    /// The file whose code was running.
    pub running: Option<Text>,
    /// The state of the touched file's file system, for SIGBUS.
    pub space: Option<Space>,
    /// The bytes of the instruction and those after it, for SIGILL.
    #[serde(default)]
    pub code: Vec<u8>,
    /// The address lies by the stack pointer, as it does when the stack has reached its limit.
    #[serde(default)]
    pub is_by_the_stack: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overflow: Option<Overflow>,
}

/// A thread's stack, whose end a fault lay beyond.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Overflow {
    /// The file whose code started the thread; `None` for the main thread.
    pub started_by: Option<Text>,
    pub size: u64,
    /// From its top to the stack pointer. The thread needs at least that much.
    pub needed: u64,
    /// How often one return address recurs across its deeper half. It is 0 where large frames fill that.
    pub recursion: u64,
    /// The stack pointer lies in other memory, and nothing ties it to this stack. It may be a coroutine's.
    pub is_doubtful: bool,
}

impl Process {
    pub fn who(&self) -> Who {
        Who::Process(self.id)
    }

    pub fn failed(&self) -> bool {
        self.end.is_some_and(End::is_failure)
    }

    /// What people call it.
    pub fn name(&self) -> String {
        match self.program.is_empty() {
            true => "the program".to_owned(),
            false => Text::new(self.program.path().file_name().unwrap_or_default()).to_string(),
        }
    }

    /// Every file that was mapped as code at some time.
    pub fn code(&self) -> impl Iterator<Item = &Text> {
        self.libraries.iter().map(|library| &library.file).chain(self.mapped_at_end.iter().flatten())
    }

    /// `/proc` gives the files of a process in a `chroot` by their paths outside it.
    pub fn strip_root(&mut self, root: &std::path::Path) {
        let files = self.libraries.iter_mut().flat_map(|library| [&mut library.path, &mut library.file]);
        let others = [&mut self.program].into_iter().chain(self.context.as_mut().map(|context| &mut context.cwd));
        let of_calls = self.failed_calls.iter_mut().filter_map(|call| call.path.as_mut());
        let files = files.chain(self.inputs.iter_mut().chain(&mut self.outputs).map(|input| &mut input.path));
        for path in files.chain(others).chain(of_calls).chain(self.mapped_at_end.iter_mut().flatten()) {
            if let Ok(inside) = path.path().strip_prefix(root) {
                *path = Text::from("/").join(inside);
            }
        }
    }

    pub fn record_exec(&mut self, program: Text) {
        self.program = program;
        self.libraries.clear();
        self.misses.clear();
        self.headers.clear();
        self.inputs.clear();
        self.outputs.clear();
        self.stdio.clear();
        self.measured_shm = None;
        self.last_created = None;
        self.fault = None;
        self.context = None;
        self.shortages.clear();
        self.filled_descriptors = None;
        self.denials.clear();
        self.peak_data = None;
        self.forked = None;
    }

    /// Records a failed call, unless it is one of the probes that healthy programs make by the hundred.
    pub fn record_failure(&mut self, call: FailedCall) {
        let probe = matches!(call.action, Action::Read | Action::Execute | Action::TestExecute | Action::Other);
        if probe && [Errno::ENOENT, Errno::ENOTDIR].contains(&call.errno) {
            if let Some(path) = call.path.filter(|path| call.action == Action::Read && is_library_name(&path.name())) {
                self.record_miss(path);
            }
            return;
        }
        self.failed_calls.retain(|old| (&old.call, old.errno, &old.path) != (&call.call, call.errno, &call.path));
        push_keeping_ends(&mut self.failed_calls, call, MOST_FAILED_CALLS);
    }

    pub fn record_library(&mut self, path: Text, file: Text) {
        self.misses.retain(|miss| miss.path.name() != path.name());
        self.libraries.retain(|library| library.file != file);
        push_keeping_ends(&mut self.libraries, Library { step: self.steps, path, file }, MOST_LIBRARIES);
    }

    /// For a path that [`may_be_input`] accepts, made absolute.
    pub fn record_input(&mut self, path: Text) {
        push_latest(&mut self.inputs, Input { step: self.steps, path });
    }

    pub fn record_output(&mut self, path: Text) {
        push_latest(&mut self.outputs, Input { step: self.steps, path });
    }

    pub fn record_stdio(&mut self, change: StdioChange) {
        push_keeping_ends(&mut self.stdio, change, MOST_STDIO_CHANGES);
    }

    pub fn record_shortage(&mut self, shortage: Shortage) {
        self.shortages
            .retain(|old| (&old.call, old.errno, old.asked) != (&shortage.call, shortage.errno, shortage.asked));
        push_keeping_ends(&mut self.shortages, shortage, MOST_REFUSALS);
    }

    pub fn record_denial(&mut self, denial: Denial) {
        self.denials.retain(|old| old.call != denial.call);
        push_keeping_ends(&mut self.denials, denial, MOST_REFUSALS);
    }

    fn record_miss(&mut self, path: Text) {
        let earlier = self.misses.iter().position(|miss| miss.path.name() == path.name());
        let attempts = earlier.map_or(0, |index| self.misses.remove(index).attempts).saturating_add(1);
        push_keeping_ends(&mut self.misses, Miss { step: self.steps, path, attempts }, MOST_MISSES);
    }
}

pub fn is_shell(program: &str) -> bool {
    ["sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh"].contains(&program)
}

fn push_latest(files: &mut Vec<Input>, file: Input) {
    files.retain(|other| other.path != file.path);
    if files.len() == MOST_INPUTS {
        files.remove(0);
    }
    files.push(file);
}

/// Whether a file name is a shared library's: `x.so` or `x.so.1.2`.
pub fn is_library_name(name: &str) -> bool {
    name.rsplit_once(".so").is_some_and(|(stem, version)| {
        let numbered = version.strip_prefix('.').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        !stem.is_empty() && (version.is_empty() || numbered)
    })
}

/// Whether a file that is read may be a job's data. Imports and tracebacks read code by the thousand, and would push
/// the data out of a short list.
pub fn may_be_input(path: &Text) -> bool {
    const SYSTEM: [&str; 8] = ["/proc/", "/sys/", "/dev/", "/etc/", "/run/", "/lib/", "/usr/lib/", "/usr/share/"];
    const CODE: [&str; 9] = [".py", ".pyc", ".pyx", ".pxi", ".sh", ".h", ".mo", "pyvenv.cfg", "._pth"];
    let (text, name) = (path.lossy(), path.name());
    let is_system = SYSTEM.iter().any(|start| text.starts_with(start)) && !text.starts_with("/dev/shm/");
    // Python looks for the source of `<string>` and `<stdin>` too.
    let is_code = CODE.iter().any(|end| name.ends_with(end)) || name.starts_with('<') || is_library_name(&name);
    let is_setting = name.starts_with('.') || text.contains("/.config/") || text.contains("-info/");
    !name.is_empty() && !is_system && !is_code && !is_setting
}

/// Whether it is a device that nobody would choose for a standard stream, such as a GPU's.
pub fn is_special_device(path: &Text) -> bool {
    let usual = ["null", "zero", "full", "tty", "pts/", "console", "random", "urandom", "shm/", "std", "fd/"];
    path.lossy().strip_prefix("/dev/").is_some_and(|name| !usual.iter().any(|start| name.starts_with(start)))
}

/// Appends to a bounded list, and returns what had to go. The middle goes: causes come first and failures last.
pub fn push_keeping_ends<T>(list: &mut Vec<T>, item: T, most: usize) -> Option<T> {
    list.push(item);
    (list.len() > most).then(|| list.remove(most / 4))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed(path: &str, errno: Errno) -> FailedCall {
        let (call, path) = ("openat".into(), Some(path.into()));
        FailedCall { step: 0, call, action: Action::Read, errno, path, size: None, key: None, space: None }
    }

    #[test]
    fn a_search_that_ends_in_a_mapping_is_no_miss() {
        let mut process = Process::default();
        for path in ["/a/libx.so.1", "/a/liby.so", "/b/liby.so", "/etc/ld.so.preload", "/a/x.py"] {
            process.record_failure(failed(path, Errno::ENOENT));
        }
        process.record_library("/b/libx.so.1".into(), "/b/libx.so.1.2".into());
        assert_eq!(process.misses, [Miss { step: 0, path: "/b/liby.so".into(), attempts: 2 }]);
        assert_eq!(process.failed_calls, []);
    }

    #[test]
    fn keeps_the_last_inputs_and_no_code() {
        let mut process = Process::default();
        let data = (0..100).map(|n| format!("/data/{n}.npy"));
        let later = ["/data/90.npy", "/a/train.py", "/a/<string>", "/etc/hosts", "/a/libx.so.1"].map(String::from);
        data.chain(later).map(Text::new).filter(may_be_input).for_each(|path| process.record_input(path));
        assert_eq!(process.inputs.len(), MOST_INPUTS);
        assert!(process.inputs[0].path == "/data/84.npy" && process.inputs[MOST_INPUTS - 1].path == "/data/90.npy");
    }

    #[test]
    fn keeps_the_first_and_last_of_many_failures() {
        let mut process = Process::default();
        (0..1000).for_each(|n| process.record_failure(failed(&format!("/{n}"), Errno::EACCES)));
        let paths: Vec<String> = process.failed_calls.iter().flat_map(|call| &call.path).map(Text::to_string).collect();
        assert_eq!((paths.len(), &*paths[0], &*paths[127]), (MOST_FAILED_CALLS, "/0", "/999"));
    }
}
