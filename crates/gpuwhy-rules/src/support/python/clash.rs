//! Two installed packages that do not fit each other, and which of them to change to what.

use std::cmp::Ordering;

use gpuwhy_knowledge::python::{built_for, first_for_numpy_2, torch_for};
use gpuwhy_model::facts::{Distribution, Unmet};
use gpuwhy_model::python::{Requirement, compare_versions, public_version};

use super::Python;
use super::install::step_from;
use crate::engine::prelude::*;

#[derive(Clone)]
pub struct Clash<'p, 'a> {
    pub python: &'p Python<'a>,
    /// `None` for the user's own code.
    pub dependent: Option<&'p Distribution>,
    pub dependency: &'p Distribution,
    /// The versions of the dependency that would do, where a table, a message or the project says so.
    pub versions: Option<String>,
}

impl<'p, 'a> Clash<'p, 'a> {
    /// A package that calls back into one built on it is still the dependency.
    pub fn between(python: &'p Python<'a>, caller: &'p Distribution, called: &'p Distribution) -> Clash<'p, 'a> {
        let requires =
            |one: &Distribution, other: &Distribution| one.requires.iter().any(|it| other.is_named(&it.name));
        let is_callback = requires(called, caller) && !requires(caller, called);
        let (dependent, dependency) = if is_callback { (called, caller) } else { (caller, called) };
        Clash { python, dependent: Some(dependent), dependency, versions: None }
    }

    /// Compiled code was built for another version of `host`.
    pub fn of_build(python: &'p Python<'a>, extension: &'p Distribution, host: &'p Distribution) -> Clash<'p, 'a> {
        Clash { python, dependent: Some(extension), dependency: host, versions: is_numpy_2(host).then(|| "<2".into()) }
    }

    /// The dependent's own requirement, also that of an extra, if the dependency does not meet it.
    pub fn unmet(&self) -> Option<Unmet<'p>> {
        let (by, installed) = (self.dependent?, self.dependency);
        let requirement = by.requirements_on(installed).find(|requirement| !requirement.allows(&installed.version))?;
        Some(Unmet { by, requirement, installed: Some(installed) })
    }

    /// The release of PyTorch that the dependent was built for, if a table gives another than the dependency.
    pub fn other_torch(&self) -> Option<&'static str> {
        let dependent = self.dependent.filter(|_| self.dependency.is_named("torch"))?;
        torch_for(&dependent.name, &dependent.version).filter(|it| *it != public_version(&self.dependency.version))
    }

    /// Adds both versions, and the remedies, best first.
    pub fn add_to(&self, case: &Case, description: Description) -> Description {
        let mut description = description
            .stating(self.dependent.into_iter().chain([self.dependency]).filter_map(|it| self.python.cite(it)));
        if let Some(unmet) = self.unmet().filter(|unmet| description.headline != unmet.to_string()) {
            description = description.because(unmet.to_string(), &unmet.by.metadata);
        }
        for (at, (title, requirement)) in self.changes().into_iter().enumerate() {
            let title = if at == 0 { title } else { format!("or {title}") };
            description = description.remedy(self.python.install(case, title, requirement));
        }
        description.avoid("upgrading every package at once trades this fault for others, and an edit in site-packages is lost at the next install")
    }

    fn changes(&self) -> Vec<(String, Requirement)> {
        let Clash { dependent, dependency, .. } = *self;
        let declared = self.unmet().map(|unmet| unmet.requirement.versions.clone());
        let declared = declared.or_else(|| Some(format!("=={}", self.other_torch()?)));
        let known = self.versions.iter().chain(&declared).map(|it| Requirement::new(&dependency.name, it));
        let known = known.reduce(|all, one| all.narrowed(&one));
        let is_too_old =
            known.as_ref().map_or_else(|| self.was_built_earlier(), |it| it.wants_newer_than(&dependency.version));
        let of_dependent = dependent.and_then(|it| self.change_of_dependent(it, is_too_old));
        let has_exact_match =
            dependent.is_some_and(|it| built_for(&it.name, &dependency.name, &dependency.version).is_some());

        let Some(known) = known else {
            let [newer, older] = [true, false].map(|is_newer| self.step(dependency, is_newer));
            let all = match (has_exact_match, is_too_old) {
                (true, _) if dependent.is_some_and(|one| release_in_step(one, dependency).is_some()) => {
                    [of_dependent, None, None]
                }
                (false, true) => [newer, of_dependent, older],
                _ => [of_dependent, older, newer],
            };
            return all.into_iter().flatten().collect();
        };
        let fitting = self.within_others(known.clone());
        let suits = dependent.map_or("the program".into(), ToString::to_string);
        let of_dependency = Some((
            format!("install a release of {} that suits {suits}", dependency.name),
            fitting.clone().unwrap_or(known),
        ));
        let all = if has_exact_match || fitting.is_none() {
            [of_dependent, of_dependency]
        } else {
            [of_dependency, of_dependent]
        };
        all.into_iter().flatten().collect()
    }

    fn change_of_dependent(
        &self,
        dependent: &Distribution,
        is_dependency_too_old: bool,
    ) -> Option<(String, Requirement)> {
        let dependency = self.dependency;
        if let Some(built) = release_in_step(dependent, dependency) {
            return Some((format!("install the {} that was built for {dependency}", dependent.name), built));
        }
        let is_past_2 =
            if dependency.version.is_empty() { self.versions.as_deref() == Some("<2") } else { is_numpy_2(dependency) };
        let first = first_for_numpy_2(&dependent.name)
            .filter(|_| dependency.is_named("numpy") && is_past_2 && !is_dependency_too_old);
        let fit = first.map(|first| Requirement::new(&dependent.name, format!(">={first}")));
        match fit.filter(|fit| dependent.version.is_empty() || !fit.allows(&dependent.version)) {
            Some(fit) => Some((format!("install a release of {} that was built for NumPy 2", dependent.name), fit)),
            None => self.step(dependent, !is_dependency_too_old),
        }
    }

    /// As far as the other packages allow.
    fn step(&self, one: &Distribution, is_newer: bool) -> Option<(String, Requirement)> {
        let (title, step) = step_from(one, is_newer);
        if one.version.is_empty() {
            // With no version there is no line to give.
            return Some((title, Requirement::new("", "")));
        }
        Some((title, self.within_others(step)?))
    }

    /// Narrowed to what every installed package asks. `None` if nothing is left.
    fn within_others(&self, wanted: Requirement) -> Option<Requirement> {
        let all = self.python.environment.distributions.iter().flat_map(|one| &one.requires);
        let narrowed = all.filter(|other| other.name == wanted.name).fold(wanted.clone(), |all, one| all.narrowed(one));
        narrowed.is_possible().then_some(narrowed)
    }

    /// Whether the dependency's wheel is the older of the two, going by the tool that built each. No file has a date.
    fn was_built_earlier(&self) -> bool {
        let tools = self.dependency.built_with.as_ref().zip(self.dependent.and_then(|it| it.built_with.as_ref()));
        tools.is_some_and(|((tool, version), (other_tool, other_version))| match tool == other_tool {
            true => compare_versions(version, other_version) == Some(Ordering::Less),
            // setuptools has built wheels by itself since 2024.
            false => tool == "bdist_wheel" && other_tool == "setuptools",
        })
    }
}

/// The releases of `one` that a table gives for this version of `host`, unless it is one of them.
pub fn release_in_step(one: &Distribution, host: &Distribution) -> Option<Requirement> {
    built_for(&one.name, &host.name, &host.version).filter(|it| !it.allows(&one.version))
}

/// A version that is not known counts as 2, which is by far the usual one to clash with.
fn is_numpy_2(one: &Distribution) -> bool {
    one.is_named("numpy") && Requirement::new("numpy", ">=2.0.0a0").allows(&one.version)
}
