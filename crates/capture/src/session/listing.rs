//! Decides which descendants are recorded in full, so that thousands of short ones stay cheap.
//!
//! A process that is in the recording is *listed*. A descendant is *young* at first, and nothing of
//! it is written. One that ends young is scanned on the side and only counted, unless it leaks or
//! there is still room in the list. A program that came with the system is *routine* once its first
//! few runs were checked, and is then not even scanned.

use crate::blind;
use crate::functions::PoolStatus;
use process::Program;
use recording::{Entry, Writer};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

/// So many descendants are listed whatever they do.
const LISTED: usize = 64;
/// So many runs of one of the system's programs are checked.
const CHECKED_RUNS: u32 = 3;
/// While the list has room, a descendant is young only until it is the program that it stays.
const YOUTH_WITH_ROOM: Duration = Duration::from_millis(process::SETTLING_MILLISECONDS);
/// After that it must run for so long to be listed, and a routine one for far longer.
const YOUTH_WITHOUT_ROOM: Duration = Duration::from_secs(1);
const ROUTINE_YOUTH: Duration = Duration::from_secs(10);

/// What is counted of a session's processes, listed or not.
#[derive(Default)]
pub struct Listing {
    /// How often each of the system's programs has run.
    runs: FxHashMap<PathBuf, u32>,
    /// How many ended without being listed, and by name, how many of those were not scanned.
    unlisted: u64,
    unchecked: BTreeMap<String, u64>,
    /// What became of `--allocator` so far.
    pool: Option<PoolStatus>,
}

/// Whether the next descendant is listed whatever it does.
pub fn has_room(writer: &Writer) -> bool {
    writer.recording().processes.len() <= LISTED
}

/// How long a descendant stays young.
pub fn youth(is_routine: bool, writer: &Writer) -> Duration {
    if is_routine {
        ROUTINE_YOUTH
    } else if has_room(writer) {
        YOUTH_WITH_ROOM
    } else {
        YOUTH_WITHOUT_ROOM
    }
}

impl Listing {
    /// Counts a run of `program`, and says whether it is one of many of a system's program.
    pub fn is_routine(&mut self, program: &Program, is_fork: bool) -> bool {
        if is_fork {
            // A server's workers are what it is watched for.
            return program.is_shell;
        }
        if !program.is_systems {
            return false;
        }
        let runs = self.runs.entry(program.binary.clone()).or_default();
        *runs += 1;
        *runs > CHECKED_RUNS
    }

    /// Counts a descendant that is not listed. `unchecked` is its name if it was not scanned
    /// either.
    pub fn pass_over(&mut self, unchecked: Option<String>) {
        self.unlisted += 1;
        if let Some(name) = unchecked {
            *self.unchecked.entry(name).or_default() += 1;
        }
    }

    /// One process that has the pool is enough.
    pub fn note_pool(&mut self, status: PoolStatus) {
        if !self.pool.as_ref().is_some_and(PoolStatus::is_hooked) {
            self.pool = Some(status);
        }
    }

    /// Adds what is known of the session as a whole.
    pub fn conclude(&self, writer: &mut Writer) {
        if self.unlisted > 0 {
            writer.push(Entry::Unlisted(self.unlisted));
        }
        if let Some(spot) = self.pool.as_ref().and_then(PoolStatus::blind_spot) {
            writer.push(Entry::BlindSpot(spot));
        }
        if !self.unchecked.is_empty() {
            writer.push(Entry::BlindSpot(blind::short_runs(&self.unchecked)));
        }
    }
}
