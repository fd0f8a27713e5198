//! A line on the terminal during any wait over a second.

use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Progress {
    current: Mutex<Option<(Sender<()>, JoinHandle<()>)>>,
    is_silent: bool,
}

impl Progress {
    /// For when the terminal is another program's.
    pub fn silent() -> Self {
        Progress {
            is_silent: true,
            ..Progress::default()
        }
    }

    /// Says what is being waited for, or with `None` that the wait is over.
    pub fn set(&self, activity: Option<&str>) {
        self.show(activity, || None);
    }

    /// Whatever `detail` says is shown in place of `activity`.
    fn show(&self, activity: Option<&str>, detail: impl Fn() -> Option<String> + Send + 'static) {
        let Ok(mut current) = self.current.lock() else {
            return;
        };
        if let Some((stop, thread)) = current.take() {
            drop(stop);
            let _ = thread.join();
        }
        let Some(activity) = activity
            .filter(|_| !self.is_silent && std::io::stderr().is_terminal())
            .map(report::printable)
        else {
            return;
        };
        let (stop, stopped) = channel::<()>();
        let show = move || {
            let (start, mut wait, mut width) = (Instant::now(), PATIENCE, 0);
            while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                let doing =
                    detail().map_or_else(|| activity.clone(), |detail| report::printable(&detail));
                let line = format!("unbury: {doing}… {:.1} s", start.elapsed().as_secs_f32());
                let _ = write!(std::io::stderr(), "\r{line:width$}");
                (wait, width) = (REFRESH, line.chars().count());
            }
            if width > 0 {
                let _ = write!(std::io::stderr(), "\r{:width$}\r", "");
            }
        };
        *current = std::thread::Builder::new()
            .spawn(show)
            .ok()
            .map(|thread| (stop, thread));
    }

    /// Shows `activity` while `work` runs.
    pub fn during<T>(&self, activity: &str, work: impl FnOnce() -> T) -> T {
        self.during_with(activity, || None, work)
    }

    /// The same for work that can say more of what it is doing.
    pub fn during_with<T>(
        &self,
        activity: &str,
        detail: impl Fn() -> Option<String> + Send + 'static,
        work: impl FnOnce() -> T,
    ) -> T {
        self.show(Some(activity), detail);
        let result = work();
        self.set(None);
        result
    }
}

impl capture::Observer for Progress {
    fn busy(&self, activity: Option<&str>) {
        self.set(activity);
    }

    fn waiting(&self, name: &str, pid: u32) {
        if !self.is_silent {
            crate::output::say(&format!(
                "{name} ({pid}) goes on in the background; the report comes when it ends, or on Ctrl-C"
            ));
        }
    }
}
