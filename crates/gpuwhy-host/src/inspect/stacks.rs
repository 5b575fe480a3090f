//! Takes the stacks of a job's processes, each under a deadline, and says which could not be had.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use gpuwhy_model::{Access, Speaker, Stacks, Task, Unchecked, fold_numbers};
use gpuwhy_stacks::{Files, Sampler};

use crate::deadline::within;
use crate::proc;

/// The first process pays for reading the symbols of all.
const DEADLINE: Duration = Duration::from_secs(10);
/// Each process that hangs the reader costs a deadline.
const MOST_HUNG: usize = 2;
/// Each takes a descriptor, of which there are often only 1,024.
const MOST_PROCESSES: usize = 768;

#[derive(Clone)]
pub struct StackOptions {
    pub access: Arc<dyn Access>,
    pub may_stop: bool,
}

pub struct Reader {
    options: StackOptions,
    files: Files,
    samplers: BTreeMap<i32, Result<Sampler, String>>,
    hung: usize,
}

impl Reader {
    pub fn new(options: StackOptions) -> Reader {
        Reader { options, files: Files::default(), samplers: BTreeMap::new(), hung: 0 }
    }

    pub fn sample(&mut self, pids: &[i32]) {
        for (index, &pid) in pids.iter().enumerate() {
            let (earlier, StackOptions { access, may_stop }) = (self.samplers.remove(&pid), self.options.clone());
            let sampler = match earlier.transpose() {
                _ if index >= MOST_PROCESSES => Err(format!("only those of {MOST_PROCESSES} processes are taken")),
                Err(why) => Err(why),
                Ok(earlier) => self.carefully(move |files| {
                    let mut sampler = earlier.map_or_else(|| start(pid, &*access, files), Ok)?;
                    sampler.sample(&*access, may_stop, files);
                    Ok(sampler)
                }),
            };
            self.samplers.insert(pid, sampler);
        }
    }

    /// The owners have no ranks yet.
    pub fn finish(mut self, tasks: &[Task]) -> (Stacks, Vec<Unchecked>) {
        let (mut stacks, mut lacks) = (Stacks::default(), BTreeMap::<String, Vec<u32>>::new());
        for task in tasks {
            let owner = Speaker { rank: None, host: Some(task.host.clone()), pid: Some(task.pid as u32) };
            let Some(sampler) = self.samplers.remove(&task.pid) else { continue };
            let finished = sampler.and_then(|sampler| self.carefully(|files| Ok(sampler.finish(files))));
            let (mut own, lack) = finished.unwrap_or_else(|why| (Stacks::default(), Some(why)));
            own.processes.iter_mut().for_each(|process| process.owner = owner.clone());
            stacks.append(own);
            lack.into_iter().for_each(|why| lacks.entry(why).or_default().extend(owner.pid));
        }
        let unchecked = |(why, pids)| Unchecked { what: format!("the stacks of pid {}", fold_numbers(pids)), why };
        (stacks, lacks.into_iter().map(unchecked).collect())
    }

    /// A fault on a dead mount can lock a process's memory, and its files may be on one.
    fn carefully<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Files) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let mut files = std::mem::take(&mut self.files);
        let limit = if self.hung < MOST_HUNG { DEADLINE } else { Duration::ZERO };
        let result;
        (result, self.files) = within(limit, move || (work(&mut files), files)).inspect_err(|_| self.hung += 1)?;
        result
    }
}

fn start(pid: i32, access: &dyn Access, files: &mut Files) -> Result<Sampler, String> {
    let memory = access.memory(pid).map_err(refusal)?;
    let started = proc::started(pid).ok_or("it has ended")?;
    Ok(Sampler::new(proc::address_space(pid, memory), started, files))
}

fn refusal(error: io::Error) -> String {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    match (error.kind(), scope.trim()) {
        (io::ErrorKind::PermissionDenied, "1") => {
            "Yama (ptrace_scope 1) lets only an ancestor read a process; start the job under gpuwhy run --stall SECS"
                .into()
        }
        (io::ErrorKind::PermissionDenied, scope @ ("2" | "3")) => {
            format!("Yama (ptrace_scope {scope}) lets no user read a process")
        }
        _ => format!("its memory cannot be read ({error})"),
    }
}
