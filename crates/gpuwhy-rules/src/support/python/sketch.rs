//! What a traceback's paths say of an environment that cannot be looked at.

use std::borrow::Cow;

use gpuwhy_knowledge::python::distribution_of;
use gpuwhy_model::facts::{Distribution, PythonEnvironment, module_name};

use super::Python;
use crate::engine::frames::{Owner, owner_of};
use crate::engine::prelude::*;

/// `/env/bin/python3.11` for `/env/lib/python3.11/site-packages`. The user's own directory has no interpreter.
pub fn interpreter_beside(site: &Text) -> Option<Text> {
    let (library, prefix) = (site.dir(), site.dir().dir().dir());
    let is_usual =
        library.name().starts_with("python3.") && site.name() == "site-packages" && prefix.name() != ".local";
    (is_usual && site.path().is_absolute()).then(|| prefix.join("bin").join(&*library.name()))
}

pub fn of<'a>(case: &Case<'a>) -> Python<'a> {
    let said = |field| case.ending.symptoms.iter().filter_map(move |symptom| symptom.field(field));
    let mut environment = PythonEnvironment { interpreter: "python".into(), ..PythonEnvironment::default() };
    for file in case.ending.frames().map(|frame| &*frame.file).chain(said(field::PATH)).chain(said(field::BY)) {
        let Owner::Package { site, top } = owner_of(file) else { continue };
        let inside = file[site.len() + 1..].trim_end_matches(".py").replace('/', ".");
        add(&mut environment, &site.into(), top, &inside);
        if let Some(interpreter) = interpreter_beside(&site.into()).filter(|_| environment.prefix.is_empty()) {
            environment.version = interpreter.name().trim_start_matches("python").into();
            (environment.prefix, environment.interpreter) = (interpreter.dir().dir(), interpreter);
        }
    }
    // A package that the error names has no frame unless it raised the error. A path says better whose it is.
    let named = case
        .ending
        .symptoms
        .iter()
        .filter(|it| it.field(field::PATH).is_none() && !kind::PYTHON_PACKAGE_WANTED.matches(it));
    for symptom in named {
        let is_absent = |module: &&str| kind::PYTHON_MODULE_MISSING.matches(symptom) && !module.contains('.');
        let names = [field::MODULE, field::HOST, field::PACKAGE].into_iter().filter_map(|field| symptom.field(field));
        for name in names.filter(|name| !is_absent(name)) {
            let top = name.split('.').next().unwrap_or(name);
            if distribution_of(top).is_some() || symptom.field(field::PACKAGE) == Some(name) && name != "Python" {
                add(&mut environment, &Text::default(), top, name);
            }
        }
    }
    Python {
        who: case.who(),
        named: environment.interpreter.clone(),
        environment: Cow::Owned(environment),
        is_seen: false,
        is_from_output: true,
    }
}

fn add(environment: &mut PythonEnvironment, site: &Text, top: &str, module: &str) {
    let name = distribution_of(module).or(module_name(top)).unwrap_or(top);
    match environment.distributions.iter_mut().find(|one| one.is_named(name)) {
        Some(known) => known.provides.push(top.into()),
        None => {
            let (metadata, provides) = (site.join(name), vec![top.into()]);
            environment.distributions.push(Distribution {
                name: name.into(),
                metadata,
                provides,
                ..Distribution::default()
            });
        }
    }
}
