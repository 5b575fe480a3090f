mod hazards;

use gpuwhy_knowledge::kind;
use gpuwhy_model::facts::{Family, Hold, ShmCensus, Who};
use gpuwhy_model::{Action, Change, Confidence, Errno, Process, Statement, age, counted, size};

use super::logged::semaphore_error;
use crate::Cause;
use crate::case::Case;
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::shm::{SHM, Shortage, shortage};
use crate::support::system_v::{Bound, Exhaustion, exhaustion};
use crate::support::tie::{Mishap, Strength, tie};

pub const CAUSE: Cause = Cause::new("shm-leak", include_str!("page.md"), rule).checked_by(hazards::check);

const AVOID: &str = "rm /dev/shm/* also takes what running jobs are using";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if let Some(shortage) = shortage(case) {
        let hold = [Hold::Unheld, Hold::Unknown]
            .into_iter()
            .find(|hold| shortage.is_down_to(shortage.amount(shortage.leftovers(*hold))));
        match hold.and_then(|hold| no_room(case, &shortage, hold)) {
            Some(lead) => leads.add(lead),
            None => leads.rule_out("clearing the files that nobody holds would not make enough room"),
        }
    }
    if let Some(exhaustion) = exhaustion(case)
        && let Some(hold) = [Hold::Unheld, Hold::Unknown].into_iter().find(|hold| exhaustion.is_down_to(*hold))
    {
        leads.add(no_slot(case, &exhaustion, hold));
    }
    for process in case.processes() {
        if let Some(lead) = name_taken(case, process) {
            leads.add(lead);
        }
    }
    if !case.is_live() {
        from_message(case, leads);
    }
}

fn no_room<'a>(case: &Case, shortage: &Shortage, hold: Hold) -> Option<Lead<'a>> {
    let mut families: Vec<&Family> = shortage.leftovers(hold).collect();
    families.sort_by_key(|family| std::cmp::Reverse(shortage.amount(std::iter::once(*family))));
    let main = *families.first()?;
    let (used, all) = (shortage.amount(families.iter().copied()), shortage.show(shortage.capacity()));
    let confidence = match (hold, &main.maker) {
        (Hold::Unknown, _) => Confidence::Possible,
        (_, None) => Confidence::Likely,
        _ => Confidence::Observed,
    };
    let used = if shortage.of_inodes { used.to_string() } else { size(used) };
    let headline = format!("files that earlier processes left behind take up {used} of the {all} in {SHM}");
    let mut lead = Lead::new(confidence, SHM, headline).stating(shortage.seen.clone()).stating([shortage.state()]);
    lead = clearing(case, shortage.who, lead.stating(families.iter().take(3).map(|family| describe(family))), main);
    // An empty /dev/shm would also cure a shortage that others' live files cause, and so would prove nothing.
    if hold == Hold::Unheld {
        lead = lead.cure(case, shortage.who, "or give the job an empty /dev/shm", [Change::FreshShm { roomy: false }]);
    }
    lead = lead.advise(match main.maker.as_deref() {
        Some("CUDA") => {
            "stop the leak: call cudaDeviceReset() before exit, or create events without the inter-process flag"
        }
        Some("Python") => "stop the leak: call unlink() on each SharedMemory, also when the program fails",
        _ => "stop the leak: jobs that are killed with SIGKILL cannot remove their files, so end them with SIGTERM",
    });
    Some(shortage.tie.apply(lead.avoid(AVOID).settle(format!("sudo fuser -v {SHM}/{}", main.example.quoted()))))
}

fn describe(family: &Family) -> Statement {
    let maker = family.maker.as_ref().map(|maker| format!("{maker}'s, ")).unwrap_or_default();
    let held = match family.hold {
        Hold::Unheld => "no process holds them",
        _ => "only their owner or root can tell whether they are held",
    };
    let Family { pattern, uid, .. } = family;
    let (files, bytes, age) = (counted(family.files, "file"), size(family.bytes), age(family.oldest));
    Statement::new(format!("{files} named {pattern} ({maker}{bytes}, user {uid}, up to {age} old): {held}"), SHM)
}

fn clearing<'a>(case: &Case, who: Who, lead: Lead<'a>, family: &Family) -> Lead<'a> {
    const TITLE: &str = "move those that no process holds into a quarantine";
    let clean = format!("gpuwhy shm clean{}", if family.newest < 3600 { " --older-than 0" } else { "" });
    match is_own(case, who, family.uid) {
        _ if family.maker.is_none() => {
            lead.advise(format!("remove {SHM}/{}, if that is no one's data", family.pattern))
        }
        true => lead.fix(TITLE, clean),
        false => lead.admin(TITLE, clean),
    }
}

fn is_own(case: &Case, who: Who, uid: u32) -> bool {
    case.evidence.context(who).is_some_and(|context| context.uid == uid)
}

fn no_slot<'a>(case: &Case, exhaustion: &Exhaustion, hold: Hold) -> Lead<'a> {
    let (noun, option) = (exhaustion.sort.noun, exhaustion.sort.option);
    let count: u64 = exhaustion.groups(hold).map(|group| group.objects).sum();
    let confidence = if hold == Hold::Unheld { Confidence::Observed } else { Confidence::Possible };
    let mut lead = match exhaustion.bound {
        Bound::Key(key) => Lead::new(
            confidence,
            format!("System V {noun}s"),
            format!("a System V {noun} that an earlier process left behind has the key that this one needs"),
        )
        .stating(exhaustion.seen.clone())
        .because(format!("key {key:#x} exists, and the process that used it is gone"), "/proc/sysvipc")
        .fix("remove it", format!("ipcrm {} {key:#x}", option.to_uppercase())),
        _ => {
            let headline = format!(
                "earlier processes left {} behind, and no more can be made",
                counted(count, &format!("System V {noun}"))
            );
            Lead::new(confidence, format!("System V {noun}s"), headline)
                .stating(exhaustion.seen.clone())
                .because(exhaustion.limit(), "/proc/sys/kernel")
        }
    };
    for group in exhaustion.groups(hold).take(2).filter(|_| !matches!(exhaustion.bound, Bound::Key(_))) {
        let state = match (hold, group.pid) {
            (Hold::Unheld, Some(pid)) => format!("the processes that last used them, such as {pid}, are gone"),
            (Hold::Unheld, None) => "nothing has ever used them".to_owned(),
            _ => "only their owner or root can tell whether they are in use".to_owned(),
        };
        lead = lead.because(format!("{} belong to user {}; {state}", group.objects, group.uid), "/proc/sysvipc");
        let remove = format!("for id in {}; do ipcrm {option} $id; done", id_words(&group.ids));
        lead = match (hold, is_own(case, exhaustion.who, group.uid)) {
            (Hold::Unheld, true) => {
                lead.fix(format!("remove {} of them, if no job of yours is using them", group.ids.len()), remove)
            }
            (Hold::Unheld, false) => lead.admin(format!("remove {} of them", group.ids.len()), remove),
            _ => lead.ask_admin(format!("look at them with ipcs {option}, and remove those that are unused")),
        };
    }
    let lead = lead
        .cure(
            case,
            exhaustion.who,
            "or give the job System V objects of its own",
            (hold == Hold::Unheld).then_some(Change::FreshIpc { roomy: false }),
        )
        .advise("stop the leak: these objects outlive their process unless it removes them with IPC_RMID");
    exhaustion.tie.apply(
        lead.avoid("ipcrm --all also takes what running jobs are using").settle(format!("sudo ipcs {option} -t")),
    )
}

/// Sorted ids as shell words, with runs folded: `{0..127} 300`.
fn id_words(ids: &[i32]) -> String {
    let word = |run: &[i32]| match run {
        [first, _, .., last] => format!("{{{first}..{last}}}"),
        _ => run.iter().map(i32::to_string).collect::<Vec<_>>().join(" "),
    };
    ids.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(word).collect::<Vec<_>>().join(" ")
}

/// The program must create a name that an orphan has.
fn name_taken<'a>(case: &Case<'a>, process: &Process) -> Option<Lead<'a>> {
    let call = process.failed_calls.iter().rfind(|call| {
        call.errno == Errno::EEXIST
            && call.action == Action::Create
            && call.path.as_ref().is_some_and(|path| path.dir() == SHM)
    })?;
    let path = call.path.as_ref()?;
    let name = path.name();
    let words = [name.trim_start_matches("sem.").to_owned(), "File exists".to_owned()];
    let tie = tie(case, Mishap { process, step: Some(call.step), words: &words, kinds: &[] });
    // Creating exclusively and then opening what exists is an idiom.
    if tie.strength < Strength::Firm && (tie.strength < Strength::Close || process.steps > call.step) {
        return None;
    }
    let census = case.ask(ShmCensus { who: process.who(), singled_out: vec![path.clone()] })?;
    census.singled_out.iter().find(|(_, hold)| *hold == Hold::Unheld)?;
    let lead = Lead::new(
        Confidence::Observed,
        path,
        format!("an earlier process left {path} behind, and this one must create that name"),
    )
    .because(format!("{} could not create it ({}: EEXIST)", process.name(), call.call), "trace")
    .because("it is older than this run, and no process holds it", SHM)
    .fix("remove it", format!("rm {}", path.quoted()))
    .cure(case, process.who(), "or give the job an empty /dev/shm", [Change::FreshShm { roomy: false }])
    .avoid(AVOID);
    Some(tie.apply(lead))
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let fits = [
        (kind::SYSTEM_V_FULL, Fit::Usual),
        (kind::CUDA_MAP_FAILED, if case.has(kind::CUDA_EVENT_CALL) { Fit::Usual } else { Fit::Sometimes }),
        (kind::SHM_NAME_TAKEN, Fit::Usual),
        (kind::SHM_SETUP_FAILED, if case.has(kind::PERMISSION_DENIED) { Fit::Usual } else { Fit::Rare }),
        (kind::SYSTEM_V_REFUSED, Fit::Sometimes),
        (kind::SHM_FULL, Fit::Sometimes),
        (kind::BUS_ERROR, Fit::Sometimes),
    ];
    let semaphore = semaphore_error(case).map(|symptom| Clue { symptom, fit: Fit::Usual });
    let Some(mut clue) = semaphore.or(case.clue(&fits)) else { return };
    let listing = case.symptoms(kind::SHM_LEFTOVER).find(|listing| listing.count >= 8);
    if listing.is_some() {
        clue = clue.with(Fit::Settles);
    }
    let lead = match kind::SYSTEM_V_FULL.matches(clue.symptom) || kind::SYSTEM_V_REFUSED.matches(clue.symptom) {
        true => Lead::from_clue(
            clue,
            "System V IPC",
            "objects that earlier processes left behind may have used up System V IPC",
        )
        .advise("remove your own unused objects with ipcrm; ipcs lists them")
        .settle("ipcs -u; ipcs -l"),
        false => Lead::from_clue(
            clue,
            SHM,
            format!("files that earlier processes left behind in {SHM} seem to be in the way"),
        )
        .citing(listing)
        .advise(format!(
            "remove your own files in {SHM} that no process holds, and make the program remove them at exit"
        ))
        .settle(format!("df -h {SHM}; df -i {SHM}; ls -lt {SHM} | tail")),
    };
    leads.add(lead.avoid(AVOID));
}

#[cfg(test)]
mod tests {
    #[test]
    fn folds_runs_of_ids() {
        assert_eq!(super::id_words(&[0, 1, 2, 3, 7, 9, 10]), "{0..3} 7 9 10");
    }
}
