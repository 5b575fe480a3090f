use gpuwhy_model::facts::CpuQuota;
use gpuwhy_model::{Change, counted};

use super::limits::POOLS;
use crate::engine::prelude::*;
use crate::support::place::slurm_job;

pub const CAUSE: Cause = Cause::new(CauseId::CpuOversubscribed, rule).checked_by(check);

/// With one of these, OpenMP binds the main thread to a single core, and its affinity is no longer the job's.
const BINDINGS: [&str; 4] = ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"];

enum Oversubscribed<'a> {
    /// With the variables that ask for too many threads. Without any, it is a runtime that counts the node's cores.
    Seen {
        who: Who,
        cores: Cores,
        threads: u64,
        variables: Vec<&'static str>,
    },
    Reported(&'a Symptom),
}

struct Cores {
    count: u64,
    given_by: Statement,
    /// Fewer than the job has, since a launcher bound this rank.
    is_ranks: bool,
}

/// Two threads on each core do little harm, and nor do a few more than there are cores.
fn is_far_more(threads: u64, cores: u64) -> bool {
    threads > 2 * cores && threads >= cores + 3
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let who = case.who();
    if let Some(found) =
        case.best_match(&[(kind::CPU_LIMIT_EXCEEDED, NearlyAlways), (kind::WORKERS_NOT_STARTED, Usual)])
    {
        hypotheses.propose(found, &Oversubscribed::Reported(found.symptom));
        hypotheses.consult(found, || by_variables(case, who).or_else(|| by_the_node(case, who)).into());
    } else if let Some(fault) = by_variables(case, who).or_else(|| by_the_quota(case, who)) {
        hypotheses.warn(Answer::Confirms, &fault);
    }
    let is_serious = |it: &Symptom| is_far_more(it.number(field::THREADS)?, it.number(field::CORES)?).then_some(());
    if let Some(warning) = case.symptoms(kind::OVERSUBSCRIPTION_WARNED).find(|it| is_serious(it).is_some()) {
        // The library has counted both itself.
        hypotheses.warn(Answer::Confirms, &Oversubscribed::Reported(warning));
    }
}

fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    hypotheses.survey(by_variables(case, Who::Shell));
}

fn cores(case: &Case, who: Who) -> Option<Cores> {
    let of_job = case.evidence.context(Who::Shell)?.processors?;
    let is_bound = BINDINGS.iter().any(|name| case.variable(who, name).is_some());
    let own = case.evidence.context(who).filter(|_| !is_bound);
    let allowed = own.and_then(|context| context.processors).unwrap_or(of_job);
    let is_ranks = allowed < of_job && own.is_some_and(|context| context.environment.rank().is_some());
    let (count, says, source) = match case.ask(CpuQuota { who }).and_then(Option::as_ref) {
        Some((quota, file)) if *quota < allowed => (*quota, "its cgroup has the time of", file.to_string()),
        _ => (allowed, "its affinity allows", "/proc/PID/status".into()),
    };
    Some(Cores { count, given_by: Statement::new(format!("{says} {}", counted(count, "core")), source), is_ranks })
}

fn by_variables<'a>(case: &Case, who: Who) -> Option<Oversubscribed<'a>> {
    // OMP_NUM_THREADS may list a number for each level of nesting.
    let number = |name| Some((name, case.variable(who, name)?.lossy().split(',').next()?.trim().parse::<u32>().ok()?));
    let mut asked = Vec::from_iter(POOLS.into_iter().filter_map(number));
    let threads = asked.iter().map(|(_, threads)| u64::from(*threads)).max()?;
    let cores = cores(case, who).filter(|cores| is_far_more(threads, cores.count))?;
    asked.retain(|(_, threads)| u64::from(*threads) > cores.count);
    Some(Oversubscribed::Seen { who, cores, threads, variables: asked.into_iter().map(|(name, _)| name).collect() })
}

/// Runtimes heed the affinity and not the quota. That counts only in a process that has a thread for each processor.
fn by_the_quota<'a>(case: &Case, who: Who) -> Option<Oversubscribed<'a>> {
    let context = case.evidence.process(who)?.context.as_ref()?;
    let threads = context.processors.filter(|all| context.used.threads >= *all && is_far_more(*all, 1))?;
    let cores = cores(case, who).filter(|cores| is_far_more(threads, cores.count))?;
    Some(Oversubscribed::Seen { who, cores, threads, variables: Vec::new() })
}

fn by_the_node<'a>(case: &Case, who: Who) -> Option<Oversubscribed<'a>> {
    let width = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<u64>().ok()?.checked_sub(first.parse().ok()?)? + 1)
    };
    let threads = case.text(who, "/sys/devices/system/cpu/online")?.split(',').filter_map(width).sum();
    let cores = cores(case, who).filter(|cores| is_far_more(threads, cores.count))?;
    Some(Oversubscribed::Seen { who, cores, threads, variables: Vec::new() })
}

impl Fault for Oversubscribed<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let setting = |message: Option<&Symptom>, cores: &str| {
            Some(Remedy::new(format!("set {} to {cores}", message?.field(field::SETTING)?)))
        };
        let description = match self {
            Oversubscribed::Seen { who, cores, threads, variables } => {
                let whose = if cores.is_ranks { "the rank is bound to" } else { "the job has" };
                let has = format!("{whose} {}", counted(cores.count, "core"));
                let headline = match &variables[..] {
                    [] => format!("threads or workers were sized for the node's {threads} cores, and {has}"),
                    names => format!("{} asks for {threads} threads, and {has}", names.join(" or ")),
                };
                let names = if variables.is_empty() { &POOLS[..1] } else { variables };
                let changes = names.iter().map(|name| Change::set(name, cores.count.to_string()));
                let more = match slurm_job(case, *who) {
                    _ if cores.is_ranks => Some(format!(
                        "or give each rank its cores: mpirun --map-by slot:PE={threads}, or srun --cpus-per-task={threads}"
                    )),
                    Some(_) => Some(format!("or ask for the cores, with --cpus-per-task={threads}")),
                    None => None,
                };
                Description::new("threads", headline)
                    .stating([cores.given_by.clone()])
                    .remedy(setting(case.symptom(kind::WORKERS_NOT_STARTED), &cores.count.to_string()))
                    .remedy(case.remedy_by(*who, "start one thread for each core", changes))
                    .remedy(more.map(Remedy::new))
            }
            Oversubscribed::Reported(message) => {
                let numbers = message.number(field::THREADS).zip(message.number(field::CORES));
                let headline = match numbers {
                    Some((threads, cores)) => {
                        format!("the job ran {threads} threads or workers, and was given {}", counted(cores, "core"))
                    }
                    None => format!("the job {} more workers than it has cores", certainty.pick("starts", "may start")),
                };
                let cores = numbers.map(|(_, cores)| cores.to_string());
                let by_variable = Remedy::new("start one thread for each core, in the job script")
                    .command(format!("export OMP_NUM_THREADS={}", cores.as_deref().unwrap_or("\"$(nproc)\"")));
                Description::new("threads", headline)
                    .citing([*message])
                    .remedy(
                        setting(Some(message), cores.as_deref().unwrap_or("the job's cores")).unwrap_or(by_variable),
                    )
                    .remedy(Remedy::new("or ask the scheduler for more cores: --cpus-per-task, or ncpus"))
            }
        };
        description
            .avoid("os.cpu_count() and its kin count the node's cores, and not the job's")
            .verify_command("grep Cpus_allowed_list /proc/self/status; nproc --all    # inside the job")
    }
}
