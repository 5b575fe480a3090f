//! Requirements that are not installed at all.

use std::collections::BTreeMap;

use gpuwhy_model::facts::Unmet;

use super::is_a_build_of;
use crate::engine::prelude::*;
use crate::support::python::{self, Python};

/// Distributions that ask for one that is not installed.
struct Required<'p, 'a>(&'p Python<'a>, Vec<Unmet<'p>>);

pub fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for python in &python::surveyed(case) {
        let mut by_target: BTreeMap<&str, Vec<Unmet>> = BTreeMap::new();
        for unmet in python.unmet().into_iter().filter(|unmet| unmet.installed.is_none()) {
            by_target.entry(&unmet.requirement.name).or_default().push(unmet);
        }
        let installed = python.environment.by_name();
        for all in by_target.into_values() {
            let name = &all[0].requirement.name;
            let is_there = python.package(&name.replace('-', "_")).is_some()
                || installed.keys().any(|other| is_a_build_of(other, name));
            hypotheses.propose(
                Hypothesis::state(Answer::Observed).likelihood(if is_there { Rare } else { NearlyAlways }),
                &Required(python, all),
            );
        }
    }
}

impl Fault for Required<'_, '_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let Required(python, all) = self;
        let wanted = all.iter().fold(all[0].requirement.clone(), |wanted, unmet| wanted.narrowed(unmet.requirement));
        Description::new(python.subject(case, &wanted.name), all[0].to_string())
            .stating(all.iter().map(|unmet| {
                Statement::new(format!("{} asks for {}", unmet.by, unmet.requirement), unmet.by.metadata.to_string())
            }))
            .remedy(python.install(case, format!("install {}", wanted.name), wanted))
            .critical_if(certainty == Certainty::Sure && python::is_named(case))
    }
}
