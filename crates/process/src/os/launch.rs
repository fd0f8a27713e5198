//! Why a program did not start, with the platform's remedy.

use super::platform;
use crate::error::cause;

/// Why a program did not start.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    /// There is no such program.
    #[error("{0}")]
    NotFound(String),
    /// There is, but the system will not run it.
    #[error("{0}")]
    CannotExecute(String),
    /// It is of a kind that unbury cannot watch.
    #[error("{0}")]
    Refused(String),
    /// unbury could not get ready.
    #[error("cannot prepare to watch the program: {}", cause_and_remedy(.0))]
    Setup(std::io::Error),
}

fn cause_and_remedy(error: &std::io::Error) -> String {
    match platform::limits::remedy(error) {
        Some(remedy) => format!("{}; {remedy}", cause(error)),
        None => error.to_string(),
    }
}
