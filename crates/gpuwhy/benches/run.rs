//! What `gpuwhy run` costs: wall time as a ratio to the bare command, and gpuwhy's own memory.
//!
//! `ONLY=gcc` chooses workloads by their names, and a number as an argument sets the rounds. `TORCH_PYTHON` names an
//! interpreter that has PyTorch, and adds its row.
//!
//! Each round runs every variant once, in rotating order, and the figure is the median of the rounds' ratios.

#[path = "../tests/support/mod.rs"]
mod support;

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use support::Sandbox;

const VARIANTS: [(&str, &str); 5] = [
    ("native", ""),
    ("plain", "gpuwhy run --observe plain --"),
    ("events", "gpuwhy run --observe events --"),
    ("calls", "gpuwhy run --"),
    // The commonest of the calls that gpuwhy watches. strace cannot filter on their arguments.
    (
        "strace",
        "strace -f --seccomp-bpf -o /dev/null -e trace=open,openat,openat2,creat,mkdir,mkdirat,link,linkat,execve,execveat,\
      access,faccessat,faccessat2,mmap,mprotect,ftruncate,fallocate,statfs,shmget,semget,msgget,close,close_range,dup2,dup3,\
      socket,socketpair,pipe,pipe2,eventfd2,epoll_create,epoll_create1,memfd_create,ptrace",
    ),
];

const IMPORTS: &str = "import argparse, asyncio, ctypes, dataclasses, decimal, email.parser, http.client, json, logging, \
                       multiprocessing, pathlib, sqlite3, ssl, subprocess, tarfile, typing, unittest, xml.dom.minidom";

/// As a data loader does: 19,200 files of 12 kB, each opened, inflated and turned into numbers.
const WORKERS: &str = "import array, glob, multiprocessing, zlib
def decode(name):
    with open(name, 'rb') as file: return sum(array.array('B', zlib.decompress(file.read())))
with multiprocessing.Pool(32) as pool: pool.map(decode, glob.glob('samples/*') * 48, 50)";
const SAMPLES: &str = "mkdir samples; /usr/bin/python3 -c \"import random, zlib
for n in range(400): open(f'samples/{n}', 'wb').write(zlib.compress(bytes(random.choices(range(16), k=20000))))\"";

/// Two workers and small batches, so that handing tensors over is most of the work.
const LOADER: &str = "import torch
torch.set_num_threads(1)
data = torch.utils.data.TensorDataset(torch.randn(8000, 64), torch.randint(10, (8000,)))
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for inputs, labels in torch.utils.data.DataLoader(data, batch_size=8, shuffle=True, num_workers=2):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(inputs), labels).backward()
    optimizer.step()";

const COUNT_WORDS: &str = "#include <iostream>\n#include <map>\n#include <string>
    int main() { std::map<std::string, int> n; for (std::string w; std::cin >> w;) n[w]++; std::cout << n.size(); }";

fn main() {
    let rounds: usize = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(41);
    let sandbox = Sandbox::new();
    let lab = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab");
    sandbox.ok(&format!(
        ". {lab}/blocks.bash; build_scale; write_verbs_program; mkdir vendors; cp /etc/OpenCL/vendors/pocl.icd vendors"
    ));
    sandbox.ok(SAMPLES);
    sandbox.write("loader.py", LOADER);
    let torch = std::env::var("TORCH_PYTHON").ok().map(|python| format!("{python} loader.py"));
    sandbox.write("workers.py", WORKERS).write("imports.py", IMPORTS).write("count.cc", COUNT_WORDS).cc(
        "loop",
        "-O2 -Wno-unused-result",
        r#"int main(void) {
        int fd = open("/dev/zero", O_RDWR), n; char byte;
        for (int i = 0; i < 500000; i++) { read(fd, &byte, 1); write(fd, &byte, 1); ioctl(fd, FIONREAD, &n); }
    }"#,
    );

    println!("wall time over native, median of {rounds} paired rounds");
    println!("{:24}{}", "", String::from_iter(VARIANTS.map(|(name, _)| format!("{name:>10}"))));
    for (name, workload) in [
        ("PoCL kernel build", "./scale"),
        ("Python imports", "/usr/bin/python3 imports.py"),
        ("gcc, five lines of C", "gcc -O2 md.c -o md -libverbs"),
        ("gcc, C++ with the STL", "g++ -O2 -c count.cc"),
        ("read, write and ioctl", "./loop"),
        ("32 workers, small files", "/usr/bin/python3 workers.py"),
    ]
    .into_iter()
    .chain(torch.as_deref().map(|line| ("PyTorch DataLoader loop", line)))
    {
        if std::env::var("ONLY").is_ok_and(|only| !name.contains(&only)) {
            continue;
        }
        let mut times = vec![[0.0; VARIANTS.len()]; rounds + 1];
        for (round, times) in times.iter_mut().enumerate() {
            for index in (0..VARIANTS.len()).map(|index| (index + round) % VARIANTS.len()) {
                let (mut command, start) =
                    (command(&sandbox, &format!("{} {workload}", VARIANTS[index].1)), Instant::now());
                assert!(command.status().unwrap().success(), "{command:?}");
                times[index] = start.elapsed().as_secs_f64();
            }
        }
        // The first round only warms the caches.
        let median = |value: &dyn Fn(&[f64; VARIANTS.len()]) -> f64| {
            let mut values: Vec<f64> = times[1..].iter().map(value).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        let ratios = (1..VARIANTS.len()).map(|index| format!("{:>10.3}", median(&|round| round[index] / round[0])));
        println!("{name:24}{:>7.0} ms{}", median(&|round| round[0]) * 1000.0, String::from_iter(ratios));
    }

    if std::env::var("ONLY").is_ok_and(|only| only != "memory") {
        return;
    }
    println!("\npeak resident memory, summed over gpuwhy's own processes");
    let output = |size: &str| format!("yes 'step 17: loss 0.31, error rate 0.02' | head -c {size}; exit 1");
    let opens = |count: u32| {
        format!("exec /usr/bin/python3 -c \"for n in range({count}): open(f'/dev/null').close()\nexit(1)\"")
    };
    for (name, script) in [
        ("100 MB of output", output("100MB")),
        ("10 GB of output", output("10GB")),
        ("10,000 opens", opens(10_000)),
        ("1,000,000 opens", opens(1_000_000)),
        ("10,000 failing children", "for i in $(seq 10000); do /bin/false; done; exit 1".into()),
        ("a failure after OpenCL", "./scale; exit 1".into()),
    ] {
        sandbox.write("script", &script);
        println!("{name:24}{:>7.1} MB", peak_memory(command(&sandbox, "gpuwhy run -- sh script")));
    }
}

fn command(sandbox: &Sandbox, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = sandbox.command(words.next().unwrap());
    command.args(words).env("POCL_KERNEL_CACHE", "0").env("OCL_ICD_VENDORS", sandbox.path("vendors"));
    command.stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// Each process's high-water mark, sampled. Shared pages count in each, so the sum errs upwards.
fn peak_memory(mut command: Command) -> f64 {
    let mut front = command.spawn().unwrap();
    let (pid, mut peak) = (front.id().to_string(), 0u64);
    while front.try_wait().unwrap().is_none() {
        let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
        let ours = |other: &&str| fs::read_link(format!("/proc/{other}/exe")).is_ok_and(|exe| exe.ends_with("gpuwhy"));
        let mark = |other: &str| {
            let status = fs::read_to_string(format!("/proc/{other}/status")).ok()?;
            status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?.parse::<u64>().ok()
        };
        peak = peak.max(children.split_whitespace().chain([&*pid]).filter(ours).filter_map(mark).sum());
        std::thread::sleep(Duration::from_millis(1));
    }
    peak as f64 * 1024.0 / 1e6
}
