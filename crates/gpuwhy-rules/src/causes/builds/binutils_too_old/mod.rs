mod live;

use crate::engine::prelude::*;

pub const CAUSE: Cause =
    Cause::new(CauseId::BinutilsTooOld, rule).leads_to(&[kind::LINK_LIBRARY_NOT_FOUND, kind::LINK_INPUT_MISSING]);

/// How the names of instructions from x86's later extensions start.
const EXTENSIONS: [&str; 16] = [
    "v", "k", "tile", "tdp", "ldtile", "endbr", "shlx", "shrx", "sarx", "rorx", "mulx", "andn", "bzhi", "adcx", "adox",
    "sha",
];

struct TooOld<'a> {
    message: &'a Symptom,
    tools: Option<live::Tools<'a>>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let instruction = |symptom: &Symptom| {
        let name = symptom.field(field::NAME)?;
        let of_an_extension = EXTENSIONS.iter().any(|start| name.starts_with(start));
        // An assembler for x86 also says this of ARM's vector instructions, which have a type after a dot.
        let is_x86 = symptom.line.text.contains('%') || !symptom.line.text.contains(&format!("{name}."));
        let is_foreign = symptom.line.text.contains("unknown mnemonic") || !is_x86;
        Some(if is_foreign || !of_an_extension {
            Sometimes
        } else {
            Usual.raised_if(symptom.field(field::UNSURE).is_none())
        })
    };
    let puzzled = case.best_match(&[(kind::BINUTILS_PUZZLED, NearlyAlways)]);

    let suspected = case.best_match(&[(kind::BINUTILS_SUSPECTED, Rare)]).filter(|_| case.has(kind::BUILD_STOPPED));
    let unknown = case.best_graded(kind::INSTRUCTION_UNKNOWN, instruction);
    let Some(found) = case.best([unknown, puzzled, suspected].into_iter().flatten()) else { return };
    match live::look(case, found) {
        Some((hypothesis, tools)) => {
            hypotheses.propose(hypothesis, &TooOld { message: found.symptom, tools: Some(tools) })
        }
        None => hypotheses.propose(found, &TooOld { message: found.symptom, tools: None }),
    }
}

impl Fault for TooOld<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let (tool, named) = (self.message.field(field::TOOL).unwrap_or("as"), self.message.field(field::PATH));
        let used = self.tools.as_ref().map(|tools| tools.used);
        let path = used.map(|used| used.path.clone()).or(named.map(Text::from));
        let name =
            path.as_ref().map_or(if tool == "as" { "the assembler" } else { "the linker" }.into(), Text::to_string);
        let release =
            used.and_then(|used| used.version).map(|(major, minor)| format!(", of binutils {major}.{minor},"));
        let what = self
            .message
            .field(field::NAME)
            .or(self.message.field(field::WHAT))
            .unwrap_or("the files that it was given");
        let headline = format!(
            "{name}{} {} too old to understand {what}",
            release.unwrap_or_default(),
            certainty.pick("is", "may be")
        );
        let mut description = Description::new(path.clone().unwrap_or(tool.into()), headline);
        if let Some(live::Tools { who, used, better }) = self.tools {
            description = description
                .because(format!("the build {} {used}", if used.ran { "ran" } else { "would run" }), &used.path);
            if let Some(better) = better {
                description = description.because(format!("{better} is newer"), &better.path);
                description = live::switch_to(case, who, description, used, better, tool == "ld");
            }
        } else if let Some(path) = named.filter(|path| path.contains("compiler_compat")) {
            let [path, aside] = [path.to_owned(), format!("{path}.old")].map(|path| Text::new(path).quoted());
            description = description.remedy(
                Remedy::new("move conda's linker aside, so that the system's is used")
                    .command(format!("mv {path} {aside}")),
            );
        }
        if self.tools.as_ref().is_none_or(|tools| tools.better.is_none()) {
            description =
                description.remedy(Remedy::new("put newer binutils first on PATH, from a module or a package"));
        }
        if tool == "as" {
            description = description.avoid("dropping -march=native hides this by making the program slower");
        }
        let program = path
            .map_or_else(|| format!("\"$(cc -print-prog-name={})\"", Text::from(tool).quoted()), |path| path.quoted());
        description.verify_command(format!("{program} --version; cc --version"))
    }
}
