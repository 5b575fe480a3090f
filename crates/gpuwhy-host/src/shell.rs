//! Modules, commands and scripts.

use gpuwhy_model::facts::ShellFacts;

use crate::Host;

pub(crate) fn answer(_: &Host, questions: ShellFacts) -> ShellFacts {
    questions
}
