//! The blind spots that both a platform and its callers may meet, in the report's words.

use recording::BlindSpot;
use std::fmt::Display;

/// A child runs without the agent.
pub fn child_unfollowed(why: &(impl Display + ?Sized)) -> BlindSpot {
    BlindSpot::severe(
        "child_not_followed",
        format!("A child process was not followed: {why}."),
    )
}

/// The agent gave its memory back, because `program` came near this limit.
pub fn shed(program: &str, limit: ledger::Limit) -> BlindSpot {
    let (what, fix) = match limit {
        ledger::Limit::AddressSpace => ("its address space", "Raise `ulimit -v`"),
        ledger::Limit::DataSize => ("its limit on data size", "Raise `ulimit -d`"),
        ledger::Limit::LockedMemory => ("its limit on locked memory", "Raise `ulimit -l`"),
        ledger::Limit::ControlGroup => (
            "its control group's memory",
            "Raise that limit, or use --sample,",
        ),
    };
    let message = format!(
        "{program} needed all of {what}, so unbury stopped tracking it and gave its own memory \
         back. What it and its later children did from then on is not known. {fix} to check all of \
         the run."
    );
    BlindSpot::severe("tracking_shed", message)
}

/// The ledger holds what no agent would write.
pub fn damaged_ledger() -> BlindSpot {
    let message = "The program overwrote unbury's counters, so some figures are wrong. Look for a \
        wild write with a memory checker.";
    BlindSpot::severe("ledger_damaged", message)
}

/// A process that was attached to has become another program.
pub fn replaced() -> BlindSpot {
    BlindSpot::severe(
        "exec_not_followed",
        "The process became another program, which ended the tracking. Attach to it again.",
    )
}
