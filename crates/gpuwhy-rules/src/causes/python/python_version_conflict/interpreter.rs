//! Code that is too new or too old for this version of Python.

use gpuwhy_knowledge::python::standard;
use gpuwhy_model::facts::Distribution;
use gpuwhy_model::python::Requirement;

use crate::engine::prelude::*;
use crate::support::python::Python;
use crate::support::python::failure::{Failure, Lack};
use crate::support::python::install::step_from;

pub struct OtherPython<'p, 'a> {
    python: &'p Python<'a>,
    /// `None` for the user's own code.
    package: Option<&'p Distribution>,
    reason: Reason,
}

enum Reason {
    /// It uses this name of the standard library, which these versions have.
    Uses {
        name: String,
        versions: String,
        backport: Option<&'static str>,
    },
    /// Its metadata or its message gives these versions.
    Needs(String),
    Tag(String),
    Syntax,
}

/// What a distribution's own metadata says.
pub fn declared<'p, 'a>(python: &'p Python<'a>, package: &'p Distribution) -> Option<OtherPython<'p, 'a>> {
    let version = python.environment.full_version();
    let needs =
        package.requires_python.clone().filter(|versions| !Requirement::new("python", versions).allows(&version));
    let reason = package.foreign_tag.clone().map(Reason::Tag).or(needs.map(Reason::Needs))?;
    Some(OtherPython { python, package: Some(package), reason })
}

pub fn from_failure<'p, 'a>(case: &Case<'a>, failure: &'p Failure<'a>) -> Option<(OtherPython<'p, 'a>, Answer)> {
    let python = &failure.python;
    let package = failure.caller().and_then(|(_, owner)| owner.distribution());
    let lack = failure.lack.map(|(lack, _)| lack);
    let name = match lack {
        Some(Lack::Module(module)) => Some(module.to_owned()),
        Some(Lack::Name { module, name }) => Some(format!("{module}.{name}")),
        _ => None,
    };
    if let Some(known) = name.as_deref().and_then(standard) {
        let limits =
            [(">=", &known.added), ("<", &known.removed)].map(|(sign, it)| Some(format!("{sign}{}", it.as_ref()?)));
        let versions = Vec::from_iter(limits.into_iter().flatten()).join(",");
        // A log of the user's own code may mean a module of theirs with that name.
        let is_outside = match python.environment.version.is_empty() {
            true => package.is_some() || known.name.contains('.'),
            false => !Requirement::new("python", &versions).allows(&python.environment.full_version()),
        };
        let is_the_projects = || python.project(case, &known.name).is_some_and(|it| it.own_module.is_some());
        if is_outside && (package.is_some() || !is_the_projects()) {
            let reason = Reason::Uses { name: known.name.clone(), versions, backport: known.backport.as_deref() };
            return Some((OtherPython { python, package, reason }, Answer::Confirms));
        }
    }
    if let Some((Lack::Version("Python"), symptom)) = failure.lack {
        let versions = [(field::BELOW, "<"), (field::LEAST, ">=")]
            .map(|(field, sign)| Some(format!("{sign}{}", symptom.field(field)?)));
        return Some((
            OtherPython {
                python,
                package: Some(package?),
                reason: Reason::Needs(versions.into_iter().flatten().next()?),
            },
            Answer::Confirms,
        ));
    }
    let importing = failure.distributions().first().map(|(_, one)| *one).filter(|_| failure.is_at_import());
    let is_syntax =
        failure.raised.is_some_and(|raised| raised.name == "SyntaxError" && !raised.message.contains("null bytes"));
    let by_syntax = package.filter(|_| is_syntax);
    if let Some(fault) = by_syntax.or(importing).and_then(|one| declared(python, one)) {
        return Some((fault, Answer::Confirms));
    }
    by_syntax.map(|one| {
        (
            OtherPython { python, package: Some(one), reason: Reason::Syntax },
            if python.is_seen { Answer::Confirms } else { Answer::Suggests },
        )
    })
}

impl OtherPython<'_, '_> {
    pub fn breaks_import(&self) -> bool {
        matches!(self.reason, Reason::Tag(_))
    }
}

impl Fault for OtherPython<'_, '_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let OtherPython { python, package, ref reason } = *self;
        let (environment, who) = (&python.environment, package.map_or("the program".into(), ToString::to_string));
        let this = if environment.version.is_empty() {
            "this Python".into()
        } else {
            format!("Python {}", environment.version)
        };
        let (headline, versions) = match reason {
            Reason::Uses { name, versions, .. } => {
                (format!("{who} uses {name}, which {this} does not have"), Some(versions))
            }
            Reason::Needs(versions) => (format!("{who} needs Python {versions}, and runs in {this}"), Some(versions)),
            Reason::Tag(tag) => (format!("{who} was built for {tag}, and runs in {this}"), None),
            Reason::Syntax => (format!("{who} is written in a syntax that {this} does not accept"), None),
        };
        let subject = python.subject(case, package.map_or("Python", |one| &one.name));
        let mut description = Description::new(subject, headline).stating(package.and_then(|one| python.cite(one)));
        if let Some(one) = package.filter(|one| !one.version.is_empty()) {
            let step = |is_newer: bool| {
                let (title, releases) = step_from(one, is_newer);
                python.install(case, title, releases)
            };
            let is_too_new =
                |versions: &String| Requirement::new("python", versions).wants_newer_than(&environment.full_version());
            description.remedies = match (reason, versions) {
                (Reason::Tag(_), _) => vec![python.reinstall(case, format!("install its wheel for {this}"), one)],
                (_, Some(versions)) => vec![step(!is_too_new(versions))],
                // A release that needs a newer Python says so, and is not installed.
                (_, None) => vec![step(true), step(false)],
            };
        }
        if let Reason::Uses { name, backport: Some(backport), .. } = reason {
            description = description.remedy(python.install(
                case,
                format!("install the package that brings {name} back"),
                Requirement::new(backport, ""),
            ));
        }
        let other =
            versions.map_or("the Python that it was written for".into(), |versions| format!("Python {versions}"));
        description
            .remedy(Remedy::new(format!("make the environment again, with {other}")))
            .critical_if(self.breaks_import() && crate::support::python::is_named(case))
    }
}
