//! Sets what a job asks for against what the site allows.
//!
//! Slurm has the last word, since plugins and overriding flags are not known here. So this only ever adds the numbers
//! to a reason that Slurm gave, and looks only at what that reason is about.

use std::fmt;

use gpuwhy_model::facts::{Account, JobQuota, Partition, QuotaScope, SchedulerLimits};
use gpuwhy_model::{JobRecord, JobResource, Remedy, Submission, Text, counted, size};

const MOST_CHOICES: usize = 12;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub submission: &'a Submission,
    pub limits: &'a SchedulerLimits,
}

pub enum Conflict<'a> {
    TooMuch { option: &'static str, asked: u64, quota: &'a JobQuota },
    NotOffered { option: &'static str, asked: &'a str, choices: Vec<&'a str> },
}

impl<'a> Request<'a> {
    pub fn conflict(self, about: &str, limit: &str) -> Option<Conflict<'a>> {
        let (named, mut partitions) = (self.submission.get("partition"), self.partitions());
        if about == "partition" {
            let choices = Vec::from_iter(self.fitting_partitions());
            let asked = named?
                .split(',')
                .find(|name| !self.limits.partitions.iter().any(|it| it.name == *name && it.runs_jobs))?;
            return Some(Conflict::NotOffered { option: "partition", asked, choices });
        }
        let first = |partition| self.conflicts(partition).into_iter().find(|it| it.is_about(about, limit));
        first(partitions.next()?).filter(|_| partitions.all(|other| first(other).is_some()))
    }

    /// Whether another of the job's QOS allows what this limit does not. Which of them counts is up to the site.
    pub fn may_overrule(self, conflict: &Conflict) -> bool {
        let Conflict::TooMuch { asked, quota, .. } = conflict else { return false };
        let least = |name: &str| {
            let is_alike = |it: &&JobQuota| it.resource == quota.resource && it.scope == QuotaScope::Qos(name.into());
            self.limits.quotas.iter().filter(is_alike).map(|it| it.most).min()
        };
        let mut all = self.partitions().filter_map(|it| it.qos.as_deref()).chain(self.qos());
        !matches!(quota.scope, QuotaScope::Partition(_)) && all.any(|name| least(name) >= Some(*asked))
    }

    /// Those that it names, or else the default.
    fn partitions(self) -> impl Iterator<Item = &'a Partition> {
        let named = self.submission.get("partition");
        let is_named = move |it: &&Partition| named.is_none_or(|list| list.split(',').any(|name| name == it.name));
        self.limits.partitions.iter().filter(is_named).take(named.map_or(1, |_| usize::MAX))
    }

    fn account(self) -> Option<&'a Account> {
        self.limits.accounts.iter().find(|it| self.submission.get("account").is_none_or(|name| it.name == name))
    }

    fn qos(self) -> Option<&'a str> {
        self.submission.get("qos").or(self.account().and_then(|account| Some(&**account.qos.first()?)))
    }

    fn fitting_partitions(self) -> impl Iterator<Item = &'a str> {
        self.limits
            .partitions
            .iter()
            .filter(move |it| it.runs_jobs && self.conflicts(it).is_empty())
            .map(|it| &*it.name)
    }

    fn conflicts(self, partition: &'a Partition) -> Vec<Conflict<'a>> {
        let (submission, account) = (self.submission, self.account());
        let among = |own: Vec<&'a String>, allowed: &[String]| {
            Vec::from_iter(own.into_iter().filter(|it| allowed.is_empty() || allowed.contains(it)).map(|it| &**it))
        };
        let mut conflicts = Vec::new();
        let mut choose = |option, asked: Option<&'a str>, choices: Vec<&'a str>| {
            if let Some(asked) = asked.filter(|asked| !choices.iter().any(|it| it.eq_ignore_ascii_case(asked))) {
                conflicts.push(Conflict::NotOffered { option, asked, choices });
            }
        };
        if !self.limits.accounts.is_empty() {
            let own = self.limits.accounts.iter().map(|it| &it.name).collect();
            let asked = submission.get("account").or(account.map(|it| &*it.name));
            choose("account", asked, among(own, &partition.allowed_accounts));
        }
        if let Some(account) = account {
            choose("qos", self.qos(), among(account.qos.iter().collect(), &partition.allowed_qos));
        }
        if let Some((model, option)) = submission.gpu_type().filter(|_| !partition.gpu_types.is_empty()) {
            choose(option, Some(model), among(partition.gpu_types.iter().collect(), &[]));
        }
        for feature in submission
            .get("constraint")
            .filter(|it| !it.contains(['|', '[', '*']))
            .iter()
            .flat_map(|it| it.split(['&', ',']))
        {
            choose("constraint", Some(feature), among(partition.features.iter().collect(), &[]));
        }

        let applies = |quota: &&JobQuota| match &quota.scope {
            QuotaScope::Cluster => true,
            QuotaScope::Partition(name) => *name == partition.name,
            QuotaScope::Qos(name) => self.qos() == Some(name) || partition.qos.as_ref() == Some(name),
            QuotaScope::Account(name) => account.is_some_and(|account| account.name == *name),
        };
        let mut quotas = Vec::from_iter(self.limits.quotas.iter().filter(applies));
        // The tightest of a kind first, and one node's before the total that follows from it.
        let is_total =
            |it: &JobQuota| matches!(it.resource, JobResource::Cpus | JobResource::Memory | JobResource::Gpus);
        quotas.sort_by_key(|quota| (is_total(quota), quota.most));
        let passed = |quota: &'a JobQuota| {
            let (asked, option) = submission.asks(quota.resource).filter(|(asked, _)| *asked > quota.most)?;
            Some(Conflict::TooMuch { option, asked, quota })
        };
        conflicts.extend(quotas.into_iter().filter_map(passed));
        conflicts
    }
}

impl<'a> Conflict<'a> {
    fn option(&self) -> &'static str {
        let (Conflict::TooMuch { option, .. } | Conflict::NotOffered { option, .. }) = *self;
        option
    }

    fn is_about(&self, about: &str, limit: &str) -> bool {
        let option = self.option();
        let Conflict::TooMuch { quota, .. } = self else {
            let is_of_nodes = !["account", "qos"].contains(&option);
            return option == about || (is_of_nodes && ["size", "gres"].contains(&about));
        };
        // As in `QOSMaxWallDurationPerJobLimit`.
        let word = match quota.resource {
            JobResource::Time => "Wall",
            JobResource::Nodes => "Node",
            JobResource::Cpus | JobResource::CpusPerNode => "Cpu",
            JobResource::Memory | JobResource::MemoryPerNode => "Mem",
            JobResource::Gpus | JobResource::GpusPerNode => "GRES",
            JobResource::ArrayIndex | JobResource::QueuedJobs => "Submit",
        };
        let is_named = |starts: [&str; 2]| {
            let is_it =
                starts.iter().any(|start| limit.starts_with(start)) && limit.replace("PerNode", "").contains(word);
            about == "policy" && (limit.is_empty() || is_it)
        };
        match &quota.scope {
            QuotaScope::Qos(_) => is_named(["QOS", "Max"]),
            QuotaScope::Account(_) => is_named(["AssocMax", "AssocGrp"]),
            _ if about == "size" => word != "Wall" && word != "Submit",
            _ => option == about || (about == "gres" && word == "GRES"),
        }
    }

    /// The value of the option that would do, where one follows from the limit.
    fn allowed_value(&self, submission: &Submission) -> Option<String> {
        match *self {
            Conflict::NotOffered { option: "partition" | "account" | "qos", ref choices, .. } => {
                choices.first().map(|choice| (*choice).into())
            }
            Conflict::TooMuch { option: "time", quota, .. } => Some(clock(quota.most)),
            Conflict::TooMuch { option: "array", .. } | Conflict::NotOffered { .. } => None,
            Conflict::TooMuch { option, asked, quota } => {
                // The total is a multiple of the option's own number.
                let value = submission.get(option)?;
                let share = |own: u64| own.checked_mul(quota.most).map(|it| it / asked).filter(|it| *it > 0);
                if option.starts_with("mem") {
                    return Some(format!("{}M", share(gpuwhy_model::mebibytes(value)?)?));
                }
                let start = value.trim_end_matches(|c: char| c.is_ascii_digit());
                let own = value[start.len()..].parse().ok().filter(|_| !start.contains([',', '-']))?;
                Some(format!("{start}{}", share(own)?))
            }
        }
    }

    /// `waiting` is the job, if it is still in the queue.
    pub fn remedies(&self, request: Request<'a>, waiting: Option<&JobRecord>) -> Vec<Remedy> {
        let setting = |title: String, option: &str, value: &str| {
            let fields = [("time", "TimeLimit"), ("partition", "Partition"), ("account", "Account"), ("qos", "QOS")];
            // All the tasks of an array ask for the same.
            let id = waiting.and_then(|record| record.id.split('_').next()).map(|id| Text::from(id).quoted());
            let in_place = id.as_ref().zip(fields.iter().find(|(name, _)| *name == option));
            let in_place = in_place
                .map(|(id, (_, field))| format!("scontrol update JobId={id} {field}={}", Text::from(value).quoted()));
            let cancel = id.map(|id| format!("scancel {id} && ")).unwrap_or_default();
            let enter = waiting.and_then(|it| it.directory.as_ref()).map(|it| format!("cd {} && ", it.quoted()));
            let again = request.submission.with(option, value).map(|line| enter.unwrap_or_default() + &cancel + &line);
            Remedy { command: in_place.or(again), ..Remedy::new(title) }
        };
        let option = self.option();
        let within = match (self, self.allowed_value(request.submission)) {
            (Conflict::TooMuch { .. }, Some(value)) => {
                Some(setting(format!("ask for at most --{option}={value}"), option, &value))
            }
            (Conflict::TooMuch { quota, .. }, None) if quota.most > 0 => {
                Some(Remedy::new(format!("lower --{option} to {}", amount(quota.resource, quota.most))))
            }
            (Conflict::NotOffered { .. }, Some(value)) => {
                Some(setting(format!("submit it with --{option}={value}"), option, &value))
            }
            (Conflict::NotOffered { choices, .. }, None) if !choices.is_empty() => {
                Some(Remedy::new(format!("give --{option} one of {}", listed(choices))))
            }
            _ => None,
        };
        let mut others =
            Vec::from_iter(request.limits.partitions.iter().filter(|it| it.runs_jobs && option != "partition"));
        // What else is wrong with the request may stay so, but nothing new may be.
        let already = Vec::from_iter(request.partitions().flat_map(|it| request.conflicts(it)).map(|it| it.option()));
        others.retain(|it| {
            request.conflicts(it).iter().all(|it| it.option() != option && already.contains(&it.option()))
        });
        others.sort_by_key(|it| request.conflicts(it).len());
        let others = Vec::from_iter(others.iter().map(|it| &*it.name));
        let elsewhere = others
            .first()
            .map(|first| setting(format!("use a partition that allows it: {}", listed(&others)), "partition", first));
        let all_qos = request.account().into_iter().flat_map(|account| &account.qos);
        let fits = |qos: &&String| {
            let mut submission = request.submission.clone();
            submission.options.insert("qos".into(), (*qos).clone());
            let other = Request { submission: &submission, limits: request.limits };
            other.partitions().any(|partition| other.conflicts(partition).is_empty())
        };
        let other_qos = all_qos.filter(|_| option != "qos").find(fits).filter(|qos| request.qos() != Some(qos));
        let other_qos = other_qos.map(|qos| setting(format!("use the QOS {qos}, which allows it"), "qos", qos));
        let remedies = Vec::from_iter([within, elsewhere, other_qos].into_iter().flatten());
        if remedies.is_empty() {
            vec![Remedy::new(format!("leave out --{option}, or ask the site for access"))]
        } else {
            remedies
        }
    }
}

impl fmt::Display for Conflict<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Conflict::TooMuch { option, asked, quota: JobQuota { scope, resource, most } } => {
                let owner = match scope {
                    QuotaScope::Cluster => "the cluster".into(),
                    QuotaScope::Partition(name) => format!("partition {name}"),
                    QuotaScope::Qos(name) => format!("QOS {name}"),
                    QuotaScope::Account(name) => format!("account {name}"),
                };
                let most = if *most == 0 { "none".into() } else { amount(*resource, *most) };
                write!(f, "--{option} asks for {}, and {owner} allows {most}", amount(*resource, *asked))
            }
            Conflict::NotOffered { option, asked, choices } if choices.is_empty() => {
                write!(f, "--{option} is {asked}, which is not available to it")
            }
            Conflict::NotOffered { option, asked, choices } => {
                write!(f, "--{option} is {asked}, and it can have only {}", listed(choices))
            }
        }
    }
}

fn listed(choices: &[&str]) -> String {
    choices[..choices.len().min(MOST_CHOICES)].join(", ")
        + if choices.len() > MOST_CHOICES { " and others" } else { "" }
}

fn clock(minutes: u64) -> String {
    let days = if minutes >= 1440 { format!("{}-", minutes / 1440) } else { String::new() };
    format!("{days}{:02}:{:02}:00", minutes % 1440 / 60, minutes % 60)
}

fn amount(resource: JobResource, number: u64) -> String {
    let memory = || size(number.saturating_mul(1 << 20));
    match resource {
        JobResource::Time => clock(number),
        JobResource::Nodes => counted(number, "node"),
        JobResource::Cpus => counted(number, "CPU"),
        JobResource::Memory => memory(),
        JobResource::Gpus => counted(number, "GPU"),
        JobResource::CpusPerNode => counted(number, "CPU") + " on a node",
        JobResource::MemoryPerNode => memory() + " on a node",
        JobResource::GpusPerNode => counted(number, "GPU") + " on a node",
        JobResource::ArrayIndex => format!("indices up to {number}"),
        JobResource::QueuedJobs => counted(number, "job") + " in the queue",
    }
}
