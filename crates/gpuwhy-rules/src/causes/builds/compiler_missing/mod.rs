use gpuwhy_model::Change;
use gpuwhy_model::facts::ProgramCopy;

use super::configuration::{are_options_unknown, copies, forgetting, is_in_arguments};
use super::tools::put_first;
use crate::engine::prelude::*;
use crate::support::compiling::is_compiling_at_run_time;
use crate::support::languages::{Language, compiler_named, plain_name};

pub const CAUSE: Cause = Cause::new(CauseId::CompilerMissing, rule)
    .beats(&[CauseId::CommandMissing, CauseId::JitToolMissing, CauseId::BuildDependencyMissing])
    .leads_to(&[kind::COMPILER_TEST_FAILED]);

struct Missing<'a> {
    language: &'static Language,
    /// The program that the build asked for, if it named one.
    tool: Option<Text>,
    /// The build system that chose it, and so heeds the language's variable.
    by: Option<&'a str>,
    /// What is installed, where the machine was searched.
    copies: Option<&'a [ProgramCopy]>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let is_a_build = case.has(kind::BUILD_STOPPED);
    if case.has(kind::JIT_COMPILING) || (!is_a_build && is_compiling_at_run_time(case)) {
        return;
    }
    let grade = |symptom: &'a Symptom| {
        let missing = missing(case, symptom)?;
        // A compiler that CMake did not try afresh may have come from its cache.
        let may_be_cached = symptom.line.text.contains("The CMAKE_") && !case.has(kind::COMPILER_UNIDENTIFIED);
        Some(Usual.raised_if((is_a_build || missing.by.is_some()) && !may_be_cached))
    };
    let of_a_setup = case.best_graded(kind::JIT_TOOL_NOT_FOUND, grade).filter(|_| is_a_build);
    let Some(found) = case.best_of([case.best_graded(kind::COMPILER_NOT_FOUND, grade), of_a_setup]) else {
        return untold(case, hypotheses);
    };
    let Some(mut missing) = missing(case, found.symptom) else { return };
    // A setup script that warns of it goes on until it uses the compiler's version or directory.
    let unset = ["bare_metal_version", "CUDA_HOME"].into_iter().filter(|_| missing.language.id == "CUDA");
    let hypothesis = Hypothesis::from(found).named_by(unset).only_as_cause();
    hypotheses.propose(hypothesis.clone(), &missing);
    if found.likelihood < NearlyAlways && are_options_unknown(case) {
        return;
    }
    hypotheses.consult(hypothesis, || {
        let own = missing.tool.as_ref().map(|tool| plain_name(&tool.name()).to_owned());
        let is_wrapper = own.as_ref().is_some_and(|name| name.starts_with("mpi"));
        let others = missing.language.compilers().filter(|name| !is_wrapper && Some(*name) != own.as_deref());
        let names = own.clone().into_iter().chain(others.map(str::to_owned)).collect();
        let Some(found) = copies(case, case.who(), names) else { return Machine::Silent };
        missing.copies = Some(found);
        let is_there = match &missing.tool {
            Some(tool) if tool.is_under("/") => case.file(case.who(), tool).is_some(),
            Some(tool) => found.iter().any(|copy| copy.is_on_path && *tool == &*copy.path.name()),
            None => found.iter().any(|copy| copy.is_on_path && copy.path.name() == copy.name),
        };
        // The build may have had another PATH than the one that was seen.
        if is_there { Machine::Silent } else { Machine::Confirms(missing) }
    });
}

/// configure says only that the compiler does not work.
fn untold<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = case.best_match(&[(kind::COMPILER_TEST_FAILED, Sometimes)]);
    let Some(found) = found.filter(|_| case.ending.symptoms.iter().all(|it| it.role != gpuwhy_model::Role::Error))
    else {
        return;
    };
    let text = found.symptom.line.text.replace("C++", "CXX");
    if let Some(language) = text.split(' ').find_map(Language::named) {
        hypotheses.propose(found, &Missing { language, tool: None, by: None, copies: None });
    }
}

fn missing<'a>(case: &Case<'a>, symptom: &'a Symptom) -> Option<Missing<'a>> {
    let tool = compiler_named(case, symptom);
    let language = symptom.field(field::LANGUAGE).and_then(Language::named);
    let language = language.or_else(|| Language::of_program(tool.as_ref()?))?;
    let by = symptom.field(field::BY).or(case.has(kind::COMPILER_TEST_FAILED).then_some("configure"));
    Some(Missing { language, tool, by, copies: None })
}

impl Missing<'_> {
    /// The variable whose value is the missing program.
    fn variable(&self, case: &Case) -> Option<&'static str> {
        let tool = self.tool.as_ref()?.lossy();
        let names_it = |name: &&str| {
            case.variable(case.who(), name).is_some_and(|it| it.lossy().split(' ').any(|word| word == tool))
        };
        self.language.variables.iter().copied().find(names_it)
    }

    fn remedy(&self, case: &Case, copy: &ProgramCopy) -> Option<Remedy> {
        let (who, language, title) = (case.who(), self.language, format!("build with {}", copy.path));
        let asked = self.tool.as_ref().map(|tool| tool.name().into_owned());
        let is_the_same = asked.as_deref().is_none_or(|asked| plain_name(asked) == copy.name);
        let is_by_name = self.tool.as_ref().is_none_or(|tool| !tool.is_under("/"));
        let named = self.variable(case);
        let path = (!copy.is_on_path).then(|| Change::prepend("PATH", &copy.path.dir()));
        let set = |variable| Change::set(variable, &copy.path);
        let changes: Vec<Change> = match (language.id, named, self.by) {
            ("CUDA", ..) => {
                let home = Change::set("CUDA_HOME", copy.path.dir().dir());
                let own = named.or((self.by == Some("CMake")).then_some("CUDACXX")).map(set);
                [Some(home), path, own].into_iter().flatten().collect()
            }
            ("HIP", None, _) => [Change::set("ROCM_PATH", copy.path.dir().dir())].into_iter().chain(path).collect(),
            (_, Some(variable), _) => vec![set(variable)],
            _ if is_by_name && asked.as_deref() == Some(&copy.path.name()) => Vec::from_iter(path),
            (_, _, Some("Open MPI")) => vec![set(language.variables.iter().find(|it| it.starts_with("OMPI_"))?)],
            (_, _, Some(_)) => vec![set(language.variables[0])],
            _ if is_the_same && is_by_name => Vec::from_iter(put_first(case, who, "PATH", &[(&asked?, &copy.path)])),
            _ => {
                let setting = format!("{}={}", language.variables[0], copy.path.quoted());
                return Some(Remedy::new(format!(
                    "{title}: correct the name in the build's files, or give make {setting}"
                )));
            }
        };
        let tool = self.tool.as_ref().filter(|_| self.by.is_some());
        if tool.is_some_and(|tool| is_in_arguments(case, |word| word.contains(&format!("={tool}")))) {
            return Some(Remedy::new(format!("{title}: name it in the command's option, which outranks any variable")));
        }
        let remedy = case.remedy_by(who, title, changes);
        if named.is_some() { forgetting(case, &language.entry(), remedy) } else { remedy }
    }
}

impl Fault for Missing<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let (Missing { language, tool, copies, .. }, name) = (self, self.language.name);
        let is = certainty.pick("is not", "may not be");
        let mut headline = match (tool, self.variable(case)) {
            (Some(tool), Some(variable)) => format!("{variable} names the {name} compiler {tool}, which {is} there"),
            (Some(tool), None) => format!("the build needs the {name} compiler {tool}, which {is} where it looks"),
            (None, _) => format!("the build {} no {name} compiler", certainty.pick("finds", "may find")),
        };
        if let Some([copy, ..]) = copies {
            headline += &format!("; there is {}", copy.path);
        }
        let mut description = Description::new(tool.as_ref().map_or(name.into(), Text::to_string), headline);
        for copy in copies.iter().flat_map(|all| all.iter().filter(|it| it.name != "cc" && it.name != "c++")).take(2) {
            let place =
                if copy.is_on_path { "is installed under that name" } else { "is installed, and is not on PATH" };
            description =
                description.because(format!("{} {place}", copy.path), "file system").remedy(self.remedy(case, copy));
        }
        let is_wrapper = tool.as_ref().is_some_and(|tool| tool.name().starts_with("mpi"));
        let (what, debian) = match language.id {
            _ if is_wrapper => ("MPI with its compiler wrappers".into(), "libopenmpi-dev"),
            "CUDA" => ("a CUDA toolkit, put its bin on PATH and set CUDA_HOME to it".into(), ""),
            "HIP" => ("ROCm, put its bin on PATH and set ROCM_PATH to it".into(), ""),
            _ => (format!("a {name} compiler, and name it in {}", language.variables[0]), language.debian),
        };
        if copies.is_some_and(<[_]>::is_empty) {
            description = description.because(
                "there is none on PATH, in a prefix that a variable names, or in the usual ones",
                "file system",
            );
        }
        if copies.is_none_or(<[_]>::is_empty) {
            let package = Remedy::new("on Debian or Ubuntu").command(format!("apt-get install {debian}")).needs_root();
            description = description
                .remedy(Remedy::new(format!("load or install {what}")))
                .remedy(Some(package).filter(|_| !debian.is_empty()));
        }
        if self.by == Some("Spack") {
            description = description.remedy(Remedy::new("tell Spack of it").command("spack compiler find"));
        }
        if language.id == "CUDA" {
            description =
                description.avoid("the driver, and the wheels of CUDA's runtime that come with PyTorch, hold no nvcc");
        }
        let usual = tool.clone().or(language.compilers().next().map(Text::from)).unwrap_or_default();
        description.verify_command(format!("echo \"${}\"; command -v {}", language.variables[0], usual.quoted()))
    }
}
