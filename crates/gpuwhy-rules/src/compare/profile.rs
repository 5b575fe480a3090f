//! A machine as named values, without pids, times, addresses, free space or anything else that always differs.

use std::collections::{BTreeMap, BTreeSet};

use gpuwhy_model::facts::{Fingerprint, GpuCensus, LoadOf, RealPath, RegisteredDrivers, Who};
use gpuwhy_model::{Mount, Text, is_masked, is_per_session, size};

use crate::engine::case::Case;
use crate::support::picks;

const WHO: Who = Who::Shell;
const LIBRARIES: &str = "libcuda.so.1 libnvidia-ml.so.1 libnccl.so.2 libhsa-runtime64.so.1 libze_loader.so.1 \
                         libOpenCL.so.1 libGL.so.1 libEGL.so.1 libvulkan.so.1 libibverbs.so.1 librdmacm.so.1 \
                         libmlx5.so.1 libucp.so.0 libfabric.so.1 libpmix.so.2 libmpi.so.40 libmpi.so.12 libgomp.so.1 \
                         libstdc++.so.6 libc.so.6";
const LIMITS: [&str; 7] = ["memlock", "nofile", "as", "data", "stack", "nproc", "fsize"];

#[derive(Default)]
pub struct Profile {
    /// By kind and name. What a machine does not have is not here.
    pub traits: BTreeMap<(&'static str, String), String>,
    /// The kinds that the evidence does not tell.
    pub unknown: BTreeSet<&'static str>,
}

impl Profile {
    pub fn of(case: &Case) -> Profile {
        let mut profile = Profile::default();
        profile.surroundings(case);
        let parts: [(&[&str], Option<()>); 2] =
            [(&["driver", "device"], profile.gpus(case)), (&["library"], profile.libraries(case))];
        profile.unknown.extend(parts.into_iter().filter(|(_, known)| known.is_none()).flat_map(|(kinds, _)| kinds));
        match case.evidence.survey {
            Some(_) => profile.stack(case),
            None => profile.unknown.extend(["header", "rdma", "software"]),
        }
        profile
    }

    fn add(&mut self, kind: &'static str, name: impl ToString, value: impl ToString) {
        self.traits.insert((kind, name.to_string()), value.to_string());
    }

    fn surroundings(&mut self, case: &Case) {
        let Some(machine) = &case.evidence.machine else { return };
        self.add("system", "kernel", format!("{} {}", machine.kernel, machine.architecture));
        machine.distribution.iter().for_each(|name| self.add("system", "distribution", name));
        machine.container.iter().for_each(|kind| self.add("system", "container", kind));
        for limit in machine.shell.limits.iter().filter(|limit| LIMITS.contains(&&*limit.name)) {
            // By default it follows the amount of memory, to the page.
            let soft = limit.soft.filter(|soft| limit.name != "nproc" || *soft < 30_000);
            self.add("limit", &limit.name, soft.map_or("unlimited".into(), |soft| soft.to_string()));
        }
        let host = &case.evidence.hostname;
        for (name, value) in machine.shell.environment.0.iter().filter(|(name, _)| !is_per_session(&name.lossy())) {
            if !is_masked(value.bytes()) && *value != host.as_str() {
                self.add("variable", name, value);
            }
        }

        let Some(view) = case.evidence.view(WHO) else { return };
        let describe = |mount: &Mount| {
            let flags = ["ro", "noexec"].into_iter().filter(|flag| mount.has(flag));
            [&*mount.filesystem].into_iter().chain(flags).collect::<Vec<_>>().join(", ")
        };
        let named = ["HOME", "TMPDIR"]
            .into_iter()
            .filter_map(|name| Some((format!("${name}"), case.variable(WHO, name)?.clone())));
        for (name, path) in ["/tmp", "/var/tmp", "/dev", "/dev/shm"]
            .map(|path| (path.to_owned(), Text::from(path)))
            .into_iter()
            .chain(named)
        {
            let real = case.ask(RealPath { who: WHO, path: path.clone() }).unwrap_or(&path);
            view.mount_of(real).into_iter().for_each(|mount| self.add("mount", &name, describe(mount)));
        }
        let shared = view.mounts.iter().filter(|mount| mount.has_a_server() && !mount.point.is_under("/run"));
        shared.for_each(|mount| self.add("mount", &mount.point, describe(mount)));
        // Half of the memory is the default, and no two nodes have quite the same.
        if let Some(shm) = machine.shell.shm {
            self.add(
                "mount",
                "the size of /dev/shm",
                if shm.bytes > 1 << 30 { "over 1 GiB".into() } else { size(shm.bytes) },
            );
        }
    }

    fn gpus(&mut self, case: &Case) -> Option<()> {
        let gpus = case.ask(GpuCensus { who: WHO })?;
        for module in &gpus.modules {
            self.add("driver", format!("the module {}", module.name), module.version.as_deref().unwrap_or("loaded"));
        }
        let mut cards: BTreeMap<String, usize> = BTreeMap::new();
        for card in &gpus.cards {
            let model = card.model.clone().unwrap_or_else(|| format!("{} {:04x}", card.vendor, card.device));
            *cards.entry(format!("{model} ({})", card.driver.as_deref().unwrap_or("no driver"))).or_default() += 1;
        }
        if !cards.is_empty() {
            self.add(
                "device",
                "GPUs",
                Vec::from_iter(cards.iter().map(|(model, count)| format!("{count} x {model}"))).join(", "),
            );
        }
        for node in &gpus.nodes {
            let group = node.file.group.clone().unwrap_or(node.file.gid.to_string());
            self.add("device", &node.path, format!("mode {:o}, group {group}", node.file.mode));
        }
        Some(())
    }

    fn libraries(&mut self, case: &Case) -> Option<()> {
        let registered = case.ask(RegisteredDrivers { who: WHO });
        let drivers = registered.into_iter().flatten().map(|driver| driver.library.clone());
        // All are asked for before any is missed, so that one round answers them.
        let mut is_known = registered.is_some();
        for library in LIBRARIES.split(' ').map(Text::from).chain(drivers) {
            let load = case.ask(LoadOf { who: WHO, program: None, library: Some(library.clone()), symbol: None });
            let path = load.and_then(|load| load.objects.first()?.path());
            let print = path.and_then(|path| case.ask(Fingerprint { who: WHO, path: path.clone() }));
            print.iter().for_each(|print| self.add("library", library.name(), print));
            is_known &= load.is_some() && path.is_some() == print.is_some();
        }
        is_known.then_some(())
    }

    fn stack(&mut self, case: &Case) {
        for (header, found) in picks::all(case) {
            let path = &found.headers[0].path;
            let print = case.ask(Fingerprint { who: WHO, path: path.clone() });
            self.add("header", header, print.cloned().unwrap_or(path.to_string()));
        }
        for layer in crate::report::picture::of(case) {
            let kind = match &*layer.name {
                "RDMA" => "rdma",
                "CUDA" | "ROCm" | "MPI" | "Python" | "compilers" => "software",
                _ => continue,
            };
            let value = self.traits.entry((kind, layer.name)).or_default();
            *value += &format!("{}{}", if value.is_empty() { "" } else { "; " }, layer.says);
        }
    }
}
