mod remedies;

use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::HostnameUnresolved, rule)
    .leads_to(&[kind::MPI_DAEMON_FAILED, kind::SSH_LAUNCH_FAILED, kind::MPI_START_FAILED])
    .beats(&[CauseId::JobLaunchFailed, CauseId::RendezvousIncomplete]);

struct Unresolved<'a> {
    message: &'a Symptom,
    name: Option<String>,
    whose: Whose,
}

#[derive(Clone, Copy, PartialEq)]
enum Whose {
    /// That of the node which looked it up.
    Own,
    Master,
    Any,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let Some(found) = case.best_of([
        case.best_graded(kind::NODE_NAME_UNRESOLVED, |line| Some(of_node(case, line))),
        case.best_match(&[(kind::OWN_ADDRESS_UNKNOWN, NearlyAlways)]),
        case.best_graded(kind::NAME_UNRESOLVED, |line| of_any_host(case, line)),
        // On one node loopback serves, so it matters only where a connection then fails.
        case.best_match(&[(kind::LOOPBACK_FOR_OWN_NAME, Sometimes)])
            .filter(|_| case.has_any(&[kind::CONNECT_FAILED, kind::WRONG_PEER_ANSWERED])),
    ]) else {
        return;
    };
    let message = found.symptom;
    let whose = match lookup(case, message).and_then(|line| line.field(field::WHAT)) {
        _ if found.is(kind::OWN_ADDRESS_UNKNOWN) || found.is(kind::LOOPBACK_FOR_OWN_NAME) => Whose::Own,
        _ if message.field(field::LIBRARY) == Some("PyTorch") => Whose::Master,
        Some("own") => Whose::Own,
        Some(_) => Whose::Master,
        None => Whose::Any,
    };
    let name = message.field(field::NODE).filter(|name| !name.is_empty()).map(str::to_owned).or_else(|| match whose {
        Whose::Own => remedies::unlisted_own_name(case).map(str::to_owned),
        Whose::Master => case.variable(case.who(), "MASTER_ADDR").map(|name| name.lossy().into_owned()),
        Whose::Any => None,
    });
    let follows: &[Kind] = if whose == Whose::Master { &[kind::RENDEZVOUS_TIMED_OUT] } else { &[] };
    hypotheses.propose(Hypothesis::from(found).leading_to(follows), &Unresolved { message, name, whose });
}

/// PyTorch asks for an IPv6 address first, and may still get an IPv4 one. A timeout on that name shows that it did not.
fn of_node(case: &Case, line: &Symptom) -> Likelihood {
    let target = format!("trying to connect to ({}, ", line.field(field::NODE).unwrap_or_default());
    let timed_out = case.symptoms(kind::RENDEZVOUS_TIMED_OUT).any(|it| it.quoted().text.contains(&target));
    Usual.raised_if(line.field(field::FAMILY).is_none() || timed_out)
}

/// Downloads and git fail in the same words, so something else must show that the host is one of the job's.
fn of_any_host<'a>(case: &Case<'a>, line: &'a Symptom) -> Option<Likelihood> {
    if line.field(field::PROGRAM).is_none() {
        return lookup(case, line).map(|lookup| Usual.raised_if(lookup.field(field::WHAT).is_some()));
    }
    let launchers = [kind::MPI_DAEMON_FAILED, kind::SSH_LAUNCH_FAILED];
    if launchers.into_iter().any(|kind| case.near(kind, line).next().is_some()) {
        return Some(NearlyAlways);
    }
    (!line.field(field::NODE)?.contains('.')).then_some(Sometimes)
}

/// The source line in the traceback of a failed lookup.
fn lookup<'a>(case: &Case<'a>, message: &'a Symptom) -> Option<&'a Symptom> {
    case.near(kind::NODE_NAME_LOOKED_UP, message).find(|line| line.place == message.place)
}

impl Fault for Unresolved<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let whose = match self.whose {
            Whose::Own => "the node's own name",
            Whose::Master => "the master's name",
            Whose::Any => "a node's name",
        };
        let name = self.name.as_ref().map(|name| format!(", {name},")).unwrap_or_default();
        let headline = format!("{whose}{name} {} resolve", certainty.pick("does not", "may not"));
        let asked = match (&self.name, self.whose) {
            (Some(name), _) => Text::new(name).quoted(),
            (None, Whose::Own) => "\"$(hostname)\"".into(),
            (None, _) => "NAME".into(),
        };
        let description = Description::new(self.name.as_deref().unwrap_or("host name"), headline);
        remedies::add(case, self, description.citing(lookup(case, self.message)))
            .avoid("a loopback address for the name, in a job on several nodes: the others cannot connect to it")
            .verify_command(format!("getent hosts -- {asked}"))
    }
}
