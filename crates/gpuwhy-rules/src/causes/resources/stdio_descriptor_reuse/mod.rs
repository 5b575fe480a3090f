use gpuwhy_model::{Change, Handle, Process, StdioChange, Task, Transition, is_library_name, is_special_device};

use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::StdioDescriptorReuse, rule)
    .inspected_by(inspect)
    .leads_to(&[kind::CUDA_BUSY, kind::BAD_DESCRIPTOR]);

const STREAMS: [&str; 3] = ["stdin", "stdout", "stderr"];
const AVOID: &str = "resetting the GPU or reinstalling its driver changes nothing: the device is fine";

/// A handle that landed on a standard descriptor.
struct Landing<'a> {
    closed: Option<&'a StdioChange>,
    taken: &'a StdioChange,
    handle: &'a Handle,
    released: Option<&'a StdioChange>,
}

enum Reuse<'f, 'a> {
    Traced(&'a Process, &'f Landing<'a>),
    /// A running process has this node on this descriptor.
    Running(&'a Task, u8, &'a Text),
    Suspected,
}

impl Fault for Reuse<'_, '_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        match *self {
            Reuse::Traced(process, landing) => as_traced(case, process, landing),
            Reuse::Running(task, number, node) => Description::new(
                node,
                format!("{} has {node} where its {} should be", task.label(), STREAMS[usize::from(number).min(2)]),
            )
            .remedy(Remedy::new("next time, start it with gpuwhy run --with keep-stdio")),
            Reuse::Suspected => Description::new(
                "descriptors 0 to 2",
                "stdin, stdout or stderr may have been closed, so that a library's handle took its place",
            )
            .remedy(Remedy::new(
                "do not fclose or close a standard stream; reopen it on /dev/null, and open files with fopen",
            ))
            .avoid(AVOID),
        }
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let mut has_landed = false;
    for process in case.processes() {
        let graded = landings(process).filter_map(|landing| Some((landing.suspicion()?, landing)));
        if let Some((most, landing)) =
            graded.min_by_key(|(most, landing)| (std::cmp::Reverse(*most), !landing.is_device()))
        {
            hypotheses.propose(landing.hypothesis(case, process, most), &Reuse::Traced(process, &landing));
            has_landed = true;
        }
    }
    let table = [(kind::BAD_DESCRIPTOR, Sometimes), (kind::CUDA_BUSY, Sometimes)];
    let Some(found) = case.best_match(&table).filter(|_| !has_landed) else { return };
    if case.is_live() && case.level() >= gpuwhy_model::Level::Calls {
        return hypotheses.refute(found, "no library's handle landed on descriptor 0, 1 or 2");
    }
    let found = if case.symptoms(kind::BAD_DESCRIPTOR).any(|s| s.field(field::STANDARD).is_some()) {
        found.with(NearlyAlways)
    } else {
        found
    };
    hypotheses.propose(found, &Reuse::Suspected);
}

fn inspect<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for (task, (number, node)) in
        crate::support::waiting::tasks(case).iter().filter_map(|task| Some((task, task.misplaced.as_ref()?)))
    {
        hypotheses.warn(Answer::Observed, &Reuse::Running(task, *number, node));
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

    /// How surely this landing is a fault, or `None` for the idiom `close(1); open(…)`.
    fn suspicion(&self) -> Option<Answer> {
        let target = self.handle.target.lossy();
        let taker = object(self.taken);
        let by_library =
            taker.is_some_and(|file| is_library_name(&file.name()) && !file.name().starts_with("libpython"));
        let by_closer =
            self.closed.is_some_and(|closed| closed.program == self.taken.program && object(closed) == taker);
        let taken_away = self.released.is_some_and(|released| object(released) != taker);
        let is_file = target.starts_with('/') && !target.starts_with("/dev/");
        let exposed = taken_away || (self.handle.writable && self.taken.descriptor > 0);
        let by_another_library = by_library && !by_closer;
        // What is meant to be a standard stream is not closed on exec.
        let is_odd = exposed && (self.handle.close_on_exec || (!by_closer && taker.is_some()));
        if target.starts_with("/dev/") && !target.starts_with("/dev/shm/") {
            self.is_device().then_some(Answer::Observed)
        } else if self.is_device() || (by_another_library && exposed) {
            Some(Answer::Observed)
        } else if by_another_library && self.released.is_none() {
            Some(Answer::Confirms)
        } else {
            (is_odd || (by_another_library && (self.handle.writable || !is_file))).then_some(Answer::Suggests)
        }
    }

    fn hypothesis<'a>(&self, case: &Case, process: &'a Process, answer: Answer) -> Hypothesis<'a> {
        let is_reported = case.has_any(&[kind::CUDA_BUSY, kind::BAD_DESCRIPTOR]);
        // A crash outside the library that has the handle is no sign that the handle was harmed.
        if !is_reported && process.fault.as_ref().is_some_and(|fault| fault.running.as_ref() != object(self.taken)) {
            return Hypothesis::state(Answer::Observed);
        }
        // The harm can come at any time while the handle sits there.
        let step = self.released.filter(|_| answer < Answer::Observed).map(|released| released.step);
        // What is printed into a file spoils it.
        let spoilt: &[Kind] = if self.handle.writable && !self.is_device() {
            &[kind::GPU_IMAGE_REJECTED, kind::INVALID_LIBRARY]
        } else {
            &[]
        };
        Hypothesis::at_step(process, step).leading_to(spoilt).answer(if is_reported {
            answer.max(Answer::Confirms)
        } else {
            answer
        })
    }
}

fn as_traced(case: &Case, process: &Process, landing: &Landing) -> Description {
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
    let mut description =
        Description::new(target, format!("{stream} was closed, and {target} took its place as descriptor {number}"))
            .because(closing, "trace")
            .because(format!("{} then opened {target}, and got that descriptor", actor(landing.taken).0), "trace");
    description = match landing.released.filter(|released| object(released) != object(landing.taken)).map(actor) {
        Some((name, via)) => description
            .because(format!("{name} then closed or replaced \"{stream}\"{via}, and with it that handle"), "trace"),
        None if number > 0 => {
            description.because(format!("from then on, all that was printed to {stream} went into it"), "trace")
        }
        None => description
            .because("reading stdin now reads from it, and a library may take descriptor 0 for \"not open\"", "trace"),
    };
    let (mode, redirect) =
        if number == 0 { ("r", "</dev/null".to_owned()) } else { ("w", format!("{number}>/dev/null")) };
    description = match closer {
        None => description.remedy(
            Remedy::new(format!("start it with {stream} open")).command(format!("{} {redirect}", case.command())),
        ),
        Some(closed) if closed.program != landing.taken.program => description.remedy(Remedy::new(format!(
            "in {}, redirect {stream} with {redirect} instead of closing it",
            actor(closed).0
        ))),
        Some(closed) => description
            .remedy(Remedy::new(format!(
                "in {}, leave {stream} open: freopen(\"/dev/null\", \"{mode}\", {stream}) instead of closing it",
                actor(closed).0
            )))
            .remedy(Remedy::new("or use fopen for the file, and leave the standard streams alone")),
    };
    description = description.remedy(case.remedy_by(
        process.who(),
        "without changing the program, keep the descriptor open",
        [Change::KeepStdio],
    ));
    if landing.is_device() {
        description = description.avoid(AVOID);
    }
    description.verify_command(format!("keep {stream} open, then: {}", case.command()))
}
