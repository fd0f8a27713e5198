//! What was not seen of a program, because of how it began or ended.

use super::{Execution, State, Unscanned};
use crate::blind;
use recording::{BlindSpot, End};
use std::sync::atomic::Ordering::Relaxed;

impl Execution {
    /// Those of the program `name`, which came to this `end`.
    pub(super) fn blind_spots(&self, name: &str, end: &End, ever_scanned: bool) -> Vec<BlindSpot> {
        if !self.image.agent_started() {
            let obstacle = self.image.program.obstacle.clone();
            return vec![obstacle.unwrap_or_else(|| blind::agent_missing(name))];
        }
        let was_left_waiting = self.image.header().counts.unanswered.load(Relaxed) > 0;
        let mut spots = Vec::new();
        if let Some(why) = self.why_unscanned(name, end, was_left_waiting) {
            spots.push(if ever_scanned {
                blind::scan_outdated(&why)
            } else {
                blind::not_scanned(&why)
            });
        }
        if self.was_killed_for_memory(end) {
            spots.push(blind::out_of_memory(name));
        }
        spots.extend(self.recorder.trace_gap());
        if was_left_waiting {
            spots.push(blind::unanswered(name));
        }
        if let State::Shed(limit) = self.state {
            spots.push(blind::shed(name, limit));
        }
        spots.extend(self.image.blind_spots(name));
        spots
    }

    /// Why there was no scan at the end, unless there was one or another blind spot covers that.
    fn why_unscanned(&self, name: &str, end: &End, was_left_waiting: bool) -> Option<String> {
        if self.has_shed() {
            return None;
        }
        if self.is_sandboxed() {
            return Some(blind::SANDBOXED.into());
        }
        if self.state == State::Exiting || *end == End::Running {
            return match &self.unscanned {
                Some(Unscanned::Failed(error)) => Some(error.to_string()),
                Some(Unscanned::Skipped) | None => None,
            };
        }
        let why = if self.state == State::Detached {
            format!("`unbury detach` stopped the tracking before {name} ended.")
        } else if let End::Signaled { name: signal, .. } = end {
            format!(
                "{signal} killed {name} first. \
                 Let it exit by itself, or ask `unbury report PID` while it runs."
            )
        } else if was_left_waiting {
            format!("unbury was stopped when {name} ended.")
        } else {
            format!("{name} {}", process::words::UNSEEN_END)
        };
        Some(why)
    }

    /// Whether it was killed, and the system has killed something for lack of memory since it
    /// began.
    fn was_killed_for_memory(&self, end: &End) -> bool {
        let was_killed = match end {
            End::Signaled { name, .. } => name == "SIGKILL",
            other => *other == End::Vanished,
        };
        was_killed
            && self.kills_before.is_some()
            && process::out_of_memory_kills() > self.kills_before
    }
}
