//! The differences between two setups that a re-run can undo one by one.

use std::collections::BTreeSet;

use gpuwhy_model::{
    Change, Context, Difference, Environment, Text, Unchecked, is_masked, is_path_list, is_per_session, module_product,
    suspicion,
};

use crate::modules;

const LOADED: &str = "LOADEDMODULES";

pub struct Gap {
    /// Most suspect first.
    pub differences: Vec<Difference>,
    /// What differs, or may, and will not be tried.
    pub left_out: Vec<Unchecked>,
    parts: Vec<Part>,
    good: Context,
    bad: Context,
}

#[derive(Clone, PartialEq)]
enum Part {
    Variable(String),
    Entry(String, Text),
    Order(String),
    Limit(String, Option<u64>),
    Module(Change),
}

fn value<'a>(context: &'a Context, name: &str) -> Option<&'a Text> {
    context.environment.0.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
}

fn entries(context: &Context, name: &str) -> Vec<Text> {
    let mut seen = BTreeSet::new();
    context
        .environment
        .get(name)
        .into_iter()
        .flat_map(Text::entries)
        .filter(|entry| seen.insert(entry.clone()))
        .collect()
}

impl Gap {
    /// Both are masked. A variable that is masked in either is left as it is, and so are those in `spared`.
    pub fn between(good: &Context, bad: &Context, spared: &[String]) -> Gap {
        let (mut found, mut left_out) = (Vec::new(), Vec::new());
        let all = good.environment.0.iter().chain(&bad.environment.0);
        let names: BTreeSet<&str> = all.filter_map(|(name, _)| str::from_utf8(name.bytes()).ok()).collect();
        for name in names.into_iter().filter(|name| !is_per_session(name) && !spared.iter().any(|other| other == name))
        {
            let values = [good, bad].map(|context| value(context, name));
            if values.iter().flatten().any(|value| is_masked(value.bytes())) {
                left_out.push(Unchecked { what: name.into(), why: "its value is masked".into() });
            } else if values[0] != values[1] {
                found.extend(in_variable(name, good, bad));
            }
        }
        for (was, is) in good.limits.iter().flat_map(|was| bad.limits.iter().map(move |is| (was, is))) {
            let show = |soft: Option<u64>| Some(soft.map_or("unlimited".into(), |soft| soft.to_string()));
            if was.name != is.name || was.soft == is.soft {
                continue;
            }
            let reachable = is.hard.map_or(was.soft, |hard| Some(was.soft.map_or(hard, |soft| soft.min(hard))));
            if reachable != was.soft {
                let why = "the snapshot's is above the hard limit here".into();
                left_out.push(Unchecked { what: format!("the limit {}", is.name), why });
            }
            let difference = Difference::new("limit", &is.name, show(was.soft), show(is.soft));
            if reachable != is.soft {
                found.push((Part::Limit(is.name.clone(), reachable), difference));
            }
        }
        found.sort_by_key(|(part, difference)| match part {
            Part::Limit(..) => suspicion("PATH"),
            _ => suspicion(&difference.name),
        });
        let (parts, differences) = found.into_iter().unzip();
        Gap { differences, left_out, parts, good: good.clone(), bad: bad.clone() }
    }

    /// As `between`, where `bad` is this process's. Modules that differ are differences of their own, and the variables
    /// that they set are none. To know which those are, the modules are really loaded, in a shell apart.
    pub fn with_modules(
        good: &Context,
        bad: &Context,
        spared: &[String],
        masked: impl Fn(Environment) -> anyhow::Result<Environment>,
    ) -> Gap {
        let modules = modules::between(&entries(good, LOADED), &entries(bad, LOADED));
        if modules.is_empty() || spared.iter().any(|name| name == LOADED) {
            return Gap::between(good, bad, spared);
        }
        let environment = match modules::variables_after(&modules).and_then(masked) {
            Ok(environment) => environment,
            Err(error) => {
                let mut gap = Gap::between(good, bad, spared);
                gap.left_out.push(Unchecked { what: "the modules as wholes".into(), why: error.to_string() });
                return gap;
            }
        };
        let mut gap = Gap::between(good, &Context { environment, ..bad.clone() }, &[spared, &[LOADED.into()]].concat());
        let difference = |change: &Change| match change {
            Change::Module { unload, load } => {
                let name = load.iter().chain(unload).next().map_or("", |name| module_product(name));
                Some(Difference::new("module", name, load.clone(), unload.clone()))
            }
            _ => None,
        };
        gap.differences.splice(0..0, modules.iter().filter_map(difference));
        gap.parts.splice(0..0, modules.into_iter().map(Part::Module));
        gap
    }

    /// The changes that undo every difference but those with these indices.
    pub fn leaving(&self, left: &[usize]) -> Vec<Change> {
        let undone: Vec<&Part> =
            self.parts.iter().enumerate().filter(|(index, _)| !left.contains(index)).map(|(_, part)| part).collect();
        let has_modules = matches!(self.parts.first(), Some(Part::Module(_)));
        let lacks_a_module = left.iter().any(|index| matches!(self.parts[*index], Part::Module(_)));
        let mut changes: Vec<Change> = Vec::new();
        for part in &undone {
            let change = match part {
                Part::Limit(name, soft) => Change::Limit { name: name.clone(), soft: *soft },
                Part::Variable(name) => {
                    value(&self.good, name).map_or(Change::unset(name), |good| Change::set(name, good))
                }
                Part::Module(change) => change.clone(),
                // A whole list would bring back the entries of the modules that are left out.
                Part::Entry(name, entry) if has_modules => match entries(&self.good, name).contains(entry) {
                    true => Change::prepend(name, entry),
                    false => Change::remove(name, entry),
                },
                Part::Order(_) if has_modules && lacks_a_module => continue,
                Part::Entry(name, _) | Part::Order(name) => self.list(name, &undone),
            };
            changes.extend((!changes.contains(&change)).then_some(change));
        }
        changes
    }

    /// One side's list in its order, with each entry that only the other has after the neighbour that it has there.
    fn list(&self, name: &str, undone: &[&Part]) -> Change {
        let (good, bad) = (entries(&self.good, name), entries(&self.bad, name));
        let order = Part::Order(name.into());
        let by_good = undone.contains(&&order) || !self.parts.contains(&order);
        let (mut merged, other) = if by_good { (good.clone(), &bad) } else { (bad.clone(), &good) };
        let mut next = 0;
        for entry in other {
            match merged.iter().position(|known| known == entry) {
                Some(at) => next = at + 1,
                None => (merged.insert(next, entry.clone()), next += 1).1,
            }
        }
        merged.retain(|entry| match undone.contains(&&Part::Entry(name.into(), entry.clone())) {
            true => good.contains(entry),
            false => bad.contains(entry),
        });
        let joined = merged.iter().map(Text::bytes).collect::<Vec<_>>().join(&b':');
        if merged.is_empty() { Change::unset(name) } else { Change::set(name, Text::from_bytes(joined)) }
    }
}

fn in_variable(name: &str, good: &Context, bad: &Context) -> Vec<(Part, Difference)> {
    let whole = |kind| {
        let [good, bad] = [good, bad].map(|context| value(context, name).map(Text::to_string));
        Difference::new(kind, name, good, bad)
    };
    let (was, is) = (entries(good, name), entries(bad, name));
    if !is_path_list(name) || was == is {
        return vec![(Part::Variable(name.into()), whole("variable"))];
    }
    let lone = is.iter().chain(&was).filter(|entry| is.contains(entry) != was.contains(entry));
    let of_entry = |entry: &Text| {
        let [good, bad] = [&was, &is].map(|list| list.contains(entry).then(|| entry.to_string()));
        (Part::Entry(name.into(), entry.clone()), Difference::new("path-entry", name, good, bad))
    };
    let is_reordered = !was.iter().filter(|entry| is.contains(entry)).eq(is.iter().filter(|entry| was.contains(entry)));
    lone.map(of_entry).chain(is_reordered.then(|| (Part::Order(name.into()), whole("path-order")))).collect()
}

#[cfg(test)]
mod tests {
    use gpuwhy_model::Environment;

    use super::*;

    fn context(variables: &[(&str, &str)]) -> Context {
        let environment = Environment(variables.iter().map(|&(name, value)| (name.into(), value.into())).collect());
        Context { environment, ..Context::default() }
    }

    #[test]
    fn each_entry_and_the_order_of_a_list_are_undone_apart() {
        let gap = Gap::between(&context(&[("PATH", "/a:/gone:/b")]), &context(&[("PATH", "/new:/b:/a")]), &[]);
        let path = |left: &[usize]| gap.leaving(left)[0].applied_to(None).unwrap().to_string();
        assert_eq!(
            gap.differences.iter().map(|one| &*one.kind).collect::<Vec<_>>(),
            ["path-entry", "path-entry", "path-order"]
        );
        assert_eq!(
            [path(&[]), path(&[0]), path(&[1]), path(&[2])],
            ["/a:/gone:/b", "/new:/a:/gone:/b", "/a:/b", "/b:/a:/gone"]
        );
    }

    #[test]
    fn secrets_and_the_other_users_identity_are_never_tried() {
        let good = context(&[("HF_TOKEN", "<masked>"), ("HOME", "/home/her"), ("A", "1"), ("LD_PRELOAD", "/x.so")]);
        let gap = Gap::between(&good, &context(&[("HOME", "/home/me")]), &[]);
        assert_eq!(gap.leaving(&[]), [Change::set("LD_PRELOAD", "/x.so"), Change::set("A", "1")]);
        assert_eq!(gap.left_out[0].what, "HF_TOKEN");
    }
}
