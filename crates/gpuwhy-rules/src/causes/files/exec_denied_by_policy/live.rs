//! Code that was refused although its mount and its mode allow it.

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{CodeAt, CodePolicies, FileKind, KernelLog, Object, Policies, Who};
use gpuwhy_model::{Action, Change, Confidence, Errno, FailedCall, Process, Symptom, Text};

use super::{AVOID, AVOID_DOWNGRADE, SETTLE};
use crate::case::Case;
use crate::causes::files::signs::{complaint_of, seen, uid};
use crate::lead::{Clue, Lead, Leads};
use crate::support::loading::dlopen;
use crate::support::state::{State, decide};
use crate::support::tie::{Mishap, Strength, is_helper, tie};

const MDWE: &str = "PR_SET_MDWE (systemd's MemoryDenyWriteExecute)";
const LIFT_MDWE: &str =
    "start it without that setting: MemoryDenyWriteExecute=no for this one service, or outside its launcher";

pub fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>, clue: Option<Clue<'a>>) -> bool {
    let stack = clue.filter(|clue| kind::EXECUTABLE_STACK_REFUSED.matches(clue.symptom));
    if decide(case, leads, stack, || {
        stack.and_then(|clue| executable_stack(case, clue.symptom)).map_or(State::Unknown, State::wrong)
    }) {
        return true;
    }
    for process in case.processes().iter().filter(|process| !is_helper(process)) {
        let refused = process.failed_calls.iter().rev().filter(|call| is_refused_by_policy(case, process.who(), call));
        refused.take(2).for_each(|call| leads.add(from_call(case, process, call)));
    }
    if leads.leads.iter().any(|lead| lead.finding.severity.is_none()) {
        return true;
    }
    let mount = clue.and_then(|clue| {
        let path = case.file(case.who(), clue.symptom.field(field::PATH).filter(|path| path.contains('/'))?)?;
        case.evidence.view(case.who())?.mount_of(&path.path).filter(|mount| mount.has("noexec"))
    });
    let state =
        || mount.map_or(State::Unknown, |mount| State::Sound(format!("{} is mounted with noexec", mount.point)));
    decide(case, leads, clue, state)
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

fn from_call<'a>(case: &Case<'a>, process: &Process, call: &FailedCall) -> Lead<'a> {
    let words = Vec::from_iter(call.path.iter().map(|path| path.name().into_owned()));
    let mut kinds = vec![kind::CODE_REFUSED, kind::EXECUTABLE_STACK_REFUSED, kind::MAP_SEGMENT_FAILED];
    kinds.extend(case.has(kind::PATHLESS_OS_ERROR).then_some(kind::PERMISSION_DENIED));
    let mut tie = tie(case, Mishap { process, step: Some(call.step), words: &words, kinds: &kinds });
    // libffi, PCRE and others try this first, and have another way.
    let is_told = tie.said.is_some() || complaint_of(case, &["jit", "exec", "mprotect", "mmap", "compil"]).is_some();
    let is_last = process.steps <= call.step && process.failed_calls.last().is_some_and(|last| last == call);
    if !is_told && !is_last {
        tie = tie.at_most(if process.steps <= call.step + 8 { Strength::Loose } else { Strength::None });
    } else if call.action == Action::Execute {
        tie = tie.at_most(Strength::Close);
    }
    let (subject, deed) = match (&call.path, call.action) {
        (Some(path), Action::Execute) => (path.to_string(), format!("execute {path}")),
        (Some(path), _) => (path.to_string(), format!("use {path} as code")),
        (None, _) => (process.name(), "make memory executable".into()),
    };
    let (policy, record) = policy(case, process, call);
    let lead = Lead::new(Confidence::Observed, subject, format!("{policy} does not let {} {deed}", process.name()));
    let lead = lead.stating([seen(process, call, &deed)]).citing(record);
    let lead = match &call.path {
        Some(_) => lead.because("neither its mount nor its mode forbids that", "/proc/PID/mountinfo"),
        None => lead,
    };
    tie.apply(lifting(lead, policy, call.path.as_ref()))
}

fn policies(case: &Case, who: Who) -> Policies {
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

fn lifting<'a>(lead: Lead<'a>, policy: &str, path: Option<&Text>) -> Lead<'a> {
    let lead = match (policy, path) {
        ("SELinux", _) => {
            lead.admin("find the one label or switch that allows it", "ausearch -m avc -ts recent | audit2why")
        }
        ("fapolicyd", Some(path)) => lead
            .admin("trust that file", format!("fapolicyd-cli --file add {} && fapolicyd-cli --update", path.quoted())),
        _ if policy.contains("MemoryDeny") => lead.advise(LIFT_MDWE),
        _ => lead.ask_admin("allow that one path in the program's profile or sandbox"),
    };
    lead.avoid(AVOID).settle(SETTLE)
}

fn executable_stack<'a>(case: &Case<'a>, symptom: &Symptom) -> Option<Lead<'a>> {
    let (process, name) = (case.culprit()?, Text::from(symptom.field(field::PATH)?));
    let who = process.who();
    let mapped = process.code().find(|file| file.name() == name.name());
    let searched = || dlopen(case, process, name.clone())?.objects.first().and_then(Object::path);
    let path = &case.file(who, mapped.or_else(searched)?)?.path;
    case.ask(CodeAt { who, path: path.clone() })?.filter(|code| code.executable_stack)?;

    let by_glibc = symptom.field(field::REASON).is_none_or(|reason| reason == "Invalid");
    let refuser = match symptom.field(field::REASON) {
        _ if by_glibc => "dlopen refuses since glibc 2.41",
        Some("Operation") => "a seccomp filter refuses",
        _ if policies(case, who).selinux_enforcing => "SELinux refuses",
        _ => "PR_SET_MDWE or another policy refuses",
    };
    let lead = Lead::new(Confidence::Observed, path, format!("{path} asks for an executable stack, which {refuser}"))
        .because("its GNU_STACK header has the flag E, or is absent", path)
        .advise("upgrade the package that the library came with")
        .fix("or clear the flag, which is seldom needed", format!("patchelf --clear-execstack {}", path.quoted()));
    let tunable = by_glibc.then(|| Change::append("GLIBC_TUNABLES", &"glibc.rtld.execstack=2".into()));
    Some(lead.cure(case, who, "or let glibc allow it", tunable).avoid(if by_glibc { AVOID_DOWNGRADE } else { AVOID }))
}

pub fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let policies = policies(case, Who::Shell);
    let is_own_shell = case.evidence.survey.as_ref().is_some_and(|survey| survey.mapped.is_empty());
    let (policy, says, source) = match () {
        _ if policies.inherited_mdwe && is_own_shell => {
            (MDWE, "every process that this shell starts inherits it", "prctl")
        }
        _ if policies.selinux_enforcing && policies.deny_execmem => {
            ("SELinux", "it is enforcing, and its boolean deny_execmem is on", "/sys/fs/selinux")
        }
        _ => return,
    };
    let headline = format!("{policy} forbids making memory executable, which just-in-time compilers need");
    leads.add(lifting(Lead::new(Confidence::Observed, policy, headline).because(says, source), policy, None));
}
