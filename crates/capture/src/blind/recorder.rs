//! The recorder fell behind, was stopped, or was killed.

use recording::BlindSpot;

pub fn mapping_gap() -> BlindSpot {
    BlindSpot::severe(
        "mappings_missed",
        "The program mapped memory faster than unbury could follow, so a leak of mappings may be \
         missed. --no-scan leaves unbury more time for that.",
    )
}

/// A trace has only its first `events`. `is_full` if it could hold no more.
pub fn trace_incomplete(events: u32, is_full: bool) -> BlindSpot {
    let why = if is_full {
        "which is the most that a trace holds"
    } else {
        "because unbury did not read them in time"
    };
    let message = format!(
        "The trace lost every event after the first {events}, {why}. Totals and findings are \
         whole, but ranges grow to whole ticks. Trace a shorter run for exact ones."
    );
    BlindSpot::minor("trace_incomplete", message)
}

pub fn unanswered(program: &str) -> BlindSpot {
    let message = format!(
        "unbury was stopped or killed for a time, and {program} did not wait for it. Children that \
         it started then, and an end that came then, were not checked."
    );
    BlindSpot::severe("recorder_stopped", message)
}

pub fn recorder_replaced() -> BlindSpot {
    BlindSpot::minor(
        "recorder_replaced",
        "The background recorder was killed, and another went on. What happened in between is \
         counted as one moment.",
    )
}

pub fn lost_with_recorder(child: &str) -> BlindSpot {
    let message = format!(
        "{child} ended while the background recorder was dead, so its end was not checked."
    );
    BlindSpot::severe("recorder_stopped", message)
}
