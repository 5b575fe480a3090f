mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::{Symptom, Text};

use super::outcome::decisive;
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("binutils-too-old", include_str!("page.md"), rule);

const ADVICE: &str = "put newer binutils first on PATH, from a module or a package";
const AVOID: &str = "dropping -march=native hides this by making the program slower";

/// How the names of instructions from x86's later extensions start.
const EXTENSIONS: [&str; 16] = [
    "v", "k", "tile", "tdp", "ldtile", "endbr", "shlx", "shrx", "sarx", "rorx", "mulx", "andn", "bzhi", "adcx", "adox",
    "sha",
];

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let instruction = |symptom: &Symptom| {
        let name = symptom.field(field::NAME)?;
        let of_an_extension = EXTENSIONS.iter().any(|start| name.starts_with(start));
        // An assembler for x86 also says this of ARM's vector instructions, which have a type after a dot.
        let is_x86 = symptom.line.text.contains('%') || !symptom.line.text.contains(&format!("{name}."));
        let is_foreign = symptom.line.text.contains("unknown mnemonic") || !is_x86;
        Some(match symptom.field(field::UNSURE) {
            _ if is_foreign || !of_an_extension => Fit::Sometimes,
            Some(_) => Fit::Usual,
            None => Fit::Settles,
        })
    };
    let puzzled = case.clue(&[(kind::BINUTILS_PUZZLED, Fit::Settles)]);
    let puzzled = puzzled.map(|clue| if clue.symptom.soft { clue.with(Fit::Rare) } else { clue });
    let suspected = case.clue(&[(kind::BINUTILS_SUSPECTED, Fit::Rare)]).filter(|_| case.has(kind::BUILD_STOPPED));
    let clues = [decisive(case, kind::INSTRUCTION_UNKNOWN, instruction), puzzled, suspected];
    let Some(clue) = clues.into_iter().flatten().max_by_key(|clue| clue.fit) else { return };

    let tool = clue.symptom.field(field::TOOL).unwrap_or("as");
    let path = clue.symptom.field(field::PATH);
    let name = path.unwrap_or(if tool == "as" { "the assembler" } else { "the linker" });
    let verb = if clue.fit == Fit::Settles { "is" } else { "may be" };
    let what =
        clue.symptom.field(field::NAME).or(clue.symptom.field(field::WHAT)).unwrap_or("the files that it was given");
    if live::decide(case, clue, what, leads).is_some() {
        return;
    }
    let mut lead = Lead::from_clue(clue, path.unwrap_or(tool), format!("{name} {verb} too old to understand {what}"));
    if let Some(path) = path.filter(|path| path.contains("compiler_compat")) {
        let [path, aside] = [path.to_owned(), format!("{path}.old")].map(|path| Text::new(path).quoted());
        lead = lead.fix("move conda's linker aside, so that the system's is used", format!("mv {path} {aside}"));
    }
    lead = lead.advise(ADVICE);
    if tool == "as" {
        lead = lead.avoid(AVOID);
    }
    leads.add(lead.settle(format!("\"$(cc -print-prog-name={})\" --version; cc --version", Text::from(tool).quoted())));
}
