//! From a recording to typed findings, with no input, output or sentences.
//!
//! Two things make a finding. A scan proves that blocks are lost. Or a statistical model shows that
//! something piles up, be it the blocks of a call site or one of the system's counters. Where the
//! evidence falls short, the result is a suspect with a [`Caveat`].
//!
//! The modules are the steps of a pipeline, and each uses only those above it:
//!
//! | module | job |
//! |---|---|
//! | `stacks` | turns frames into [`Place`]s, and picks the one to blame |
//! | `holders` | says what keeps blocks alive, from a scan |
//! | `finding` | the [`Finding`] and its [`Evidence`] |
//! | `model` | decides whether a series of numbers is a leak, and knows nothing else |
//! | `series` | turns a profile's ticks into such series |
//! | `counters` | the same for the system's counters |
//! | `summary` | the figures of a whole process |
//! | `scope` | one profile of one process, which is what a judge looks at |
//! | `growth` | finds the sites that pile up, and merges those with one cause |
//! | `judge` | all findings of one process: lost, growing, unfreed, minor |
//! | [`lifetimes`] | counts the blocks that were live in a range of time |
//! | `verdict` | [`analyse`] and [`diff`]: one [`Analysis`] of all processes |
//! | [`suppressions`] | reads, matches and writes valgrind's and LeakSanitizer's |
//! | [`gate`] | moves the findings that the user has accepted aside |
//! | [`records`] | valgrind's loss records, in place of a verdict |
//!
//! Symbols are expensive, so nothing is resolved in advance. [`analyse`] works with the names that
//! the recording has and lists the frames that it looked at. Resolve those and call it again, until
//! there is nothing new. The same recording then always gives the same analysis.

#![forbid(unsafe_code)]

mod counters;
mod finding;
pub mod gate;
mod growth;
mod holders;
mod judge;
pub mod lifetimes;
mod model;
pub mod records;
mod scope;
mod series;
#[cfg(test)]
mod simulator;
mod stacks;
mod summary;
pub mod suppressions;
#[cfg(test)]
mod testing;
mod verdict;

pub use counters::{Reading, Trend};
pub use finding::{Caveat, Evidence, Finding, Heap, Interval, Kind, Minor};
pub use holders::{Identity, Layout, Root, Step};
pub use judge::{Note, shows_growth};
pub use stacks::{Place, Trace, places, places_of, source_mark};
pub use summary::{Fragmentation, Sampling, Summary, Unexamined};
pub use verdict::{Analysis, Verdict, analyse, diff};
