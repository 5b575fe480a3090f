mod tool;

use gpuwhy_model::facts::{Contender, Origin, PackageFile, PackageFiles, Whereabouts};
use gpuwhy_model::{Change, Place};

use super::configuration::{forgetting, is_at_least, is_of_a_probe};
use crate::engine::prelude::*;
use crate::support::packages::{Package, install, is_same_product, needed_package};

pub const CAUSE: Cause =
    Cause::new(CauseId::BuildDependencyMissing, rule).beats(&[CauseId::HeaderMissing, CauseId::LinkLibraryMissing]);

/// One of CMake's or Meson's, which goes by the compiler's own search paths.
const A_TEST: &str = "its test program";

#[derive(Default)]
struct Missing<'a> {
    package: &'a str,
    needs: Option<&'a str>,
    found: Option<&'a str>,
    /// What looked for it.
    by: &'a str,
    /// The header or `-l` option that a test program lacked.
    part: Option<String>,
    /// The suitable copies, where the machine was searched.
    copies: Option<Vec<Copy<'a>>>,
    too_old: Vec<&'a PackageFile>,
    /// A file of it that lies where the build looks, so that only a part can be missing.
    present: Option<&'a Text>,
}

enum Copy<'a> {
    Described(&'a PackageFile),
    /// Only its header or library tells of it.
    Bare(&'a Contender),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    tool::rule(case, hypotheses);
    let Some((found, mut missing)) = told(case).or_else(|| probed(case)) else { return };
    let consequences = [kind::REQUIRED_PACKAGE_ABSENT, kind::HEADER_NOT_FOUND, kind::UNDEFINED_REFERENCE];
    let hypothesis = Hypothesis::from(found).named_by(["pkg-config"]).leading_to(&consequences).only_as_cause();
    hypotheses.propose(hypothesis.clone(), &missing);
    hypotheses.consult(hypothesis, || {
        let Some(copies) = look(case, &mut missing) else { return Machine::Silent };
        // A configure script's own sentence may be about anything, unless something of that name exists.
        let is_shown = found.likelihood == NearlyAlways || !copies.is_empty() || missing.part.is_some();
        is_shown.then_some(Missing { copies: Some(copies), ..missing }).into()
    });
}

fn told<'a>(case: &Case<'a>) -> Option<(Match<'a>, Missing<'a>)> {
    let package = |symptom: &'a Symptom| symptom.field(field::PACKAGE).unwrap_or_default();
    let (symptom, all) = (needed_package(case)?, || case.symptoms(kind::DEPENDENCY_NOT_FOUND));
    let of_any = |name| all().filter(|it| package(it) == package(symptom)).find_map(|it| it.field(name));
    let by =
        symptom.field(field::BY).unwrap_or(if symptom.line.text.contains("configure") { "configure" } else { "CMake" });
    let missing = Missing {
        package: package(symptom),
        needs: of_any(field::NEEDS),
        found: of_any(field::FOUND),
        part: probed(case).filter(|(it, _)| it.symptom.place == Place::Ending).and_then(|(_, it)| it.part),
        by,
        ..Missing::default()
    };
    // CMake also "finds" features of the compiler, and packages that are there but do not work.
    let is_a_test = ["Threads", "OpenMP"].iter().any(|it| missing.package.starts_with(it))
        || symptom.field(field::PARTS).is_some_and(|parts| parts.contains("WORKS"));
    let is_plain = by != "configure" || Package::named(missing.package).is_some();
    Some((Match::new(symptom, Usual.raised_if(is_plain && !is_a_test)), missing))
}

/// The header or library that the last test program lacked, unless that was the test of the compiler itself.
fn probed<'a>(case: &Case<'a>) -> Option<(Match<'a>, Missing<'a>)> {
    let found =
        case.best_match(&[(kind::HEADER_NOT_FOUND, NearlyAlways), (kind::LINK_LIBRARY_NOT_FOUND, NearlyAlways)]);
    let found = found.filter(|_| case.is_live() && is_of_a_probe(case) && !case.has(kind::COMPILER_TEST_FAILED))?;
    let (package, part) = match (found.symptom.field(field::HEADER), found.symptom.field(field::LIBRARY)) {
        (Some(header), _) => (header.split(['/', '.']).next()?, header.to_owned()),
        (_, library) => (library?, format!("-l{}", library?)),
    };
    let by = if found.symptom.quoted().source.ends_with("config.log") { "configure" } else { A_TEST };
    Some((found, Missing { package, part: Some(part), by, ..Missing::default() }))
}

fn look<'a>(case: &Case<'a>, missing: &mut Missing<'a>) -> Option<Vec<Copy<'a>>> {
    let (who, package) = (case.who(), missing.package);
    let files = case.ask(PackageFiles { who, package: package.into() })?;
    let is_too_old = |file: &&PackageFile| {
        file.version.as_ref().zip(missing.needs).is_some_and(|(has, needs)| !is_at_least(has, needs))
    };
    missing.too_old = files.iter().filter(is_too_old).collect();
    let is_searched = |file: &&PackageFile| {
        let lists =
            |name, entry: &Text| case.variable(who, name).is_some_and(|it| it.entries().any(|it| it.tidy() == *entry));
        let is_named = lists("PKG_CONFIG_PATH", &file.path.dir())
            || (missing.by == "CMake" && lists("CMAKE_PREFIX_PATH", &file.prefix));
        // conda's pkg-config does not look in the system's directories.
        let is_built_in = file.prefix == "/usr" && missing.by != "pkg-config";
        (is_named || is_built_in) && missing.too_old.iter().all(|old| old.prefix == "/usr")
    };
    let usable = files.iter().filter(|file| !is_too_old(file) && (missing.by != "pkg-config" || is_pc(file)));
    let (searched, mut copies): (Vec<_>, Vec<_>) = usable.partition(is_searched);
    missing.present = searched.first().map(|file| &file.path);
    copies.sort_by_key(|file| is_pc(file) == (missing.by == "CMake"));
    copies.dedup_by_key(|file| &file.prefix);
    if !copies.is_empty()
        || missing.present.is_some()
        || missing.by == "pkg-config"
        || !missing.too_old.is_empty()
        || missing.found.is_some()
    {
        return Some(copies.into_iter().map(Copy::Described).collect());
    }
    let usual = || {
        Package::named(package)
            .and_then(Package::header)
            .map_or_else(|| format!("-l{}", package.to_lowercase()), str::to_owned)
    };
    let name = missing.part.clone().unwrap_or_else(usual);
    let sightings = case.ask(Whereabouts { who, name: name.clone() })?;
    let on_the_path = sightings.installed.iter().find(|copy| copy.directory.origin != Origin::NotSearched);
    missing.present = missing.present.or(on_the_path.map(|copy| &copy.path).filter(|it| !it.name().contains(".so.")));
    let is_elsewhere = |copy: &&Contender| {
        let is_for_building = !copy.path.name().contains(".so.");
        copy.directory.origin == Origin::NotSearched && is_for_building && is_same_product(&name, copy)
    };
    Some(sightings.installed.iter().filter(is_elsewhere).map(Copy::Bare).collect())
}

fn is_pc(file: &PackageFile) -> bool {
    file.path.name().ends_with(".pc")
}

impl Copy<'_> {
    fn prefix(&self) -> Text {
        match self {
            Copy::Described(file) => file.prefix.clone(),
            Copy::Bare(copy) => copy.directory.path.dir(),
        }
    }

    fn changes(&self, by: &str) -> Vec<Change> {
        let prefix = self.prefix();
        let option = |option: &str, path: &Text| Text::from_bytes([option.as_bytes(), path.bytes()].concat());
        let libraries = match self {
            Copy::Described(file) if is_pc(file) && file.path.dir().dir().name() != "share" => file.path.dir().dir(),
            Copy::Bare(copy) if copy.is_library() => copy.directory.path.clone(),
            _ => prefix.join("lib"),
        };
        match (self, by) {
            (Copy::Described(file), "pkg-config" | "Meson") if is_pc(file) => {
                vec![Change::prepend("PKG_CONFIG_PATH", &file.path.dir())]
            }
            (_, "CMake") | (Copy::Described(_), "Meson") => vec![Change::prepend("CMAKE_PREFIX_PATH", &prefix)],
            // configure also runs what it has linked.
            (_, "configure") => vec![
                Change::append("CPPFLAGS", &option("-I", &prefix.join("include"))),
                Change::append("LDFLAGS", &option("-L", &libraries)),
                Change::append("LDFLAGS", &option("-Wl,-rpath,", &libraries)),
            ],
            _ => vec![
                Change::append("CPATH", &prefix.join("include")),
                Change::append("LIBRARY_PATH", &libraries),
                Change::append("LD_RUN_PATH", &libraries),
            ],
        }
    }
}

impl Fault for Missing<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let Missing { package, by, .. } = *self;
        let wanted = self.needs.map_or_else(|| package.into(), |needs| format!("{package} {needs} or later"));
        let found = self.found.or(self.too_old.first().and_then(|old| old.version.as_deref()));
        let mut headline = match found {
            Some(found) => format!("the build needs {wanted}, and {by} finds only {found}"),
            None => {
                format!("the build {} {wanted}, and {by} does not find it", certainty.pick("needs", "seems to need"))
            }
        };
        match self.copies.as_deref() {
            Some([copy, ..]) => headline += &format!("; there is a copy in {}", copy.prefix()),
            Some([]) if found.is_none() && self.present.is_some() => headline += " whole, or cannot use it",
            Some([]) if found.is_none() => headline += "; it seems not installed",
            _ => {}
        }
        let mut description =
            Description::new(package, headline).stating(self.present.map(|path| {
                Statement::new(format!("there is {path}, so a component may be missing"), path.to_string())
            }));
        if let Some((file, version)) = self.too_old.first().and_then(|old| Some((&old.path, old.version.as_ref()?))) {
            description = description.because(format!("{file} is of version {version}"), file);
        }
        for copy in self.copies.iter().flatten().take(3) {
            let changes = copy.changes(by);
            let (path, version) = match copy {
                Copy::Described(file) => (&file.path, file.version.as_ref()),
                Copy::Bare(copy) => (&copy.path, None),
            };
            let version = version.map(|version| format!(", of version {version},")).unwrap_or_default();
            let variable = changes.first().and_then(Change::variable).unwrap_or_default();
            description = description.because(format!("{path}{version} is not found through {variable}"), path);
            let remedy = case.remedy_by(case.who(), format!("build with the copy in {}", copy.prefix()), changes);
            let cached = match by {
                "CMake" if found.is_some() => Some(format!("{package}_*")),
                A_TEST => Some("HAVE_*".into()),
                _ => None,
            };
            description = description.remedy(if let Some(entries) = cached {
                forgetting(case, &entries, remedy)
            } else {
                remedy
            });
        }
        if self.copies.is_none() {
            description = description.remedy(Remedy::new(match by {
                "CMake" => "if it is installed, add its prefix to CMAKE_PREFIX_PATH",
                "configure" => {
                    "if it is installed, name its directories in CPPFLAGS and LDFLAGS, or see ./configure --help"
                }
                _ => "if it is installed, add the directory of its .pc file to PKG_CONFIG_PATH",
            }));
        }
        if self.copies.as_ref().is_none_or(Vec::is_empty) {
            description = match Package::named(package).filter(|_| found.is_none()) {
                Some(known) => install(description, Some(known)),
                None => {
                    description.remedy(Remedy::new(format!("load or install {wanted}, with its development files")))
                }
            };
        }
        let pattern = Text::new(format!("*{package}*")).quoted();
        description
            .avoid("LD_LIBRARY_PATH is for running: no build looks for packages there")
            .verify_command(format!("find /usr /opt ~/.local $CONDA_PREFIX -iname {pattern} 2>/dev/null | head"))
    }
}
