//! A load as a tree. Each library stands once, under the first object that needed it.

use gpuwhy_model::facts::{Lack, Load, Problem};

use super::{BOLD, DIM, GREEN, RED, YELLOW, paint};

const MOST_PROBLEMS: usize = 10;

pub fn library_tree(load: &Load) -> String {
    let mut text = String::new();
    branch(load, 0, "", "", &mut text);
    for problem in load.problems.iter().filter(|problem| problem.lack != Lack::Library).take(MOST_PROBLEMS) {
        text += &format!("{} {}\n", paint(RED, "problem:"), paint(BOLD, &describe(load, problem)));
        for copy in &problem.better {
            text += &format!("  {}\n", paint(GREEN, &format!("{} ({}) has it", copy.path.tidy(), copy.reason)));
        }
    }
    load.caveats.iter().for_each(|caveat| text += &format!("{}\n", paint(DIM, &format!("note: {caveat}"))));
    text
}

fn branch(load: &Load, index: usize, prefix: &str, indent: &str, text: &mut String) {
    let object = &load.objects[index];
    let outcome = match &object.chosen {
        Some(chosen)
            if index == 0
                && chosen.path.path().ends_with(object.name.tidy())
                && object.name.bytes().contains(&b'/') =>
        {
            String::new()
        }
        Some(chosen) => format!(
            " => {} {}",
            paint(GREEN, &chosen.path.tidy().to_string()),
            paint(DIM, &format!("[{}]", chosen.reason))
        ),
        None => format!(" => {}", paint(RED, "not found")),
    };
    *text += &format!("{prefix}{}{outcome}\n", paint(BOLD, &object.name.to_string()));

    let children: Vec<usize> =
        (0..load.objects.len()).filter(|child| load.objects[*child].parent == Some(index)).collect();
    let mut note = |style, note: String| {
        *text += &format!("{indent}{}{}\n", if children.is_empty() { "  " } else { "│ " }, paint(style, &note))
    };
    for loser in &object.losers {
        let unfit = loser.unfit.as_ref().map(|unfit| format!(": {unfit}")).unwrap_or_default();
        note(YELLOW, format!("lost: {} [{}]{unfit}", loser.copy.path.tidy(), loser.copy.reason));
    }
    object.searched.iter().for_each(|place| note(DIM, format!("tried: {} [{}]", place.path.tidy(), place.reason)));
    for copy in &object.not_inherited {
        note(YELLOW, format!("not searched: {} [{}, which is not inherited]", copy.path.tidy(), copy.reason));
    }
    for child in &children {
        let (fork, rail) =
            if Some(child) == children.last() { ("└── ", "    ") } else { ("├── ", "│   ") };
        branch(load, *child, &format!("{indent}{fork}"), &format!("{indent}{rail}"), text);
    }
}

fn describe(load: &Load, problem: &Problem) -> String {
    let name = |index: Option<usize>| index.map(|index| load.objects[index].name.name());
    let (needer, lack) = (name(problem.needed_by).unwrap_or("the program".into()), &problem.lack);
    let when = if problem.stops_load() { "" } else { ", when it first calls it" };
    match (name(problem.object), lack) {
        (Some(library), Lack::Validity(why)) => format!("{library} cannot be loaded: {why}"),
        (Some(library), _) => format!("{library} lacks {lack}, which {needer} needs{when}"),
        (None, _) => format!("no library here defines {lack}, which {needer} needs{when}"),
    }
}
