use gpuwhy_model::facts::{LinkPlace, Origin, Provider, SymbolProviders};
use gpuwhy_model::{Change, Process, Tool};

use super::tools::{confirmed, driver_of};
use crate::engine::prelude::*;
use crate::support::headers::failed_tools;
use crate::support::packages::lists;

pub const CAUSE: Cause = Cause::new(CauseId::LinkLibraryOmitted, rule);

const MOST_SYMBOLS: usize = 12;
/// Names that every release of a library has had, so that no other version can explain their absence.
const FUNDAMENTAL: [(&str, &str); 11] = [
    (
        "-lm",
        "sin cos tan asin acos atan atan2 sinh cosh tanh exp log log2 log10 pow sqrt floor ceil fmod sincos \
            sqrtf powf expf logf sinf cosf",
    ),
    ("-pthread", "pthread_create pthread_join pthread_once"),
    ("-ldl", "dlopen dlsym"),
    ("-lrt", "shm_open"),
    (
        "-fopenmp",
        "omp_get_thread_num omp_get_num_threads omp_get_max_threads omp_set_num_threads omp_get_wtime \
            omp_get_thread_num_ omp_get_num_threads_ omp_get_max_threads_ omp_get_wtime_ GOMP_parallel GOMP_barrier",
    ),
    ("-lstdc++", "std::cout std::cerr __gxx_personality_v0 std::ios_base::Init::Init() __cxa_begin_catch"),
    ("-lgfortran", "_gfortran_st_write _gfortran_set_args _gfortran_stop_string _gfortran_runtime_error_at"),
    ("-lmpi", "MPI_Init MPI_Comm_rank MPI_Finalize ompi_mpi_comm_world mpi_init_ mpi_comm_rank_"),
    ("-lz", "gzopen gzclose deflate inflate compress2 zlibVersion"),
    ("-llapack -lblas", "dgemm_ sgemm_ zgemm_ dgemv_ daxpy_ ddot_ dgesv_ dgetrf_ dsyev_ zheev_"),
    ("-lcudart", "cudaMalloc cudaFree cudaMemcpy cudaGetDeviceCount __cudaRegisterFatBinary"),
];

struct Omitted<'a> {
    symbol: &'a str,
    options: String,
    /// With the compiler that linked, where the machine was searched.
    providers: Option<(Who, Vec<&'a Provider>)>,
}

fn symbol(symptom: &Symptom) -> &str {
    symptom.field(field::SYMBOL).unwrap_or_default()
}

fn usual_option(symbol: &str) -> Option<&'static str> {
    FUNDAMENTAL.iter().find(|row| lists(row.1, symbol)).map(|row| row.0)
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    // A shared library that wants a version of a symbol was built against another release.
    let is_plain = |it: &&Symptom| it.field(field::BY).is_none() || it.field(field::VERSION).is_none();
    let references = Vec::from_iter(case.symptoms(kind::UNDEFINED_REFERENCE).filter(is_plain).take(MOST_SYMBOLS));
    let Some(&first) = references.first() else { return };
    let named = case.symptom(kind::LIBRARY_NOT_ON_COMMAND_LINE).and_then(|it| it.field(field::LIBRARY));
    let known = references.iter().find_map(|it| Some((*it, usual_option(symbol(it))?.to_owned())));
    let told = known.or(named.map(|library| (first, format!("-l{library}"))));
    if let Some((symptom, options)) = told.clone() {
        let fault = Omitted { symbol: symbol(symptom), options, providers: None };
        hypotheses.propose(Match::new(symptom, NearlyAlways), &fault);
    }

    let who = failed_tools(case, |tool| tool == Tool::Linker).next().map_or(Who::Shell, Process::who);
    let symbols = Vec::from_iter(references.iter().map(|it| symbol(it).to_owned()));
    let Some(all) = case.ask(SymbolProviders { who, symbols: symbols.clone() }) else { return };
    let best = |name: &String| {
        let is_usual = |it: &Provider| usual_option(name).is_some_and(|usual| lists(usual, &it.option));
        let defining = all.iter().filter(|it| it.defines.contains(name));
        defining.min_by_key(|it| (it.place, !is_usual(it), std::cmp::Reverse(it.defines.len()), it.option.len()))
    };
    let Some(mut providers) = symbols.iter().map(best).collect::<Option<Vec<&Provider>>>() else { return };
    let mut seen = std::collections::HashSet::new();
    providers.retain(|it| seen.insert(&it.option));
    if providers.iter().any(|it| it.place == LinkPlace::AfterAllInputs) {
        return;
    }
    // Some library has almost any short name that a program may have forgotten to define.
    let is_meant =
        |it: &&Provider| it.place != LinkPlace::Nowhere || it.has_family || it.directory.origin != Origin::BuiltIn;
    let is_sure = told.is_some() || providers.iter().all(is_meant) || symbols.len() > providers.len() + 1;
    let option = |it: &&Provider| if it.option == "-lgomp" { "-fopenmp".into() } else { it.option.clone() };
    let options = Vec::from_iter(providers.iter().map(option)).join(" ");
    let driver = driver_of(case, case.evidence.process(who));
    let fault = Omitted { symbol: symbol(first), options, providers: Some((driver, providers)) };
    hypotheses.propose(confirmed(case, Match::new(first, Sometimes.raised_if(is_sure))), &fault);
}

impl Fault for Omitted<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let (Omitted { symbol, options, .. }, is) = (self, certainty.pick("is", "may be"));
        let (who, providers) = self.providers.as_ref().map_or((Who::Shell, &[][..]), |(who, all)| (*who, all));
        let headline = match providers.first().map(|it| it.place) {
            Some(LinkPlace::BeforeAnInput) => {
                format!("the link command names {options} before the code that needs {symbol} from it")
            }
            Some(_) => format!("{symbol} {is} in {options}, which the link command leaves out"),
            None => format!("{symbol} {is} in {options}, which the link command leaves out or names too early"),
        };
        let mut description = Description::new(options, headline);
        for Provider { path, defines, .. } in providers {
            description =
                description.because(format!("{path} defines {}", defines[..defines.len().min(4)].join(", ")), path);
        }
        let flags = case.variable(Who::Shell, "LDFLAGS").map(Text::lossy).unwrap_or_default();
        let early = providers.iter().map(|it| &it.option).filter(|it| flags.split(' ').any(|word| word == *it));
        let later = early.flat_map(|option| ["LDLIBS", "LIBS"].map(|name| Change::append(name, &Text::new(option))));
        let driver =
            case.evidence.process(who).filter(|it| Tool::of(&it.program).is_some_and(|tool| tool != Tool::Linker));
        let by_hand = driver.and_then(|driver| {
            let (cwd, here) = (&driver.context.as_ref()?.cwd, &case.evidence.context(Who::Shell)?.cwd);
            let words = driver.arguments.iter().cloned().chain(options.split(' ').map(Text::from));
            let line = Vec::from_iter(words.map(|word| word.quoted())).join(" ");
            Some(if cwd == here { line } else { format!("(cd {} && {line})", cwd.quoted()) })
                .filter(|line| line.len() < 300)
        });
        let mut in_the_build = Remedy::new(format!(
            "put {options} at the end of the link command: in make's LDLIBS, configure's LIBS or CMake's \
                target_link_libraries"
        ));
        in_the_build.command = by_hand;
        let driver = match &**options {
            "-lmpi" => Some("or compile and link with MPI's wrappers: mpicc, mpicxx, mpifort"),
            "-lstdc++" => Some("or link with the C++ compiler"),
            "-lgfortran" => Some("or link with gfortran"),
            _ => None,
        };
        description
            .remedy(case.remedy_by(Who::Shell, "name it after the objects too: LDFLAGS comes before them", later))
            .remedy(in_the_build)
            .remedy(driver.map(Remedy::new))
            .avoid(
                "the linker reads from left to right, and forgets a library that nothing before it needs; \
                LDFLAGS is too early",
            )
            .verify_command(format!("grep -rnw -e {} .", Text::new(symbol).quoted()))
    }
}
