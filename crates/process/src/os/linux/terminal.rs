//! unbury's own terminal.

use std::process::Command;

pub use super::signals::{catch_interrupts, interrupted, leave_terminal};

/// Says whether a terminal understands escape sequences.
pub fn prepare_terminal() -> bool {
    true
}

/// Makes `command` fit to outlive this process. Here it sees to that itself, in [`leave_terminal`].
pub fn in_background(command: &mut Command) -> &mut Command {
    command
}
