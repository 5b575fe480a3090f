//! Where a job's ranks are, and what follows from that.
//!
//! `call` tells from one stack whether it is in communication, and in which call. `position` puts a rank's samples
//! together: it waits, it passes through calls, or it is elsewhere. `classes` merges ranks that are alike, and words
//! where they are. `hang` says how the ranks stand to each other, once for all the causes. `counts` does the same
//! without stacks, from how many collectives each rank has launched.

pub mod call;
pub mod classes;
pub mod counts;
pub mod hang;
pub mod position;

/// Whatever a damaged file says.
pub const MOST_RANKS: u32 = 1 << 20;
