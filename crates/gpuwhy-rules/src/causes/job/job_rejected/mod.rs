mod conflict;

use gpuwhy_model::facts::{SchedulerLimits, SchedulerLimitsOf, SubmissionOf};
use gpuwhy_model::{JobRecord, Submission};

use crate::engine::prelude::*;
use crate::support::scheduler::{Notice, failed_command};
use conflict::{Conflict, Request};

pub const CAUSE: Cause = Cause::new(CauseId::JobRejected, rule);

struct Rejected<'a> {
    notice: Notice<'a>,
    /// An option of sbatch, or `size` or `policy`. It is empty where the scheduler does not say.
    about: &'a str,
    /// Slurm's name for the limit that was passed, or nothing.
    limit: &'a str,
    request: Option<Request<'a>>,
    conflict: Option<Conflict<'a>>,
}

/// Whether a job that waits for a reason will wait for ever.
#[derive(Clone, Copy, PartialEq)]
enum Lasts {
    Always,
    /// The reason also stands for nodes that are down, or for a budget that is renewed.
    Perhaps,
    /// It is a limit on all of a user's or a group's jobs together.
    IfTooBigAlone,
    /// The reason passes, or there is none. Slurm gives only one, and may not have looked at the limits yet.
    Unsaid,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    if let Some(record) = case.evidence.job.as_ref().filter(|it| it.never_started() || it.state == "DEADLINE") {
        return recorded(record, hypotheses);
    }
    // In a listing of the queue, the job that cannot start may be another's.
    let Some(found) = case.best_match(&[(kind::JOB_REFUSED, NearlyAlways), (kind::JOB_CANNOT_START, Usual)]) else {
        return;
    };
    let notice = Notice::Printed(found.symptom);
    let reasons = case.near(kind::REFUSAL_REASON, found.symptom).chain([found.symptom]);
    let about = reasons.filter_map(|it| it.field(field::ABOUT)).last();
    let about = about.or(notice.field(field::REASON).and_then(reading).map(|(about, _)| about)).unwrap_or_default();
    let request = failed_command(case, &["sbatch", "srun", "salloc"]).and_then(|(who, command)| {
        Option::zip(case.ask(SubmissionOf { who, command }), case.ask(SchedulerLimitsOf { who }))
    });
    let limit = remarks(case, found.symptom).find_map(|it| it.field(field::REASON).filter(|it| !it.contains(' ')));
    let fault = Rejected::new(notice, about, limit, request);
    let hypothesis = Hypothesis::from(found);
    hypotheses.propose(if fault.conflict.is_some() { hypothesis.answer(Answer::Observed) } else { hypothesis }, &fault);
}

fn recorded<'a>(record: &'a JobRecord, hypotheses: &mut Hypotheses<'_, 'a>) {
    let reading = match (&*record.state, record.reason.as_deref().and_then(reading)) {
        ("DEADLINE", _) => Some(("deadline", Lasts::Always)),
        ("FAILED", Some((about, _))) => Some((about, Lasts::Always)),
        // Accounting keeps no reason. srun --immediate ends so too.
        ("FAILED", None) if record.reason.is_none() => Some(("size", Lasts::Perhaps)),
        ("PENDING", None) => Some(("policy", Lasts::Unsaid)),
        ("PENDING", reading) => reading,
        _ => None,
    };
    let Some((about, lasts)) = reading else { return };
    let request = record.limits.as_ref().map(|limits| (&record.submission, limits));
    let limit = record.reason.as_deref().filter(|_| lasts != Lasts::Unsaid);
    let fault = Rejected::new(Notice::Recorded(record), about, limit, request);
    let is_shown = fault.conflict.as_ref().zip(fault.request).is_some_and(|(it, request)| !request.may_overrule(it));
    let answer = match (lasts, is_shown) {
        (Lasts::Always, _) | (Lasts::Perhaps | Lasts::IfTooBigAlone, true) => Answer::Observed,
        (Lasts::Perhaps, false) | (Lasts::Unsaid, true) => Answer::Suggests,
        (Lasts::IfTooBigAlone | Lasts::Unsaid, false) => return,
    };
    hypotheses.propose(Hypothesis::recorded().answer(answer), &fault);
}

/// What a pending job's reason is about. Those that are not here, such as `Priority`, pass by themselves.
fn reading(reason: &str) -> Option<(&'static str, Lasts)> {
    let is_policy = ["QOS", "Assoc", "Max"].iter().any(|start| reason.starts_with(start));
    let has = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    Some(match reason {
        "PartitionTimeLimit" => ("time", Lasts::Always),
        "BadConstraints" | "MaxMemPerLimit" => ("size", Lasts::Always),
        "PartitionNodeLimit" | "PartitionConfig" => ("size", Lasts::Perhaps),
        "PartitionInactive" => ("partition", Lasts::Perhaps),
        "DependencyNeverSatisfied" => ("dependency", Lasts::Always),
        "DeadLine" => ("deadline", Lasts::Always),
        "ReservationDeleted" => ("reservation", Lasts::Always),
        _ if has(&["InvalidAccount", "AccountNotAllowed", "account_not_permitted"]) => ("account", Lasts::Always),
        _ if has(&["InvalidQOS", "QOSNotAllowed", "QOS_not_permitted"]) => ("qos", Lasts::Always),
        // PBS's comment, and LSF's reason.
        _ if has(&["Can Never Run", "Dependency condition invalid or never satisfied"]) => ("", Lasts::Always),
        _ if is_policy && has(&["PerJob", "PerNode", "QOSMin"]) => ("policy", Lasts::Always),
        _ if is_policy && has(&["Minutes", "GrpWall"]) && !has(&["RunMinutes"]) => ("budget", Lasts::Perhaps),
        _ if is_policy => ("policy", Lasts::IfTooBigAlone),
        _ => return None,
    })
}

/// A site's filter says in these lines why it refuses.
fn remarks<'a>(case: &Case<'a>, refusal: &'a Symptom) -> impl Iterator<Item = &'a Symptom> + use<'a> {
    case.near(kind::SUBMISSION_REMARK, refusal).filter(|it| it.quoted().number < refusal.quoted().number).take(4)
}

impl<'a> Rejected<'a> {
    fn new(
        notice: Notice<'a>,
        about: &'a str,
        limit: Option<&'a str>,
        request: Option<(&'a Submission, &'a SchedulerLimits)>,
    ) -> Rejected<'a> {
        let request = request.map(|(submission, limits)| Request { submission, limits });
        let limit = limit.unwrap_or_default();
        let conflict = request.and_then(|request| request.conflict(about, limit));
        Rejected { notice, about, limit, request, conflict }
    }

    /// For a refusal whose numbers are not known: what is wrong, what to do, and the command that shows the limits.
    fn in_general(&self) -> (String, String, String) {
        const PARTITIONS: &str = "sinfo -o '%P %a %l %D %c %m %G %f'";
        const ACCOUNTS: &str = "sacctmgr show assoc user=\"$USER\" format=Account,Partition,QOS%40,MaxWall,MaxTRES%30";
        const QOS: &str = "sacctmgr show qos format=Name,MaxWall,MaxTRES%30,MaxTRESPU%30,MaxSubmitPU,MinTRES%30";
        let value = match self.notice {
            Notice::Recorded(record) => record.submission.get(self.about),
            Notice::Printed(_) => self.request.and_then(|request| request.submission.get(self.about)),
        };
        let option = format!("--{}{}", self.about, value.map(|value| format!("={value}")).unwrap_or_default());
        let (wrong, advice, command) = match (self.notice.field(field::BY), self.about) {
            (Some("PBS"), _) => ("", "ask for what the queue allows", "qstat -Qf"),
            (Some("LSF"), _) => ("", "ask for what the queue allows", "bqueues -l"),
            (Some("Grid Engine"), _) => ("", "ask for what a queue allows", "qconf -sql"),
            (_, "") => ("", "change what the message names, within the partitions' limits", PARTITIONS),
            (_, "size") => ("no node of its partition has what it asks for", "ask for what the nodes have", PARTITIONS),
            (_, "policy") if self.limit.contains("Submit") => {
                ("no more jobs may be queued", "submit fewer at a time, counting each task of an array", QOS)
            }
            (_, "policy") if self.limit.starts_with("QOSMin") => {
                ("it asks for less than its QOS demands", "ask for that minimum, which is often a GPU", QOS)
            }
            (_, "policy") if !self.limit.contains("Minutes") => {
                ("it passes a limit of its QOS or account", "keep within that limit", QOS)
            }
            (_, "policy" | "budget") => {
                ("its account or QOS has too little time left", "ask for less, or for more hours", "sshare -l")
            }
            (_, "time") => {
                ("@ is not a time that its partition allows", "ask for a --time within the limit", PARTITIONS)
            }
            (_, "partition") => ("@ is not one that it may use", "name a partition that is up", PARTITIONS),
            (_, "gres" | "constraint") => ("@ names what no node offers", "ask for what the nodes have", PARTITIONS),
            (_, "account" | "qos") => ("@ is not one that it may use there", "name one that you are given", ACCOUNTS),
            (_, "array") => {
                ("@ is malformed or too large", "keep the indices below", "scontrol show config | grep MaxArraySize")
            }
            (_, "deadline") => {
                ("it could not end before @", "submit it with a later --deadline or a shorter --time", "")
            }
            (_, "dependency") => ("@ cannot be met", "mend the job that it waits for, and submit both again", ""),
            (_, "reservation") => {
                ("@ is not one that it may use", "name another, or none", "scontrol show reservation")
            }
            _ => ("@ is not valid", "correct that option", ""),
        };
        let limit =
            if self.about == "policy" && !self.limit.is_empty() { format!(" ({})", self.limit) } else { String::new() };
        (wrong.replace('@', &option) + &limit, advice.into(), command.into())
    }
}

impl Fault for Rejected<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let (job, by) = (self.notice.job(), self.notice.field(field::BY).unwrap_or("the scheduler"));
        let (waiting, start) = match self.notice {
            Notice::Recorded(record) if record.is_pending() => {
                (Some(record), format!("{job} {} never start", certainty.pick("will", "may")))
            }
            Notice::Printed(line) if kind::JOB_CANNOT_START.matches(line) => (None, format!("{job} may never start")),
            _ if self.about == "deadline" => (None, format!("{by} gave up on {job}")),
            _ => (None, format!("{by} {} {job}", certainty.pick("refused", "may have refused"))),
        };
        let (wrong, advice, command) = self.in_general();
        let wrong = self.conflict.as_ref().map_or(wrong, Conflict::to_string);
        let mut description =
            Description::new(&job, if wrong.is_empty() { start } else { format!("{start}: {wrong}") });
        if let Notice::Printed(refusal) = self.notice {
            description = description.citing(remarks(case, refusal));
        }
        match self.conflict.as_ref().zip(self.request) {
            Some((conflict, request)) => description.remedies = conflict.remedies(request, waiting),
            None => description
                .remedies
                .push(Remedy { command: Some(command).filter(|it| !it.is_empty()), ..Remedy::new(advice) }),
        }
        let failed = waiting.and_then(|record| {
            let dependency =
                record.submission.get("dependency")?.split([',', '?']).find(|it| it.ends_with("(failed)"))?;
            Some(Text::from(dependency.split([':', '(']).nth(1)?.trim_end_matches("_*")).quoted())
        });
        let look = |id| Remedy::new(format!("see how job {id} ended")).command(format!("gpuwhy explain --job {id}"));
        description
            .remedy(failed.map(look))
            .avoid(match self.about {
                "deadline" => "a longer --time makes it worse",
                _ if self.limit.contains("Submit") => "submitting it again in a loop",
                _ => "waiting, or submitting it again as it is",
            })
            .verify_command(match self.notice {
                Notice::Recorded(record) if !record.is_pending() => self.notice.lookup(),
                _ => {
                    format!("scontrol show job {}", Text::from(self.notice.field(field::JOB).unwrap_or("JOB")).quoted())
                }
            })
    }
}
