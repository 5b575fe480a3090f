//! For monitoring systems: one line, or metrics.

use gpuwhy_model::{Finding, Fleet, Report, Severity, hostlist, printable};

/// Slurm keeps a drain reason of any length, but sinfo and most dashboards do not.
const LONGEST: usize = 240;

/// It has no quote, pipe or sign that a shell reads, so it is safe wherever a script puts it.
pub fn nagios(report: &Report, fleet: Option<&Fleet>, status: i32) -> String {
    let findings = report.causes.iter().chain(&report.hazards);
    let parts: Vec<String> = match fleet {
        Some(fleet) => {
            let found = findings.map(|found| format!("{} on {}", found.id, found.nodes.as_deref().unwrap_or_default()));
            let lost = (!fleet.unreachable.is_empty()).then(|| format!("unreachable {}", fleet.unreachable));
            found
                .chain(lost)
                .chain(fleet.outliers.iter().map(|odd| format!("another {} on {}", odd.difference.name, odd.nodes)))
                .collect()
        }
        None => findings
            .enumerate()
            .map(
                |(index, found)| {
                    if index == 0 { format!("{}: {}", found.id, found.headline) } else { found.id.clone() }
                },
            )
            .collect(),
    };
    let says = if parts.is_empty() { report.summary.clone() } else { parts.join(", ") };
    let line = format!("GPUWHY {} - {}", ["OK", "WARNING", "CRITICAL"][status as usize], printable(&says));
    let safe = line
        .replace('\'', "")
        .chars()
        .take(LONGEST)
        .map(|c| if "\"`$|\\;<>&".contains(c) { '_' } else { c })
        .collect::<String>();
    safe + "\n"
}

pub fn prometheus(report: &Report, fleet: Option<&Fleet>) -> String {
    let label = |text: &str| printable(text).replace('\\', "\\\\").replace('"', "\\\"");
    let severity = |found: &Finding| if found.severity == Some(Severity::Warning) { "warning" } else { "critical" };
    let mut text = String::new();
    let mut metric = |name: &str, help: &str, mut samples: Vec<(String, usize)>| {
        // A series may appear only once.
        samples.sort();
        samples.dedup_by(|a, b| a.0 == b.0);
        text += &format!("# HELP gpuwhy_{name} {help}\n# TYPE gpuwhy_{name} gauge\n");
        text.extend(samples.iter().map(|(labels, value)| format!("gpuwhy_{name}{labels} {value}\n")));
    };
    let nodes = |list: &str| hostlist::expand(list).unwrap_or_default();
    let findings = || report.causes.iter().chain(&report.hazards);
    let series = |found: &Finding| {
        let labels = format!(
            "id=\"{}\",subject=\"{}\",severity=\"{}\"",
            label(&found.id),
            label(&found.subject),
            severity(found)
        );
        let on =
            found.nodes.as_ref().map(|list| Vec::from_iter(nodes(list).iter().map(|node| format!(",node=\"{node}\""))));
        Vec::from_iter(on.unwrap_or(vec![String::new()]).into_iter().map(|node| (format!("{{{labels}{node}}}"), 1)))
    };
    metric("hazard", "Something that will break jobs.", findings().flat_map(series).collect());
    let count =
        |word: &str| (format!("{{severity=\"{word}\"}}"), findings().filter(|found| severity(found) == word).count());
    metric("hazards", "How many hazards there are.", vec![count("warning"), count("critical")]);
    metric("unchecked", "How many things could not be looked at.", vec![(String::new(), report.unchecked.len())]);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as usize;
    metric("last_run_timestamp_seconds", "When this was written.", vec![(String::new(), now)]);
    if let Some(fleet) = fleet {
        let lost = fleet.failures.iter().map(|failure| (format!("{:?}", failure.state).to_lowercase(), &failure.nodes));
        let states = lost
            .chain([("answered".into(), &fleet.nodes)])
            .map(|(state, list)| (format!("{{state=\"{state}\"}}"), nodes(list).len()));
        metric("nodes", "How many nodes are in each state.", states.collect());
        metric(
            "outliers",
            "How many differences from the usual there are.",
            vec![(String::new(), fleet.outliers.len())],
        );
    }
    text
}
