//! What can be told of a command before it runs.

use std::env;
use std::os::unix::fs::MetadataExt;

use gpuwhy_loader::Root;
use gpuwhy_loader::elf::Elf;
use gpuwhy_model::Text;

const TRACERS: [&str; 14] = [
    "gdb",
    "cuda-gdb",
    "rocgdb",
    "gdbserver",
    "lldb",
    "strace",
    "ltrace",
    "rr",
    "proot",
    "py-spy",
    "austin",
    "austinp",
    "rbspy",
    "eu-stack",
];

/// The real path of the file that a command's name stands for: the first executable one, else the first.
pub fn find_program(name: &Text) -> Option<Text> {
    let (root, cwd) = (Root::default(), Text::new(env::current_dir().unwrap_or_default()));
    let path = env::var_os("PATH").map_or_else(|| "/bin:/usr/bin".into(), Text::new);
    let directories: Vec<Text> =
        if name.bytes().contains(&b'/') { vec![Text::default()] } else { path.entries().collect() };
    let files = || directories.iter().map(|dir| cwd.join(dir).join(name)).filter(|file| root.is_file(file));
    let file = files()
        .find(|file| rustix::fs::access(file.path(), rustix::fs::Access::EXEC_OK).is_ok())
        .or_else(|| files().next());
    root.resolve(file?).ok()
}

/// The program that a script's first line names.
pub fn interpreter_of(root: &Root, script: &Text) -> Option<Text> {
    let start = root.read(script, 256).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty()).map(Text::from_bytes)
}

/// Whether executing it gives this user an identity or capabilities, which tracing would take away.
pub fn is_privileged(program: &Text) -> bool {
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    let set_id = Root::default().metadata(program).is_ok_and(|file| {
        (file.mode() & 0o4000 != 0 && file.uid() != user.as_raw())
            || (file.mode() & 0o2010 == 0o2010 && file.gid() != group.as_raw())
    });
    !user.is_root() && (set_id || rustix::fs::getxattr(program.path(), "security.capability", &mut [0u8; 32]).is_ok())
}

/// The debugger or profiler that the program is, or the sanitizer that it has.
pub fn user_of_ptrace(program: &Text) -> Option<&'static str> {
    let name = program.name();
    // lldb-14, gdb.minimal, cuda-gdb-python3.11-tui
    let is_named =
        |tracer: &&str| name.strip_prefix(tracer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.']));
    TRACERS.into_iter().find(is_named).or_else(|| uses_leak_sanitizer(program).then_some("LeakSanitizer"))
}

/// LeakSanitizer stops the program's threads with ptrace when it exits.
fn uses_leak_sanitizer(program: &Text) -> bool {
    let is_runtime = |name: &[u8]| {
        ["libasan.", "liblsan.", "libclang_rt.asan"]
            .iter()
            .any(|known| memchr::memmem::find(name, known.as_bytes()).is_some())
    };
    if env::var_os("LD_PRELOAD").is_some_and(|preload| is_runtime(preload.as_encoded_bytes())) {
        return true;
    }
    // Distributions ship no such build, and this is asked of every program that a job starts.
    if ["/usr/bin", "/usr/sbin", "/usr/lib", "/usr/libexec", "/bin"].iter().any(|dir| program.is_under(dir)) {
        return false;
    }
    let Ok(elf) = Elf::open(&Root::default(), program) else { return false };
    let mut linked_in = false;
    let _ = elf.for_each_export(|export| linked_in |= export.name == b"__lsan_do_leak_check");
    linked_in || elf.needed.iter().any(|name| is_runtime(name.bytes()))
}
