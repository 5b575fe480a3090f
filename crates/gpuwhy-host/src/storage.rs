//! Room on file systems, and what is in caches.

mod damage;
pub mod formats;
mod locks;
mod room;
mod sys;
pub mod walk;

pub use damage::open_unnoticed;
use gpuwhy_model::Text;
use gpuwhy_model::facts::{Code, CodeAt, CodePolicies, CompilingPackages, Policies, StorageFacts};

use crate::{Answer, Host, Side};

pub fn answer(host: &Host, asked: StorageFacts) -> StorageFacts {
    StorageFacts {
        rooms: host.each(asked.rooms, |q| q.who, room::at),
        directory_contents: host.each(asked.directory_contents, |q| q.who, room::contents),
        cache_damage: host.each(asked.cache_damage, |q| q.who, damage::below),
        cache_locks: host.each(asked.cache_locks, |q| q.who, damage::lock),
        held_locks: host.each(asked.held_locks, |q| q.who, locks::on),
        code_files: host.each(asked.code_files, |q| q.who, code),
        code_policies: host.each(asked.code_policies, |q| q.who, policies),
        compiling_packages: host.each(asked.compiling_packages, |q| q.who, packages),
    }
}

fn code(side: &Side, question: &CodeAt) -> Answer<CodeAt> {
    let start = side.root.read(side.absolute(&question.path), 4096).map_err(|error| error.to_string())?;
    Ok(formats::layout(&start).map(|layout| Code { executable_stack: layout.executable_stack }))
}

fn policies(side: &Side, _: &CodePolicies) -> Answer<CodePolicies> {
    let is_on = |setting: &str| side.text(format!("/sys/fs/selinux/{setting}")).starts_with('1');
    Ok(Policies {
        inherited_mdwe: sys::has_mdwe(),
        selinux_enforcing: is_on("enforce"),
        deny_execmem: is_on("booleans/deny_execmem"),
        fapolicyd: side.root.is_file("/run/fapolicyd.pid"),
    })
}

fn packages(side: &Side, question: &CompilingPackages) -> Answer<CompilingPackages> {
    let named = side.evidence.survey.as_ref().and_then(|survey| survey.python.as_ref());
    let python =
        named.map(|python| side.absolute(python)).or_else(|| side.programs_named("python3").into_iter().next());
    let prefix = python.map(|python| python.dir().dir());
    let local = prefix.as_ref().filter(|prefix| **prefix == "/usr").map(|prefix| prefix.join("local"));
    let user = side.variable("HOME").map(|home| home.join(".local"));
    let versions = [prefix, local, user].into_iter().flatten().flat_map(|prefix| side.root.list(prefix.join("lib")));
    let sites = versions
        .filter(|version| version.name().starts_with("python3"))
        .flat_map(|version| ["site-packages", "dist-packages"].map(|site| version.join(site)));
    let added = side.variable("PYTHONPATH").into_iter().flat_map(Text::entries).map(|entry| side.absolute(&entry));
    let sites: Vec<Text> = sites.chain(added).filter(|site| side.root.is_dir(site)).collect();
    let is_installed = |name: &&String| sites.iter().any(|site| side.root.is_dir(site.join(name)));
    Ok(question.names.iter().filter(is_installed).cloned().collect())
}
