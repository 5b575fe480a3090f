//! Finds a Fortran module file, and tells who wrote it.

use std::io::Read;

use gpuwhy_model::Text;
use gpuwhy_model::facts::{FortranModule, FortranModuleOf, Who};

use crate::toolchain::{include_options, prefixes};
use crate::{Answer, Side};

const MOST_SOURCES: usize = 5000;

pub fn module(side: &Side, question: &FortranModuleOf) -> Answer<FortranModuleOf> {
    let top = &side.evidence.context(Who::Shell).ok_or("the command's directory is not known")?.cwd;
    let searched = [side.context.cwd.clone()].into_iter().chain(include_options(side));
    let mut paths =
        searched.chain(prefixes::source_tree(side)).map(|it| side.absolute(&it).join(&question.file).tidy());
    Ok(paths.find(|path| side.root.is_file(path)).map(|path| {
        let source = path.is_under(top).then(|| source_of(side, path.name().trim_end_matches(".mod"))).flatten();
        let can_clean = |dir: &Text| side.text(dir.join("Makefile")).lines().any(|line| line.starts_with("clean:"));
        let above = path.path().ancestors().skip(1).map(Text::new).take_while(|dir| dir.is_under(top));
        let cleaned_in = above.filter(can_clean).last();
        FortranModule { format: format(side, &path), source, cleaned_in, path }
    }))
}

fn source_of(side: &Side, module: &str) -> Option<Text> {
    let shell = Side::of(side.evidence, Who::Shell).ok()?;
    let is_fortran = |path: &Text| {
        path.path().extension().is_some_and(|it| it.as_encoded_bytes().to_ascii_lowercase().starts_with(b"f"))
    };
    let defines =
        |line: &str| line.split([' ', '\t', '!', ';']).filter(|it| !it.is_empty()).take(2).eq(["module", module]);
    let files = prefixes::source_tree(&shell).into_iter().flat_map(|directory| side.root.list(directory));
    files.filter(is_fortran).take(MOST_SOURCES).find(|file| side.text(file).to_lowercase().lines().any(defines))
}

/// gfortran has compressed them since 4.9.
fn format(side: &Side, path: &Text) -> Option<u32> {
    let (raw, mut start) = (side.root.read(path, 4096).ok()?, [0; 32]);
    let is_packed = flate2::read::GzDecoder::new(&raw[..]).read_exact(&mut start).is_ok();
    let text = String::from_utf8_lossy(if is_packed { &start } else { &raw });
    text.strip_prefix("GFORTRAN module version '")?.split('\'').next()?.parse().ok()
}
