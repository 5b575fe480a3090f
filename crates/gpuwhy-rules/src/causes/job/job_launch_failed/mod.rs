use gpuwhy_model::JobRecord;

use crate::engine::prelude::*;
use crate::support::scheduler::Notice;

pub const CAUSE: Cause = Cause::new(CauseId::JobLaunchFailed, rule)
    .leads_to(&[kind::MPI_DAEMON_FAILED])
    .beats(&[CauseId::JobCancelled, CauseId::CommandMissing]);

struct NotLaunched<'a>(Notice<'a>);

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    // Slurm gives that reason also to a job that a signal ended.
    let is_said = |it: &JobRecord| it.scheduler() != "Slurm" && it.reason.as_deref() == Some("JobLaunchFailure");
    if let Some(record) = case.evidence.job.as_ref().filter(|record| record.was_not_launched() || is_said(record)) {
        return hypotheses.propose(Hypothesis::recorded(), &NotLaunched(Notice::Recorded(record)));
    }
    // A daemon also dies of a missing library or of another release of MPI, which are causes of their own.
    let daemon =
        case.best_graded(kind::MPI_DAEMON_FAILED, |it| Some(Usual.raised_if(refused_login(case, it).is_some())));
    if let Some(found) = case.best_of([case.best_match(&[(kind::LAUNCH_FAILED, NearlyAlways)]), daemon]) {
        hypotheses.propose(found, &NotLaunched(Notice::Printed(found.symptom)));
    }
}

fn refused_login<'a>(case: &Case<'a>, failure: &'a Symptom) -> Option<&'a Symptom> {
    case.near(kind::LOGIN_REFUSED, failure).next()
}

impl Fault for NotLaunched<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let (notice, job) = (self.0, self.0.job());
        let saying = |what: String| Description::new(&job, what);
        let ask_the_site = Remedy::new("find out from the node's log, or the scheduler's, why it failed").needs_root();
        let no_output =
            "the scheduler opens the output before the script's first line, so a mkdir there comes too late";
        let program = notice.field(field::PROGRAM).unwrap_or_default();
        let description = match (notice, notice.field(field::STAGE)) {
            (Notice::Recorded(JobRecord { missing_directory: Some(directory), .. }), _) => {
                let make = format!("mkdir -p {}", directory.quoted());
                saying(format!("{job} did not start: {directory}, the directory for its output, does not exist"))
                    .remedy(Remedy::new("make the directory, and submit the job again").command(make))
                    .avoid(no_output)
            }
            (Notice::Recorded(record), _) if record.is_pending() => {
                let release = format!("scontrol release {}", Text::new(&record.id).quoted());
                saying(format!("{job} could not be started on its node, as when a prolog fails, and is now held"))
                    .remedy(Remedy::new("let it try again").command(release))
                    .remedy(ask_the_site)
            }
            (Notice::Recorded(record), _) => {
                let output = record.outputs.first().map_or("its output".into(), Text::to_string);
                saying(format!("{job} was scheduled, but its script did not start"))
                    .remedy(Remedy::new(format!("make sure that the node may write {output}, within your quota")))
                    .remedy(ask_the_site)
            }
            (_, Some("output")) => {
                let place =
                    notice.field(field::PATH).map_or("of --output".into(), |it| Text::from(it).dir().to_string());
                saying(format!("{job} did not start: its output file could not be opened"))
                    .remedy(Remedy::new(format!("make the directory {place}, writable, before you submit the job")))
                    .avoid(no_output)
            }
            (_, Some("prolog")) => saying(format!("{job} did not start: a prolog failed"))
                .remedy(Remedy::new("submit it again; if the prolog is your own --prolog or --task-prolog, mend it"))
                .remedy(ask_the_site),
            (_, Some("step")) => saying("srun asked for more than the job was given, so the step did not start".into())
                .remedy(Remedy::new("ask for the same nodes, memory and GPUs in sbatch or salloc as in srun")),
            (_, Some("launcher")) => saying(format!("mpirun could not start its ranks: it did not find {program}"))
                .remedy(Remedy::new(format!(
                    "put {program} on PATH; with a container, start the ranks from outside it"
                )))
                .remedy(Remedy::new("on one node, mpirun --mca plm isolated needs no other launcher")),
            (_, Some("hostfile")) => {
                // Open MPI gives the name on a line of its own.
                let lines = case.evidence.output.timeline.iter().flat_map(|timeline| timeline.quoted());
                let words = lines.flat_map(|line| line.text.split_whitespace());
                let named = words.skip_while(|word| *word != "hostfile:").nth(1);
                let file = named.map_or("its host file".into(), |it| format!("the host file {it}"));
                saying(format!("mpirun could not start its ranks: it could not open {file}"))
                    .remedy(Remedy::new(
                        "correct that path; a variable in it may be another scheduler's, and empty here",
                    ))
                    .remedy(Remedy::new("or leave the option out: in a job, mpirun knows the nodes by itself"))
            }
            (_, Some("hosts")) => saying("mpirun was told to use hosts that are not the job's".into())
                .remedy(Remedy::new("leave out --host and --hostfile: in a job, mpirun knows the nodes by itself")),
            (_, Some("daemon")) => saying(format!("MPI's daemon {program} was not found on another node"))
                .remedy(Remedy::new("call mpirun by its full path, which it then uses on the other nodes too"))
                .remedy(Remedy::new("or start the ranks with srun, which passes your environment on")),
            (_, Some(_)) => {
                let node = notice.field(field::NODE).unwrap_or("its node");
                saying(format!("{job} could not be started on {node}"))
                    .remedy(Remedy::new(format!("submit it again, and exclude {node} if it fails there again")))
                    .remedy(ask_the_site)
            }
            (Notice::Printed(failure), None) => {
                let login = refused_login(case, failure);
                let why = if login.is_some() { ": ssh could not log in" } else { "" };
                saying(format!(
                    "MPI's daemons {} on the other nodes{why}",
                    certainty.pick("did not start", "may not have started")
                ))
                .citing(login)
                .remedy(Remedy::new("in a job, leave out the host list, so that the scheduler starts the ranks"))
                .remedy(Remedy::new("otherwise ssh to each node must need no prompt, and find the same MPI there"))
                .verify_command("mpirun -N 1 hostname")
            }
        };
        let verify = description.verify_command.clone().unwrap_or(notice.lookup());
        description.avoid("debugging the program, which never ran").verify_command(verify)
    }
}
