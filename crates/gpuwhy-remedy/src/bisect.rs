//! Finds the fewest differences from a working setup that make a command fail.

mod gap;

pub use gap::Gap;
use gpuwhy_model::{Experiment, Level, Report};

use crate::pairs::{FEWEST_PAIRS, Pairs};
use crate::rerun::{Halt, Runner, Setup};

pub enum Finding {
    PassesAsItIs,
    /// It fails with all of the good setup too.
    Elsewhere,
    Culprits {
        /// Indices into the gap's differences. Those of one group fail only together; each group fails by itself.
        groups: Vec<Vec<usize>>,
        experiment: Experiment,
    },
}

/// With the rules' report on the failure as it is.
pub fn bisect(runner: &mut dyn Runner, gap: &Gap, level: Level) -> Result<(Finding, Option<Report>), Halt> {
    let first = runner.run(&Setup { level, diagnose: true, ..Setup::default() })?;
    if first.passed {
        return Ok((Finding::PassesAsItIs, None));
    }
    let mut fails_with = |bad: &[usize]| {
        let setup = Setup { changes: gap.leaving(bad), level, ..Setup::default() };
        let leaves_a_module = bad.iter().any(|index| gap.differences[*index].kind == "module");
        match runner.run(&setup) {
            // Another module cannot be loaded without that one.
            Err(Halt::Cannot(_)) if leaves_a_module => Ok(true),
            outcome => outcome.map(|outcome| !outcome.passed),
        }
    };
    if gap.differences.is_empty() || fails_with(&[])? {
        return Ok((Finding::Elsewhere, first.report));
    }

    let (mut suspects, mut groups) = (Vec::from_iter(0..gap.differences.len()), Vec::new());
    loop {
        let group = smallest_failing(&suspects, &mut fails_with)?;
        suspects.retain(|suspect| !group.contains(suspect));
        groups.push(group);
        if suspects.is_empty() || !fails_with(&suspects)? {
            break;
        }
    }
    let cure = gap.leaving(&suspects);
    let experiment =
        Pairs { kept: &[], tried: &cure, level, begun: !suspects.is_empty(), most: FEWEST_PAIRS }.run(runner);
    Ok((Finding::Culprits { groups, experiment }, first.report))
}

/// All of `suspects` fail, and none pass. The shortest failing prefix ends in a culprit; if the culprits so far do not
/// fail alone, the next lies before it. That costs a binary search for each, and favours the front of the list.
fn smallest_failing(
    mut suspects: &[usize],
    fails_with: &mut impl FnMut(&[usize]) -> Result<bool, Halt>,
) -> Result<Vec<usize>, Halt> {
    let mut culprits = Vec::new();
    loop {
        let (mut passing, mut failing) = (0, suspects.len());
        while failing - passing > 1 {
            let middle = (passing + failing) / 2;
            *if fails_with(&[&suspects[..middle], &culprits].concat())? { &mut failing } else { &mut passing } = middle;
        }
        culprits.insert(0, suspects[passing]);
        suspects = &suspects[..passing];
        if suspects.is_empty() || fails_with(&culprits)? {
            return Ok(culprits);
        }
    }
}

#[cfg(test)]
mod tests {
    use gpuwhy_model::{Change, Context, Environment, Showing, Text};

    use super::*;
    use crate::Outcome;
    use crate::testing::Pretend;

    /// The groups that are found among 45 variables, and the runs that it takes.
    fn search(fails: impl Fn(&dyn Fn(usize) -> bool) -> bool + 'static) -> (Vec<Vec<usize>>, u32) {
        let name = |index| format!("V{index:02}");
        let environment = Environment((0..45).map(|index| (Text::new(name(index)), "x".into())).collect());
        let gap = Gap::between(&Context::default(), &Context { environment, ..Context::default() }, &[]);
        let mut runner = Pretend::new(move |setup| Outcome {
            passed: !fails(&|index| !setup.changes.contains(&Change::unset(&name(index)))),
            ..Outcome::default()
        });
        match bisect(&mut runner, &gap, Level::Plain).unwrap().0 {
            Finding::Culprits { groups, experiment, .. } if experiment.outcome == Showing::Proven => {
                (groups, runner.runs)
            }
            _ => (Vec::new(), runner.runs),
        }
    }

    #[test]
    fn any_one_culprit_among_45_takes_at_most_16_runs() {
        for culprit in 0..45 {
            let (groups, runs) = search(move |is_bad| is_bad(culprit));
            assert!(groups == [[culprit]] && runs <= 16, "{culprit}: {groups:?} in {runs}");
        }
    }

    #[test]
    fn tells_a_pair_from_two_separate_culprits_and_from_none() {
        assert_eq!(search(|is_bad| is_bad(3) && is_bad(40)).0, [[3, 40]]);
        assert_eq!(search(|is_bad| is_bad(3) || is_bad(40)).0, [[3], [40]]);
        assert_eq!(search(|_| true), (Vec::new(), 2));
    }
}
