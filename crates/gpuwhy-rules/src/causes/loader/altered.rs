//! For `check`: system libraries that an installer or a repair has changed.

use gpuwhy_model::facts::{Alteration, Altered, AlteredLibraries};

use crate::engine::prelude::*;

pub fn altered<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a Altered> + use<'a> {
    case.ask(AlteredLibraries { who: Who::Shell }).into_iter().flatten()
}

impl Fault for Altered {
    fn describe(&self, _: &Case, _: Certainty) -> Description {
        let Altered { path, package, alteration } = self;
        let now = match alteration {
            Alteration::Gone => "is gone".into(),
            Alteration::Replaced => "has been replaced".into(),
            Alteration::Relinked(target) => format!("now leads to {target}"),
        };
        Description::new(path, format!("{path}, which {package} installed, {now}"))
            .because(
                "it differs from the package's record, as after an installer or a repair by hand",
                "/var/lib/dpkg/info",
            )
            .remedy(
                Remedy::new("put the package's own files back")
                    .command(format!("apt-get install --reinstall {}", Text::new(package).quoted()))
                    .needs_root(),
            )
            .avoid("another link or copy made by hand lasts only until the next upgrade or ldconfig")
    }
}
