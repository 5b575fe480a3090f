use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Text;

use super::record::{AVOID, ended_as, job, lookup, recorded};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("node-failure", include_str!("page.md"), rule);

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if let Some(record) = ended_as(case, &["NODE_FAIL", "BOOT_FAIL"]) {
        let nodes = record.nodes.as_deref().unwrap_or("its nodes");
        let lead = recorded(record, &format!("ended because a node failed, among {nodes}"))
            .citing(case.symptom(kind::NODE_LOST));
        return leads.add(
            lead.advise("submit the job again, from its last checkpoint")
                .ask_admin("see which node went away, with sinfo -R"),
        );
    }
    let fits = [(kind::NODE_LOST, Fit::Settles), (kind::NODE_SILENT, Fit::Usual), (kind::JOB_REQUEUED, Fit::Sometimes)];
    let Some(clue) = case.clue(&fits) else { return };
    let node = case
        .symptoms(kind::NODE_LOST)
        .chain(case.symptoms(kind::NODE_SILENT))
        .find_map(|symptom| symptom.field(field::NODE));
    let verb = if clue.fit == Fit::Settles { "failed" } else { "may have failed" };
    let name = node.unwrap_or("a node");
    let lead = Lead::from_clue(clue, name, format!("{name} {verb} while {} ran on it", job(clue.symptom)));
    let lead = match node.filter(|_| clue.symptom.field(field::BY) == Some("Slurm")) {
        Some(node) => lead
            .fix("submit the job again without it", format!("sbatch --exclude={} SCRIPT", Text::from(node).quoted())),
        None => lead.advise("submit the job again, from its last checkpoint"),
    };
    leads.add(
        lead.ask_admin(format!("find out from its kernel log why {name} went away"))
            .avoid(AVOID)
            .settle(lookup(clue.symptom)),
    );
}
