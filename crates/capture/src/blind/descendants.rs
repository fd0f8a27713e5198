//! Descendants that were not followed, not checked, or not waited for.

use recording::BlindSpot;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Display;

pub fn children(program: &str, is_wrapper: bool, was_wanted: bool) -> BlindSpot {
    let fix = if was_wanted {
        "They were made without `fork` or `posix_spawn`, or before unbury was recording. Attach to \
         them by their ids."
    } else {
        "Leave out --no-follow to check them too."
    };
    let message = format!("{program} started other processes, which were not followed. {fix}");
    BlindSpot {
        severe: was_wanted || is_wrapper,
        ..BlindSpot::minor("children_not_followed", message)
    }
}

pub fn short_runs(counts: &BTreeMap<String, u64>) -> BlindSpot {
    const NAMED: usize = 4;
    let mut by_count: Vec<_> = counts.iter().collect();
    by_count.sort_by_key(|(_, count)| Reverse(**count));
    let commonest = by_count.iter().take(NAMED);
    let mut names: Vec<_> = commonest.map(|(name, _)| name.as_str()).collect();
    if counts.len() > NAMED {
        names.push("others");
    }
    let message = format!(
        "Of the short runs of {}, {} were not checked. To check one, run it under unbury itself.",
        names.join(", "),
        counts.values().sum::<u64>()
    );
    BlindSpot::minor("short_runs", message)
}

pub fn large_fork(program: &str) -> BlindSpot {
    let message = format!(
        "A brief child of {program} was not scanned: it had inherited much, and kept little of its \
         own."
    );
    BlindSpot::minor("short_runs", message)
}

pub fn worker_unwatched(pid: u32, why: &impl Display) -> BlindSpot {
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
    if others.len() > NAMED {
        names.push(format!("and {} more", others.len() - NAMED));
    }
    let message = format!(
        "These descendants of {program} are not watched: {}. Attach to one by its id.",
        names.join(", ")
    );
    BlindSpot {
        severe,
        ..BlindSpot::minor("descendants_not_watched", message)
    }
}

pub fn outlived(child: &str, pid: u32, severe: bool) -> BlindSpot {
    let message = format!(
        "{child} was still running when the program that started it ended, and was let go. Watch \
         it for longer with --linger, or with `unbury attach {pid}`."
    );
    BlindSpot {
        severe,
        ..BlindSpot::minor("child_outlived", message)
    }
}
