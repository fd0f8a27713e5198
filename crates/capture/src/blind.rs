//! The blind spots that do not depend on the operating system, in the report's words.

use recording::BlindSpot;

pub fn agent_missing(program: &str) -> BlindSpot {
    let message = format!(
        "unbury's agent did not start inside {program}, so nothing was seen. Check that the program starts by itself, and that no sandbox keeps it from loading libraries."
    );
    BlindSpot::severe("agent_not_loaded", message)
}

pub fn children(program: &str, is_wrapper: bool) -> BlindSpot {
    let fix = if is_wrapper {
        "Run the real program under unbury, or have the script start it with `exec`."
    } else {
        "To check one of them, run it under unbury itself, in the foreground."
    };
    BlindSpot::severe(
        "children_not_followed",
        format!("{program} started other processes, which were not followed. {fix}"),
    )
}

pub fn own_allocator(program: &str, function: &str) -> BlindSpot {
    let message = format!(
        "{program} has an allocator built in (it defines {function}), and blocks from that are not seen. Link the allocator as a shared library, or build with the system's."
    );
    BlindSpot::severe("own_allocator", message)
}

pub fn own_mappings(mebibytes: u64, severe: bool) -> BlindSpot {
    let message = format!(
        "The program keeps {mebibytes} MiB in memory that it mapped itself, more than on the heap. Leaks inside its own pools are not seen; if it has a switch to use malloc instead, try that."
    );
    BlindSpot { severe, ..BlindSpot::minor("own_mappings", message) }
}

pub fn dropped(count: u64) -> BlindSpot {
    let message = format!(
        "unbury's agent ran out of memory and missed {count} allocations or frees. {}",
        crate::os::words::MORE_MEMORY
    );
    BlindSpot::severe("agent_out_of_memory", message)
}

pub fn damaged_ledger() -> BlindSpot {
    let message = "The program overwrote unbury's counters, so some figures are wrong. Look for a wild write with a memory checker.";
    BlindSpot::severe("ledger_damaged", message)
}

pub fn not_scanned(why: &str) -> BlindSpot {
    BlindSpot::severe(
        "not_scanned",
        format!("Memory was not scanned, so lost blocks cannot be told from those in use: {why}"),
    )
}

pub fn stack_check(equal: u64, different: u64) -> BlindSpot {
    let message = format!("{equal} stacks equal the system unwinder's and {different} differ.");
    BlindSpot { severe: different > 0 || equal == 0, ..BlindSpot::minor("stack_check", message) }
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
            "The program was paused for a whole scan, because {why}. --no-scan turns scans of a running program off."
        ),
    )
}

pub fn older_blocks() -> BlindSpot {
    let message = "Blocks from before the attach are unknown, and what they point to counts as held. `unbury run` sees everything.";
    BlindSpot::minor("attached_late", message)
}

pub fn replaced() -> BlindSpot {
    BlindSpot::severe(
        "exec_not_followed",
        "The process became another program, which ended the tracking. Attach to it again.",
    )
}

pub fn still_hooked(why: &str) -> BlindSpot {
    BlindSpot::minor(
        "still_hooked",
        format!("unbury's hooks are still in the process: {why}. `unbury detach` tries again."),
    )
}

pub fn out_of_memory(program: &str) -> BlindSpot {
    BlindSpot::minor(
        "out_of_memory_kill",
        format!("The kernel's out-of-memory killer struck while {program} ran, and most likely ended it."),
    )
}

pub fn outlived(child: &str, pid: u32) -> BlindSpot {
    BlindSpot::severe(
        "child_outlived",
        format!(
            "{child} was still running when the program that started it ended, and was let go. Watch it for longer with `unbury attach {pid}`."
        ),
    )
}

pub fn started_late(program: &str) -> BlindSpot {
    let message = format!(
        "unbury's agent could start only after the libraries of {program} had. Their first blocks are unknown, and what those point to counts as held."
    );
    BlindSpot::minor("attached_late", message)
}
