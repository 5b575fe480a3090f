//! Errors on the links of RDMA ports. The counters run from the last boot or reset, so only a rise says anything.

use std::time::Duration;

use gpuwhy_model::Text;
use gpuwhy_model::facts::{LinkErrors, Rdma, RisingCounter};

use super::rdma::{census, value};
use crate::{Answer, Side};

/// Those of the link itself. Discards and waits also rise with mere congestion.
const COUNTERS: [&str; 4] = ["symbol_error", "link_error_recovery", "link_downed", "local_link_integrity_errors"];
const WATCHED: Duration = Duration::from_secs(1);

pub fn rising(side: &Side, &LinkErrors { who }: &LinkErrors) -> Answer<LinkErrors> {
    let read = |file: &Text| value(side, &file.dir(), &file.name())?.parse::<u64>().ok();
    let mut counters = Vec::new();
    for device in census(side, &Rdma { who })?.devices {
        for port in device.ports.iter().filter(|port| port.is_active()) {
            for file in COUNTERS.map(|name| device.path.join(format!("ports/{}/counters/{name}", port.number))) {
                counters.extend(read(&file).map(|before| (device.name.clone(), file, before)));
            }
        }
    }
    if !counters.is_empty() {
        std::thread::sleep(WATCHED);
    }
    let risen = |(device, file, before)| {
        let after = read(&file).filter(|after| *after > before)?;
        Some(RisingCounter { device, file, before, after })
    };
    Ok(counters.into_iter().filter_map(risen).collect())
}
