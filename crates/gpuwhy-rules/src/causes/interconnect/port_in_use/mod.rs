mod choice;

use gpuwhy_model::facts::{HeldSocket, PortUse, TcpPort};

use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::PortInUse, rule).leads_to(&[kind::ADDRESS_IN_USE, kind::LISTEN_FAILED]);

const MESSAGES: [(Kind, Likelihood); 2] = [(kind::ADDRESS_IN_USE, NearlyAlways), (kind::LISTEN_FAILED, Usual)];

struct Taken<'a> {
    port: Option<u16>,
    is_pytorch: bool,
    /// The port as it is now, after the failure.
    now: Option<&'a PortUse>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let Some(found) = case.best_match(&MESSAGES) else { return };
    let is_pytorch = found.symptom.field(field::LIBRARY) == Some("PyTorch");
    let said = said_port(case, found.symptom);
    let asked = said.or_else(|| choice::presumed(case, is_pytorch));
    let now = asked.and_then(|port| case.ask(TcpPort { who: case.who(), port }));
    let is_held = now.is_some_and(|now| now.socket.is_some());
    // A presumed port that is free now may not have been the one.
    let taken = Taken { port: if is_held { asked } else { said }, is_pytorch, now };
    // Many programs go on to another port. The holder may be on another node, or gone, so nothing refutes it.
    let hypothesis = Hypothesis::from(found).need(Need::Probed).only_as_cause();
    hypotheses.propose(hypothesis.answer(if is_held { Answer::Confirms } else { Answer::Silent }), &taken);
}

/// gRPC and Ray give the port on one line, and the reason on another.
fn said_port<'a>(case: &Case<'a>, message: &'a Symptom) -> Option<u16> {
    let mut lines = [message].into_iter().chain(case.near(kind::LISTEN_FAILED, message));
    lines.find_map(|line| line.field(field::PORT)?.parse().ok())
}

impl Fault for Taken<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let port = self.port.map_or("the port that the job listens on".into(), |port| format!("port {port}"));
        let subject = if self.port.is_some() { &port } else { "port" };
        let filter = self.port.map(|port| format!(" 'sport = :{port}'")).unwrap_or(" state listening".into());
        let held = self.port.zip(self.now.and_then(|now| Some((now.socket.as_ref()?, now.free))));
        let description = match held {
            Some((number, (socket, free))) => {
                let description =
                    held_by(Description::new(subject, format!("{} holds {port}", holder(socket))), socket);
                description.remedy(match free {
                    Some(free) => choice::another(case, number, free, self.is_pytorch),
                    None => choice::any_other(self.is_pytorch),
                })
            }
            None => {
                let gone = "nothing here holds it now: the holder has ended, is on another node, or was of this job";
                let gone = self.port.and(self.now).map(|_| Statement::new(gone, "/proc/net/tcp"));
                Description::new(subject, format!("{port} {} taken", certainty.pick("was", "may have been")))
                    .stating(gone)
                    .remedy(choice::any_other(self.is_pytorch))
                    .remedy(Remedy::new(
                        "if every port fails, the job starts its server twice: start one launcher on each node, and \
                         one rank 0",
                    ))
            }
        };
        description
            .avoid("ending whatever holds the port: it may be someone else's job, or another of yours")
            .verify_command(format!("ss -tanp{filter}"))
    }
}

fn holder(socket: &HeldSocket) -> String {
    socket.holder.as_ref().map_or(format!("a process of uid {}", socket.uid), ToString::to_string)
}

fn held_by(description: Description, socket: &HeldSocket) -> Description {
    let HeldSocket { address, is_listening, uid, holder, arguments } = socket;
    let does = if *is_listening { "listens on" } else { "is connected from" };
    let command = Vec::from_iter(arguments.iter().map(Text::lossy)).join(" ");
    let runs = |pid| Statement::new(format!("it belongs to {command}"), format!("/proc/{pid}/cmdline"));
    description
        .because(format!("a socket of uid {uid} {does} {address}"), "/proc/net/tcp")
        .stating(holder.as_ref().map(|holder| runs(holder.pid)))
}
