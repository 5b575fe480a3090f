use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::{
    Change, Confidence, Handle, Process, StdioChange, Text, Transition, is_library_name, is_special_device,
};

use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};
use crate::support::tie::{Mishap, Strength, tie};

pub const CAUSE: Cause = Cause::new("stdio-descriptor-reuse", include_str!("page.md"), rule).inspected_by(inspect);

const STREAMS: [&str; 3] = ["stdin", "stdout", "stderr"];
const AVOID: &str = "resetting the GPU or reinstalling its driver changes nothing: the device is fine";

/// A handle that landed on a standard descriptor.
struct Landing<'a> {
    closed: Option<&'a StdioChange>,
    taken: &'a StdioChange,
    handle: &'a Handle,
    released: Option<&'a StdioChange>,
}

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for process in case.processes() {
        let graded = landings(process).filter_map(|landing| Some((landing.suspicion()?, landing)));
        if let Some((most, landing)) =
            graded.min_by_key(|(most, landing)| (std::cmp::Reverse(*most), !landing.is_device()))
        {
            leads.add(finding(case, process, &landing, most));
        }
    }
    let fits = [(kind::BAD_DESCRIPTOR, Fit::Sometimes), (kind::CUDA_BUSY, Fit::Sometimes)];
    let Some(clue) = case.clue(&fits).filter(|_| leads.is_empty()) else { return };
    if case.is_live() && case.level() >= gpuwhy_model::Level::Calls {
        return leads.rule_out("no library's handle landed on descriptor 0, 1 or 2");
    }
    let clue = if case.symptoms(kind::BAD_DESCRIPTOR).any(|s| s.field(field::STANDARD).is_some()) {
        clue.with(Fit::Settles)
    } else {
        clue
    };
    let lead = Lead::from_clue(
        clue,
        "descriptors 0 to 2",
        "stdin, stdout or stderr may have been closed, so that a library's handle took its place",
    )
    .advise("do not fclose or close a standard stream; reopen it on /dev/null, and open files with fopen")
    .avoid(AVOID);
    leads.add(lead);
}

fn inspect<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for (task, (number, node)) in
        crate::waiting::tasks(case).iter().filter_map(|task| Some((task, task.misplaced.as_ref()?)))
    {
        let headline =
            format!("{} has {node} where its {} should be", task.label(), STREAMS[usize::from(*number).min(2)]);
        leads.add(
            Lead::new(Confidence::Observed, node, headline)
                .advise("next time, start it with gpuwhy run --with keep-stdio")
                .hazard(),
        );
    }
}

fn landings(process: &Process) -> impl Iterator<Item = Landing<'_>> {
    process.stdio.iter().enumerate().filter_map(|(index, taken)| {
        let Transition::Taken(handle) = &taken.change else { return None };
        let same = |other: &&StdioChange| other.descriptor == taken.descriptor;
        let closed = process.stdio[..index].iter().filter(same).rfind(|other| other.change == Transition::Closed);
        let released = process.stdio[index + 1..].iter().find(same).filter(|next| next.change == Transition::Released);
        Some(Landing { closed, taken, handle, released })
    })
}

fn object(change: &StdioChange) -> Option<&Text> {
    change.caller.as_ref().map(|caller| &caller.object)
}

impl Landing<'_> {
    fn is_device(&self) -> bool {
        is_special_device(&self.handle.target)
    }

    /// The most that this landing can be blamed, or `None` for the idiom `close(1); open(…)`.
    fn suspicion(&self) -> Option<Strength> {
        let target = self.handle.target.lossy();
        let taker = object(self.taken);
        let by_library =
            taker.is_some_and(|file| is_library_name(&file.name()) && !file.name().starts_with("libpython"));
        let by_closer =
            self.closed.is_some_and(|closed| closed.program == self.taken.program && object(closed) == taker);
        let taken_away = self.released.is_some_and(|released| object(released) != taker);
        let is_file = target.starts_with('/') && !target.starts_with("/dev/");
        let exposed = taken_away || (self.handle.writable && self.taken.descriptor > 0);
        match () {
            _ if self.is_device() => Some(Strength::Firm),
            _ if target.starts_with("/dev/") && !target.starts_with("/dev/shm/") => None,
            _ if by_library && !by_closer && exposed => Some(Strength::Firm),
            _ if by_library && !by_closer && self.released.is_none() => Some(Strength::Close),
            _ if by_library && !by_closer && (self.handle.writable || !is_file) => Some(Strength::Loose),
            // What is meant to be a standard stream is not closed on exec.
            _ if exposed && (self.handle.close_on_exec || (!by_closer && taker.is_some())) => Some(Strength::Loose),
            _ => None,
        }
    }
}

fn finding<'a>(case: &Case<'a>, process: &Process, landing: &Landing, most: Strength) -> Lead<'a> {
    let (number, target) = (landing.taken.descriptor, &landing.handle.target);
    let stream = STREAMS[usize::from(number).min(2)];
    let actor = |change: &StdioChange| {
        let name = object(change).or(change.program.as_ref()).map_or_else(|| process.name(), |file| file.name().into());
        let via = change.caller.as_ref().and_then(|caller| caller.via.as_ref());
        (name, via.map(|via| format!(" with {via}")).unwrap_or_default())
    };
    let closer = landing.closed.filter(|closed| closed.program.is_some());
    let closing = match (landing.closed, closer.map(actor)) {
        (_, Some((name, via))) => format!("{name} closed {stream}{via}, which freed descriptor {number}"),
        (Some(_), None) => {
            format!("{stream} was already closed when the command started, so descriptor {number} was free")
        }
        (None, None) => format!("{stream} had been closed, so descriptor {number} was free"),
    };
    let mut lead = Lead::new(
        Confidence::Observed,
        target,
        format!("{stream} was closed, and {target} took its place as descriptor {number}"),
    )
    .because(closing, "trace")
    .because(format!("{} then opened {target}, and got that descriptor", actor(landing.taken).0), "trace");
    lead = match landing.released.filter(|released| object(released) != object(landing.taken)).map(actor) {
        Some((name, via)) => {
            lead.because(format!("{name} then closed or replaced \"{stream}\"{via}, and with it that handle"), "trace")
        }
        None if number > 0 => {
            lead.because(format!("from then on, all that was printed to {stream} went into it"), "trace")
        }
        None => lead
            .because("reading stdin now reads from it, and a library may take descriptor 0 for \"not open\"", "trace"),
    };
    let (mode, redirect) =
        if number == 0 { ("r", "</dev/null".to_owned()) } else { ("w", format!("{number}>/dev/null")) };
    lead = match closer {
        None => lead.fix(format!("start it with {stream} open"), format!("{} {redirect}", case.command())),
        Some(closed) if closed.program != landing.taken.program => {
            lead.advise(format!("in {}, redirect {stream} with {redirect} instead of closing it", actor(closed).0))
        }
        Some(closed) => lead
            .advise(format!(
                "in {}, leave {stream} open: freopen(\"/dev/null\", \"{mode}\", {stream}) instead of closing it",
                actor(closed).0
            ))
            .advise("or use fopen for the file, and leave the standard streams alone"),
    };
    lead =
        lead.cure(case, process.who(), "without changing the program, keep the descriptor open", [Change::KeepStdio]);
    if landing.is_device() {
        lead = lead.avoid(AVOID);
    }
    // The harm can come at any time while the handle sits there.
    let step = landing.released.filter(|_| most < Strength::Firm).map(|released| released.step);
    let kinds = [kind::CUDA_BUSY, kind::BAD_DESCRIPTOR];
    let tie = tie(case, Mishap { process, step, words: &[], kinds: &kinds });
    // A crash outside the library that has the handle is no sign that the handle was harmed.
    let crashed_elsewhere = process.fault.as_ref().is_some_and(|fault| fault.running.as_ref() != object(landing.taken));
    let most = match tie.said {
        Some(_) => most.max(Strength::Close),
        None if crashed_elsewhere => Strength::None,
        None => most,
    };
    tie.at_most(most).apply(lead.settle(format!("keep {stream} open, then: {}", case.command())))
}
