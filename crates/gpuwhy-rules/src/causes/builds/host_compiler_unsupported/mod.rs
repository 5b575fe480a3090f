mod live;

use super::cuda::{newest_gcc, nvcc_release};
use crate::engine::prelude::*;
use crate::support::cuda::Release;

pub const CAUSE: Cause = Cause::new(CauseId::HostCompilerUnsupported, rule).checked_by(live::check);

enum Unsupported<'a> {
    Installed(live::Pair<'a>),
    Reported { message: &'a Symptom, release: Option<Release>, gcc: Option<u32>, newest: Option<u32>, too_old: bool },
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let table = [
        (kind::HOST_COMPILER_REJECTED, NearlyAlways),
        (kind::SYSTEM_HEADER_MISREAD, NearlyAlways),
        (kind::SYSTEM_HEADER_ERROR, Usual),
        (kind::COMPILER_TOO_OLD, Usual),
    ];
    let Some(mut found) = case.best_match(&table) else { return };
    let release = nvcc_release(case);
    let stated = found.symptom.field(field::NEWEST).and_then(|version| version.split('.').next()?.parse().ok());
    let newest = stated.or(release.and_then(newest_gcc));
    let gcc = found.symptom.field(field::GCC).and_then(|version| version.parse::<u32>().ok());
    if gcc.zip(newest).is_some_and(|(gcc, newest)| gcc > newest) {
        found = found.with(NearlyAlways);
    }
    let too_old =
        kind::COMPILER_TOO_OLD.matches(found.symptom) || found.symptom.line.text.contains("less than the minimum");
    match if too_old { None } else { live::look(case, found) } {
        Some((hypothesis, pair)) => hypotheses.propose(hypothesis, &Unsupported::Installed(pair)),
        None => {
            hypotheses.propose(found, &Unsupported::Reported { message: found.symptom, release, gcc, newest, too_old })
        }
    }
}

impl Fault for Unsupported<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        const AVOID: &str = "-allow-unsupported-compiler trades this error for obscure ones, or for wrong code";
        let (message, release, gcc, newest, too_old) = match *self {
            Unsupported::Installed(ref pair) => return live::describe(case, pair).avoid(AVOID),
            Unsupported::Reported { message, release, gcc, newest, too_old } => {
                (message, release, gcc, newest, too_old)
            }
        };
        let compiler = gcc
            .map(|gcc| format!("GCC {gcc}"))
            .unwrap_or_else(|| format!("this {}", message.field(field::COMPILER).unwrap_or("host compiler")));
        let nvcc = release.map_or_else(|| "this nvcc".to_owned(), |(major, minor)| format!("CUDA {major}.{minor}"));
        let headline = match (too_old, certainty) {
            (true, _) => format!("{compiler} seems too old for this CUDA build"),
            (_, Certainty::Sure) => format!("{nvcc} cannot work with {compiler}"),
            _ => format!("{nvcc} may not support {compiler}"),
        };
        let description = Description::new("nvcc", headline);
        let is_gcc = message.field(field::COMPILER).is_none_or(|name| name == "gcc");
        let description = match newest.filter(|newest| is_gcc && gcc.is_none_or(|gcc| gcc > *newest)) {
            _ if too_old => {
                description.remedy(Remedy::new("load a newer compiler, and name it in CC, CXX and nvcc's -ccbin"))
            }
            Some(n) => description.remedy(
                Remedy::new(format!("use GCC {n}, the newest that it supports, once that is installed")).command(
                    format!("export CC=gcc-{n} CXX=g++-{n} CUDAHOSTCXX=g++-{n} NVCC_PREPEND_FLAGS='-ccbin g++-{n}'"),
                ),
            ),
            None => description
                .remedy(Remedy::new("name an older compiler with nvcc -ccbin, or with CUDAHOSTCXX for CMake")),
        };
        let description =
            if too_old { description } else { description.remedy(Remedy::new("or use a newer CUDA toolkit")) };
        description.avoid(AVOID).verify_command("nvcc --version; c++ --version")
    }
}
