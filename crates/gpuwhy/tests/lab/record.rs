//! Saves a scenario's evidence in a form that can be committed: small, and with nothing of the machine that made it.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::scenario::Scenario;
use crate::support::Sandbox;

/// Hides the machine's name, processes, kernel log and `/opt`. That also keeps the pids much the same each time.
const LAUNCHER: &str = "--uts --pid --fork --mount-proc --kill-child sh -ec \
    'hostname node1; mount -n -t tmpfs -o mode=755 tmpfs /opt; mount -n --bind /dev/null /dev/kmsg; exec \"$@\"' sh";

pub fn record(scenario: &Scenario) {
    let sandbox = Sandbox::new();
    crate::play(&sandbox, scenario, LAUNCHER, &format!("{} record", scenario.also));
    let mut steps = crate::results(&sandbox, "saved");
    steps.values_mut().for_each(drop_host_mounts);
    let mut text = serde_json::to_string(&steps).unwrap();
    for (private, neutral) in replacements(&sandbox) {
        text = text.replace(&private, &neutral);
    }
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().display().to_string();
    assert!(!text.contains(&format!("{checkout}/")), "the evidence names the checkout");

    sandbox.write("steps.json", &text).ok("xz -6e steps.json");
    fs::create_dir_all(scenario.recording().parent().unwrap()).unwrap();
    fs::copy(sandbox.path("steps.json.xz"), scenario.recording()).unwrap();
}

/// Of the mounts that the scenario inherited, keeps only those that every machine has, and not the disk's particulars.
fn drop_host_mounts(evidence: &mut Value) {
    let table = fs::read_to_string("/proc/self/mounts").unwrap();
    let is_inherited = |mount: &Value| {
        let start = ["source", "point"].map(|field| mount[field].as_str().unwrap_or_default()).join(" ") + " ";
        table.lines().any(|line| line.starts_with(&start))
    };
    let is_standard = |mount: &Value| {
        let point = Path::new(mount["point"].as_str().unwrap_or_default());
        point == "/" || ["/proc", "/sys", "/dev"].iter().any(|top| point.starts_with(top))
    };
    for view in evidence["views"].as_array_mut().unwrap() {
        let mounts = view["mounts"].as_array_mut().unwrap();
        mounts.retain(|mount| is_standard(mount) || !is_inherited(mount));
        for root in mounts.iter_mut().filter(|mount| mount["point"] == "/" && is_inherited(mount)) {
            root["options"].as_array_mut().unwrap().retain(|option| option == "rw" || option == "relatime");
        }
    }
}

/// The sandbox's random name, the kernel's build and the cgroups that the test runs in. The longer of two comes first.
fn replacements(sandbox: &Sandbox) -> Vec<(String, String)> {
    let name = sandbox.path("").file_name().unwrap().to_str().unwrap().to_owned();
    let kernel = rustix::system::uname().release().to_str().unwrap().to_owned();
    let version = kernel.split(['-', '+']).next().unwrap().to_owned();
    let mut pairs = vec![(name, "lab".into()), (kernel, format!("{version}-lab"))];
    for line in fs::read_to_string("/proc/self/cgroup").unwrap().lines() {
        let groups = Path::new(line.splitn(3, ':').last().unwrap()).ancestors().filter(|group| *group != "/");
        pairs.extend(groups.map(|group| (group.display().to_string(), "/group".repeat(group.iter().count() - 1))));
    }
    pairs.sort_by_key(|(private, _)| std::cmp::Reverse(private.len()));
    pairs
}
