//! A line on the terminal during any wait over a second.

use engine::Activity;
use std::io::{IsTerminal, Write, stderr};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_millis(100);

pub struct Spinner {
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

impl Spinner {
    /// There is none without a terminal, or if no thread can be started.
    pub fn start(activity: Activity) -> Option<Self> {
        if !stderr().is_terminal() {
            return None;
        }
        let (stop, stopped) = channel();
        let thread = Builder::new().spawn(move || spin(&activity, &stopped));
        Some(Spinner {
            stop,
            thread: thread.ok()?,
        })
    }

    /// Returns once the line is gone.
    pub fn stop(self) {
        let _ = self.stop.send(());
        let _ = self.thread.join();
    }
}

fn spin(activity: &Activity, stopped: &Receiver<()>) {
    let start = Instant::now();
    let mut wait = PATIENCE;
    // Each line is padded to cover the one before.
    let mut width = 0;
    while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        let doing = report::printable(&activity.to_string());
        let line = format!("unbury: {doing}… {:.1} s", start.elapsed().as_secs_f32());
        let _ = write!(stderr(), "\r{line:width$}");
        wait = REFRESH;
        width = line.chars().count();
    }
    if width > 0 {
        let _ = write!(stderr(), "\r{:width$}\r", "");
    }
}
