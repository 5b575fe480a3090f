use gpuwhy_knowledge::{Release, field, kind, release_of};
use gpuwhy_model::facts::{Contender, Contest, HeaderSearch, LinkSearch, Origin};
use gpuwhy_model::{Process, Tool};

use super::reorder::{prefer_library, take_out};
use crate::engine::prelude::*;
use crate::support::headers::failed_tools;
use crate::support::picks;
use crate::support::search_path::{owned, owner};

pub const CAUSE: Cause = Cause::new(CauseId::HeaderLibraryMismatch, rule).checked_by(check);

const MOST_SYMBOLS: usize = 12;

enum Mismatch<'a> {
    /// A library that is from another installation than its header, with the copy that would fit.
    Copies {
        who: Who,
        header: Option<&'a Contender>,
        libraries: &'a [Contender],
        better: Option<&'a Contender>,
        evidence: Vec<Statement>,
    },
    /// The library checked at run time, and found the headers that the program was built with to be others.
    AtRunTime,
    /// The linker lacks a symbol that came with this release.
    OlderThan(&'static Release),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let references: Vec<&Symptom> =
        case.symptoms(kind::UNDEFINED_REFERENCE).filter(|s| s.field(field::BY).is_none()).take(MOST_SYMBOLS).collect();
    if case.is_live() && !references.is_empty() {
        from_link(case, &references, hypotheses);
    }
    if let Some(found) = case.best_match(&[(kind::HEADER_LIBRARY_VERSIONS, NearlyAlways)]) {
        // A prebuilt framework has more often met a stray library.
        let found = if found.symptom.field(field::PREBUILT).is_some() { found.with(Usual) } else { found };
        return hypotheses.propose(found, &Mismatch::AtRunTime);
    }
    let known = references.iter().find_map(|symptom| Some((*symptom, release_of(symptom.field(field::SYMBOL)?)?)));
    if let Some((symptom, release)) = known.filter(|_| !case.is_live()) {
        hypotheses.propose(Match::new(symptom, Usual), &Mismatch::OlderThan(release));
    }
}

/// Two prefixes are no hazard by themselves: they may hold the same release.
fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for (_, found) in picks::all(case).into_iter().filter(|(_, found)| found.is_foreign) {
        let (header, Some((used, others))) = (&found.headers[0], found.libraries.split_first()) else { continue };
        let major = header.version.map(|number| number / 1000);
        let by_version = major.zip(used.version).filter(|(wanted, got)| wanted != got).map(|(wanted, got)| {
            let better = others.iter().find(|other| other.version == major);
            (better, format!("it is of CUDA {got}, and the header of CUDA {wanted}"))
        });
        let by_name = others.iter().find_map(|other| {
            let name = other.has.iter().find(|name| !used.has.contains(name))?;
            Some((Some(other), format!("it lacks {name}, which the header declares and {} defines", other.path)))
        });
        // An old header that hides the library's own is reported as that.
        let is_hiding = found.headers[1..].iter().any(|other| picks::is_behind(header, other).is_some());
        let Some((better, why)) = by_version.or(by_name).filter(|_| !is_hiding) else { continue };
        let evidence = vec![
            Statement::new(
                format!("the compiler would take that header, through {}", header.directory.origin),
                "include search order",
            ),
            Statement::new(
                format!("the linker would take that library, through {}; {why}", used.directory.origin),
                "link search order",
            ),
        ];
        let fault =
            Mismatch::Copies { who: Who::Shell, header: Some(header), libraries: &found.libraries, better, evidence };
        hypotheses.warn(Answer::Observed, &fault);
    }
}

/// `ns::f(int)` as a header declares it: `f`.
fn identifier(symbol: &str) -> String {
    symbol.split(['(', '<', '[']).next().and_then(|name| name.rsplit([':', ' ']).next()).unwrap_or(symbol).to_owned()
}

fn from_link<'a>(case: &Case<'a>, references: &[&'a Symptom], hypotheses: &mut Hypotheses<'_, 'a>) -> Option<()> {
    let who = failed_tools(case, |tool| tool == Tool::Linker).next().map_or(Who::Shell, Process::who);
    let symbols: Vec<String> = references.iter().filter_map(|s| s.field(field::SYMBOL)).map(str::to_owned).collect();
    let headers = case.ask(HeaderSearch {
        who,
        names: symbols.iter().map(|symbol| identifier(symbol)).collect(),
        include: Vec::new(),
    })?;
    let declaring = |symbol: &str| {
        headers
            .headers
            .iter()
            .find(|contest| contest.copies.first().is_some_and(|read| read.has.contains(&identifier(symbol))))
    };
    let prefix = |path: &Text| owner(case, who, path).map(|owner| owner.prefix.clone());
    let read = symbols.iter().filter_map(|symbol| declaring(symbol)?.copies.first());
    let mut prefixes = read.map(|header| prefix(&header.path)).collect::<Option<Vec<Text>>>()?;
    prefixes.dedup();
    let links = case.ask(LinkSearch { who, symbols: symbols.clone(), prefixes })?;

    for (symbol, symptom) in symbols.iter().zip(references) {
        // If a linked library does define it, the order on the command line is wrong, and not the installation.
        if links.libraries.iter().any(|library| library.copies.first().is_some_and(|used| used.has.contains(symbol))) {
            continue;
        }
        let header = declaring(symbol);
        let defining =
            |library: &'a Contest| Some((library, Some(library.copies.iter().find(|copy| copy.has.contains(symbol))?)));
        // With no library that has it, only a header that is plainly a third party's can be the stranger.
        let third_party = header.is_some_and(|header| header.copies.len() > 1 || release_of(symbol).is_some());
        let related = links.libraries.first().filter(|_| third_party).map(|library| (library, None));
        let Some((library, better)) = links.libraries.iter().find_map(defining).or(related) else { continue };
        let (used, header) = (library.copies.first()?, header.and_then(|header| header.copies.first()));
        if better.is_some() || header.is_some_and(|header| prefix(&header.path) != prefix(&used.path)) {
            let (who, evidence) = (links.driver, of_the_link(case, links.driver, symbol, header, library, better));
            let answer = if header.is_some() && better.is_some() { Answer::Observed } else { Answer::Confirms };
            let hypothesis = Hypothesis::from(Match::new(symptom, NearlyAlways)).answer(answer);
            hypotheses
                .propose(hypothesis, &Mismatch::Copies { who, header, libraries: &library.copies, better, evidence });
            return Some(());
        }
    }
    if who != Who::Shell
        && headers.traced
        && headers.declared.is_empty()
        && links.libraries.is_empty()
        && !super::configuration::is_of_a_probe(case)
    {
        let says = "no header that was read declares it, and no copy of a linked library defines it";
        hypotheses.blame_program(Match::new(references[0], Rare), Statement::new(says, "link search order"));
    }
    Some(())
}

fn of_the_link(
    case: &Case,
    who: Who,
    symbol: &str,
    header: Option<&Contender>,
    library: &Contest,
    better: Option<&Contender>,
) -> Vec<Statement> {
    let (option, used) = (&library.name, &library.copies[0]);
    let mut evidence = Vec::new();
    if let Some(header) = header {
        let says = format!("the compiler took {}, which declares {symbol}", owned(case, who, &header.path));
        evidence.push(Statement::new(says, "include search order"));
    }
    let (path, origin) = (owned(case, who, &used.path), &used.directory.origin);
    evidence.push(Statement::new(
        format!("for {option} the linker takes {path}, through {origin}; it lacks {symbol}"),
        "link search order",
    ));
    if let Some(better) = better {
        let place =
            if better.directory.origin == Origin::NotSearched { "is not on the link path" } else { "comes later" };
        evidence.push(Statement::new(
            format!("{} defines it, but {place}", owned(case, who, &better.path)),
            better.path.to_string(),
        ));
    }
    evidence
}

impl Fault for Mismatch<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let description = match *self {
            Mismatch::AtRunTime => return at_run_time(case),
            Mismatch::OlderThan(Release { project, version, .. }) => {
                Description::new(project, format!("the {project} library that is linked seems older than its header"))
                    .remedy(Remedy::new(format!(
                        "take the header and the library of {project} from one prefix, of release {version} or later"
                    )))
            }
            Mismatch::Copies { who, header, libraries, better, ref evidence } => {
                let used = &libraries[0].path;
                let from = header.map_or_else(
                    || "the header that the code was compiled with".to_owned(),
                    |header| header.path.to_string(),
                );
                let mut description =
                    Description::new(used, format!("{used} is from another installation than {from}"))
                        .stating(evidence.clone());
                if let Some(better) = better {
                    description = prefer_library(case, who, description, libraries, better);
                }
                if let Some(header) =
                    header.filter(|_| better.is_none_or(|better| better.directory.origin == Origin::NotSearched))
                {
                    description = take_out(case, who, description, &[header]);
                }
                description.remedy(Remedy::new("take the header and the library from one prefix"))
            }
        };
        description.avoid("telling the linker to ignore unresolved symbols only moves the failure to run time")
    }
}

fn at_run_time(case: &Case) -> Description {
    let field = |name| case.symptoms(kind::HEADER_LIBRARY_VERSIONS).find_map(|symptom| symptom.field(name));
    let project = field(field::PROJECT).unwrap_or("the library");
    let headline = match (field(field::HEADER), field(field::LIBRARY)) {
        (Some(header), Some(library)) => {
            format!("the program was compiled with the headers of {project} {header}, and runs with {library}")
        }
        _ => format!("the headers of {project} and its library come from different installations"),
    };
    let is_it = |file: &&Text| field(field::FILE).is_some_and(|stem| file.name().starts_with(stem));
    let loaded = case.processes().iter().find_map(|process| Some((process.who(), process.code().find(is_it)?)));
    Description::new(loaded.map_or_else(|| project.to_owned(), |(_, file)| file.to_string()), headline)
        .stating(loaded.map(|(who, file)| Statement::new(format!("it loaded {}", owned(case, who, file)), "trace")))
        .remedy(Remedy::new(
            "rebuild it with the headers of the library that it runs with, or put its own library first",
        ))
        .avoid("switching the version check off lets the mismatch corrupt data")
}
