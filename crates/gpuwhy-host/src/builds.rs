//! What a build wrote, and where its tools and dependencies lie.

use gpuwhy_model::facts::BuildFacts;

use crate::Host;

pub(crate) fn answer(_: &Host, questions: BuildFacts) -> BuildFacts {
    questions
}
