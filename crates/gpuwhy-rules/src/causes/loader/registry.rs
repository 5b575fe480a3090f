//! The drivers of one API as a process finds them: what `icd-missing` and `icd-broken` share.

use gpuwhy_model::facts::{Api, Driver, Lack, Load, Problem, Provides, Registry, RegistryOf};
use gpuwhy_model::{Change, Content, Layer, Process, Usage};

use crate::engine::prelude::*;
use crate::support::changes::directory;
use crate::support::loading::{APIS, DEVICES, api_of, dlopen_in, driver_loads, is_usable, suspects, uses};

/// Drivers' libraries, each with a word that its vendor file has in its name. Those of GPU makers come first.
const KNOWN: [(Api, &str, &str); 15] = [
    (Api::OpenCl, "nvidia", "libnvidia-opencl.so.1"),
    (Api::OpenCl, "amd", "libamdocl64.so"),
    (Api::OpenCl, "amd", "/opt/rocm/lib/libamdocl64.so"),
    (Api::OpenCl, "intel", "/usr/lib/x86_64-linux-gnu/intel-opencl/libigdrcl.so"),
    (Api::OpenCl, "intel", "/usr/lib64/intel-opencl/libigdrcl.so"),
    (Api::OpenCl, "intel", "libintelocl.so"),
    (Api::OpenCl, "pocl", "libpocl.so.2"),
    (Api::OpenCl, "rusticl", "libRusticlOpenCL.so.1"),
    (Api::OpenCl, "mesa", "libMesaOpenCL.so.1"),
    (Api::Vulkan, "nvidia", "libGLX_nvidia.so.0"),
    (Api::Vulkan, "radeon", "libvulkan_radeon.so"),
    (Api::Vulkan, "intel", "libvulkan_intel.so"),
    (Api::Vulkan, "lvp", "libvulkan_lvp.so"),
    (Api::Egl, "nvidia", "libEGL_nvidia.so.0"),
    (Api::Egl, "mesa", "libEGL_mesa.so.0"),
];

pub struct Drivers<'a> {
    pub api: Api,
    pub who: Who,
    /// `None` in a survey.
    pub process: Option<&'a Process>,
    program: Option<&'a Text>,
    pub registry: &'a Registry,
    pub loads: Vec<(&'a Driver, &'a Load)>,
}

/// Those of each API that the run used; in a survey, of all three.
pub fn in_use<'a>(case: &Case<'a>) -> Vec<Drivers<'a>> {
    let of = |api| {
        let (process, program) = match &case.evidence.survey {
            Some(_) if !is_usable(case, api) => return None,
            Some(survey) => (None, survey.program.as_ref()),
            None => suspects(case).into_iter().find(|p| uses(case, p, api)).map(|p| (Some(p), Some(&p.program)))?,
        };
        let who = process.map_or(Who::Shell, Process::who);
        let loads = driver_loads(case, who, program, api);
        Some(Drivers { api, who, process, program, registry: case.ask(RegistryOf { who, api })?, loads })
    };
    APIS.into_iter().filter_map(of).collect()
}

pub fn picture(case: &Case) -> Vec<Layer> {
    let layer = |drivers: Drivers| {
        let describe = |(driver, load): &(&Driver, &Load)| {
            format!("{}{}", driver.library.name(), if loads_well(load) { "" } else { " (does not load)" })
        };
        let mut names: Vec<String> = drivers.loads.iter().map(describe).collect();
        names.dedup();
        let chosen = drivers.registry.variable.as_ref().map(|name| format!(", as {name} says")).unwrap_or_default();
        (!names.is_empty()).then(|| Layer::new(&drivers.api.to_string(), names.join(", ") + &chosen))
    };
    in_use(case).into_iter().filter_map(layer).collect()
}

fn loads_well(load: &Load) -> bool {
    !load.problems.iter().any(Problem::stops_load)
}

/// Why the file that was asked for is itself of no use.
pub fn own_lack(load: &Load) -> Option<&Lack> {
    load.problems.iter().find(|problem| problem.needed_by.is_none()).map(|problem| &problem.lack)
}

impl<'a> Drivers<'a> {
    pub fn open(&self, case: &Case<'a>, library: &Text) -> Option<&'a Load> {
        dlopen_in(case, self.who, self.program, library.clone())
    }

    /// The function that the loader wants of a driver, if the library lacks it.
    pub fn lacks_entry(&self, case: &Case, load: &Load) -> Option<&'static str> {
        let path = load.objects.first()?.path().filter(|_| loads_well(load))?;
        let is_known = KNOWN.iter().any(|known| path.name().starts_with(&*Text::from(known.2).name()));
        let entries: &[&str] = match self.api {
            Api::OpenCl if path.name().starts_with("libOpenCL.so") => &["clIcdGetPlatformIDsKHR"],
            Api::OpenCl => &["clGetExtensionFunctionAddress"],
            Api::Vulkan => &["vk_icdGetInstanceProcAddr", "vk_icdNegotiateLoaderICDInterfaceVersion"],
            Api::Egl => &["__egl_Main"],
        };
        let lacks = |name: &&str| case.ask(Provides { who: self.who, path: path.clone(), name: (*name).into() });
        let is_trusted = is_known && self.process.is_none();
        (!is_trusted && entries.iter().all(|name| lacks(name) == Some(&false))).then_some(entries[0])
    }

    fn serves(&self, case: &Case, load: &Load) -> bool {
        loads_well(load) && self.lacks_entry(case, load).is_none()
    }

    pub fn would_serve(&self, case: &Case<'a>, library: &Text) -> bool {
        self.open(case, library).is_some_and(|load| self.serves(case, load))
    }

    pub fn working(&self, case: &Case) -> Vec<&'a Text> {
        self.loads.iter().filter(|(_, load)| self.serves(case, load)).map(|(driver, _)| &driver.library).collect()
    }

    /// Known drivers that are installed and not registered, among those whose word is `wanted`.
    pub fn unregistered(&self, case: &Case<'a>, wanted: impl Fn(&str) -> bool) -> Vec<Text> {
        let stem = |library: &Text| library.name().split(".so").next().unwrap_or_default().to_owned();
        let mut taken: Vec<String> = self.working(case).into_iter().map(stem).collect();
        let known = KNOWN.iter().filter(|known| known.0 == self.api && wanted(known.1));
        let is_new = |library: &Text| {
            let is_new = !taken.contains(&stem(library)) && self.would_serve(case, library);
            if is_new {
                taken.push(stem(library));
            }
            is_new
        };
        known.map(|known| Text::from(known.2)).filter(is_new).collect()
    }

    /// A private directory of vendor files, for `added` and then for the drivers that work.
    pub fn register(&self, case: &Case, added: &[Text]) -> Vec<Change> {
        let file = |(index, library): (usize, &Text)| {
            let path = str::from_utf8(library.bytes()).ok().filter(|path| !path.contains(['"', '\\', '\n']))?;
            let json =
                |more| format!(r#"{{"file_format_version": "1.0.0", "ICD": {{"library_path": "{path}"{more}}}}}"#);
            let (ending, text) = match self.api {
                Api::OpenCl => ("icd", path.to_owned()),
                Api::Vulkan => ("json", json(r#", "api_version": "1.3.0""#)),
                Api::Egl => ("json", json("")),
            };
            Some(Content::File { name: Text::new(format!("{index:02}.{ending}")), text: text + "\n" })
        };
        let files: Vec<Content> = added.iter().chain(self.working(case)).enumerate().filter_map(file).collect();
        let (variable, stronger) = match self.api {
            Api::OpenCl => ("OCL_ICD_VENDORS", None),
            Api::Vulkan => ("VK_ICD_FILENAMES", Some("VK_DRIVER_FILES")),
            Api::Egl => ("__EGL_VENDOR_LIBRARY_DIRS", Some("__EGL_VENDOR_LIBRARY_FILENAMES")),
        };
        let files = Some(files).filter(|files| !files.is_empty());
        let Some(made) = files.and_then(|files| directory(case, self.who, "vendors", files, variable, Usage::Value))
        else {
            return Vec::new();
        };
        let in_the_way = stronger.filter(|name| case.variable(self.who, name).is_some());
        in_the_way.map(Change::unset).into_iter().chain([made]).collect()
    }

    /// Unsets the variable, where it hides a driver that works.
    pub fn unset(&self, case: &Case<'a>) -> Option<Change> {
        let variable = self.registry.variable.as_ref()?;
        let is_usual = |driver: &&Driver| !self.registry.places.contains(&driver.registered_in.dir());
        let mut hidden = self.registry.passed_over.iter().filter(is_usual);
        hidden.any(|driver| self.would_serve(case, &driver.library)).then(|| Change::unset(variable))
    }

    /// That the process lacked a driver. Loaders say nothing, so the program's words must.
    pub fn hypothesis(&self, case: &Case<'a>) -> Hypothesis<'a> {
        let Some(process) = self.process else { return Hypothesis::state(Answer::Observed) };
        let alone = self.working(case).is_empty();
        let all = [kind::NO_PLATFORM, kind::NO_EGL_DEVICE, kind::NO_OPENCL_DEVICE, kind::OPENCL_CALL_FAILED];
        let is_of_this_api = |kind: &_| case.symptoms(*kind).any(|symptom| api_of(symptom) == self.api);
        let kinds: Vec<_> = all.into_iter().take(if alone { 4 } else { 3 }).filter(is_of_this_api).collect();
        let is_wanted = !kinds.is_empty() || self.is_the_likely_api(case, process);
        let hypothesis = Hypothesis::at_step(process, None).leading_to(&kinds).about(DEVICES);
        match (alone, is_wanted) {
            (true, true) => hypothesis.need(Need::Probed),
            (true, false) => hypothesis.need(Need::Optional),
            (false, _) => hypothesis.need(Need::Optional).answer(Answer::Confirms),
        }
    }

    /// hwloc, FFmpeg and OpenCV bring these loaders into programs that reach their devices another way.
    fn is_the_likely_api(&self, case: &Case, process: &Process) -> bool {
        let others = ["libcuda", "libamdhip64", "libhwloc", "libze_loader"];
        process.code().all(|file| others.iter().all(|other| !file.name().starts_with(other)))
            && (self.api == Api::OpenCl || !uses(case, process, Api::OpenCl))
    }
}
