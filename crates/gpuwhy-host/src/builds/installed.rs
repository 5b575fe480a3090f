//! Programs and packages in installations that a build did not look at.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;

use gpuwhy_model::Text;
use gpuwhy_model::facts::{PackageFile, PackageFiles, ProgramCopies, ProgramCopy};

use crate::owner::prefix_of;
use crate::toolchain::prefixes;
use crate::{Answer, Side};

const MOST_COPIES: usize = 24;

pub fn programs(side: &Side, question: &ProgramCopies) -> Answer<ProgramCopies> {
    let on_path =
        Vec::from_iter(side.variable("PATH").into_iter().flat_map(Text::entries).filter(|it| it.is_under("/")));
    let directories = on_path.iter().cloned().chain(prefixes::all(side).into_iter().map(|prefix| prefix.join("bin")));
    let mut seen = HashSet::new();
    let files = directories.filter(|it| seen.insert(side.real(it))).flat_map(|directory| side.root.list(directory));
    let copy = |path: Text| {
        let file = path.name().into_owned();
        let plain =
            file.split_once("-gnu-").filter(|_| file.starts_with(std::env::consts::ARCH)).map_or(&*file, |it| it.1);
        let numbered = plain.rsplit_once('-').filter(|(_, end)| end.starts_with(|c: char| c.is_ascii_digit()));
        let name = question.names.iter().find(|name| **name == file || *name == numbered.map_or(plain, |it| it.0))?;
        side.root.metadata(&path).ok().filter(|found| found.is_file() && found.mode() & 0o111 != 0)?;
        let (real, prefix) = (side.real(&path), prefix_of(&side.real(&path)));
        let data =
            side.root.list(prefix.join("share")).into_iter().find(|it| it.name().starts_with(&format!("{name}-")));
        let version =
            [Some(&real), data.as_ref(), Some(&prefix)].into_iter().flatten().find_map(|it| version_in(&it.name()));
        Some(ProgramCopy { name: name.clone(), is_on_path: on_path.contains(&path.dir()), version, path })
    };
    let mut copies = Vec::from_iter(files.filter_map(copy));
    copies.sort_by_key(|it| {
        (question.names.iter().position(|name| *name == it.name), !it.is_on_path, it.path.name().len())
    });
    let mut seen = HashSet::new();
    copies.retain(|it| seen.insert((it.name.clone(), side.real(&it.path))));
    copies.truncate(MOST_COPIES);
    Ok(copies)
}

/// `12` of `gfortran-12`, `3.28.1` of `cmake-3.28.1-linux`.
fn version_in(name: &str) -> Option<String> {
    name.split('-').find(|part| part.split('.').all(|number| number.parse::<u32>().is_ok())).map(str::to_owned)
}

pub fn packages(side: &Side, question: &PackageFiles) -> Answer<PackageFiles> {
    let name = question.package.to_lowercase();
    let wanted = [format!("{name}.pc"), format!("{name}config.cmake"), format!("{name}-config.cmake")];
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for prefix in prefixes::all(side) {
        let bases = ["lib", "lib64", "share", &multiarch].map(|base| prefix.join(base));
        for base in bases.iter().filter(|base| side.root.is_dir(base)) {
            let own = [base.join("cmake"), base.clone()].into_iter().flat_map(|it| prefixes::below(side, &it));
            let own =
                own.filter(|it| it.name().to_lowercase().starts_with(&name)).flat_map(|it| [it.join("cmake"), it]);
            let files = own.chain([base.join("pkgconfig")]).flat_map(|directory| side.root.list(directory));
            for path in files.filter(|it| wanted.contains(&it.name().to_lowercase()) && seen.insert(side.real(it))) {
                found.push(PackageFile { version: version_of(side, &path), prefix: prefix.clone(), path });
            }
        }
    }
    found.truncate(MOST_COPIES);
    Ok(found)
}

fn version_of(side: &Side, path: &Text) -> Option<String> {
    let (text, mark) = match path.name().strip_suffix(".cmake") {
        Some(stem) => {
            let files = ["Version", "-version"].map(|end| path.dir().join(format!("{stem}{end}.cmake")));
            (files.map(|file| side.text(file)).concat(), "set(PACKAGE_VERSION ")
        }
        None => (side.text(path), "Version:"),
    };
    let value = text.lines().find_map(|line| line.trim_start().strip_prefix(mark))?;
    let number = value.trim_start_matches([' ', '"']).split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    (!number.is_empty()).then(|| number.to_owned())
}
