//! Runs the loader simulation as one process of the run would have run the loader.

mod altered;
mod exports;

pub use exports::{provides, stub_sign};
use gpuwhy_loader::elf::Elf;
use gpuwhy_loader::{Earlier, Setting};
use gpuwhy_model::Text;
use gpuwhy_model::facts::{LoadOf, LoadingFacts};

use crate::{Answer, Host, Side, interpreter_of};

pub fn answer(host: &Host, asked: LoadingFacts) -> LoadingFacts {
    LoadingFacts {
        loads: host.each(asked.loads, |q| q.who, load),
        stray_copies: host.each(asked.stray_copies, |q| q.who, crate::strays::find),
        provisions: host.each(asked.provisions, |q| q.who, exports::provides),
        namesakes: host.each(asked.namesakes, |q| q.who, exports::namesake),
        stubs: host.each(asked.stubs, |q| q.who, |side, q| stub_sign(side, &q.path)),
        altered_libraries: host.each(asked.altered_libraries, |q| q.who, altered::libraries),
    }
}

pub fn setting(side: &Side) -> Setting {
    Setting {
        root: side.root.clone(),
        cwd: side.context.cwd.clone(),
        library_path: side.variable("LD_LIBRARY_PATH").cloned(),
        preload: side.variable("LD_PRELOAD").cloned(),
        ids: (side.context.uid, side.context.gid),
        trusts_the_system: side.evidence.survey.is_some(),
        ..Setting::default()
    }
}

pub fn load(side: &Side, question: &LoadOf) -> Answer<LoadOf> {
    let setting = setting(side);
    let program = question.program.as_ref().map(|name| {
        let on_path = || {
            side.variable("PATH")?
                .entries()
                .map(|dir| side.absolute(&dir.join(name)))
                .find(|file| side.root.is_file(file))
        };
        let file = (!name.bytes().contains(&b'/')).then(on_path).flatten().unwrap_or_else(|| side.absolute(name));
        interpreter_of(&side.root, &file).unwrap_or(file)
    });
    // "required by" names programs as well as libraries.
    let is_program = |file: &&Text| Elf::open(&side.root, &side.absolute(file)).is_ok_and(|elf| elf.is_executable);
    match (question.library.as_ref().filter(|file| !is_program(file)), question.library.as_ref().or(program.as_ref())) {
        (Some(library), _) => {
            Ok(setting.dlopen(program.as_ref(), &earlier(side, library), library, question.symbol.as_deref()))
        }
        (None, Some(file)) => setting.start(file).map_err(|error| error.to_string()),
        (None, None) => Err("no file was named".into()),
    }
}

/// What the process had mapped before it opened `library`.
fn earlier(side: &Side, library: &Text) -> Earlier {
    let Some(process) = side.process else { return Earlier::default() };
    let opened_at = process.libraries.iter().position(|mapped| mapped.path.name() == library.name());
    let before = &process.libraries[..opened_at.unwrap_or(process.libraries.len())];
    let stayed = |file: &Text| process.mapped_at_end.as_ref().is_none_or(|mapped| mapped.contains(file));
    let (resident, transient): (Vec<_>, Vec<_>) = before.iter().partition(|mapped| stayed(&mapped.file));
    // What was never seen being mapped came from its parent, or from before the observer looked.
    let unseen =
        process.mapped_at_end.iter().flatten().filter(|file| process.libraries.iter().all(|seen| seen.file != **file));
    Earlier {
        resident: unseen.chain(resident.iter().map(|mapped| &mapped.path)).cloned().collect(),
        transient: transient.iter().map(|mapped| mapped.path.clone()).collect(),
    }
}
