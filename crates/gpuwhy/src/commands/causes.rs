//! `gpuwhy causes`.

use anyhow::{Result, bail};
use gpuwhy_model::SCHEMA;
use gpuwhy_rules::{Cause, SECTIONS, all_causes};
use serde_json::json;

use crate::destination::{Destination, Plain};
use crate::{cli, render};

pub fn run(options: cli::Causes) -> Result<i32> {
    let chosen = options.id.as_deref().map(find).transpose()?;
    let all = SECTIONS.iter().flat_map(|section| section.causes.iter().map(move |cause| (section, cause)));
    let listed = all.filter(|(_, cause)| chosen.is_none_or(|chosen| chosen.id == cause.id));
    let entries = listed.map(|(section, cause)| json!({"id": cause.id.as_str(), "title": cause.title(), "section": section.title, "page": cause.id.page()}));
    let text = |width| chosen.map_or_else(render::catalogue, |cause| render::page(cause, width));
    let json = json!({"schema": SCHEMA, "causes": Vec::from_iter(entries)});
    Destination::stdout_or(&options.report)?.report(&Plain(json, text))?;
    Ok(0)
}

fn find(id: &str) -> Result<&'static Cause> {
    if let Some(cause) = all_causes().find(|cause| cause.id.as_str() == id) {
        return Ok(cause);
    }
    let first_word = id.split(['-', '_']).next().unwrap_or(id);
    match &all_causes()
        .map(|cause| cause.id.as_str())
        .filter(|known| known.contains(first_word))
        .take(5)
        .collect::<Vec<_>>()[..]
    {
        [] => bail!("there is no cause {id}; `gpuwhy causes` lists them"),
        similar => bail!("there is no cause {id}; similar ones: {}", similar.join(", ")),
    }
}
