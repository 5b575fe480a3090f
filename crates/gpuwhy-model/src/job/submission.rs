//! What a job asks of Slurm, read from a command line of `sbatch`, `srun` or `salloc` and from `#SBATCH` lines.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Text;

/// The options that matter here, with their letters. Others, such as `--export`, are not kept.
const OPTIONS: [(&str, &str); 22] = [
    ("account", "A"),
    ("array", "a"),
    ("chdir", "D"),
    ("constraint", "C"),
    ("cpus-per-task", "c"),
    ("deadline", ""),
    ("dependency", "d"),
    ("error", "e"),
    ("gpus", "G"),
    ("gpus-per-node", ""),
    ("gres", ""),
    ("job-name", "J"),
    ("mem", ""),
    ("mem-per-cpu", ""),
    ("nodelist", "w"),
    ("nodes", "N"),
    ("ntasks", "n"),
    ("ntasks-per-node", ""),
    ("output", "o"),
    ("partition", "p"),
    ("qos", "q"),
    ("time", "t"),
];
/// These take no value, or one that is joined to them.
const FLAGS: &str = "bell contiguous exact exclusive get-user-env hold ignore-pbs immediate kill-on-bad-exit label \
                     multi-prog nice no-bell no-kill no-requeue no-shell overcommit overlap oversubscribe parsable \
                     preserve-env propagate pty quiet reboot requeue spread-job test-only unbuffered use-min-nodes \
                     verbose wait x11 E H I K O Q W X k l s u v";
const MOST_TASKS: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Submission {
    /// Empty where it is not known word for word.
    pub command: Vec<Text>,
    /// By their long names.
    pub options: BTreeMap<String, String>,
}

/// What a site can limit. Time is in minutes, and memory in MiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum JobResource {
    Time,
    Nodes,
    Cpus,
    Memory,
    Gpus,
    CpusPerNode,
    MemoryPerNode,
    GpusPerNode,
    ArrayIndex,
    QueuedJobs,
}

impl Submission {
    pub fn of(command: Vec<Text>) -> Submission {
        let mut submission = Submission::default();
        submission.add_defaults(command.get(1..).unwrap_or_default());
        Submission { command, ..submission }
    }

    /// Takes the `#SBATCH` lines above the script's first command. The command line overrules them.
    pub fn read_script(&mut self, script: &str) {
        let head = script.lines().take_while(|line| line.trim().is_empty() || line.trim_start().starts_with('#'));
        let words = head
            .filter_map(|line| line.strip_prefix("#SBATCH"))
            .flat_map(|line| line.split_whitespace().take_while(|word| !word.starts_with('#')));
        let lines = Vec::from_iter(words.map(|word| Text::new(word.replace(['"', '\''], ""))));
        self.add_defaults(&lines);
    }

    fn add_defaults(&mut self, words: &[Text]) {
        for (name, value, _) in parse(words).0.into_iter().rev() {
            self.options.entry(name.into()).or_insert(value);
        }
    }

    pub fn get(&self, option: &str) -> Option<&str> {
        self.options.get(option).map(String::as_str)
    }

    /// The script that `sbatch` was given.
    pub fn script(&self) -> Option<&Text> {
        let (_, words) = self.command.split_first().filter(|(program, _)| program.name() == "sbatch")?;
        words.get(parse(words).1)
    }

    /// The command as a shell line, with this value for one option.
    pub fn with(&self, option: &str, value: &str) -> Option<String> {
        let (program, words) = self.command.split_first()?;
        let (options, operand) = parse(words);
        let is_replaced = |at: &usize| options.iter().any(|(name, _, place)| *name == option && place.contains(at));
        let kept = (0..operand).filter(|at| !is_replaced(at)).map(|at| &words[at]);
        let new = Text::new(format!("--{option}={value}"));
        let all = [program].into_iter().chain(kept).chain([&new]).chain(&words[operand..]);
        Some(Vec::from_iter(all.map(Text::quoted)).join(" "))
    }

    /// The least that it needs of a resource, and the option that asks for that.
    pub fn asks(&self, resource: JobResource) -> Option<(u64, &'static str)> {
        let number = |option| self.get(option)?.split('-').next()?.parse::<u64>().ok();
        let given = |option: &'static str, read: fn(&str) -> Option<u64>| Some((read(self.get(option)?)?, option));
        let times = |(amount, option): (u64, _), factor: u64| (amount.saturating_mul(factor), option);
        let (nodes, width) = (number("nodes").unwrap_or(1).max(1), number("cpus-per-task").unwrap_or(1));
        let per_node = || given("ntasks-per-node", |text| text.parse().ok());
        match resource {
            JobResource::Time => given("time", minutes),
            JobResource::Nodes => number("nodes").map(|count| (count, "nodes")),
            JobResource::CpusPerNode => {
                let packed = number("ntasks").filter(|_| self.get("nodes").is_some_and(|it| !it.contains('-')));
                let tasks = per_node().or(packed.map(|tasks| (tasks.div_ceil(nodes), "ntasks")));
                Some(tasks.filter(|(tasks, _)| *tasks > 1).map_or((width, "cpus-per-task"), |it| times(it, width)))
            }
            JobResource::Cpus => match number("ntasks").filter(|tasks| *tasks > 1) {
                Some(tasks) => Some(times((tasks, "ntasks"), width)),
                None => self.asks(JobResource::CpusPerNode).map(|it| times(it, nodes)),
            },
            JobResource::MemoryPerNode => given("mem", mebibytes)
                .or_else(|| Some(times(given("mem-per-cpu", mebibytes)?, self.asks(JobResource::CpusPerNode)?.0))),
            JobResource::Memory => (given("mem", mebibytes).map(|it| times(it, nodes)))
                .or_else(|| Some(times(given("mem-per-cpu", mebibytes)?, self.asks(JobResource::Cpus)?.0))),
            JobResource::GpusPerNode => given("gres", gpus).or(given("gpus-per-node", last_number)),
            JobResource::Gpus => {
                given("gpus", last_number).or(self.asks(JobResource::GpusPerNode).map(|it| times(it, nodes)))
            }
            JobResource::ArrayIndex => given("array", |text| array_tasks(text).into_iter().max().map(u64::from)),
            JobResource::QueuedJobs => given("array", |text| Some(array_tasks(text).len() as u64)),
        }
    }

    /// The model of GPU that it names, as in `--gres=gpu:a100:2`.
    pub fn gpu_type(&self) -> Option<(&str, &'static str)> {
        ["gres", "gpus", "gpus-per-node"].into_iter().find_map(|option| {
            let value = self.get(option)?;
            let value = if option == "gres" { value.split(',').find_map(|it| it.strip_prefix("gpu:"))? } else { value };
            value.split(':').next().filter(|model| model.parse::<u64>().is_err()).map(|model| (model, option))
        })
    }
}

/// An option's long name, its value, and the places of its words.
type Given = (&'static str, String, Range<usize>);

/// The known options, and the place of the first word that is no option.
fn parse(words: &[Text]) -> (Vec<Given>, usize) {
    let (mut options, mut at) = (Vec::new(), 0);
    while let Some(word) = words.get(at).map(Text::lossy).filter(|word| word.starts_with('-') && word != "--") {
        let (name, joined) = match word.strip_prefix("--") {
            Some(long) => long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value))),
            None => (word.get(1..2).unwrap_or("v"), word.get(2..).filter(|value| !value.is_empty())),
        };
        let is_whole = joined.is_some() || FLAGS.split(' ').any(|flag| flag == name);
        let end = words.len().min(at + if is_whole { 1 } else { 2 });
        if let Some((long, _)) = OPTIONS.iter().find(|(long, letter)| *long == name || *letter == name) {
            options.push((*long, joined.map_or_else(|| words[end - 1].lossy().into(), str::to_owned), at..end));
        }
        at = end;
    }
    (options, at)
}

/// Of `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`.
pub fn minutes(time: &str) -> Option<u64> {
    let (days, clock) = time.split_once('-').map_or((None, time), |(days, clock)| (Some(days), clock));
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let parts = clock.split(':').map(number).collect::<Option<Vec<_>>>()?;
    let units: &[u64] = if days.is_some() || parts.len() == 3 { &[3600, 60, 1] } else { &[60, 1] };
    let seconds: u64 = parts.iter().zip(units).map(|(part, unit)| part * unit).sum();
    Some(days.map_or(Some(0), number)? * 1440 + seconds.div_ceil(60))
}

/// Of `512`, `4G` or `1.50T`.
pub fn mebibytes(size: &str) -> Option<u64> {
    let digits = size.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = size[digits.len()..].chars().next().map_or(Some(1), |unit| "KMGT".find(unit.to_ascii_uppercase()))?;
    Some((digits.parse::<f64>().ok()? * 1024f64.powi(power as i32 - 1)) as u64)
}

/// In a list such as `gpu:a100:4(S:0-1),nvme:1`.
pub fn gpus(gres: &str) -> Option<u64> {
    let entries = gres.split(',').filter_map(|entry| entry.split('(').next());
    let counts = entries.filter(|it| it.split(':').next() == Some("gpu")).map(|it| last_number(it).unwrap_or(1));
    counts.reduce(u64::saturating_add)
}

fn last_number(text: &str) -> Option<u64> {
    text.rsplit([':', '=']).next()?.parse().ok()
}

/// Of `1,4-10:2%3`.
pub fn array_tasks(list: &str) -> Vec<u32> {
    let range = |text: &str| {
        let (span, step) = text.split_once(':').unwrap_or((text, "1"));
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        Some((first.parse::<u32>().ok()?..=last.parse().ok()?).step_by(step.parse().ok().filter(|it| *it > 0)?))
    };
    list.split('%').take(1).flat_map(|list| list.split(',')).filter_map(range).flatten().take(MOST_TASKS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn submit(line: &str) -> Submission {
        Submission::of(line.split(' ').map(Text::from).collect())
    }

    #[test]
    fn the_command_line_overrules_the_script_and_the_scripts_own_words_are_no_options() {
        let mut job = submit("sbatch --parsable -t 1-2 --export A=b -pgpu job.sh -N 9");
        job.read_script("#!/bin/sh\n#SBATCH -t 5 -N 2 # -c 7\n#SBATCH --gres=gpu:a100:3 --mem=2g\nls\n#SBATCH -n 8\n");
        let amounts =
            [JobResource::Time, JobResource::Gpus, JobResource::Memory, JobResource::Cpus].map(|it| job.asks(it));
        assert_eq!(amounts.map(|it| it.unwrap().0), [1560, 6, 4096, 2]);
        assert_eq!((job.get("partition"), job.gpu_type()), (Some("gpu"), Some(("a100", "gres"))));
        assert_eq!(job.with("time", "30").unwrap(), "sbatch --parsable --export A=b -pgpu --time=30 job.sh -N 9");
    }

    #[test]
    fn reads_slurms_numbers_and_refuses_others() {
        let times = ["90", "1:30", "01:30:00", "2-0", "1-01:01:01", "UNLIMITED", ""].map(minutes);
        assert_eq!(times, [Some(90), Some(2), Some(90), Some(2880), Some(1502), None, None]);
        assert_eq!(array_tasks("1,4-8:2,x,1-3:0%2"), [1, 4, 6, 8]);
        assert_eq!(submit("sbatch - -é --time").asks(JobResource::Time), None);
    }
}
