use gpuwhy_model::Change;
use gpuwhy_model::facts::{Object, Problem, Reason, StrayCopies};

use super::{Conflict, Suspected, is_exclusive, vendor};
use crate::engine::prelude::*;
use crate::support::search_path::{owned, prefer};

const AVOID: &str = "deleting or relinking the system's GL libraries breaks the other vendor's driver and the desktop";

impl Fault for Conflict<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let Conflict { who, load, driver, maker, gl, gl_maker } = *self;
        let name = &gl.name;
        let winner = gl.chosen.clone().expect("its vendor was read from its path");
        let whose = maker.map_or_else(|| "another vendor".to_owned(), |maker| maker.vendor.to_string());
        let headline = format!(
            "{whose}'s driver {} gets {}'s own {name}, from {}",
            driver.name(),
            gl_maker.vendor,
            winner.path.dir()
        );
        let mut description = Description::new(&winner.path, headline)
            .because(
                format!("{driver} needs {name}, and gets {} through {}", winner.path, winner.reason),
                "loader simulation",
            )
            .because(
                format!("that file is {}'s own, not the neutral glvnd: {}", gl_maker.vendor, gl_maker.sign),
                &winner.path,
            );
        if let Some(problem) = load.problems.iter().find(|problem| problem.stops_load()) {
            description = description
                .because(format!("it lacks {}, so the driver cannot load", problem.lack), "loader simulation");
        }

        let suits = |path: &Text| {
            vendor(case, who, path)
                .is_some_and(|other| !is_exclusive(&other) || Some(other.vendor) == maker.map(|m| m.vendor))
        };
        let losers = gl.losers.iter().filter(|loser| loser.unfit.is_none());
        let on_path = losers.map(|loser| &loser.copy.path).find(|path| suits(path));
        let stray = || {
            case.ask(StrayCopies { who, name: name.clone(), near: vec![driver.clone(), winner.path.clone()] })?
                .copies
                .iter()
                .find(|path| suits(path))
        };
        description = match on_path.or_else(stray) {
            Some(better) => {
                let description =
                    description.because(format!("{} would suit the driver", owned(case, who, better)), better);
                // A RUNPATH comes before only these, and serves only the file that has it.
                let is_direct =
                    gl.parent.and_then(|index| load.objects.get(index)).and_then(Object::path) == Some(driver);
                let would_win = is_direct
                    && matches!(winner.reason, Reason::Cache | Reason::SystemDirectory)
                    && better.name() == name.name();
                let runpath = would_win.then(|| Change::Runpath {
                    file: driver.clone(),
                    directory: better.dir(),
                    library: name.clone(),
                });
                prefer(case, who, description, gl, better).remedy(case.remedy_by(
                    who,
                    "or set the driver's RUNPATH, if you may write it",
                    runpath,
                ))
            }
            None => description
                .because(
                    format!("no other {name} is left; the vendor's installer may have removed the system's"),
                    "file system",
                )
                .remedy(
                    Remedy::new(format!(
                        "reinstall the distribution's {name} (libgl1 or libglvnd-glx), for this program's ELF class"
                    ))
                    .needs_root(),
                ),
        };
        if winner.reason == Reason::Cache {
            description = description.remedy(
                Remedy::new(format!(
                    "take {} out of /etc/ld.so.conf.d, or install the vendor's glvnd driver",
                    winner.path.dir()
                ))
                .needs_root(),
            );
        }
        description
            .avoid(AVOID)
            .verify_command(format!("gpuwhy libs {}", driver.quoted()))
            .critical_if(load.problems.iter().any(Problem::stops_load))
    }
}

impl Fault for Suspected<'_> {
    fn describe(&self, _: &Case, _: Certainty) -> Description {
        let subject = self.vendors_own.and_then(|line| line.field(field::PATH)).unwrap_or("libGL.so.1");
        Description::new(subject, format!("{} seems to get another vendor's own GL library", self.user))
            .citing(self.vendors_own)
            .remedy(Remedy::new(
                "put the directory of Mesa's or glvnd's libGL.so.1 first on LD_LIBRARY_PATH, for this program only",
            ))
            .avoid(AVOID)
            .verify_command("ldconfig -p | grep libGL.so.1")
    }
}
