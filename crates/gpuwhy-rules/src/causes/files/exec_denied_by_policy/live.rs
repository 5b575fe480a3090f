//! Code that was refused although its mount and its mode allow it.

use gpuwhy_model::facts::{CodeAt, CodePolicies, FileKind, KernelLog, Object, Policies};
use gpuwhy_model::{Action, Errno, FailedCall, Process};

use super::Denied;
use crate::causes::files::calls::uid;
use crate::engine::prelude::*;
use crate::engine::processes::is_helper;
use crate::support::loading::dlopen;

const MDWE: &str = "PR_SET_MDWE (systemd's MemoryDenyWriteExecute)";

pub fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>, found: Option<Match<'a>>) {
    // The call that was refused is the same fault, and says less of how to mend it.
    if let Some(found) = found.filter(|found| found.is(kind::EXECUTABLE_STACK_REFUSED))
        && let Some(stack) = executable_stack(case, found.symptom)
    {
        return hypotheses.consult(found, || Machine::Confirms(stack));
    }
    for process in case.processes().iter().filter(|process| !is_helper(process)) {
        let refused = process.failed_calls.iter().rev().filter(|call| is_refused_by_policy(case, process.who(), call));
        refused.take(2).for_each(|call| from_call(case, hypotheses, process, call));
    }
    let Some(found) = found else { return };
    let file =
        found.symptom.field(field::PATH).filter(|path| path.contains('/')).and_then(|path| case.file(case.who(), path));
    let mount =
        file.and_then(|file| case.evidence.view(case.who())?.mount_of(&file.path)).filter(|mount| mount.has("noexec"));
    if let Some(mount) = mount.filter(|_| !found.is(kind::EXECUTABLE_STACK_REFUSED)) {
        hypotheses.refute(found, format!("{} is mounted with noexec", mount.point));
    }
}

fn is_refused_by_policy(case: &Case, who: Who, call: &FailedCall) -> bool {
    let allows_code =
        |path: &Text| case.evidence.view(who).and_then(|view| view.mount_of(path)).is_some_and(|m| !m.has("noexec"));
    let by_fapolicyd = || call.errno == Errno::EPERM && policies(case, who).fapolicyd;
    match (call.action, &call.path) {
        (Action::MapCode, None) => [Errno::EACCES, Errno::EPERM].contains(&call.errno),
        (Action::MapCode, Some(path)) => call.errno == Errno::EACCES && allows_code(path),
        (Action::Execute, Some(path)) if (call.errno == Errno::EACCES || by_fapolicyd()) && allows_code(path) => {
            // A script is also refused for its interpreter, and a file may have got its mode since.
            let may_run = case.file(who, path).is_some_and(|file| {
                let by_mode = file.mode & if file.uid == uid(case, who) { 0o100 } else { 0o001 } != 0;
                file.kind == FileKind::Regular && file.may.execute && by_mode
            });
            may_run && case.ask(CodeAt { who, path: path.clone() }).is_some_and(Option::is_some)
        }
        (Action::Read, Some(path)) => !path.is_under("/dev") && by_fapolicyd(),
        _ => false,
    }
}

fn from_call<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>, process: &'a Process, call: &'a FailedCall) {
    let mut kinds = vec![kind::CODE_REFUSED, kind::EXECUTABLE_STACK_REFUSED, kind::MAP_SEGMENT_FAILED];
    if case.has(kind::PATHLESS_OS_ERROR) {
        kinds.push(kind::PERMISSION_DENIED);
    }
    // libffi, PCRE and others try this first, and have another way.
    let is_last = process.steps <= call.step && process.failed_calls.last().is_some_and(|last| last == call);
    let hypothesis = Hypothesis::at_step(process, call.step)
        .named_by(call.path.iter().map(Text::name))
        .leading_to(&kinds)
        .about(Topic::new(&["jit", "exec*", "mprotect", "mmap", "compil*"]))
        .need(if is_last { Need::Required } else { Need::Probed })
        .answer(if call.action == Action::Execute { Answer::Confirms } else { Answer::Observed });
    let (policy, record) = policy(case, process, call);
    hypotheses.propose(hypothesis, &Denied::Call { process, call, policy, record });
}

pub fn policies(case: &Case, who: Who) -> Policies {
    case.ask(CodePolicies { who }).cloned().unwrap_or_default()
}

/// By its record in the kernel's log, or else by what is in force and gives that error.
fn policy<'a>(case: &Case<'a>, process: &Process, call: &FailedCall) -> (&'a str, Option<&'a Symptom>) {
    let is_its = |record: &&Symptom| {
        kind::POLICY_DENIED_CODE.matches(record) && record.line.text.contains(&format!("pid={} ", process.pid))
    };
    let record = case.ask(KernelLog).and_then(|log| log.iter().find(is_its));
    let policies = policies(case, process.who());
    let is_mapping = call.action == Action::MapCode;
    let inferred = match call.errno {
        Errno::EPERM if is_mapping => "a seccomp filter, such as systemd's MemoryDenyWriteExecute,",
        Errno::EPERM => "fapolicyd",
        _ if is_mapping && policies.inherited_mdwe => MDWE,
        _ if policies.selinux_enforcing => "SELinux",
        _ if is_mapping && (call.path.is_none() || call.call == "mprotect") => MDWE,
        _ if is_mapping => "a security policy, such as AppArmor or PR_SET_MDWE,",
        _ => "a security policy, such as AppArmor or Landlock,",
    };
    (record.and_then(|record| record.field(field::POLICY)).unwrap_or(inferred), record)
}

fn executable_stack<'a>(case: &Case<'a>, symptom: &'a Symptom) -> Option<Denied<'a>> {
    let (process, name) = (case.culprit()?, Text::from(symptom.field(field::PATH)?));
    let who = process.who();
    let mapped = process.code().find(|file| file.name() == name.name());
    let searched = || dlopen(case, process, name.clone())?.objects.first().and_then(Object::path);
    let path = &case.file(who, mapped.or_else(searched)?)?.path;
    case.ask(CodeAt { who, path: path.clone() })?.filter(|code| code.executable_stack)?;

    Some(Denied::Stack { path: Some(path.clone()), message: symptom, is_seen: true })
}

pub fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let policies = policies(case, Who::Shell);
    let is_own_shell = case.evidence.survey.as_ref().is_some_and(|survey| survey.mapped.is_empty());
    if policies.inherited_mdwe && is_own_shell {
        hypotheses.survey(Some(Denied::InForce(
            MDWE,
            Statement::new("every process that this shell starts inherits it", "prctl"),
        )));
    } else if policies.selinux_enforcing && policies.deny_execmem {
        let why = Statement::new("it is enforcing, and its boolean deny_execmem is on", "/sys/fs/selinux");
        hypotheses.survey(Some(Denied::InForce("SELinux", why)));
    }
}
