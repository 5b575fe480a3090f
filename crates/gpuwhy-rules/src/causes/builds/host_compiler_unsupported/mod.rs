mod live;

use gpuwhy_knowledge::{field, kind};

use super::cuda::{newest_gcc, nvcc_release};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("host-compiler-unsupported", include_str!("page.md"), rule).checked_by(live::check);

const AVOID: &str = "-allow-unsupported-compiler trades this error for obscure ones, or for wrong code";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let fits = [
        (kind::HOST_COMPILER_REJECTED, Fit::Settles),
        (kind::SYSTEM_HEADER_MISREAD, Fit::Settles),
        (kind::SYSTEM_HEADER_ERROR, Fit::Usual),
        (kind::COMPILER_TOO_OLD, Fit::Usual),
    ];
    let Some(mut clue) = case.clue(&fits) else { return };
    let release = nvcc_release(case);
    let stated = clue.symptom.field(field::NEWEST).and_then(|version| version.split('.').next()?.parse().ok());
    let newest = stated.or(release.and_then(newest_gcc));
    let gcc = clue.symptom.field(field::GCC).and_then(|version| version.parse::<u32>().ok());
    if gcc.zip(newest).is_some_and(|(gcc, newest)| gcc > newest) {
        clue = clue.with(Fit::Settles);
    }
    let too_old =
        kind::COMPILER_TOO_OLD.matches(clue.symptom) || clue.symptom.line.text.contains("less than the minimum");
    if !too_old && live::decide(case, clue, leads).is_some() {
        return;
    }
    let compiler = gcc
        .map(|gcc| format!("GCC {gcc}"))
        .unwrap_or_else(|| format!("this {}", clue.symptom.field(field::COMPILER).unwrap_or("host compiler")));
    let nvcc = release.map_or_else(|| "this nvcc".to_owned(), |(major, minor)| format!("CUDA {major}.{minor}"));
    let headline = match (too_old, clue.fit) {
        (true, _) => format!("{compiler} seems too old for this CUDA build"),
        (_, Fit::Settles) => format!("{nvcc} cannot work with {compiler}"),
        _ => format!("{nvcc} may not support {compiler}"),
    };
    let lead = Lead::from_clue(clue, "nvcc", headline);
    let is_gcc = clue.symptom.field(field::COMPILER).is_none_or(|name| name == "gcc");
    let lead = match newest.filter(|newest| is_gcc && gcc.is_none_or(|gcc| gcc > *newest)) {
        _ if too_old => lead.advise("load a newer compiler, and name it in CC, CXX and nvcc's -ccbin"),
        Some(n) => lead.fix(
            format!("use GCC {n}, the newest that it supports, once that is installed"),
            format!("export CC=gcc-{n} CXX=g++-{n} CUDAHOSTCXX=g++-{n} NVCC_PREPEND_FLAGS='-ccbin g++-{n}'"),
        ),
        None => lead.advise("name an older compiler with nvcc -ccbin, or with CUDAHOSTCXX for CMake"),
    };
    let lead = if too_old { lead } else { lead.advise("or use a newer CUDA toolkit") };
    leads.add(lead.avoid(AVOID).settle("nvcc --version; c++ --version"));
}
