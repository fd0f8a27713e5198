//! Starts a thread, which fails when memory or the limit on processes runs out.

use std::thread::{Builder, JoinHandle};

/// As [`std::thread::spawn`], with an error in place of its panic.
pub fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> engine::Result<JoinHandle<T>> {
    Builder::new().spawn(work).map_err(engine::Error::Thread)
}
