use std::ops::RangeInclusive;

use gpuwhy_model::facts::{FortranModule, FortranModuleOf, ProgramCopy};
use gpuwhy_model::{Change, Process, Tool};

use super::configuration::copies;
use super::tools::{confirmed, driver_of};
use crate::engine::prelude::*;
use crate::support::headers::failed_tools;
use crate::support::languages::LANGUAGES;
use crate::support::packages::lists;

pub const CAUSE: Cause = Cause::new(CauseId::CompilerMismatch, rule)
    .beats(&[CauseId::HeaderLibraryMismatch, CauseId::LinkLibraryOmitted])
    .leads_to(&[kind::COMPILER_TEST_FAILED]);

/// The releases of GCC that write each format of module file: `MOD_VERSION` in its `gcc/fortran/module.cc`.
const FORMATS: [(u32, RangeInclusive<u32>); 3] = [(14, 5..=7), (15, 8..=14), (16, 15..=15)];
/// Calls that a compiler puts into its objects, and that only its own run-time library answers.
const RUNTIMES: [(&str, &str); 4] = [
    (
        "Intel's compilers",
        "__intel_* _intel_fast_* __svml_* for_write_seq* for_read_seq* for_stop_core* for_alloc_allocatable*",
    ),
    ("NVIDIA's compilers", "pgf90_* pgf90io_* pghpf_*"),
    ("Clang with libc++", "std::__1::*"),
    (
        "a later GCC",
        "std::__throw_bad_array_new_length() __cxa_call_terminate std::ios_base_library_init() _gfortran_os_error_at",
    ),
];
const VERSIONS_OF_GCC: &str = "GLIBCXX_* CXXABI_* GFORTRAN_* GOMP_* GCC_*";

enum Mismatch<'a> {
    Module {
        file: String,
        found: Option<(Who, &'a FortranModule)>,
    },
    /// Some input was made by `maker`.
    Object {
        file: Option<&'a str>,
        maker: &'static str,
    },
    /// conda's linker, with its own old C library, met a library of the system's.
    Conda(&'a str),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    module(case, hypotheses);
    if let Some(found) = case.best_match(&[(kind::BYTECODE_VERSION_DIFFERS, NearlyAlways)]) {
        let fault = Mismatch::Object { file: found.symptom.field(field::FILE), maker: "another release of GCC" };
        hypotheses.propose(found, &fault);
    }
    let of_reference = |symptom: &'a Symptom| {
        let (file, version) = (symptom.field(field::BY), symptom.field(field::VERSION).unwrap_or_default());
        let is_of_gcc = lists(VERSIONS_OF_GCC, version);
        let of_the_system = file.filter(|it| it.starts_with("/usr/") || it.starts_with("/lib"));
        if let Some(file) =
            of_the_system.filter(|_| case.has(kind::LINKER_OF_CONDA) && (is_of_gcc || version.starts_with("GLIBC_")))
        {
            return Some(Mismatch::Conda(file));
        }
        let runtime = RUNTIMES.iter().find(|row| symptom.field(field::SYMBOL).is_some_and(|it| lists(row.1, it)));
        let maker = runtime.map(|row| row.0).or((is_of_gcc && file.is_some()).then_some("a later GCC"))?;
        Some(Mismatch::Object { file, maker })
    };
    // Without the C++ library at all, its newest names are missing with the rest.
    let lacks_all =
        case.symptoms(kind::UNDEFINED_REFERENCE).any(|it| it.field(field::SYMBOL) == Some("__gxx_personality_v0"));
    let found = case.best_graded(kind::UNDEFINED_REFERENCE, |it| of_reference(it).map(|_| Usual.raised_if(!lacks_all)));
    if let Some((found, fault)) = found.and_then(|it| Some((it, of_reference(it.symptom)?))) {
        hypotheses.propose(found, &fault);
    }
}

fn module<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) -> Option<()> {
    let message =
        case.best_graded(kind::MODULE_FILE_REJECTED, |it| Some(Usual.raised_if(it.field(field::UNSURE).is_none())))?;
    let name = message.symptom.field(field::FILE).map(str::to_owned);
    let name = name.or(message.symptom.field(field::NAME).map(str::to_lowercase));
    let file = name.map_or("a module file".into(), |name| format!("{}.mod", name.trim_end_matches(".mod")));
    hypotheses.propose(message, &Mismatch::Module { file: file.clone(), found: None });

    let compiler = failed_tools(case, Tool::reads_headers).next();
    let found =
        case.ask(FortranModuleOf { who: compiler.map_or(case.who(), Process::who), file: file.clone() })?.as_ref()?;
    // A file of gfortran's own that just ends is damaged.
    let hypothesis = confirmed(case, message.raised_if(found.format.is_none()));
    hypotheses.propose(hypothesis, &Mismatch::Module { file, found: Some((driver_of(case, compiler), found)) });
    Some(())
}

fn of_module(case: &Case, who: Who, module: &FortranModule) -> Description {
    let FortranModule { path, format, source, cleaned_in } = module;
    let is_own = source.is_some();
    let releases = FORMATS.iter().find(|row| Some(row.0) == *format).map(|row| &row.1);
    let maker = match (releases, format) {
        (Some(releases), _) if releases.start() == releases.end() => format!("gfortran {} or later", releases.start()),
        (Some(releases), _) => format!("a gfortran from {} to {}", releases.start(), releases.end()),
        (None, Some(_)) => "another release of gfortran".into(),
        (None, None) => "another compiler than gfortran".into(),
    };
    let left = if is_own { "is left from a build with" } else { "was installed for" };
    let says = format.map_or("it is not in gfortran's format".into(), |it| format!("it has gfortran's format {it}"));
    let mut description =
        Description::new(path, format!("{path} {left} {maker}, and this compiler cannot read it")).because(says, path);
    if let Some(source) = source {
        let line = match cleaned_in {
            Some(directory) => format!("make -C {} clean", directory.quoted()),
            None => format!("rm {} && touch {}", path.quoted(), source.quoted()),
        };
        description =
            description.remedy(Remedy::new("remove what the other compiler made, and build all again").command(line));
    }
    let is_mpis = path.name().starts_with("mpi");
    for name in ["OMPI_FC", "MPICH_FC"].into_iter().filter(|_| is_mpis) {
        if let Some(value) = case.variable(who, name) {
            description = description
                .because(format!("{name} makes MPI's wrapper start {value}"), "environment")
                .remedy(case.remedy_by(
                    who,
                    "let the wrapper use the compiler that MPI was built with",
                    [Change::unset(name)],
                ));
        }
    }
    let reads_it = |copy: &&ProgramCopy| {
        let major = copy.version.as_ref().and_then(|it| it.split('.').next()?.parse().ok());
        major.zip(releases).is_some_and(|(major, releases)| releases.contains(&major))
    };
    let others = releases.filter(|_| !is_own).and_then(|_| copies(case, who, vec!["gfortran".into()]));
    if let Some(copy) = others.into_iter().flatten().find(reads_it) {
        let by_name = super::tools::put_first(case, who, "PATH", &[("gfortran", &copy.path)]);
        let by_variable =
            case.variable(who, "FC").filter(|it| !it.name().starts_with("mpi")).map(|_| Change::set("FC", &copy.path));
        description = description.remedy(case.remedy_by(
            who,
            format!("build from clean with {}", copy.path),
            by_name.into_iter().chain(by_variable),
        ));
    }
    description
        .remedy((!is_own).then(|| Remedy::new(format!("use {maker}, or a build of that library for this compiler"))))
}

impl Fault for Mismatch<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let was = certainty.pick("was", "may have been");
        let one_compiler =
            Remedy::new("build your own files again from clean, and take libraries that were built for this compiler");
        let description = match *self {
            Mismatch::Module { found: Some((who, module)), .. } => of_module(case, who, module),
            Mismatch::Module { ref file, .. } => Description::new(
                file,
                format!("{file} {was} written by another Fortran compiler, or another release of this one"),
            )
            .remedy(one_compiler),
            Mismatch::Object { file, maker } => {
                let file = file.unwrap_or("an object or library of this link");
                Description::new(file, format!("{file} {was} built with {maker}, and is linked with another compiler"))
                    .remedy(Remedy::new(format!("compile and link with {maker}")))
                    .remedy(one_compiler)
            }
            Mismatch::Conda(file) => {
                let names = LANGUAGES.iter().map(|it| it.variables[0]).chain(["LD"]);
                let condas =
                    names.filter(|it| case.variable(Who::Shell, it).is_some_and(|it| it.lossy().contains("-conda")));
                Description::new(
                    file,
                    format!(
                        "conda's compiler links against its own older libraries, and the \
                    system's {file} needs later ones"
                    ),
                )
                .citing(case.symptom(kind::LINKER_OF_CONDA))
                .remedy(case.remedy_by(
                    Who::Shell,
                    "build from clean with the system's \
                        compilers",
                    condas.map(Change::unset),
                ))
                .remedy(Remedy::new(
                    "build from clean outside the conda environment, or take that library \
                        from conda too",
                ))
            }
        };
        description
            .avoid("recompiling only the file that failed leaves the other compiler's files in place")
            .verify_command(
                "find . -name '*.o' -exec readelf -p .comment {} + | grep -o 'GCC.*\\|Intel.*' | sort | uniq -c",
            )
    }
}
