//! Host lists as Slurm, pdsh and ClusterShell write them: `gpu[001-003,007],login`.

use std::collections::{BTreeMap, BTreeSet};

const MOST_HOSTS: usize = 100_000;

/// In the order given, once each. A name can only be a host's, so it is safe as an argument of another program.
pub fn expand(list: &str) -> Result<Vec<String>, String> {
    let mut depth = 0;
    let parts = list.split(|c: char| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        depth == 0 && (c == ',' || c.is_whitespace())
    });
    let (mut hosts, mut seen) = (Vec::new(), BTreeSet::new());
    for part in parts.filter(|part| !part.is_empty()) {
        for host in expand_one(part).map_err(|why| format!("{part}: {why}"))? {
            let is_name = host.starts_with(|c: char| c.is_ascii_alphanumeric());
            if !is_name || !host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
                return Err(format!("{host} is not a host's name"));
            }
            hosts.extend(seen.insert(host.clone()).then_some(host));
        }
    }
    if hosts.is_empty() { Err("the list is empty".into()) } else { Ok(hosts) }
}

fn expand_one(mut rest: &str) -> Result<Vec<String>, &'static str> {
    let mut hosts = vec![String::new()];
    while let Some((before, inside)) = rest.split_once('[') {
        let (ranges, after) = inside.split_once(']').ok_or("a bracket is not closed")?;
        let mut numbers = Vec::new();
        for range in ranges.split(',') {
            let (from, to) = range.split_once('-').unwrap_or((range, range));
            let [Ok(first), Ok(last)] = [from, to].map(str::parse::<u32>) else { return Err("a range is two numbers") };
            let count = last.checked_sub(first).ok_or("a range runs backwards")? as usize + 1;
            if (numbers.len() + count).saturating_mul(hosts.len()) > MOST_HOSTS {
                return Err("that is more than 100,000 hosts");
            }
            numbers.extend((first..=last).map(|number| format!("{number:0width$}", width = from.len())));
        }
        hosts = hosts
            .iter()
            .flat_map(|start| numbers.iter().map(move |number| format!("{start}{before}{number}")))
            .collect();
        rest = after;
    }
    Ok(hosts.into_iter().map(|start| start + rest).collect())
}

/// Folds on each name's last number.
pub fn fold<'a>(hosts: impl IntoIterator<Item = &'a str>) -> String {
    let mut groups: BTreeMap<(&str, &str), BTreeSet<(usize, &str)>> = BTreeMap::new();
    for host in hosts {
        let end = host.trim_end_matches(|c: char| !c.is_ascii_digit()).len();
        let start = host[..end].trim_end_matches(|c: char| c.is_ascii_digit()).len();
        let (start, end) = if (1..10).contains(&(end - start)) { (start, end) } else { (host.len(), host.len()) };
        groups.entry((&host[..start], &host[end..])).or_default().insert((end - start, &host[start..end]));
    }
    let follows = |(width, one): &(usize, &str), (_, next): &(usize, &str)| {
        one.parse::<u32>().is_ok_and(|number| format!("{:0width$}", number + 1) == *next)
    };
    let mut parts = Vec::new();
    for ((before, after), mut numbers) in groups {
        if numbers.remove(&(0, "")) {
            parts.push(format!("{before}{after}"));
        }
        let range = |run: &[(usize, &str)]| {
            if run.len() == 1 { run[0].1.into() } else { format!("{}-{}", run[0].1, run[run.len() - 1].1) }
        };
        match &Vec::from_iter(numbers)[..] {
            [] => {}
            [(_, only)] => parts.push(format!("{before}{only}{after}")),
            many => {
                parts.push(format!("{before}[{}]{after}", Vec::from_iter(many.chunk_by(follows).map(range)).join(",")))
            }
        }
    }
    parts.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folds_what_it_expands() {
        for list in ["node[007,010-012]", "login,n[8-11]", "n,n1", "r1n[1-2].ib,r2n[1-2].ib", "n[9,09-10]"] {
            assert_eq!(fold(expand(list).unwrap().iter().map(String::as_str)), list);
        }
        assert_eq!(expand("r[1-2]n[1,3] x").unwrap(), ["r1n1", "r1n3", "r2n1", "r2n3", "x"]);
    }

    #[test]
    fn any_set_of_hosts_survives_folding() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut host = || {
                format!(
                    "{}{:0width$}",
                    ["a", "b-", "a1x"][random.usize(..3)],
                    random.u8(..120),
                    width = random.usize(..4)
                )
            };
            let hosts: BTreeSet<String> = (0..40).map(|_| host()).collect();
            assert_eq!(BTreeSet::from_iter(expand(&fold(hosts.iter().map(String::as_str))).unwrap()), hosts);
        }
    }

    #[test]
    fn refuses_what_is_no_list() {
        for list in ["", "n[1", "n[3-1]", "n[a]", "n[0-999][0-999]", "-oProxyCommand=x", "a;b", "n]"] {
            assert!(expand(list).is_err(), "{list}");
        }
    }
}
