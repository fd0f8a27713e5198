//! The blind spots that no recorder notes.

use crate::{Summary, units};
use recording::{BlindSpot, Recording};

/// Frees of unseen blocks are worth a note from this many on, if they are this share of all frees.
const NOTABLE_UNKNOWN_FREES: u64 = 100;
const NOTABLE_UNKNOWN_SHARE: u64 = 100;

/// Adds the blind spots that show in the figures themselves.
pub fn note(recording: &Recording, summary: &Summary, spots: &mut Vec<BlindSpot>) {
    let process = &recording.processes[summary.process];
    let (name, explained) = (process.name(), spots.iter().any(|spot| spot.severe));
    let has_children =
        || recording.processes.iter().any(|child| child.parent.is_some() && !child.sites.is_empty());
    if process.end.is_none() && !explained {
        let message = format!(
            "The recording stops before {name} ends, so its last losses are not known. It may still be running, or unbury was killed."
        );
        spots.push(BlindSpot::severe("recording_incomplete", message));
    } else if summary.totals.allocated.blocks == 0
        && process.parent.is_none()
        && !explained
        && !has_children()
    {
        let message = match summary.sampling {
            Some(_) => format!(
                "No allocation of {name} was sampled. It allocates so little that it can be watched without --sample."
            ),
            None => format!(
                "No allocation was seen in {name}. Watch it while it does its work, or if it has an allocator of its own, build it with the system's."
            ),
        };
        spots.push(BlindSpot::severe("no_allocations", message));
    }
    let unknown =
        process.timeline.ticks().iter().fold(0u64, |sum, tick| sum.saturating_add(tick.unknown_frees.blocks));
    if !(process.identity.attached || process.role.is_fork)
        && unknown >= NOTABLE_UNKNOWN_FREES.max(summary.totals.freed.blocks / NOTABLE_UNKNOWN_SHARE)
    {
        let message = format!(
            "{name} freed {} that it got through functions that unbury does not hook. Leaks of such blocks are not seen, and blocks that only they hold look lost. Name those functions with --allocator.",
            units::count(unknown, "block")
        );
        spots.push(BlindSpot::severe("unknown_blocks", message));
    }
    if !process.weakly_held.is_zero() {
        let message = format!(
            "In {name}, {} in {} count as possibly lost. Only values that are no plain pointers lead to them, such as offsets, and far more of those than chance would give.",
            units::size(process.weakly_held.bytes),
            units::count(process.weakly_held.blocks, "block")
        );
        spots.push(BlindSpot::minor("weak_pointers", message));
    }
}
