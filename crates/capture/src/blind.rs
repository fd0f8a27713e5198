//! The blind spots that do not depend on the operating system, in the report's words.

pub use process::blind::{child_unfollowed, damaged_ledger, replaced, shed};

use recording::BlindSpot;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Why a process was not scanned.
pub const SANDBOXED: &str = "tracking stopped when the program installed a seccomp filter that would kill it for the agent's system calls. Turn its sandbox off to check it.";

pub fn agent_missing(program: &str) -> BlindSpot {
    let message = format!(
        "unbury's agent did not start inside {program}, so nothing was seen. Check that the program starts by itself, and that no sandbox keeps it from loading libraries."
    );
    BlindSpot::severe("agent_not_loaded", message)
}

pub fn children(program: &str, is_wrapper: bool, was_wanted: bool) -> BlindSpot {
    let fix = match was_wanted {
        true => {
            "They were made without `fork` or `posix_spawn`, or before unbury was recording. Attach to them by their ids."
        }
        false => "Leave out --no-follow to check them too.",
    };
    let message = format!("{program} started other processes, which were not followed. {fix}");
    BlindSpot {
        severe: was_wanted || is_wrapper,
        ..BlindSpot::minor("children_not_followed", message)
    }
}

pub fn short_runs(counts: &BTreeMap<String, u64>) -> BlindSpot {
    const NAMED: usize = 4;
    let mut names: Vec<_> = counts.iter().collect();
    names.sort_by_key(|(_, count)| Reverse(**count));
    let names = names
        .iter()
        .take(NAMED)
        .map(|(name, _)| name.as_str())
        .chain((counts.len() > NAMED).then_some("others"));
    let message = format!(
        "Of the short runs of {}, {} were not checked. To check one, run it under unbury itself.",
        names.collect::<Vec<_>>().join(", "),
        counts.values().sum::<u64>()
    );
    BlindSpot::minor("short_runs", message)
}

pub fn large_fork(program: &str) -> BlindSpot {
    let message = format!(
        "A brief child of {program} was not scanned: it had inherited much, and kept little of its own."
    );
    BlindSpot::minor("short_runs", message)
}

pub fn own_allocator(program: &str, function: &str) -> BlindSpot {
    let message = format!(
        "{program} has an allocator built in (it defines {function}) that could not be hooked, so blocks from that are not seen. Link the allocator as a shared library, or build with the system's."
    );
    BlindSpot::severe("own_allocator", message)
}

pub fn unhooked_library(library: &str) -> BlindSpot {
    let message = format!(
        "{library} has an allocator that could not be hooked, so blocks from that are not seen. Have the program load it at its start, or build it with the system's allocator."
    );
    BlindSpot::severe("own_allocator", message)
}

pub fn stripped_allocator(module: &str, allocator: &str) -> BlindSpot {
    let message = format!(
        "{module} uses a copy of {allocator} that could not be hooked, so blocks from that are not seen. Use a build that has its symbols, or that uses the system's allocator."
    );
    BlindSpot::severe("own_allocator", message)
}

pub fn unlisted_frees() -> BlindSpot {
    BlindSpot::severe(
        "own_allocator",
        "The program destroyed heaps of mimalloc with their blocks, and those count as not freed. Link it with `-u mi_heap_visit_blocks`, so that unbury can list them.",
    )
}

pub fn worker_unwatched(pid: u32, why: &str) -> BlindSpot {
    BlindSpot::severe(
        "child_not_followed",
        format!("The worker with the id {pid} is not watched: {why}."),
    )
}

/// `others` are the names and ids of descendants.
pub fn other_programs(program: &str, others: &[(String, u32)], severe: bool) -> BlindSpot {
    const NAMED: usize = 8;
    let mut names: Vec<_> = others
        .iter()
        .take(NAMED)
        .map(|(name, pid)| format!("{name} ({pid})"))
        .collect();
    names.extend((others.len() > NAMED).then(|| format!("and {} more", others.len() - NAMED)));
    let message = format!(
        "These descendants of {program} are not watched: {}. Attach to one by its id.",
        names.join(", ")
    );
    BlindSpot {
        severe,
        ..BlindSpot::minor("descendants_not_watched", message)
    }
}

pub fn mapping_gap() -> BlindSpot {
    BlindSpot::severe(
        "mappings_missed",
        "The program mapped memory faster than unbury could follow, so a leak of mappings may be missed. --no-scan leaves unbury more time for that.",
    )
}

pub fn own_mappings(severe: bool) -> BlindSpot {
    let message = "The program keeps more in memory that it mapped itself than on the heap. Each mapping is checked, but not the blocks in its own pools; name their functions with --allocator.";
    BlindSpot {
        severe,
        ..BlindSpot::minor("own_mappings", message)
    }
}

pub fn runtime_pools(switch: &str) -> BlindSpot {
    let message = format!(
        "The program's runtime keeps small objects in pools, where unbury does not see them one by one. Set {switch} to see them."
    );
    BlindSpot::minor("runtime_pools", message)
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

pub fn unanswered(program: &str) -> BlindSpot {
    let message = format!(
        "unbury was stopped or killed for a time, and {program} did not wait for it. Children that it started then, and an end that came then, were not checked."
    );
    BlindSpot::severe("recorder_stopped", message)
}

pub fn recorder_replaced() -> BlindSpot {
    BlindSpot::minor(
        "recorder_replaced",
        "The background recorder was killed, and another went on. What happened in between is counted as one moment.",
    )
}

pub fn lost_with_recorder(child: &str) -> BlindSpot {
    let message = format!(
        "{child} ended while the background recorder was dead, so its end was not checked."
    );
    BlindSpot::severe("recorder_stopped", message)
}

pub fn out_of_descriptors() -> BlindSpot {
    child_unfollowed("its limit on open files left no room to load the agent; raise `ulimit -n`")
}

pub fn stackless(count: u64) -> BlindSpot {
    let message = format!(
        "unbury's agent had no room for more stacks, so {count} allocations are counted without theirs. --sample needs far fewer."
    );
    BlindSpot::minor("stacks_full", message)
}

pub fn not_scanned(why: &str) -> BlindSpot {
    BlindSpot::severe(
        "not_scanned",
        format!("Memory was not scanned, so lost blocks cannot be told from those in use: {why}"),
    )
}

pub fn stack_check(equal: u64, different: u64) -> BlindSpot {
    let message = format!("{equal} stacks equal the system unwinder's and {different} differ.");
    BlindSpot {
        severe: different > 0 || equal == 0,
        ..BlindSpot::minor("stack_check", message)
    }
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

pub fn still_hooked(why: &str) -> BlindSpot {
    BlindSpot::minor(
        "still_hooked",
        format!("unbury's hooks are still in the process: {why}. `unbury detach` tries again."),
    )
}

pub fn out_of_memory(program: &str) -> BlindSpot {
    BlindSpot::minor(
        "out_of_memory_kill",
        format!(
            "The kernel's out-of-memory killer struck while {program} ran, and most likely ended it."
        ),
    )
}

pub fn outlived(child: &str, pid: u32, severe: bool) -> BlindSpot {
    let message = format!(
        "{child} was still running when the program that started it ended, and was let go. Watch it for longer with --linger, or with `unbury attach {pid}`."
    );
    BlindSpot {
        severe,
        ..BlindSpot::minor("child_outlived", message)
    }
}

pub fn started_late(program: &str) -> BlindSpot {
    let message = format!(
        "unbury's agent could start only after the libraries of {program} had. Their first blocks are unknown, and what those point to counts as held."
    );
    BlindSpot::minor("attached_late", message)
}
