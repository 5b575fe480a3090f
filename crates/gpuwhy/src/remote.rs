//! Runs gpuwhy on other nodes, through the tools that a cluster already has.
//!
//! Each node gets a process of its own. One busy or drained node would queue or abort a whole `srun` step, and one
//! hung node would hold up the output of the rest.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gpuwhy_model::{Evidence, NodeState, Text};
use gpuwhy_trace::Tree;

use crate::cli::Via;

const LARGEST: u64 = 64 << 20;

pub struct Remote {
    pub via: Via,
    pub arguments: Vec<OsString>,
    /// The step runs in this job, which has the nodes already.
    pub job: Option<String>,
    pub timeout: Duration,
    pub fanout: usize,
}

pub type Reply = Result<Evidence, (NodeState, String)>;

impl Remote {
    /// `words` gives the command for a node, which must print evidence. Replies are handed over as they come.
    pub fn ask(
        &self,
        nodes: &[String],
        words: &(dyn Fn(&str) -> Vec<Text> + Sync),
        mut take: impl FnMut(&str, Reply),
    ) -> Result<()> {
        let tool = ["srun", "clush", "pdsh", "ssh"][self.via as usize];
        ensure!(
            gpuwhy_host::find_program(&tool.into()).is_some(),
            "there is no {tool} on PATH; choose another tool with --via"
        );
        let known = (self.via == Via::Srun && self.job.is_none()).then(gpuwhy_host::slurm::nodes).flatten();
        let one = |node: &str| {
            let listed = known
                .as_ref()
                .map(|known| known.get(node).ok_or((NodeState::Dead, "Slurm has no such node".to_owned())))
                .transpose()?;
            match listed.and_then(|(state, _)| Some((unavailable(state)?, format!("Slurm has it as {state}")))) {
                Some(refusal) => Err(refusal),
                None => self.run(self.command(tool, node, listed.map(|(_, partition)| &**partition), words(node))),
            }
        };
        let (queue, (sender, replies)) = (Mutex::new(nodes.iter()), mpsc::sync_channel(1));
        thread::scope(|scope| {
            for sender in vec![sender; self.fanout.min(nodes.len())] {
                let next = || queue.lock().ok()?.next();
                let one = &one;
                scope.spawn(move || std::iter::from_fn(next).try_for_each(|node| sender.send((node, one(node))).ok()));
            }
            for (done, (node, reply)) in (1..).zip(replies) {
                take(node, reply);
                show_progress(done, nodes.len());
            }
        });
        crate::reruns::clear_progress();
        Ok(())
    }

    fn command(&self, tool: &str, node: &str, partition: Option<&str>, words: Vec<Text>) -> Command {
        let mut command = Command::new(tool);
        let (half, line) =
            ((self.timeout.as_secs() / 2).max(1), words.iter().map(Text::quoted).collect::<Vec<_>>().join(" "));
        match self.via {
            Via::Srun => {
                command.args([
                    "--nodes=1",
                    "--ntasks=1",
                    "--job-name=gpuwhy",
                    "--mpi=none",
                    "--chdir=/",
                    "--nodelist",
                    node,
                ]);
                command
                    .arg(format!("--immediate={}", half.min(5)))
                    .arg(format!("--time={}", self.timeout.as_secs() / 60 + 1));
                let is_inside = self.job.is_some() || std::env::var_os("SLURM_JOB_ID").is_some();
                command
                    .args(is_inside.then_some("--overlap"))
                    .args(self.job.iter().map(|job| format!("--jobid={job}")));
                command.args(partition.filter(|_| !is_inside).map(|partition| format!("--partition={partition}")));
                command.args(&self.arguments).args(words)
            }
            Via::Clush => command
                .args(["-N", "-S", "--nostdin", "-t", &half.to_string()])
                .args(&self.arguments)
                .args(["-w", node, &line]),
            // It would use rsh otherwise.
            Via::Pdsh => {
                command
                    .args(std::env::var_os("PDSH_RCMD_TYPE").is_none().then_some(["-R", "ssh"]).into_iter().flatten());
                command.args(["-N", "-S"]).args(&self.arguments).args(["-w", node, &line])
            }
            Via::Ssh => command.args(&self.arguments).args([
                "-o",
                "BatchMode=yes",
                "-o",
                &format!("ConnectTimeout={half}"),
                node,
                &line,
            ]),
        };
        command
    }

    fn run(&self, mut command: Command) -> Reply {
        let failed = |error: io::Error| (NodeState::Failed, error.to_string());
        // Files, since a pipe stays open for as long as anything that the tool left behind.
        let file = || {
            rustix::fs::memfd_create("reply", rustix::fs::MemfdFlags::CLOEXEC)
                .map(std::fs::File::from)
                .map_err(io::Error::from)
        };
        let (output, errors) = (file().map_err(failed)?, file().map_err(failed)?);
        let mut start = || command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(errors.try_clone()?).spawn();
        let (mut child, started) = (start().map_err(failed)?, Instant::now());
        let status = loop {
            let is_flooding =
                [&output, &errors].iter().any(|file| file.metadata().is_ok_and(|file| file.len() > LARGEST));
            match child.try_wait().map_err(failed)? {
                Some(status) => break status,
                None if started.elapsed() < self.timeout && !is_flooding => thread::sleep(Duration::from_millis(10)),
                None => {
                    Tree::of(child.id() as i32).end(Duration::from_secs(2));
                    let _ = child.wait();
                    let slow = (NodeState::Slow, format!("no answer within {:.0?}", self.timeout));
                    return Err(if is_flooding {
                        (NodeState::Garbled, "it wrote more than 64 MiB".into())
                    } else {
                        slow
                    });
                }
            }
        };
        let [output, errors] = [output, errors].map(|mut file| {
            let mut bytes = Vec::new();
            let _ = file.rewind().and_then(|()| file.take(LARGEST).read_to_end(&mut bytes));
            bytes
        });
        match evidence_in(&output) {
            Some(parsed) => parsed.map_err(|error| (NodeState::Garbled, error.to_string())),
            None if status.success() => Err((NodeState::Garbled, "its output holds no snapshot".into())),
            None => Err(refusal(&String::from_utf8_lossy(&errors), status.code())),
        }
    }
}

/// Login scripts print things before and after it.
fn evidence_in(output: &[u8]) -> Option<Result<Evidence, gpuwhy_model::FormatError>> {
    let key = output.windows(9).position(|window| window == b"\"schema\":")?;
    let json = &output[output[..key].iter().rposition(|byte| *byte == b'{')?..];
    let mut values = serde_json::Deserializer::from_slice(json).into_iter::<serde::de::IgnoredAny>();
    let end = if values.next()?.is_ok() { values.byte_offset() } else { json.len() };
    Some(Evidence::from_json(&json[..end]))
}

/// From `sinfo`'s word for a node. A star means that it does not respond.
fn unavailable(state: &str) -> Option<NodeState> {
    let is = |starts: &[&str]| starts.iter().any(|start| state.starts_with(start));
    if is(&["drain", "maint", "fail", "inval", "reboot"]) {
        Some(NodeState::Drained)
    } else if is(&["down", "unk", "future"]) || state.ends_with(['*', '~', '%']) {
        Some(NodeState::Dead)
    } else {
        None
    }
}

fn refusal(errors: &str, status: Option<i32>) -> (NodeState, String) {
    let says = |parts: &[&str]| errors.lines().find(|line| parts.iter().any(|part| line.contains(part)));
    let dead = [
        "Connection refused",
        "timed out",
        "No route to host",
        "Could not resolve",
        "Connection reset",
        "Connection closed",
    ];
    let busy =
        ["nodes are busy", "Immediate execution impossible", "Unable to allocate resources: Resource temporarily"];
    let first = errors.lines().find(|line| !line.trim().is_empty() && !line.starts_with("Warning"));
    let (state, line) = match (says(&["not available"]), says(&busy), says(&dead)) {
        (Some(line), ..) => (NodeState::Drained, Some(line)),
        (_, Some(line), _) => (NodeState::Busy, Some(line)),
        (.., Some(line)) => (NodeState::Dead, Some(line)),
        _ => (NodeState::Failed, first),
    };
    (
        state,
        line.map_or_else(|| format!("status {}", status.unwrap_or(-1)), |line| line.trim().chars().take(200).collect()),
    )
}

fn show_progress(done: usize, all: usize) {
    if io::stderr().is_terminal() {
        let _ = write!(io::stderr(), "\r[{:<24}] {done} of {all}", "#".repeat(done * 24 / all));
    }
}
