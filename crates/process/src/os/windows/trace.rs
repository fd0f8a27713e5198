//! Runs a scan while the agents are kept waiting.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

/// How often the agents get a sign of life.
const BEAT: Duration = Duration::from_millis(200);

/// Why the work of [`as_tracer`] has no result.
#[derive(Debug, thiserror::Error)]
pub enum TracerError {
    /// Its thread did not start.
    #[error("unbury could not start a thread: {0}.")]
    NoThread(#[source] std::io::Error),
    /// It panicked.
    #[error("the scan failed, which is a bug in unbury.")]
    Panicked,
}

/// Runs `work` on a thread of its own.
pub fn as_tracer<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, TracerError> {
    std::thread::scope(|scope| {
        let (sender, finished) = channel::<()>();
        let run = move || {
            // Nothing is sent. The channel closes when the work ends, also by a panic.
            let _sender = sender;
            work()
        };
        let worker = std::thread::Builder::new()
            .spawn_scoped(scope, run)
            .map_err(TracerError::NoThread)?;
        while finished.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
            super::shared::beat();
        }
        worker.join().map_err(|_| TracerError::Panicked)
    })
}
