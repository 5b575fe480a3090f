//! The runtimes that keep a cache: where each keeps it, and the variable that moves it.

use crate::engine::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub struct Cache {
    /// Empty for a directory that any program may use.
    pub runtime: &'static str,
    pub variables: &'static [&'static str],
    /// What the default directory has in its path.
    pub marks: &'static [&'static str],
    pub location: Location,
    pub usage: Use,
    /// What shows that the runtime is there, besides its directory.
    pub sign: Option<Sign>,
}

/// Where it is unless its variable is set.
#[derive(Clone, Copy, PartialEq)]
pub enum Location {
    Home(&'static str),
    /// Below `XDG_CACHE_HOME`, or `~/.cache`.
    Xdg(&'static str),
    Temporary,
    /// In the temporary directory, with the user's name appended.
    PerUser(&'static str),
    Nowhere,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    /// Libraries are loaded from it.
    Code,
    Data,
    /// The runtime does without it.
    Optional,
    Downloads,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Library(&'static str),
    Package(&'static str),
}

pub const TEMPORARY: Cache = runtime("", &["TMPDIR"], Location::Temporary, Use::Code);
/// The JVM ignores TMPDIR.
pub const JVM: Cache = runtime("the JVM", &["JAVA_TOOL_OPTIONS"], Location::Temporary, Use::Code);
pub const GENERAL: Cache = runtime("", &["XDG_CACHE_HOME"], Location::Xdg(""), Use::Code).marked(&["/.cache"]);
/// That of a program which is not known here.
pub const OTHER: Cache = runtime("", &[], Location::Nowhere, Use::Code);

/// The more specific come first, since caches nest.
pub const RUNTIMES: [Cache; 16] = [
    runtime("vLLM", &["VLLM_CACHE_ROOT"], Location::Xdg("vllm"), Use::Code)
        .marked(&["/.cache/vllm", "/torch_compile_cache"])
        .shown_by(Sign::Package("vllm")),
    runtime("Inductor", &["TORCHINDUCTOR_CACHE_DIR"], Location::PerUser("torchinductor_"), Use::Code)
        .marked(&["/torchinductor", "/inductor_cache"]),
    runtime("Triton", &["TRITON_CACHE_DIR"], Location::Home(".triton/cache"), Use::Code)
        .marked(&["/.triton", "/triton_cache", "/triton-cache"])
        .shown_by(Sign::Package("triton")),
    runtime("PyTorch", &["TORCH_EXTENSIONS_DIR"], Location::Xdg("torch_extensions"), Use::Code)
        .marked(&["/torch_extensions"]),
    runtime("FlashInfer", &["FLASHINFER_WORKSPACE_BASE"], Location::Home(".cache/flashinfer"), Use::Code)
        .marked(&["/.cache/flashinfer"])
        .shown_by(Sign::Package("flashinfer")),
    runtime("Cython", &["CYTHON_CACHE_DIR"], Location::Home(".cython/inline"), Use::Code)
        .marked(&["/.cython/", "/cython/inline/"]),
    runtime("CuPy", &["CUPY_CACHE_DIR"], Location::Home(".cupy/kernel_cache"), Use::Data)
        .marked(&["/.cupy"])
        .shown_by(Sign::Package("cupy")),
    runtime("Numba", &["NUMBA_CACHE_DIR"], Location::Xdg("numba"), Use::Data).marked(&[
        "/.cache/numba",
        ".nbi",
        ".nbc",
    ]),
    runtime("JAX", &["JAX_COMPILATION_CACHE_DIR"], Location::Nowhere, Use::Optional).marked(&["/jax_cache"]),
    runtime("CUDA", &["CUDA_CACHE_PATH"], Location::Home(".nv/ComputeCache"), Use::Optional)
        .marked(&["/.nv/", "/ComputeCache"])
        .shown_by(Sign::Library("libcuda.so")),
    runtime("MIOpen", &["MIOPEN_USER_DB_PATH", "MIOPEN_CUSTOM_CACHE_DIR"], Location::Home(".cache/miopen"), Use::Data)
        .marked(&["/.config/miopen", "/.cache/miopen", "/miopen-"])
        .shown_by(Sign::Library("libMIOpen.so")),
    runtime("PoCL", &["POCL_CACHE_DIR"], Location::Xdg("pocl"), Use::Code)
        .marked(&["/.cache/pocl", "/kcache", "/pocl/uncached/"])
        .shown_by(Sign::Library("libpocl.so")),
    runtime("PyOpenCL", &["XDG_CACHE_HOME"], Location::Xdg("pytools"), Use::Data)
        .marked(&["/.cache/pyopencl", "/.cache/pytools"])
        .shown_by(Sign::Package("pyopencl")),
    runtime("SYCL", &["SYCL_CACHE_DIR", "NEO_CACHE_DIR"], Location::Xdg("libsycl_cache"), Use::Optional)
        .marked(&["/libsycl_cache", "/neo_compiler_cache"])
        .shown_by(Sign::Library("libsycl.so")),
    runtime("Mesa", &["MESA_SHADER_CACHE_DIR"], Location::Xdg("mesa_shader_cache"), Use::Optional)
        .marked(&["/.cache/mesa_shader_cache"]),
    runtime("Hugging Face", &["HF_HOME"], Location::Xdg("huggingface"), Use::Downloads)
        .marked(&["/.cache/huggingface"]),
];

const fn runtime(runtime: &'static str, variables: &'static [&'static str], location: Location, usage: Use) -> Cache {
    Cache { runtime, variables, marks: &[], location, usage, sign: None }
}

impl Cache {
    const fn marked(self, marks: &'static [&'static str]) -> Cache {
        Cache { marks, ..self }
    }

    const fn shown_by(self, sign: Sign) -> Cache {
        Cache { sign: Some(sign), ..self }
    }

    /// The cache that a message is about, going by its path, its wording or the traceback around it.
    pub fn of<'a>(case: &Case<'a>, symptom: &'a Symptom) -> Option<Cache> {
        let named =
            |symptom: &Symptom| RUNTIMES.into_iter().find(|cache| symptom.field(field::RUNTIME) == Some(cache.runtime));
        named(symptom)
            .or_else(|| symptom.field(field::PATH).and_then(Cache::holding))
            .or_else(|| case.near(kind::CACHE_CODE_RUNNING, symptom).last().and_then(named))
    }

    /// Like `of`, with the temporary directory where nothing names a cache.
    pub fn or_temporary<'a>(case: &Case<'a>, symptom: &'a Symptom) -> Cache {
        Cache::of(case, symptom).unwrap_or(TEMPORARY)
    }

    pub fn holding(path: &str) -> Option<Cache> {
        // Package managers keep whole environments under ~/.cache.
        let installed = path.contains("-packages/");
        RUNTIMES
            .into_iter()
            .chain([GENERAL])
            .find(|cache| !installed && cache.marks.iter().any(|mark| path.contains(mark)))
    }

    pub fn name(&self) -> String {
        match self.runtime {
            "" if self.is_temporary() => "the temporary directory".into(),
            runtime if self.is_temporary() => format!("{runtime}'s temporary directory"),
            "" => "the cache directory".into(),
            runtime => format!("{runtime}'s cache"),
        }
    }

    pub fn is_temporary(&self) -> bool {
        self.location == Location::Temporary
    }

    /// Whether any program keeps files there, and not one runtime alone.
    pub fn is_common(&self) -> bool {
        self.runtime.is_empty() || self.is_temporary()
    }

    /// A name for a new directory of its own.
    pub fn leaf(&self) -> String {
        match self.runtime {
            _ if self.is_temporary() => "tmp".into(),
            "" => "cache".into(),
            runtime => runtime.to_lowercase().replace(' ', "-"),
        }
    }

    /// The shell line that moves it below `parent`, which is a shell word.
    pub fn move_to(&self, parent: &str) -> String {
        let directory = format!("{parent}/{}", self.leaf());
        if *self == JVM {
            let options = format!("\"${{JAVA_TOOL_OPTIONS-}} \"-Djava.io.tmpdir={directory}");
            return format!("mkdir -p {directory} && export JAVA_TOOL_OPTIONS={options}");
        }
        let settings: Vec<String> = self.variables.iter().map(|name| format!("{name}={directory}")).collect();
        format!("mkdir -p {directory} && export {}", settings.join(" "))
    }

    /// The directory of the message's path, or else the default one, as a shell word.
    pub fn directory(&self, symptom: &Symptom) -> String {
        match (symptom.field(field::PATH).filter(|path| path.starts_with('/')), self.location) {
            (Some(path), _) => Text::from(path).dir().quoted(),
            (_, Location::Home(below)) => format!("~/{below}"),
            (_, Location::Xdg(below)) => format!("~/.cache/{below}"),
            (_, Location::Temporary) => "\"${TMPDIR:-/tmp}\"".into(),
            (_, Location::PerUser(start)) => format!("/tmp/{start}\"$USER\""),
            (_, Location::Nowhere) => format!("\"${}\"", self.variables.first().unwrap_or(&"PWD")),
        }
    }
}
