//! A scan that did not happen, or that paused the program.

use recording::BlindSpot;

/// Why a process was not scanned.
pub const SANDBOXED: &str = "tracking stopped when the program installed a seccomp filter that \
    would kill it for the agent's system calls. Turn its sandbox off to check it.";

pub fn not_scanned(why: &str) -> BlindSpot {
    BlindSpot::severe(
        "not_scanned",
        format!("Memory was not scanned, so lost blocks cannot be told from those in use: {why}"),
    )
}

pub fn scan_outdated(why: &str) -> BlindSpot {
    BlindSpot::severe(
        "not_scanned",
        format!("Memory was last scanned before the end, so later losses are not known: {why}"),
    )
}

pub fn scanned_in_place(why: &str) -> BlindSpot {
    BlindSpot::minor(
        "scanned_in_place",
        format!(
            "The program was paused for a whole scan, because {why}. --no-scan turns scans of a \
             running program off."
        ),
    )
}

pub fn out_of_memory(program: &str) -> BlindSpot {
    BlindSpot::minor(
        "out_of_memory_kill",
        format!(
            "The kernel's out-of-memory killer struck while {program} ran, and most likely ended \
             it."
        ),
    )
}
