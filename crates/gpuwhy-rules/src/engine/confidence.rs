//! The one table from which every cause gets its confidence.
//!
//! Where the event is the ending or led to it:
//!
//! | The machine | nearly always | usual, sometimes | rare |
//! |---|---|---|---|
//! | observed it | observed | likely | possible |
//! | confirms it | likely | likely | possible |
//! | is silent | likely | possible | possible |
//! | suggests it | possible | possible | possible |
//!
//! Where the attribution is unclear, every cell is `possible`. Anything else, and anything that the machine refutes, is
//! not the cause. Only an experiment gives `proven`; one that has no effect takes its cause off the list (the remedy
//! crate's `proof`).

use gpuwhy_model::{Attribution, Confidence};

use super::hypothesis::{Answer, Likelihood};

/// `None` where it cannot be the cause.
pub fn confidence(likelihood: Likelihood, answer: Answer, attribution: Attribution) -> Option<Confidence> {
    match (attribution, answer, likelihood) {
        (Attribution::Degraded | Attribution::Echo | Attribution::Survived | Attribution::Unrelated, ..) => None,
        (_, Answer::Refutes, _) => None,
        (Attribution::Unclear, ..) | (_, Answer::Suggests, _) | (.., Likelihood::Rare) => Some(Confidence::Possible),
        (_, Answer::Observed, Likelihood::NearlyAlways) => Some(Confidence::Observed),
        (_, Answer::Observed | Answer::Confirms, _) => Some(Confidence::Likely),
        (_, Answer::Silent, Likelihood::NearlyAlways) => Some(Confidence::Likely),
        (_, Answer::Silent, _) => Some(Confidence::Possible),
    }
}

/// How sure it is that the fault is there at all, which is what a hazard's confidence says.
pub fn of_hazard(likelihood: Likelihood, answer: Answer) -> Option<Confidence> {
    confidence(likelihood, answer, Attribution::Ending)
}
