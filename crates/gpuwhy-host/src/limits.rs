//! Limits, cgroups, and the calls that the kernel refuses.

pub mod cgroups;
pub mod overflow;

use gpuwhy_loader::Root;
use gpuwhy_model::facts::{CpuQuota, LimitFacts, Quotas, Trial, TrialOf, Who};
use gpuwhy_model::{End, Errno, Limit, Shared};

use crate::{Answer, Host, Side, proc, sys};

/// Counting a user's threads reads all of `/proc`, so it is done only under a limit that a job can reach.
const WORTH_COUNTING: u64 = 16_384;

pub fn answer(host: &Host, asked: LimitFacts) -> LimitFacts {
    LimitFacts {
        quotas: host.each(asked.quotas, |q| q.who, quotas),
        call_trials: host.each(asked.call_trials, |_| Who::Shell, trial),
        cpu_quotas: host.each(asked.cpu_quotas, |q| q.who, cpu_quota),
    }
}

fn quotas(side: &Side, _: &Quotas) -> Answer<Quotas> {
    let most = Limit::named(&side.context.limits, "nproc").and_then(|limit| limit.soft);
    let user_tasks =
        most.filter(|most| *most <= WORTH_COUNTING).and_then(|_| proc::user_tasks(side.context.uid.into()));
    Ok(Shared { user_tasks, cgroups: cgroups::read(&Root::default(), &side.context.cgroup) })
}

fn cpu_quota(side: &Side, _: &CpuQuota) -> Answer<CpuQuota> {
    Ok(cgroups::cpu_quota(&Root::default(), &side.context.cgroup))
}

fn trial(_: &Side, question: &TrialOf) -> Answer<TrialOf> {
    let number = match &*question.call {
        "clone3" => libc::SYS_clone3,
        "process_vm_readv" => libc::SYS_process_vm_readv,
        "process_vm_writev" => libc::SYS_process_vm_writev,
        "pidfd_getfd" => libc::SYS_pidfd_getfd,
        "get_mempolicy" => libc::SYS_get_mempolicy,
        "set_mempolicy" => libc::SYS_set_mempolicy,
        "mbind" => libc::SYS_mbind,
        "move_pages" => libc::SYS_move_pages,
        "memfd_create" => libc::SYS_memfd_create,
        "io_uring_setup" => libc::SYS_io_uring_setup,
        _ => return Err("gpuwhy has no harmless way to try it".into()),
    };
    Ok(match End::from_wait_status(sys::try_call(number).map_err(|error| error.to_string())?) {
        End::Signal(libc::SIGSYS) => Trial::Killed,
        End::Exit(errno @ (libc::EPERM | libc::EACCES)) => Trial::Refused(Errno(errno)),
        _ => Trial::Allowed,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_suspect_call_can_be_tried() {
        let (_root, evidence) = crate::testing::machine_with(&[], &[]);
        let side = Side::of(&evidence, Who::Shell).unwrap();
        for call in gpuwhy_model::SUSPECT_CALLS {
            assert!(trial(&side, &TrialOf { call: call.into() }).is_ok(), "{call}");
        }
    }
}
