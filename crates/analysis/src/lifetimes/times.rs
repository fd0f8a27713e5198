//! The times of processes, in nanoseconds from the start of their recording.

use recording::{Process, Recording};

/// When tracking of `process` began.
pub fn start(recording: &Recording, process: &Process) -> u64 {
    let beginnings = recording
        .processes
        .iter()
        .map(|process| process.identity.began);
    // Some sources have no date.
    let first = beginnings.filter(|began| *began != 0).min();
    process.identity.began.saturating_sub(first.unwrap_or(0))
}

/// When the last tick or sample of `process` was.
fn end(recording: &Recording, process: &Process) -> u64 {
    start(recording, process).saturating_add(process.duration())
}

/// The first moment at which a process that has ended holds nothing.
pub fn gone(recording: &Recording, process: &Process) -> Option<u64> {
    process
        .has_ended()
        .then(|| end(recording, process).saturating_add(1))
}

/// From the recording's start to its last tick or sample.
pub fn duration(recording: &Recording) -> u64 {
    let ends = recording
        .processes
        .iter()
        .map(|process| end(recording, process));
    ends.max().unwrap_or(0)
}
