//! The distributions on a search path, as `importlib.metadata` finds them.

use gpuwhy_model::Text;
use gpuwhy_model::facts::{Distribution, Installer, RecordFault, Site};
use gpuwhy_model::python::{full_version, normalize, public_version};
use serde_json::Value;

use super::metadata::{Applies, Headers, Markers, of_an_egg, takes_tag};
use super::record::{self, Recorded};
use super::search_path::SearchPath;
use crate::Side;

/// The `.dist-info` and `.egg-info` entries of each directory on the path, and the links to editable eggs.
pub fn metadata_by_site(side: &Side, path: &SearchPath) -> Vec<Vec<Text>> {
    let is_metadata =
        |entry: &Text| [".dist-info", ".egg-info", ".egg-link"].iter().any(|it| entry.name().ends_with(it));
    let mut directories = Vec::new();
    for entry in path.entries.iter().filter(|entry| entry.site != Site::StandardLibrary) {
        if !directories.contains(&&entry.directory) {
            directories.push(&entry.directory);
        }
    }
    let inside = |directory: &Text| match directory.name().ends_with(".egg") {
        true => vec![directory.join("EGG-INFO")],
        false => side.root.list(directory).into_iter().filter(is_metadata).collect(),
    };
    directories.into_iter().map(inside).collect()
}

/// The name and the version in `NAME-VERSION.dist-info`.
pub fn named(metadata: &Text) -> (String, String) {
    let name = metadata.name();
    let mut parts = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem).split('-').map(str::to_owned);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

pub fn on(side: &Side, path: &SearchPath) -> Vec<Distribution> {
    let reader = Reader {
        side,
        markers: Markers::of(&full_version(&path.interpreter.version(side))),
        minor: path.interpreter.minor(),
        conda: side.root.list(path.interpreter.base.join("conda-meta")),
    };
    let mut all = Vec::new();
    for site in metadata_by_site(side, path) {
        let mut found = Vec::from_iter(site.iter().filter_map(|metadata| reader.read(metadata)));
        let records = Vec::from_iter(found.iter().map(|one| record::read(side, &one.metadata)));
        let lists: Vec<&[Recorded]> = records.iter().map(|files| files.as_deref().unwrap_or_default()).collect();
        for ((one, files), provides) in found.iter_mut().zip(&records).zip(record::divide(&lists)) {
            one.is_native = match files {
                Some(files) => files.iter().any(Recorded::is_native),
                None => !record::unlisted_libraries(side, &one.metadata, &one.name).is_empty(),
            };
            one.provides = if files.is_some() { provides } else { reader.top_level(one) };
            if files.is_none() && matches!(one.installer, Installer::Pip | Installer::Uv | Installer::Poetry) {
                one.fault.get_or_insert(RecordFault::NoRecord);
            }
        }
        all.extend(found);
    }
    all
}

struct Reader<'s> {
    side: &'s Side<'s>,
    markers: Markers,
    minor: u32,
    /// Files named `NAME-VERSION-BUILD.json`.
    conda: Vec<Text>,
}

impl Reader<'_> {
    fn read(&self, metadata: &Text) -> Option<Distribution> {
        let (side, (name, version)) = (self.side, named(metadata));
        let mut one = Distribution { name, version, metadata: metadata.clone(), ..Distribution::default() };
        if metadata.name().ends_with(".egg-link") {
            // While the source is there, the path leads to its own metadata.
            let source = metadata.dir().join(side.text(metadata).lines().next()?.trim());
            let one = Distribution { editable: Some(source.clone()), fault: Some(RecordFault::SourceGone), ..one };
            return (!side.root.is_dir(source)).then_some(one);
        }
        let is_wheel = metadata.name().ends_with(".dist-info");
        let headers = match is_wheel {
            true => Headers::read(side, &metadata.join("METADATA")),
            false if side.root.is_file(metadata) => Headers::read(side, metadata),
            false => Headers::read(side, &metadata.join("PKG-INFO")),
        };
        match headers.get("name").zip(headers.get("version")) {
            Some((name, version)) => (one.name, one.version) = (name.into(), version.into()),
            None => one.fault = Some(RecordFault::NoMetadata),
        }
        if metadata.name().starts_with('~') {
            one.fault = Some(RecordFault::HalfRemoved);
        }
        one.requires_python = headers.get("requires-python").map(|versions| versions.replace(' ', ""));
        let mut lines = Vec::from_iter(headers.all("requires-dist").map(str::to_owned));
        if !is_wheel && lines.is_empty() {
            lines = of_an_egg(&side.text(metadata.join("requires.txt")));
        }
        for (requirement, applies) in lines.iter().filter_map(|line| self.markers.read(line)) {
            let list = if applies == Applies::Always { &mut one.requires } else { &mut one.optional };
            if !list.contains(&requirement) {
                list.push(requirement);
            }
        }
        self.add_origin(&mut one);
        Some(one)
    }

    /// How it was built and installed.
    fn add_origin(&self, one: &mut Distribution) {
        let (side, metadata) = (self.side, one.metadata.clone());
        let installer = side.text(metadata.join("INSTALLER")).to_lowercase();
        one.installer = match installer.split_whitespace().next().unwrap_or_default() {
            _ if metadata.is_under("/usr/lib") || metadata.is_under("/usr/lib64") => Installer::System,
            "pip" => Installer::Pip,
            "uv" => Installer::Uv,
            "poetry" => Installer::Poetry,
            "conda" => Installer::Conda,
            _ => Installer::Unknown,
        };
        if matches!(one.installer, Installer::Conda | Installer::Unknown) {
            one.conda_name = self.conda_name(one);
            one.installer = if one.conda_name.is_some() { Installer::Conda } else { one.installer };
        }
        let wheel = Headers::read(side, &metadata.join("WHEEL"));
        let tool = wheel.get("generator").and_then(|generator| generator.split_once(' '));
        one.built_with = tool.map(|(tool, version)| (tool.into(), version.trim_matches(['(', ')']).into()));
        // Other packagers keep the tag of the machine that built it.
        if !matches!(one.installer, Installer::Conda | Installer::System) {
            let is_foreign = wheel.all("tag").all(|tag| !takes_tag(tag, self.minor));
            one.foreign_tag = wheel.get("tag").filter(|_| is_foreign).map(str::to_owned);
        }
        let origin: Value = serde_json::from_str(&side.text(metadata.join("direct_url.json"))).unwrap_or_default();
        if origin["dir_info"]["editable"] == true {
            let url = origin["url"].as_str().and_then(|url| pep508_rs::VerbatimUrl::parse_url(url).ok());
            one.editable = url.and_then(|url| url.to_file_path().ok()).map(Text::new);
        }
        if one.editable.as_ref().is_some_and(|source| !side.root.is_dir(source)) {
            one.fault = Some(RecordFault::SourceGone);
        }
    }

    /// conda's names can be longer: `pytorch`, `matplotlib-base`.
    fn conda_name(&self, one: &Distribution) -> Option<String> {
        let (name, version) = (normalize(&one.name), public_version(&one.version));
        let package = |file: &Text| match Vec::from_iter(file.name().rsplitn(3, '-'))[..] {
            [_, its_version, its_name] if its_version == version && normalize(its_name).contains(&name) => {
                Some(its_name.to_owned())
            }
            _ => None,
        };
        self.conda.iter().filter_map(package).min_by_key(String::len)
    }

    /// Without a record, the packages that it says it has, or else the one of its own name.
    fn top_level(&self, one: &Distribution) -> Vec<String> {
        let listed = self.side.text(one.metadata.join("top_level.txt"));
        let own = normalize(&one.name).replace('-', "_");
        let names = if listed.trim().is_empty() { vec![&*own] } else { listed.split_whitespace().collect() };
        let is_file = |name: &str| self.side.root.is_file(one.metadata.dir().join(format!("{name}.py")));
        names.into_iter().map(|name| if is_file(name) { format!("{name}.py") } else { name.into() }).collect()
    }
}
