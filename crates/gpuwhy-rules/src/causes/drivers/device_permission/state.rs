use gpuwhy_model::facts::{FileKind, GpuNode};
use gpuwhy_model::{Context, Errno, FailedCall};

use super::NotAllowed;
use crate::causes::drivers::view::GpuView;
use crate::engine::prelude::*;

pub struct Refusal<'a> {
    view: GpuView<'a>,
    /// Never empty.
    shut: Vec<&'a GpuNode>,
    context: &'a Context,
    pub call: Option<&'a FailedCall>,
}

pub fn look<'a>(view: &GpuView<'a>) -> Machine<NotAllowed<'a>> {
    let refusal = |node: &GpuNode| view.failed_open(&node.path, Errno::EACCES);
    let is_shut = |node: &GpuNode| is_excluded(node) || refusal(node).is_some();
    let shut = view.shut_out_by(is_shut);
    let (Some(node), Some(context)) = (shut.first(), view.case.evidence.context(view.who)) else {
        return match view.nodes() {
            nodes if nodes.is_empty() || nodes.iter().any(|node| is_shut(node)) => Machine::Silent,
            _ => Machine::Refutes("the modes of the GPU's device nodes let this user open them".into()),
        };
    };
    let call = refusal(node);
    let fault = NotAllowed::Seen(Refusal { view: view.clone(), shut, context, call });
    Machine::Confirms(fault)
}

impl Refusal<'_> {
    pub fn describe(&self) -> Description {
        let Refusal { ref view, ref shut, context, call } = *self;
        let node = shut[0];
        let (path, file) = (&node.path, &node.file);
        let group = file.group.clone().unwrap_or(file.gid.to_string());
        let needed = if file.path == *path { 0o060 } else { 0o010 };
        let by_group = file.mode & needed == needed;
        let is_member = context.gid == file.gid || context.groups.contains(&file.gid);
        let may_join = by_group && !is_member && ![0, 65534].contains(&file.gid);
        let headline = match may_join {
            true => format!("{path} is only for the group {group}, and this process is not in it"),
            false => format!("this user is not allowed to open {path}"),
        };
        let groups = Vec::from_iter([context.gid].iter().chain(&context.groups).map(u32::to_string)).join(", ");
        let owners = format!("uid {} and the group {group} (gid {})", file.uid, file.gid);
        let mut description = Description::new(path, headline)
            .stating(view.failure(call))
            .because(format!("{} has mode {:04o}, and belongs to {owners}", file.path, file.mode), "/dev")
            .because(format!("the process has uid {}, and its groups are {groups}", context.uid), "/proc/PID/status");
        if shut.len() > 1 {
            let others = Vec::from_iter(shut[1..].iter().take(4).map(|node| node.path.to_string())).join(", ");
            description = description.because(format!("nor may it open {others}"), "/dev");
        }
        if view.cards().iter().all(|card| card.class != 0x0300) {
            description = description.critical_if(true);
        }
        let mount = view.case.evidence.view(view.who).and_then(|view| view.mount_of(&file.path));
        description = match mount.filter(|mount| mount.has("nodev")) {
            Some(mount) => description
                .because(
                    format!("{} is mounted with nodev, so no device on it opens", mount.point),
                    "/proc/PID/mountinfo",
                )
                .remedy(
                    Remedy::new("allow devices there")
                        .command(format!("mount -o remount,dev {}", mount.point.quoted()))
                        .needs_root(),
                ),
            None if may_join => join(view, description, node, &group, context.uid),
            None if is_excluded(node) => description.remedy(
                Remedy::new(format!(
                    "give {} to a group of this user's with mode 0660, by a udev rule or NVIDIA's NVreg_DeviceFileGID \
                     and NVreg_DeviceFileMode",
                    file.path
                ))
                .needs_root(),
            ),
            None => description.remedy(
                Remedy::new("the mode seems to allow it: look for a denial by SELinux or AppArmor in the audit log")
                    .needs_root(),
            ),
        };
        description.verify_command(format!("ls -l {}; id", path.quoted()))
    }
}

fn is_excluded(node: &GpuNode) -> bool {
    node.file.kind == FileKind::Directory && !node.file.may.execute || !(node.file.may.read && node.file.may.write)
}

fn join<'a>(view: &GpuView<'a>, description: Description, node: &GpuNode, group: &str, uid: u32) -> Description {
    let name = Text::from(group).quoted();
    if node.user_is_listed {
        return description
            .because(format!("the user is in {group}, but this session began without it"), "/etc/group")
            .remedy(
                Remedy::new("log in again, or start a shell that has the group").command(format!("newgrp {name}")),
            );
    }
    let title = format!("add the user to the group {group}, who must then log in again");
    let description =
        description.remedy(Remedy::new(title).command(format!("usermod -aG {name} \"$(id -nu {uid})\"")).needs_root());
    match view.container() {
        Some(_) => {
            description.remedy(Remedy::new(format!("or start the container with --group-add {}", node.file.gid)))
        }
        None => description,
    }
}
