//! Completes what is known of a failed command that was not traced.

use gpuwhy_host::Host;
use gpuwhy_model::facts::{Fact, Facts, LoadOf, Who};
use gpuwhy_model::{Evidence, Library, Note, Process, Text, is_shell};

/// `below` is the last sample of the processes below the command.
pub fn complete(evidence: &mut Evidence, below: Vec<Process>) {
    let speaker = speaker(evidence, below);
    let Some(run) = &mut evidence.run else { return };
    let Some(root) = run.processes.iter_mut().find(|process| process.id == 0) else { return };
    if let Some(speaker) = speaker {
        run.notes.push(Note::Sampled { program: speaker.program.clone() });
        *root = Process { id: 0, end: root.end, ..speaker };
    }
    if root.libraries.is_empty() && root.context.is_some() {
        let program = root.program.clone();
        let libraries = linked(evidence, program);
        evidence.run.iter_mut().flat_map(|run| &mut run.processes).for_each(|root| root.libraries = libraries.clone());
    }
}

/// Without a trace, no child's status is known. One is taken for the process that failed only if the error names its
/// program or its script, since the variables of another step of the job would mislead.
fn speaker(evidence: &Evidence, below: Vec<Process>) -> Option<Process> {
    let timeline = evidence.output.timeline.as_ref()?;
    let events = || timeline.ending.iter().chain(&timeline.wrappers);
    let frames = events().flat_map(|event| &event.chain).flat_map(|exception| &exception.frames);
    let texts = events().flat_map(|event| &event.lines).map(|line| &line.text).chain(frames.map(|frame| &frame.file));
    let words = Vec::from_iter(texts.flat_map(|text| text.split([' ', '/', ':', '"', '\'', ',', '[', ']'])));
    let is_named = |process: &Process| {
        let scripts = process.arguments.iter().skip(1).take(3).filter(|word| word.name().ends_with(".py"));
        let mut names = process.arguments.first().into_iter().chain(scripts).map(Text::name);
        !is_shell(&process.name()) && names.any(|name| !name.is_empty() && words.contains(&&*name))
    };
    // A launcher has the script among its arguments too, and has loaded less.
    below.into_iter().filter(is_named).max_by_key(|process| process.libraries.len())
}

/// The libraries that a program has from its start, if it can start.
fn linked(evidence: &Evidence, program: Text) -> Vec<Library> {
    let mut question = Facts::default();
    question.pose(LoadOf { who: Who::Process(0), program: Some(program), library: None, symbol: None });
    match Host::new(evidence).answer(question).loading.loads.pop().and_then(|entry| entry.answer) {
        Some(Fact::Known(load)) if load.problems.is_empty() => {
            let paths = load.objects.iter().skip(1).filter_map(|object| object.path());
            let real = |path: &Text| path.path().canonicalize().map_or(path.clone(), Text::new);
            paths.map(|path| Library { step: 0, path: path.clone(), file: real(path) }).collect()
        }
        _ => Vec::new(),
    }
}
