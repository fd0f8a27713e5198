//! Runs a scan while the agents are kept waiting.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

const BEAT: Duration = Duration::from_millis(200);

/// Runs `work` on a thread of its own.
pub fn as_tracer<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    std::thread::scope(|scope| {
        let (done, finished) = channel::<()>();
        let worker =
            std::thread::Builder::new().spawn_scoped(scope, move || (work(), drop(done)).0);
        let worker =
            worker.map_err(|error| format!("unbury could not start a thread: {error}."))?;
        while finished.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
            super::shared::beat();
        }
        worker
            .join()
            .map_err(|_| "the scan failed, which is a bug in unbury.".into())
    })
}
