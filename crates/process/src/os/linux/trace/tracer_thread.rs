//! The thread from which unbury traces.

use crate::os::linux::awake::{self, Awake};
use crate::os::linux::doorbell;
use std::sync::mpsc::{RecvTimeoutError, channel};

/// Why the work of [`as_tracer`] has no result.
#[derive(Debug, thiserror::Error)]
pub enum TracerError {
    /// Its thread did not start.
    #[error("unbury could not start a thread ({0})")]
    NoThread(#[source] std::io::Error),
    /// It panicked.
    #[error("unbury itself failed; please report that as a bug")]
    Panicked,
}

/// Runs `work` on a thread of its own, while the agents are told to be patient. When a
/// tracing thread ends, the kernel releases its tracees, even those that never stopped.
pub fn as_tracer<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, TracerError> {
    let (sender, receiver) = channel();
    let awake = Awake::new();
    std::thread::scope(|scope| {
        let run = move || {
            // The receiver outlives this thread.
            let _ = sender.send(work());
        };
        let tracer = std::thread::Builder::new()
            .spawn_scoped(scope, run)
            .map_err(TracerError::NoThread)?;
        let result = loop {
            match receiver.recv_timeout(awake::RENEWAL) {
                Ok(result) => break Ok(result),
                Err(RecvTimeoutError::Disconnected) => break Err(TracerError::Panicked),
                Err(RecvTimeoutError::Timeout) => {
                    awake.renew();
                    doorbell::beat();
                }
            }
        };
        // Without a join, the scope would pass a panic on.
        let _ = tracer.join();
        result
    })
}
