//! The agent did not start, started late, or missed something.

use process::blind::child_unfollowed;
use recording::BlindSpot;
use std::fmt::Display;

pub fn agent_missing(program: &str) -> BlindSpot {
    let message = format!(
        "unbury's agent did not start inside {program}, so nothing was seen. Check that the \
         program starts by itself, and that no sandbox keeps it from loading libraries."
    );
    BlindSpot::severe("agent_not_loaded", message)
}

pub fn older_blocks() -> BlindSpot {
    let message = "Blocks from before the attach are unknown, and what they point to counts as \
        held. `unbury run` sees everything.";
    BlindSpot::minor("attached_late", message)
}

pub fn started_late(program: &str) -> BlindSpot {
    let message = format!(
        "unbury's agent could start only after the libraries of {program} had. Their first blocks \
         are unknown, and what those point to counts as held."
    );
    BlindSpot::minor("attached_late", message)
}

pub fn dropped(count: u64, is_capped: bool) -> BlindSpot {
    let fix = if is_capped {
        "Raise --max-memory."
    } else {
        process::words::MORE_MEMORY
    };
    let message =
        format!("unbury's agent ran out of memory and missed {count} allocations or frees. {fix}");
    BlindSpot::severe("agent_out_of_memory", message)
}

pub fn stackless(count: u64) -> BlindSpot {
    let message = format!(
        "unbury's agent had no room for more stacks, so {count} allocations are counted without \
         theirs. --sample needs far fewer."
    );
    BlindSpot::minor("stacks_full", message)
}

pub fn out_of_descriptors() -> BlindSpot {
    child_unfollowed("its limit on open files left no room to load the agent; raise `ulimit -n`")
}

pub fn stack_check(equal: u64, different: u64) -> BlindSpot {
    let message = format!("{equal} stacks equal the system unwinder's and {different} differ.");
    BlindSpot {
        severe: different > 0 || equal == 0,
        ..BlindSpot::minor("stack_check", message)
    }
}

pub fn still_hooked(why: &impl Display) -> BlindSpot {
    BlindSpot::minor(
        "still_hooked",
        format!("unbury's hooks are still in the process: {why}. `unbury detach` tries again."),
    )
}
