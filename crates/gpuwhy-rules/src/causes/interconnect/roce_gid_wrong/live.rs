//! Looks the chosen index up in the ports' address tables.

use gpuwhy_knowledge::kind;
use gpuwhy_model::Confidence;
use gpuwhy_model::facts::{Gid, Gids, Who};

use super::AVOID;
use crate::case::Case;
use crate::causes::interconnect::ports::{self, CHOOSERS, Port};
use crate::causes::interconnect::settings::Setting;
use crate::causes::interconnect::signs::{RDMA_WORDS, Signs, VERBS};
use crate::lead::{Fit, Lead};
use crate::support::state::State;

pub const SIGNS: Signs = Signs {
    kinds: &[
        (kind::GID_UNUSABLE, Fit::Settles),
        (kind::RDMA_PATH_FAILED, Fit::Usual),
        (kind::RDMA_RETRIES_EXCEEDED, Fit::Usual),
        (kind::COLLECTIVE_LIBRARY_FAILED, Fit::Rare),
    ],
    libraries: VERBS,
    words: &[RDMA_WORDS, &["gid*", "qp", "rtr", "connect*", "peer*"]],
};

const VARIABLES: [&str; 5] = [
    "NCCL_IB_GID_INDEX",
    "UCX_IB_GID_INDEX",
    "NVSHMEM_IB_GID_INDEX",
    "FI_VERBS_GID_IDX",
    "OMPI_MCA_btl_openib_gid_index",
];

pub fn state<'a>(case: &Case<'a>, who: Who) -> State<'a> {
    let mut ports = ports::all(case, who);
    ports.retain(|it| it.port.is_active());
    if ports.is_empty() {
        return State::Unknown;
    }
    let is_said = SIGNS.kinds.iter().any(|(kind, fit)| *fit >= Fit::Usual && case.has(*kind));
    let mut settings = Vec::from_iter(VARIABLES.into_iter().filter_map(|variable| Setting::of(case, who, variable)));
    settings.retain(|it| is_said || it.is_spoken_of(case) || it.may_matter(case));
    let chosen = settings.iter().filter_map(|it| Some((it.value.parse().ok()?, Some(it))));
    for (index, setting) in option(case).map(|index| (index, None)).into_iter().chain(chosen) {
        let same_library = |name: &&str| setting.is_some_and(|it| it.variable[..3] == name[..3]);
        let chooser = CHOOSERS.into_iter().find(same_library).and_then(|name| Setting::of(case, who, name));
        let is_named = ports.iter().any(|it| it.is_argument(case));
        let used = ports.iter().filter(|it| match &chooser {
            Some(chooser) => it.is_chosen_by(chooser),
            None => !is_named || it.is_argument(case),
        });
        // On InfiniBand, addresses come from the subnet manager, and most libraries ignore the index.
        let used = Vec::from_iter(used.filter(|it| it.port.is_ethernet));
        if let Some(lead) = used.iter().find_map(|port| fault(case, who, port, index, setting, &used)) {
            return State::wrong(lead.avoid(AVOID));
        }
    }
    State::Unknown
}

/// The index that the command line gives perftest or the `ibv_*_pingpong` programs.
fn option(case: &Case) -> Option<u32> {
    let words = Vec::from_iter(case.culprit()?.arguments.iter().map(|word| word.lossy()));
    let is_test = case.culprit()?.name().starts_with("ib");
    let is_option = |word: &str| word.starts_with("--gid") || (is_test && ["-x", "-g"].contains(&word));
    let at = words.iter().position(|word| is_option(word))?;
    words[at].split_once('=').map(|(_, value)| value).or(words.get(at + 1).map(|word| &**word))?.parse().ok()
}

fn is_routable(gid: &Gid) -> bool {
    let is_local = gid.address.to_ipv4_mapped().map_or(gid.address.is_unicast_link_local(), |it| it.is_link_local());
    !gid.is_v1 && !is_local
}

fn fault<'a>(
    case: &Case<'a>,
    who: Who,
    port: &Port,
    index: u32,
    setting: Option<&Setting>,
    used: &[&Port],
) -> Option<Lead<'a>> {
    let table_of = |port: &Port| case.ask(Gids { who, port: port.directory() });
    let table = table_of(port)?;
    let entry = table.iter().find(|gid| gid.index == index);
    let what = match entry {
        Some(gid) if is_routable(gid) => return None,
        Some(gid) if gid.is_v1 => format!("RoCE v1 ({}), which no router passes", gid.address),
        Some(gid) => format!("link-local ({}), which no router passes", gid.address),
        None => "empty".into(),
    };
    let mut routable = Vec::from_iter(table.iter().filter(|gid| is_routable(gid)));
    routable.sort_by_key(|gid| gid.address.to_ipv4_mapped().is_none());
    // With nothing better in the table, a flat network may be meant.
    if entry.is_some() && routable.is_empty() && case.evidence.survey.is_some() {
        return None;
    }
    let chooser = setting.map_or(format!("GID index {index}"), Setting::to_string);
    let file = port.directory().join(format!("gids/{index}"));
    let mut lead =
        Lead::new(Confidence::Likely, &chooser, format!("{chooser} picks an entry of {port} that is {what}"))
            .because(format!("entry {index} is {what}"), file);
    if let Some(best) = routable.first() {
        lead = lead.because(format!("entry {} is RoCE v2, with {}", best.index, best.address), port.directory());
        let has_it =
            |port: &&Port| table_of(port).into_iter().flatten().any(|it| it.index == best.index && is_routable(it));
        lead = match setting {
            Some(setting) if used.iter().all(has_it) => {
                let title = "choose the routable entry, if it has this index on every node";
                setting.clear(case, who, setting.set(case, who, lead, title, &best.index.to_string()), None)
            }
            Some(setting) => setting.clear(case, who, lead, None),
            None => lead.advise(format!("give the program index {}", best.index)),
        };
    } else {
        lead = lead.ask_admin(format!("give the network interface of {port} an IP address"));
    }
    Some(if entry.is_none() || case.evidence.survey.is_none() { lead.critical() } else { lead })
}
