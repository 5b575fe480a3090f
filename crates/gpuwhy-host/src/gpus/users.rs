//! The processes that hold a GPU's node or serve the GPUs.

use std::fs;
use std::os::unix::fs::MetadataExt;

use gpuwhy_model::Text;
use gpuwhy_model::facts::{GpuProcess, GpuProcesses, GpuUsers};

use super::nodes::is_gpu_node;
use super::setting;
use crate::{Answer, Side};

const MOST: usize = 64;
const NVIDIA_MAJOR: u32 = 195;

pub fn find(side: &Side, question: &GpuUsers) -> Answer<GpuUsers> {
    let process = |dir: Text| {
        let pid = dir.name().parse().ok()?;
        let name = setting(side, dir.join("comm"))?;
        let nodes = if question.with_holders { held(side, &dir) } else { Vec::new() };
        // The kernel cuts names at 15 bytes.
        let is_daemon = ["nv-fabricmanage", "nvidia-cuda-mps"].contains(&&*name);
        let uid = || side.root.metadata(&dir).ok().map(|metadata| metadata.uid());
        (is_daemon || !nodes.is_empty()).then(|| GpuProcess { pid, name, uid: uid(), nodes, memory: None })
    };
    Ok(GpuProcesses {
        // Kernel threads show only in the first PID namespace, and not under hidepid.
        sees_all: setting(side, "/proc/2/comm").as_deref() == Some("kthreadd"),
        processes: side.root.list("/proc").into_iter().filter_map(process).take(MOST).collect(),
    })
}

fn held(side: &Side, process: &Text) -> Vec<Text> {
    let node = |descriptor: Text| {
        let path = Some(Text::new(fs::read_link(&descriptor).ok()?)).filter(is_gpu_node)?;
        // In another container the same name can be another device.
        let (theirs, ours) = (fs::metadata(&descriptor).ok()?, side.root.metadata(&path).ok()?);
        let same_gpu = theirs.rdev() == ours.rdev() && rustix::fs::major(ours.rdev()) == NVIDIA_MAJOR;
        (same_gpu || (theirs.dev(), theirs.ino()) == (ours.dev(), ours.ino())).then_some(path)
    };
    let mut nodes: Vec<Text> = side.root.list(process.join("fd")).into_iter().filter_map(node).collect();
    nodes.sort();
    nodes.dedup();
    nodes
}
