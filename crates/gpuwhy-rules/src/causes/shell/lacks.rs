//! What a job failed for lack of: commands, libraries, headers and packages, whichever program asked for them.

use gpuwhy_model::facts::{CommandCopies, CommandElsewhere, Lack as LoadLack, ProgramsNamed, Thing, Wanted};
use gpuwhy_model::{Attribution, Failure as RunFailure, Line};

use crate::engine::prelude::*;
use crate::support::languages::{Language, compiler_named};
use crate::support::loading::{FailedLoad, How, failed_loads};
use crate::support::packages::needed_package;
use crate::support::python::failure::Failure;

const MOST: usize = 6;

pub struct Lack<'a> {
    pub wanted: Wanted,
    pub who: Who,
    pub hypothesis: Hypothesis<'a>,
    pub message: Option<&'a Symptom>,
    /// What needs it, where that is known.
    pub needer: Option<String>,
    /// Any project may have a file of this name, so another's copy is no sign.
    pub may_be_own: bool,
}

impl<'a> Lack<'a> {
    fn new(case: &Case, what: Thing, name: &str, hypothesis: Hypothesis<'a>) -> Lack<'a> {
        let wanted = Wanted { what, name: name.into(), needs: None };
        Lack { wanted, who: case.who(), hypothesis, message: None, needer: None, may_be_own: false }
    }

    fn said(case: &Case, what: Thing, name: &str, message: &'a Symptom) -> Lack<'a> {
        let mut lack = Lack::new(case, what, name, Match::new(message, NearlyAlways).into());
        lack.wanted.needs = message.field(field::NEEDS).map(String::from);
        Lack { message: Some(message), ..lack }
    }

    /// For a command: where else it lies.
    pub fn copies(&self, case: &Case<'a>) -> Option<&'a CommandCopies> {
        let called_at = self.message.and_then(|it| Some((it.field(field::SCRIPT)?.into(), it.number(field::LINE)?)));
        case.ask(CommandElsewhere { who: self.who, name: self.wanted.name.clone(), called_at })
    }
}

/// Those that may have ended the job. The one that surely did is first.
pub fn lacks<'a>(case: &Case<'a>) -> Vec<Lack<'a>> {
    let mut all = Vec::from_iter(failed_loads(case).iter().flat_map(|failed| of_a_load(case, failed)));
    all.extend(commands(case));
    all.extend(case.all_symptoms().filter_map(|symptom| of_a_build(case, symptom)));
    all.extend(of_a_package(case).into_iter().chain(of_python(case)));
    all.retain(|lack| case.attribution(&lack.hypothesis) <= Attribution::Unclear);
    all.sort_by_cached_key(|lack| case.attribution(&lack.hypothesis));
    let mut lacks: Vec<Lack> = Vec::new();
    for lack in all {
        if lacks.len() < MOST && lacks.iter().all(|known| known.wanted != lack.wanted) {
            lacks.push(lack);
        }
    }
    lacks
}

pub fn commands<'a>(case: &Case<'a>) -> Vec<Lack<'a>> {
    let said = |symptom: &'a Symptom| {
        let name = Text::from(symptom.field(field::COMMAND)?).name().into_owned();
        // Scripts often try a command and do without it.
        let lack = Lack::said(case, Thing::Command, &name, symptom);
        Some(Lack { hypothesis: lack.hypothesis.need(Need::Probed), ..lack })
    };
    let mut all = Vec::from_iter(case.symptoms(kind::COMMAND_NOT_FOUND).filter_map(said));
    all.extend(of_subprocess(case).map(|name| Lack::new(case, Thing::Command, name, Hypothesis::the_error())));
    let run = case.evidence.run.as_ref().filter(|run| run.failure == Some(RunFailure::NotStarted));
    let command = run.and_then(|run| run.command.first()).filter(|it| !it.bytes().contains(&b'/'));
    let is_absent = |name: &&Text| is_off_the_path(case, &name.lossy());
    all.extend(
        command.filter(is_absent).map(|name| Lack::new(case, Thing::Command, &name.lossy(), Hypothesis::recorded())),
    );
    all.truncate(MOST);
    // A step that is known to be real, or whose output the last error names, is not one that the script did without.
    for lack in all.iter_mut().filter(|lack| lack.message.is_some()) {
        let Some(found) = lack.copies(case) else { continue };
        let need = if found.copies.is_empty() { Need::Probed } else { Need::Required };
        lack.hypothesis = lack.hypothesis.clone().need(need).lasting().named_by(&found.files);
    }
    all
}

/// Python reports a command that is not there as a file that is not there. A worker's frames may be left out.
fn of_subprocess<'a>(case: &Case<'a>) -> Option<&'a str> {
    let error = case.ending.error?;
    let quoted = |line: &'a Line| line.text.strip_prefix("FileNotFoundError: [Errno 2]")?.split('\'').nth(1);
    let name = error.lines.iter().find_map(quoted).filter(|name| !name.contains(['/', ' ']))?;
    let was_started = error.chain.iter().filter_map(|it| it.frames.last()).any(|it| it.function == "_execute_child");
    (was_started || gpuwhy_knowledge::is_well_known_command(name)).then_some(name)
}

fn of_a_load<'a>(case: &Case<'a>, failed: &FailedLoad<'a>) -> Vec<Lack<'a>> {
    let hypothesis = match (failed.attempt.how, failed.needed_by()) {
        (How::Start, _) | (How::Dlopen, Some(_)) => failed.hypothesis(),
        (How::Dlopen, None) => failed.hypothesis().need(Need::Optional),
        (How::Driver { .. }, _) => return Vec::new(),
    };
    let load = failed.attempt.load;
    // The loader stops at the first, and would then stop at the next.
    let problems = std::iter::once(failed.problem).chain(load.problems.iter().filter(|it| it.stops_load()));
    let lack = |problem: &gpuwhy_model::facts::Problem| {
        let needs = match &problem.lack {
            LoadLack::Library => None,
            LoadLack::Version(name) | LoadLack::Symbol { name, .. } => Some(name.clone()),
            LoadLack::Validity(_) => return None,
        };
        let name = load.objects.get(problem.object?)?.name.lossy();
        // No module can replace glibc. A better copy on the path is only hidden.
        let is_for_a_module =
            !name.contains('/') && problem.better.is_empty() && !needs.iter().any(|it| it.starts_with("GLIBC_"));
        let mut lack = Lack::new(case, Thing::Library, &name, hypothesis.clone());
        (lack.wanted.needs, lack.who, lack.needer) = (needs, failed.who(), Some(failed.needer()));
        is_for_a_module.then_some(lack)
    };
    problems.map_while(lack).collect()
}

fn of_a_build<'a>(case: &Case<'a>, symptom: &'a Symptom) -> Option<Lack<'a>> {
    let said = |field| symptom.field(field).map(String::from);
    let is_traced = case.processes().iter().any(|it| it.context.is_some()) && !case.is_culprit_presumed();
    let (what, name) = match Kind::of(symptom)? {
        kind::HEADER_NOT_FOUND => (Thing::Header, said(field::HEADER)?),
        kind::LINK_LIBRARY_NOT_FOUND => (Thing::LinkLibrary, said(field::LIBRARY)?),
        kind::JIT_TOOL_NOT_FOUND | kind::BUILD_TOOL_TOO_OLD => (Thing::Command, said(field::TOOL)?),
        kind::COMPILER_NOT_FOUND => (Thing::Command, compiler(case, symptom)?),
        kind::FLAG_REJECTED => return of_a_later_compiler(case, symptom),
        // The loader's simulation has all the libraries of a traced run.
        kind::LIBRARY_NOT_FOUND if !is_traced => (Thing::Library, said(field::LIBRARY)?),
        _ => return None,
    };
    let in_angles = case.symptoms(kind::INCLUDE_LINE).any(|line| line.field(field::HEADER) == Some(&name));
    let may_be_own = what == Thing::Header && !in_angles;
    let is_a_name = !name.starts_with(['/', '.']) && !name.contains("..") && !name.contains(' ');
    is_a_name.then(|| Lack { may_be_own, ..Lack::said(case, what, &name, symptom) })
}

/// A build that names no compiler takes the usual one.
fn compiler(case: &Case, symptom: &Symptom) -> Option<String> {
    let usual = || Language::named(symptom.field(field::LANGUAGE)?)?.compilers().next().map(String::from);
    compiler_named(case, symptom)
        .map(|it| it.to_string())
        .or_else(|| usual().filter(|name| is_off_the_path(case, name)))
}

fn is_off_the_path(case: &Case, name: &str) -> bool {
    case.ask(ProgramsNamed { who: case.who(), name: name.into() }).is_some_and(Vec::is_empty)
}

fn of_a_later_compiler<'a>(case: &Case<'a>, rejection: &'a Symptom) -> Option<Lack<'a>> {
    let release = case.symptoms(kind::OPTION_OF_A_LATER_GCC).find(|it| it.quoted() == rejection.quoted())?;
    let mut lack = Lack::said(case, Thing::Command, "gcc", rejection);
    lack.wanted.needs = release.field(field::NEEDS).map(String::from);
    Some(lack)
}

fn of_a_package<'a>(case: &Case<'a>) -> Option<Lack<'a>> {
    let symptom = needed_package(case)?;
    let mut lack = Lack::said(case, Thing::Package, symptom.field(field::PACKAGE)?, symptom);
    let mut same =
        case.symptoms(kind::DEPENDENCY_NOT_FOUND).filter(|it| it.field(field::PACKAGE) == Some(&lack.wanted.name));
    lack.wanted.needs = same.find_map(|it| it.field(field::NEEDS)).map(String::from);
    let consequences = [kind::REQUIRED_PACKAGE_ABSENT, kind::HEADER_NOT_FOUND, kind::UNDEFINED_REFERENCE];
    Some(Lack { hypothesis: lack.hypothesis.named_by(["pkg-config"]).leading_to(&consequences), ..lack })
}

/// An environment of the user's own does not see the site's packages.
fn of_python<'a>(case: &Case<'a>) -> Option<Lack<'a>> {
    let failure = Failure::of(case).filter(|it| it.python.environment.is_shared() || !it.python.is_seen)?;
    let name = failure.absent_module(case)?.split('.').next()?;
    let lack = Lack::new(case, Thing::PythonModule, name, failure.hypothesis(Answer::Confirms));
    Some(Lack { who: failure.python.who, ..lack })
}
