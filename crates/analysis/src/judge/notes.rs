//! What unbury could not see, as data. The report has the words.

use crate::scope::Scope;
use crate::summary::Sampling;
use recording::{Amount, BlindSpot, Process};

/// Frees of unseen blocks are worth a note from this many on, if they are one in this many of all
/// frees.
const NOTABLE_UNKNOWN_FREES: u64 = 100;
const NOTABLE_UNKNOWN_SHARE: u64 = 100;

/// A blind spot. A `usize` is the index of a process in the recording.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    /// One that the recorder, an importer or the search for symbols noted.
    Recorded(BlindSpot),
    /// The recording stops before the process ends.
    Incomplete(usize),
    /// No allocation was seen or sampled.
    NoAllocations(usize),
    /// It freed this many blocks that it got through functions that are not hooked.
    UnknownBlocks(usize, u64),
    /// Only pointers in unusual forms hold some of its blocks.
    WeakPointers(usize),
    /// It was sampled.
    Sampled(usize, Sampling),
    /// Its private bytes grew by this much, and nothing that is tracked explains it.
    UnexplainedGrowth(usize, u64),
    /// Its trace left blocks that only a scan could clear.
    UnfreedBlocks(usize),
    /// This much was lost before the first of the snapshots that are compared.
    LostEarlier(Amount),
    /// No counter has this many samples, which a trend takes.
    TooFewSamples(usize),
    /// The counters lack private bytes.
    NoPrivateBytes,
    /// Counters are all that is known.
    CountersOnly,
    /// Some suspects are not listed.
    SuspectsNotListed {
        /// How many.
        count: usize,
        /// Their bytes.
        bytes: u64,
    },
}

impl Note {
    /// A stable name for scripts.
    pub fn code(&self) -> &str {
        match self {
            Note::Recorded(spot) => &spot.code,
            Note::Incomplete(_) => "recording_incomplete",
            Note::NoAllocations(_) => "no_allocations",
            Note::UnknownBlocks(..) => "unknown_blocks",
            Note::WeakPointers(_) => "weak_pointers",
            Note::Sampled(..) => "sampled",
            Note::UnexplainedGrowth(..) => "unexplained_growth",
            Note::UnfreedBlocks(_) => "unfreed_blocks",
            Note::LostEarlier(_) => "lost_earlier",
            Note::TooFewSamples(_) => "too_few_samples",
            Note::NoPrivateBytes => "no_private_bytes",
            Note::CountersOnly => "counters_only",
            Note::SuspectsNotListed { .. } => "suspects_not_listed",
        }
    }

    /// Whether it is too large for "no leaks" to mean anything.
    pub fn is_severe(&self) -> bool {
        match self {
            Note::Recorded(spot) => spot.severe,
            Note::Incomplete(_)
            | Note::NoAllocations(_)
            | Note::UnknownBlocks(..)
            | Note::UnexplainedGrowth(..)
            | Note::UnfreedBlocks(_)
            | Note::TooFewSamples(_)
            | Note::NoPrivateBytes => true,
            Note::WeakPointers(_)
            | Note::Sampled(..)
            | Note::LostEarlier(_)
            | Note::CountersOnly
            | Note::SuspectsNotListed { .. } => false,
        }
    }
}

/// Adds to the one note of what all processes lost before the first snapshot.
pub(super) fn add_older_losses(amount: Amount, notes: &mut Vec<Note>) {
    if amount.is_zero() {
        return;
    }
    for note in notes.iter_mut() {
        if let Note::LostEarlier(sum) = note {
            *sum += amount;
            return;
        }
    }
    notes.push(Note::LostEarlier(amount));
}

/// Whether the process is the one that the user named, and neither it nor a child allocated.
fn saw_nothing(heap: &Scope) -> bool {
    let is_a_busy_child = |other: &Process| other.parent.is_some() && !other.heap.sites.is_empty();
    heap.summary.totals.allocated.blocks == 0
        && heap.process.parent.is_none()
        && !heap.recording().processes.iter().any(is_a_busy_child)
}

/// Adds the blind spots that show in the figures of a process that the agent watched.
pub(super) fn add(heap: &Scope, notes: &mut Vec<Note>) {
    let index = heap.summary.process;
    let process = heap.process;
    // Another severe blind spot is the likely cause of these two.
    if !notes.iter().any(Note::is_severe) {
        if process.end.is_none() {
            notes.push(Note::Incomplete(index));
        } else if saw_nothing(heap) {
            notes.push(Note::NoAllocations(index));
        }
    }
    let ticks = heap.profile.timeline.ticks();
    let unknown: Amount = ticks.iter().map(|tick| tick.unknown_frees).sum();
    let frees = heap.summary.totals.freed.blocks;
    let notable = NOTABLE_UNKNOWN_FREES.max(frees / NOTABLE_UNKNOWN_SHARE);
    if !process.has_older_blocks() && unknown.blocks >= notable {
        notes.push(Note::UnknownBlocks(index, unknown.blocks));
    }
    if !process.weakly_held.is_zero() {
        notes.push(Note::WeakPointers(index));
    }
}
