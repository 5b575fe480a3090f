//! Python and native stacks from a process's memory. It judges nothing, and stops no thread itself.
//!
//! `space` is one process's memory and the code in it, and `object` one file of code with its unwind tables, symbols
//! and lines. `unwind` walks a thread's native frames, `python` gets the interpreter's from py-spy, and `source` adds
//! the text of each line. `sampler` joins these for each thread, and compares one sample with the next.
//!
//! py-spy maps the files that it reads, and a file that is cut short meanwhile kills it. So [`Sampler`] and
//! [`crash_frames`] belong in a process that can be lost.
//!
//! Internal to gpuwhy: this crate offers no public API.
#![forbid(unsafe_code)]

mod caller;
mod object;
mod python;
mod sampler;
mod source;
mod space;
mod thread;
mod unwind;

pub use caller::{caller, is_runtime};
pub use sampler::{Sampler, crash_frames};
pub use space::{Files, Space};
