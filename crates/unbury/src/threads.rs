//! Starts a thread, which fails when memory or the limit on processes runs out.

use crate::status::Failure;
use std::thread::{Builder, JoinHandle};

/// As [`std::thread::spawn`], with a message in place of its panic.
pub fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, Failure> {
    Builder::new().spawn(work).map_err(|error| {
        Failure::new(format!(
            "cannot start a thread: {}; raise the limit on memory or on processes",
            capture::cause(&error)
        ))
    })
}
