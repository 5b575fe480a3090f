//! The assembler or linker that ran, and a newer one.

use gpuwhy_model::Change;
use gpuwhy_model::facts::{BuildTool, ToolFamily};

use crate::causes::builds::tools::{confirmed_in, driver_of, everywhere, failed, in_use, put_first};
use crate::engine::prelude::*;

/// How instructions start, and the minor version of the binutils 2 that brought them.
/// Source: the assembler's `NEWS` and change logs. Checked 2026-12-29.
const BROUGHT: [(&str, u32); 6] = [
    ("vpdpbusd vpdpwssd vgf2p8", 30),
    ("vdpbf16ps vcvtne2ps2bf16 vp2intersect", 33),
    ("ldtilecfg tileloadd tilestored tilezero tilerelease tdpbf16ps tdpbssd tdpbsud tdpbusd tdpbuud", 36),
    ("vpdpbssd vpdpbsud vpdpbuud tdpfp16ps vcvtnee vcvtneo", 40),
    ("tcmmimfp16ps tcmmrlfp16ps", 41),
    ("vsha512 vsm3 vsm4 vpdpwsud vpdpwusd vpdpwuud", 42),
];

pub struct Tools<'a> {
    pub who: Who,
    pub used: &'a BuildTool,
    pub better: Option<&'a BuildTool>,
}

pub fn look<'a>(case: &Case<'a>, mut found: Match<'a>) -> Option<(Hypothesis<'a>, Tools<'a>)> {
    let is_linker = found.symptom.field(field::TOOL) == Some("ld");
    let family = if is_linker { ToolFamily::Linker } else { ToolFamily::Assembler };
    let who = driver_of(case, failed(case, family));
    let instruction = found.symptom.field(field::NAME).filter(|_| kind::INSTRUCTION_UNKNOWN.matches(found.symptom));
    let all = everywhere(case, who, family, instruction);
    let used = in_use(all)?;
    // Without a trace, the first on PATH is only a guess, and the message may know better.
    if !used.ran && found.symptom.field(field::PATH).is_some_and(|path| used.path != path) {
        return None;
    }
    let is_newer = |other: &&BuildTool| match used.is_script {
        true => !other.is_script && other.version >= used.version,
        false => other.version > used.version,
    };
    let others = all[1..].iter().filter(|other| !other.path.name().contains("gold")).filter(is_newer);
    let others = others.filter(|other| instruction.is_none() || other.has_word);
    // One of the system's is the least surprising.
    let better = others.max_by_key(|other| (other.prefix == "/usr", other.version, other.path.name().len() == 2));

    if let Some(name) = instruction.filter(|_| found.likelihood > Rare) {
        let needs = brought(name, &found.symptom.line.text);
        let predates = needs.zip(used.version).is_some_and(|(minor, version)| version < (2, minor));
        // The compiler misspells nothing, and its own output is a temporary file.
        let is_generated = found.symptom.line.text.contains("/cc") && found.symptom.line.text.contains(".s:");
        found = match predates || (better.is_some() && (!used.has_word || used.version.is_none())) {
            true => found.with(NearlyAlways),
            false if is_generated => found,
            false => found.at_most(Sometimes),
        };
    }
    Some((confirmed_in(case, found, used), Tools { who, used, better }))
}

fn brought(instruction: &str, complaint: &str) -> Option<u32> {
    // AVX-VNNI reuses the names of AVX-512's. An assembler that has only those calls the new form unsupported.
    let is_vex = complaint.contains("{vex}") || complaint.contains("unsupported instruction");
    if is_vex && ["vpdpbusd", "vpdpwssd"].iter().any(|start| instruction.starts_with(start)) {
        return Some(36);
    }
    let row = BROUGHT.iter().find(|(starts, _)| starts.split(' ').any(|start| instruction.starts_with(start)));
    row.map(|(_, minor)| *minor)
}

pub fn switch_to(
    case: &Case,
    who: Who,
    description: Description,
    used: &BuildTool,
    better: &BuildTool,
    is_linker: bool,
) -> Description {
    let title = format!("make the build run {}", better.path);
    let name = if is_linker { "ld" } else { "as" };
    let link = [(name, &better.path)];
    match used.via.first().map(String::as_str) {
        Some("PATH") => description.remedy(case.remedy_by(who, title, put_first(case, who, "PATH", &link))),
        // Nothing comes before -B, but gcc takes a `real-ld` in any of its directories over an `ld`.
        Some(option) if option.starts_with("-B") && is_linker => description.remedy(case.remedy_by(
            who,
            title,
            put_first(case, who, "COMPILER_PATH", &[("real-ld", &better.path)]),
        )),
        Some(option) if option.starts_with("-B") => {
            let supplies = |name: &&str| {
                case.variable(who, name).is_some_and(|flags| flags.lossy().split(' ').any(|word| word == option))
            };
            let variables = ["CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS"].into_iter().filter(supplies);
            description
                .remedy(case.remedy_by(who, title, variables.map(|name| Change::remove(name, &Text::new(option)))))
                .remedy(Remedy::new(format!("take {option} out of the build's options")))
        }
        _ => description.remedy(case.remedy_by(who, title, put_first(case, who, "COMPILER_PATH", &link))),
    }
}

#[cfg(test)]
mod tests {
    use super::brought;

    #[test]
    fn the_vex_form_of_an_instruction_came_later() {
        assert_eq!(brought("vpdpbusd", "no such instruction: 'vpdpbusd %zmm1,%zmm2,%zmm0'"), Some(30));
        assert_eq!(brought("vpdpbusd", "no such instruction: '{vex} vpdpbusd %ymm1,%ymm2,%ymm0'"), Some(36));
        assert_eq!(brought("vpdpbusds", "unsupported instruction 'vpdpbusds'"), Some(36));
        assert_eq!(brought("vpdpbssd", "no such instruction: 'vpdpbssd %ymm1,%ymm2,%ymm0'"), Some(40));
        assert_eq!(brought("vmispelt", "no such instruction: 'vmispelt'"), None);
    }
}
