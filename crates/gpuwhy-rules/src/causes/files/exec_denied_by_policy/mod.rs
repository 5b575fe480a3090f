mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Text;

use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::{graded, strongest};
use crate::lead::{Clue, Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("exec-denied-by-policy", include_str!("page.md"), rule)
    .beats(&["noexec-mount", "library-missing"])
    .checked_by(live::check);

const AVOID_DOWNGRADE: &str = "downgrading glibc breaks the programs that were built for this one";
const SETTLE: &str = "journalctl --since -1h | grep -E 'avc: +denied|apparmor=.DENIED|fanotify'";
const AVOID: &str = "disabling SELinux, or any policy as a whole, unprotects every program for the sake of one";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let clue = clue(case);
    if !(case.is_live() && live::rule(case, leads, clue))
        && let Some(clue) = clue
    {
        from_message(case, leads, clue);
    }
}

fn clue<'a>(case: &Case<'a>) -> Option<Clue<'a>> {
    let refusals = case.clue(&[
        (kind::EXECUTABLE_STACK_REFUSED, Fit::Settles),
        (kind::CODE_REFUSED, Fit::Settles),
        (kind::POLICY_DENIED_CODE, Fit::Usual),
    ]);
    let record = case.symptom(kind::POLICY_DENIED_CODE);
    // A noexec mount answers mmap with EPERM, a security module with EACCES.
    let mappings = graded(case, kind::MAP_SEGMENT_FAILED, |symptom| match symptom.field(field::REASON) {
        Some("Permission denied") => Some(Fit::Settles),
        Some(_) => None,
        None => Some(if record.is_some() { Fit::Settles } else { Fit::Rare }),
    });
    let logged = case.clue(&[(kind::PERMISSION_DENIED, Fit::Settles)]).filter(|_| record.is_some());
    let setting = case.clue(&[(kind::WRITE_EXECUTE_DENIED, Fit::Sometimes)]);
    strongest(case, refusals.into_iter().chain(mappings).chain(logged).chain(setting))
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>, clue: Clue<'a>) {
    let symptom = clue.symptom;
    let (record, service) = (case.symptom(kind::POLICY_DENIED_CODE), case.symptom(kind::WRITE_EXECUTE_DENIED));
    let file = symptom.field(field::PATH).unwrap_or("the program's code");
    if kind::EXECUTABLE_STACK_REFUSED.matches(symptom)
        && symptom.field(field::REASON).is_none_or(|why| why == "Invalid")
    {
        return leads.add(executable_stack(case, clue));
    }
    let policy = record.or(Some(symptom)).and_then(|line| line.field(field::POLICY));
    let policy = policy.or(service.map(|_| "systemd's MemoryDenyWriteExecute"));
    let headline = format!("{} seems to forbid running {file}", policy.unwrap_or("a security policy such as SELinux"));
    let lead =
        Lead::from_clue(clue, file, headline).citing(record.or(service).filter(|line| line.line != symptom.line));
    let lead = match policy {
        Some("fapolicyd") => lead.ask_admin("add the file to fapolicyd's trust list, with fapolicyd-cli --file add"),
        Some("AppArmor") => lead.ask_admin("allow that path to be mapped (m) in the program's AppArmor profile"),
        _ if service.is_some() => lead.ask_admin("set MemoryDenyWriteExecute=no for this one service"),
        _ => lead.admin("find the one label or switch that allows it", "ausearch -m avc -ts recent | audit2why"),
    };
    let lead = lead.avoid(AVOID);
    leads.add(lead.settle(SETTLE));
}

fn executable_stack<'a>(case: &Case, clue: Clue<'a>) -> Lead<'a> {
    let path = clue.symptom.field(field::PATH);
    let file = path.unwrap_or("a library");
    let headline = format!("{file} asks for an executable stack, which dlopen refuses since glibc 2.41, as does WSL 1");
    let lead = Lead::from_clue(clue, file, headline).advise("upgrade the package that the library came with");
    let lead = match path.filter(|path| path.starts_with('/')).map(Text::from) {
        Some(path) => lead
            .fix("or clear the flag, which is seldom needed", format!("patchelf --clear-execstack {}", path.quoted())),
        None => lead.advise(format!("or find {file} and clear its flag with patchelf --clear-execstack")),
    };
    lead.fix("or allow it for one run", format!("GLIBC_TUNABLES=glibc.rtld.execstack=2 {}", case.command()))
        .avoid(AVOID_DOWNGRADE)
        .settle("ldd --version")
}
