//! What unbury could not see, and what the user can do about it.

use crate::units::{count, duration, number, size};
use analysis::{Note, Sampling};
use recording::{Process, Recording};

fn sampled(process: &Process, sampling: Sampling) -> String {
    let next = match (sampling.became_exact, process.has_ended()) {
        (true, _) => "Later allocations were all tracked.",
        (false, true) => "Run it for longer, or without --sample.",
        (false, false) => "Watch for longer, or track everything with `unbury sample PID exact`.",
    };
    format!(
        "About one allocation in every {} was sampled, so sizes are estimates. A leak may be missed if in these {} it came to less than {}, or {} tiny blocks. {next}",
        size(sampling.interval),
        duration(process.timeline.duration() as f64 / 1e9),
        size(sampling.smallest_leak),
        number(sampling.smallest_count())
    )
}

fn unexplained(process: &Process, bytes: u64) -> String {
    let next = if process.identity.attached {
        "It may be filling memory that it had before the attach. Watch it for longer, or start it with `unbury run`."
    } else {
        "It may be filling a global array, or get memory through raw system calls. Watch it for longer, or if it has an allocator of its own, name that with --allocator."
    };
    format!(
        "The private bytes of {} grew by {} and have not levelled off, and neither its heap nor its mappings explain that. {next}",
        process.name(),
        size(bytes)
    )
}

fn not_listed(suspects: usize, bytes: u64) -> String {
    let verb = match (bytes, suspects) {
        (0, 1) => "is".into(),
        (0, _) => "are".into(),
        (_, 1) => format!("of {} is", size(bytes)),
        _ => format!("of {} in all are", size(bytes)),
    };
    format!(
        "{} {verb} not listed.",
        count(suspects as u64, "smaller suspect")
    )
}

/// A blind spot's cause and its fix.
pub fn note(recording: &Recording, note: &Note) -> String {
    let process = |index: usize| &recording.processes[index];
    match *note {
        Note::Recorded(ref spot) => spot.message.clone(),
        Note::Incomplete(index) => format!(
            "The recording stops before {} ends, so its last losses are not known. It may still be running, or unbury was killed.",
            process(index).name()
        ),
        Note::NoAllocations(index) if process(index).intervals.is_empty() => format!(
            "No allocation was seen in {}. Watch it while it does its work, or if it has an allocator of its own, build it with the system's.",
            process(index).name()
        ),
        Note::NoAllocations(index) => format!(
            "No allocation of {} was sampled. It allocates so little that it can be watched without --sample.",
            process(index).name()
        ),
        Note::UnknownBlocks(index, blocks) => format!(
            "{} freed {} that it got through functions that unbury does not hook. Leaks of such blocks are not seen, and blocks that only they hold look lost. Name those functions with --allocator.",
            process(index).name(),
            count(blocks, "block")
        ),
        Note::WeakPointers(index) => format!(
            "In {}, {} in {} count as possibly lost. Only values that are no plain pointers lead to them, such as offsets, and far more of those than chance would give.",
            process(index).name(),
            size(process(index).weakly_held.bytes),
            count(process(index).weakly_held.blocks, "block")
        ),
        Note::Sampled(index, sampling) => sampled(process(index), sampling),
        Note::UnexplainedGrowth(index, bytes) => unexplained(process(index), bytes),
        Note::UnfreedBlocks(index) => format!(
            "{} kept blocks that may or may not be lost, and a trace cannot tell. `unbury run` can.",
            process(index).name()
        ),
        Note::LostEarlier(amount) => format!(
            "The last scan also proves {} in {} lost, from before the first snapshot. `unbury report` on the last snapshot names them.",
            size(amount.bytes),
            count(amount.blocks, "block")
        ),
        Note::TooFewSamples(least) => format!(
            "The samples show no trend yet. That takes at least {least} of them, so watch for longer or sample more often."
        ),
        Note::NoPrivateBytes => "There are no private bytes among the counters, and the others can miss a leak: the working set leaves out what is paged out. Log Private Bytes too, or use `unbury watch`.".into(),
        Note::CountersOnly => "Counters show which process grows. They cannot show which code, whether the memory is lost, or a leak too small to move them.".into(),
        Note::SuspectsNotListed { count, bytes } => not_listed(count, bytes),
    }
}
