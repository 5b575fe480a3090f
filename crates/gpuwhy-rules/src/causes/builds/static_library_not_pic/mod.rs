use gpuwhy_model::facts::Whereabouts;
use gpuwhy_model::{Process, Tool};

use super::tools::confirmed;
use crate::engine::prelude::*;
use crate::support::headers::failed_tools;

pub const CAUSE: Cause = Cause::new(CauseId::StaticLibraryNotPic, rule);

struct NotPic<'a> {
    archive: Text,
    member: &'a str,
    /// What is linked is a position-independent program, and no shared library.
    is_program: bool,
    shared: Option<&'a Text>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let Some(found) = case.best_match(&[(kind::ARCHIVE_NOT_PIC, NearlyAlways)]) else { return };
    let [archive, member, flag] =
        [field::PATH, field::MEMBER, field::FLAG].map(|it| found.symptom.field(it).unwrap_or_default());
    let is_program = flag == "-fPIE" || found.symptom.line.text.contains("PIE object");
    let fault = NotPic { archive: archive.into(), member, is_program, shared: None };
    hypotheses.propose(found, &fault);

    let who = failed_tools(case, |tool| tool == Tool::Linker).next().map_or(Who::Shell, Process::who);
    let name = fault.archive.name().into_owned();
    let Some(stem) = name.strip_prefix("lib").and_then(|it| it.strip_suffix(".a")) else { return };
    if let Some(copies) = case.ask(Whereabouts { who, name: format!("-l{stem}") }) {
        let beside = case.file(who, fault.archive.dir().join(format!("lib{stem}.so"))).map(|file| &file.path);
        let shared =
            beside.or(copies.installed.iter().map(|copy| &copy.path).find(|path| path.name().ends_with(".so")));
        hypotheses.propose(confirmed(case, found), &NotPic { shared, ..fault });
    }
}

impl Fault for NotPic<'_> {
    fn describe(&self, _: &Case, _: Certainty) -> Description {
        let NotPic { archive, member, is_program, shared } = self;
        let target = if *is_program { "a position-independent program" } else { "a shared library" };
        let rebuild = "build that library again, from clean, with -fPIC: configure --with-pic or \
            --enable-shared, or cmake \
                       -DCMAKE_POSITION_INDEPENDENT_CODE=ON";
        Description::new(archive, format!("{archive} was built without -fPIC, so its {member} cannot go into {target}"))
            .stating(shared.map(|path| Statement::new(format!("there is a shared copy, {path}"), path.to_string())))
            .remedy(
                shared.map(|path| {
                    Remedy::new(format!("name {path} in the link command in its place, with its own headers"))
                }),
            )
            .remedy(is_program.then(|| Remedy::new("link with -no-pie")))
            .remedy(Remedy::new(rebuild))
            .avoid("-fPIC on your own files does not change the objects in the archive")
            .verify_command(format!("readelf -r {} | grep -m3 -E 'R_X86_64_(32|PC32)'", archive.quoted()))
    }
}
