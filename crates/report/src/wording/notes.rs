//! What unbury could not see, and what the user can do about it.

use crate::units::{blocks, count, duration, number, seconds, size};
use analysis::{Note, Sampling};
use recording::{Process, Recording};

/// A blind spot's cause and its fix.
pub fn note(recording: &Recording, note: &Note) -> String {
    let process = |index: usize| &recording.processes[index];
    match *note {
        Note::Recorded(ref spot) => spot.message.clone(),
        Note::Incomplete(index) => format!(
            "The recording stops before {} ends, so its last losses are not known. It may still \
             be running, or unbury was killed.",
            process(index).name()
        ),
        Note::NoAllocations(index) => no_allocations(process(index)),
        Note::UnknownBlocks(index, unknown) => format!(
            "{} freed {} that it got through functions that unbury does not hook. Leaks of such \
             blocks are not seen, and blocks that only they hold look lost. Name those functions \
             with --allocator.",
            process(index).name(),
            count(unknown, "block")
        ),
        Note::WeakPointers(index) => format!(
            "In {}, {} count as possibly lost. Only values that are no plain pointers lead to \
             them, such as offsets, and far more of those than chance would give.",
            process(index).name(),
            blocks(process(index).weakly_held)
        ),
        Note::Sampled(index, sampling) => sampled(process(index), sampling),
        Note::UnexplainedGrowth(index, bytes) => unexplained(process(index), bytes),
        Note::UnfreedBlocks(index) => format!(
            "{} kept blocks that may or may not be lost, and a trace cannot tell. `unbury run` \
             can.",
            process(index).name()
        ),
        Note::LostEarlier(amount) => format!(
            "The last scan also proves {} lost, from before the first snapshot. `unbury report` \
             on the last snapshot names them.",
            blocks(amount)
        ),
        Note::TooFewSamples(least) => format!(
            "The samples show no trend yet. That takes at least {least} of them, so watch for \
             longer or sample more often."
        ),
        Note::NoPrivateBytes => String::from(
            "There are no private bytes among the counters, and the others can miss a leak: the \
             working set leaves out what is paged out. Log Private Bytes too, or use \
             `unbury watch`.",
        ),
        Note::CountersOnly => String::from(
            "Counters show which process grows. They cannot show which code, whether the memory \
             is lost, or a leak too small to move them.",
        ),
        Note::SuspectsNotListed { count, bytes } => not_listed(count, bytes),
    }
}

fn no_allocations(process: &Process) -> String {
    let name = process.name();
    let was_sampled = !process.intervals.is_empty();
    if was_sampled {
        format!(
            "No allocation of {name} was sampled. It allocates so little that it can be watched \
             without --sample."
        )
    } else {
        format!(
            "No allocation was seen in {name}. Watch it while it does its work, or if it has an \
             allocator of its own, build it with the system's."
        )
    }
}

fn sampled(process: &Process, sampling: Sampling) -> String {
    let next = if sampling.became_exact {
        "Later allocations were all tracked."
    } else if process.has_ended() {
        "Run it for longer, or without --sample."
    } else {
        "Watch for longer, or track everything with `unbury sample PID exact`."
    };
    let interval = size(sampling.interval);
    let span = duration(seconds(process.heap.timeline.duration()));
    let bytes = size(sampling.smallest_leak);
    let tiny = number(sampling.smallest_count());
    format!(
        "About one allocation in every {interval} was sampled, so sizes are estimates. A leak may \
         be missed if in these {span} it came to less than {bytes}, or {tiny} tiny blocks. {next}"
    )
}

fn unexplained(process: &Process, bytes: u64) -> String {
    let next = if process.identity.attached {
        "It may be filling memory that it had before the attach. Watch it for longer, or start it \
         with `unbury run`."
    } else {
        "It may be filling a global array, or get memory through raw system calls. Watch it for \
         longer, or if it has an allocator of its own, name that with --allocator."
    };
    format!(
        "The private bytes of {} grew by {} and have not levelled off, and neither its heap nor \
         its mappings explain that. {next}",
        process.name(),
        size(bytes)
    )
}

fn not_listed(suspects: usize, bytes: u64) -> String {
    let are = match (bytes, suspects) {
        (0, 1) => "is".into(),
        (0, _) => "are".into(),
        (_, 1) => format!("of {} is", size(bytes)),
        _ => format!("of {} in all are", size(bytes)),
    };
    format!(
        "{} {are} not listed.",
        count(suspects as u64, "smaller suspect")
    )
}
