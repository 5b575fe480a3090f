//! Experiments, repairs, and the journal that undoes them. It is handed the function that runs and diagnoses a command.
//!
//! Internal to gpuwhy: this crate offers no public API.

mod apply;
pub mod bisect;
mod install;
mod keeper;
mod modules;
mod pairs;
pub mod proof;
pub mod repair;
mod rerun;
mod sys;

pub use apply::apply;
pub use install::{MOST_BYTES, Store};
pub use modules::shell;
pub use rerun::{Budget, Halt, Lab, Outcome, Passing, Runner, Setup, Stdin};

#[cfg(test)]
mod testing {
    use std::time::Duration;

    use crate::{Halt, Outcome, Runner, Setup};

    /// Stands in for a command.
    pub struct Pretend {
        pub command: Box<dyn FnMut(&Setup) -> Outcome>,
        pub runs: u32,
        pub most: u32,
        pub seconds_each: u32,
    }

    impl Pretend {
        pub fn new(command: impl FnMut(&Setup) -> Outcome + 'static) -> Pretend {
            Pretend { command: Box::new(command), runs: 0, most: 64, seconds_each: 0 }
        }
    }

    impl Runner for Pretend {
        fn run(&mut self, setup: &Setup) -> Result<Outcome, Halt> {
            if self.runs_left() == 0 {
                return Err(Halt::OutOfRuns);
            }
            self.runs += 1;
            Ok((self.command)(setup))
        }

        fn runs_left(&self) -> u32 {
            self.most - self.runs
        }

        fn elapsed(&self) -> Duration {
            Duration::from_secs((self.runs * self.seconds_each).into())
        }
    }
}
