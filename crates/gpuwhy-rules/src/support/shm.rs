//! Whether a run ran out of room in `/dev/shm`, and what was using it.

use gpuwhy_model::facts::{Family, Hold, Shm, ShmCensus};
use gpuwhy_model::{Action, End, Errno, Process, Space, counted, signal, size};

use crate::engine::prelude::*;

pub const SHM: &str = "/dev/shm";
/// A container's default, which runtimes commonly find too small.
pub const SMALL: u64 = 64 << 20;
/// What each rank of Open MPI 4 asks for. Later releases ask for more.
const MPI_SEGMENT: u64 = 4 << 20;
/// All that is left where mpirun loses the message that says why its ranks have no way to each other.
const MPI_FAILURES: [Kind; 2] = [kind::NO_TRANSPORT_TO_PEER, kind::MPI_START_FAILED];
const MESSAGES: [Kind; 4] = [kind::SHM_FULL, kind::CUDA_MAP_FAILED, kind::BUS_ERROR, kind::NO_SPACE];

pub struct Shortage<'a> {
    pub who: Who,
    /// Of inodes, and not of bytes.
    pub of_inodes: bool,
    /// As it was at the failure, where that was seen.
    pub space: Space,
    pub census: &'a Shm,
    /// The size of the object that did not fit.
    pub wanted: Option<u64>,
    pub seen: Vec<Statement>,
    pub hypothesis: Hypothesis<'a>,
    own_name: Option<String>,
}

/// A sign that a process found no room.
struct Sign<'a> {
    process: &'a Process,
    step: Option<u64>,
    says: Option<String>,
    name: Option<String>,
    space: Option<Space>,
    wanted: Option<u64>,
    creating: bool,
}

impl Sign<'_> {
    fn steps_after(&self) -> u64 {
        self.step.map_or(0, |step| self.process.steps.saturating_sub(step))
    }
}

pub fn shortage<'a>(case: &Case<'a>) -> Option<Shortage<'a>> {
    let signs = case.processes().iter().flat_map(traced_signs).chain(untraced_sign(case)).chain(failed_write(case));
    let sign =
        signs.min_by_key(|sign| (!case.ended_the_command(sign.process), sign.says.is_none(), sign.steps_after()))?;
    let hypothesis = match (&sign.says, sign.process.end) {
        (None, _) => Hypothesis::in_process(sign.process),
        (_, Some(End::Signal(signal::BUS))) => Hypothesis::fatal_to(sign.process),
        _ => Hypothesis::at_step(sign.process, sign.step),
    };

    let who = sign.process.who();
    let census = case.ask(ShmCensus { who, singled_out: Vec::new() })?;
    let space = sign.space.unwrap_or(census.space);
    let of_inodes = space.inodes > 0 && space.inodes_free <= 1 && (sign.creating || space.bytes_free > 0);
    let mut sizes = case.symptoms(kind::SHM_FULL).chain(case.symptoms(kind::SPACE_REQUESTED));
    let wanted = sign.wanted.or_else(|| sizes.find_map(|symptom| symptom.number(field::SIZE)));
    let shortage = Shortage {
        who,
        of_inodes,
        space,
        census,
        wanted,
        seen: Vec::from_iter(sign.says.clone().map(|says| Statement::new(says, "trace"))),
        hypothesis: hypothesis.named_by(&sign.name).leading_to(&MESSAGES).leading_to(&MPI_FAILURES),
        own_name: sign.name,
    };
    // Without a failed call, the numbers themselves must show that there was no room.
    let full = of_inodes || space.bytes_free < wanted.unwrap_or(0).max(space.bytes / 50).min(space.bytes + 1);
    let told = case.has(kind::SHM_FULL) && (space.bytes <= SMALL || space.bytes_free < space.bytes / 4);
    // Python and MPI remove their file after the crash, so the room that is left may have been too little.
    let died_of_it = sign.process.end == Some(End::Signal(signal::BUS))
        && sign.process.fault.is_none()
        && space.bytes_free <= SMALL.min(space.bytes / 2);
    (sign.says.is_some() || full || told || died_of_it).then_some(shortage)
}

fn traced_signs(process: &Process) -> Vec<Sign<'_>> {
    let name = process.name();
    let mut signs = Vec::new();
    for call in process.failed_calls.iter().filter(|call| call.errno == Errno::ENOSPC) {
        let Some(path) = call.path.as_ref().filter(|path| path.is_under(SHM)) else { continue };
        let what = match call.size {
            Some(bytes) if call.action == Action::Grow => format!("make {path} {} large", size(bytes)),
            _ => format!("create {path}"),
        };
        let says = Some(format!("{name} could not {what} ({}: ENOSPC)", call.call));
        let (step, name, creating) = (Some(call.step), Some(path.name().into()), call.action == Action::Create);
        signs.push(Sign { process, step, says, name, space: call.space, wanted: call.size, creating });
    }
    if let Some(fault) = process.fault.as_ref().filter(|fault| fault.signal == signal::BUS)
        && let Some((path, length)) = fault.touched.as_ref().filter(|(path, _)| path.is_under(SHM))
        // With room to spare, the program has merely touched past the end of its file.
        && fault.space.is_some_and(|space| space.bytes_free < (space.bytes / 50).max(1 << 16).min(*length))
    {
        let says = format!("{name} mapped {} of {path}, and got SIGBUS when no page was left for it", size(*length));
        let (step, name) = (Some(fault.step), Some(path.name().into()));
        signs.push(Sign {
            process,
            step,
            says: Some(says),
            name,
            space: fault.space,
            wanted: Some(*length),
            creating: false,
        });
    }
    if let Some((step, space)) = process
        .measured_shm
        .filter(|(_, space)| space.bytes_free <= SMALL || space.inodes_free == 0 && space.inodes > 0)
    {
        let says = Some(format!("{name} asked how much room {SHM} has, and then made nothing there"));
        // With next to nothing free, it does not matter how long the program tried other ways.
        let step = Some(step).filter(|_| space.bytes_free > SMALL / 8);
        signs.push(Sign { process, step, says, name: None, space: Some(space), wanted: None, creating: false });
    }
    signs
}

/// The failed `write` itself is not seen, and the program may have cleaned up since.
fn failed_write<'a>(case: &Case<'a>) -> Option<Sign<'a>> {
    case.symptoms(kind::NO_SPACE).find(|symptom| symptom.field(field::PATH).is_none())?;
    case.processes().iter().filter(|process| process.failed()).find_map(|process| {
        let (step, path, space) = process.last_created.as_ref().filter(|(.., space)| space.bytes_free <= 16 * SMALL)?;
        let says = Some(format!("the last file that {} created before it ran out of room was {path}", process.name()));
        Some(Sign {
            process,
            step: Some(*step),
            says,
            name: Some(path.name().into()),
            space: Some(*space),
            wanted: None,
            creating: false,
        })
    })
}

/// `write` is not watched, some runtimes check for room themselves, and the lower levels see no calls.
fn untraced_sign<'a>(case: &Case<'a>) -> Option<Sign<'a>> {
    let elsewhere =
        |symptom: &gpuwhy_model::Symptom| symptom.field(field::PATH).is_some_and(|path| !path.starts_with(SHM));
    let told = case.has(kind::SHM_FULL) || case.has(kind::CUDA_MAP_FAILED) || case.has(kind::BUS_ERROR);
    let used_it = case.evidence.run.as_ref().is_some_and(|run| !run.shm_created.is_empty());
    let no_space = case.symptoms(kind::NO_SPACE).any(|symptom| !elsewhere(symptom));
    let shm = |process: &Process| process.context.as_ref().and_then(|context| context.shm);
    let failed = case.processes().iter().filter(|process| process.failed() || process.id == 0);
    let process = failed.min_by_key(|process| shm(process).map_or(u64::MAX, |space| space.bytes_free))?;
    let died = process.end == Some(End::Signal(signal::BUS)) && process.fault.is_none();
    let blind = case.level() < gpuwhy_model::Level::Calls;
    let is_evident = told || died || (no_space && (used_it || blind));
    let wanted = (!is_evident && blind && case.has_any(&MPI_FAILURES)).then_some(MPI_SEGMENT);
    let sign = Sign { process, step: None, says: None, name: None, space: shm(process), wanted, creating: false };
    (is_evident || wanted.is_some()).then_some(sign)
}

impl<'a> Shortage<'a> {
    pub fn capacity(&self) -> u64 {
        if self.of_inodes { self.space.inodes } else { self.space.bytes }
    }

    pub fn amount<'f>(&self, families: impl Iterator<Item = &'f Family>) -> u64 {
        families.map(|family| if self.of_inodes { family.files } else { family.bytes }).sum()
    }

    /// An amount with its unit.
    pub fn show(&self, amount: u64) -> String {
        if self.of_inodes { counted(amount, "inode") } else { size(amount) }
    }

    /// Files that look like a runtime's and are in the state `hold`. People also keep data in `/dev/shm`.
    pub fn leftovers(&self, hold: Hold) -> impl Iterator<Item = &'a Family> {
        let like_its_own = |family: &Family| {
            let stem = family.pattern.split('*').next().unwrap_or_default();
            stem.len() > 2 && self.own_name.as_ref().is_some_and(|name| name.starts_with(stem))
        };
        let families = self.census.families.iter().filter(move |family| family.hold == hold);
        families.filter(move |family| is_leftover(family) || like_its_own(family))
    }

    /// Whether, as far as can be told, the run would have had room without these files.
    pub fn is_down_to(&self, leftovers: u64) -> bool {
        let others = self.amount(self.census.families.iter().filter(|family| family.hold != Hold::ThisRun));
        let room_without = self.capacity().saturating_sub(others.saturating_sub(leftovers));
        let wanted = if self.of_inodes { 1 } else { self.wanted.unwrap_or(1) };
        // If clearing them adds little to what the run had already, its need is unknown and probably larger.
        let room_with = self.capacity().saturating_sub(others);
        leftovers > 0 && wanted <= room_without && leftovers >= room_with / 2
    }

    pub fn state(&self) -> Statement {
        let Space { bytes, bytes_free, inodes, .. } = self.space;
        let says = match self.of_inodes {
            true => format!("all {inodes} inodes of {SHM} were in use, though {} were free", size(bytes_free)),
            false => format!("{SHM} holds {}, of which {} were free", size(bytes), size(bytes_free)),
        };
        Statement::new(says, "statfs")
    }
}

/// Whether the names look like a runtime's, and not like someone's data.
pub fn is_leftover(family: &Family) -> bool {
    family.maker.is_some() || (family.files >= 3 && family.pattern.ends_with('*'))
}
