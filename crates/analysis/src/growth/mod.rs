//! Findings for the blocks that pile up.
//!
//! The first half needs no symbols, and ends in a [`Growth`]:
//!
//! 1. `select` picks the sites that are worth a series, and pools the small ones.
//! 2. `sites` has the model decide on each such `candidate`.
//! 3. `snapshots` measures them between the moments that somebody chose, if there are such, and
//!    `older_blocks` clears those that only replace what the process had before an attach.
//!
//! The second half names them, in [`findings()`]:
//!
//! 4. `cause` merges the candidates that leak for one reason, by their `correlation`.
//! 5. A cause is no leak if it only takes the place of other blocks (`refill`), or if building it
//!    is the program's `job`. Where the timeline is too short to say, a `comparison` of the
//!    snapshots decides.

mod candidate;
mod cause;
mod comparison;
mod correlation;
mod findings;
mod job;
mod older_blocks;
mod refill;
mod select;
mod sites;
mod snapshots;
#[cfg(test)]
mod tests;

pub use findings::findings;
pub use sites::Growth;
