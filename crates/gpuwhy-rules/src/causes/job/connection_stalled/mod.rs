use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::{Confidence, Wait};

use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};
use crate::waiting::{seen, tasks};

pub const CAUSE: Cause = Cause::new("connection-stalled", include_str!("page.md"), rule).inspected_by(inspect);

fn inspect<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for task in tasks(case) {
        let Wait::Connection { to, retries } = &task.wait else { continue };
        // One packet is lost now and then.
        let confidence = if *retries >= 2 { Confidence::Observed } else { Confidence::Possible };
        let lead = Lead::new(confidence, to, format!("{to} does not answer, and {} waits for it", task.label()))
            .stating([seen(case, task)])
            .because(
                format!("the first packet has been sent {} times without a reply", retries + 1),
                "/proc/PID/net/tcp",
            );
        leads.add(remedies(lead));
    }
}

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let Some(clue) = case.clue(&[(kind::CONNECT_TIMED_OUT, Fit::Rare)]) else { return };
    let to = clue.symptom.field(field::HOST).unwrap_or("a server");
    leads.add(remedies(Lead::from_clue(clue, to, format!("{to} may be out of this node's reach"))));
}

fn remedies(lead: Lead) -> Lead {
    lead.advise(
        "for a download, fetch it on a login node first, or use the site's proxy: compute nodes often have no way out",
    )
    .advise("for a peer, check its address, and the interface that the library chose")
    .ask_admin("check the firewall and the route")
    .avoid("a longer timeout only makes the job hang longer")
    .settle("ss -tnp state syn-sent")
}
