//! Decides which descendants are recorded in full, so that thousands of short ones stay cheap.
//!
//! A descendant is *young* at first, and nothing of it is written. One that ends young is scanned
//! on the side and only counted, unless it leaks or there is still room in the list. A program that
//! came with the system is not even scanned, once its first few runs were.

use crate::blind;
use crate::functions::Functions;
use process::{Library, Program};
use recording::{BlindSpot, Entry, Writer};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// So many descendants are listed whatever they do.
const LISTED: usize = 64;
/// So many runs of one of the system's programs are checked.
const CHECKED_RUNS: u32 = 3;

#[derive(Default)]
pub struct Roster {
    runs: FxHashMap<PathBuf, u32>,
    functions: FxHashMap<(PathBuf, Option<SystemTime>), Arc<Functions>>,
    /// The same for libraries, by their builds.
    in_libraries: FxHashMap<process::Build, Arc<Functions>>,
    /// How many ended without being listed, and by name, how many of those were not scanned.
    unlisted: u64,
    unchecked: BTreeMap<String, u64>,
    /// What became of `--allocator` so far.
    pool: Option<Result<Option<BlindSpot>, BlindSpot>>,
}

pub fn has_room(writer: &Writer) -> bool {
    writer.recording().processes.len() <= LISTED
}

/// How long a descendant stays young.
pub fn youth(is_routine: bool, writer: &Writer) -> Duration {
    Duration::from_millis(match () {
        _ if is_routine => 10_000,
        _ if has_room(writer) => process::SETTLING_MILLISECONDS,
        _ => 1000,
    })
}

impl Roster {
    /// Counts a run of `program`, and says whether it is one of many of a system's program.
    pub fn is_routine(&mut self, program: &Program, is_fork: bool) -> bool {
        if is_fork || !program.is_systems {
            // A server's workers are what it is watched for.
            return is_fork && program.is_shell;
        }
        *self
            .runs
            .entry(program.binary.clone())
            .and_modify(|runs| *runs += 1)
            .or_default()
            >= CHECKED_RUNS
    }

    pub fn functions(&mut self, program: &Program, options: &super::Options) -> Arc<Functions> {
        let key = (
            program.binary.clone(),
            program
                .binary
                .metadata()
                .and_then(|file| file.modified())
                .ok(),
        );
        self.functions
            .entry(key)
            .or_insert_with(|| {
                Functions::find(&program.binary, options.pool.as_ref(), options.functions).into()
            })
            .clone()
    }

    /// Each library with the functions of its allocators.
    pub fn allocators(&mut self, libraries: Vec<Library>) -> Vec<(Library, Arc<Functions>)> {
        let with_functions = |library: Library| {
            let read = || Functions::of_library(&library).into();
            let functions = self
                .in_libraries
                .entry(library.build)
                .or_insert_with(read)
                .clone();
            (library, functions)
        };
        libraries.into_iter().map(with_functions).collect()
    }

    /// Counts a descendant that is not listed. `unchecked` is its name if it was not scanned either.
    pub fn pass_over(&mut self, unchecked: Option<String>) {
        self.unlisted += 1;
        unchecked
            .into_iter()
            .for_each(|name| *self.unchecked.entry(name).or_default() += 1);
    }

    /// One process that has the pool is enough.
    pub fn note_pool(&mut self, outcome: Result<Option<BlindSpot>, BlindSpot>) {
        if !matches!(self.pool, Some(Ok(_))) {
            self.pool = Some(outcome);
        }
    }

    /// Adds what is known of the session as a whole.
    pub fn conclude(&self, writer: &mut Writer) {
        if self.unlisted > 0 {
            writer.push(Entry::Unlisted(self.unlisted));
        }
        let pool = self
            .pool
            .clone()
            .and_then(|outcome| outcome.unwrap_or_else(Some));
        let unchecked = (!self.unchecked.is_empty()).then(|| blind::short_runs(&self.unchecked));
        pool.into_iter()
            .chain(unchecked)
            .for_each(|spot| writer.push(Entry::BlindSpot(spot)));
    }
}
