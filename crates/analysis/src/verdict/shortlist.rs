//! Keeps the list of suspects short enough to read, and counts the rest.

use crate::finding::Finding;
use crate::judge::Note;
use recording::{Recording, Source};
use rustc_hash::FxHashMap;

/// So many suspects are listed for each process and resource. Among hundreds of processes some
/// always drift, so all counters share one list.
const MOST: usize = 5;
/// Another tool's files prove less, so more of what they show is only a suspect.
const MOST_IMPORTED: usize = 8;

/// Takes the smaller of the ranked `suspects` out, and returns them.
pub fn cut(recording: &Recording, suspects: &mut Vec<Finding>) -> Vec<Finding> {
    let mut seen = FxHashMap::default();
    let is_beyond = |suspect: &mut Finding| {
        let process = suspect.counter.is_none().then_some(suspect.process);
        let list = (suspect.resource, process);
        let seen: &mut usize = seen.entry(list).or_default();
        *seen += 1;
        match recording.processes[suspect.process].source {
            Source::Agent | Source::Counters => *seen > MOST,
            _ => *seen > MOST_IMPORTED,
        }
    };
    suspects.extract_if(.., is_beyond).collect()
}

/// The note that counts suspects which are not listed.
pub fn note(left_out: &[Finding]) -> Option<Note> {
    let bytes = left_out
        .iter()
        .filter_map(Finding::bytes)
        .fold(0, u64::saturating_add);
    (!left_out.is_empty()).then_some(Note::SuspectsNotListed {
        count: left_out.len(),
        bytes,
    })
}
