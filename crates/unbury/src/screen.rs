//! A view on stderr that is redrawn in place on a terminal. Elsewhere there is a line now and then.

use std::io::{IsTerminal, Write, stderr};
use std::time::Duration;

/// Plain lines come this often at first, and then after this fraction of the time so far.
const FIRST_LINES: Duration = Duration::from_secs(2);
const LINES_PER_AGE: u32 = 10;

pub struct Screen {
    pub in_place: bool,
    /// How many lines of the terminal the view covers.
    height: usize,
}

impl Screen {
    pub fn new() -> Self {
        let is_capable = || {
            std::env::var_os("TERM").is_none_or(|term| term != "dumb")
                && capture::prepare_terminal()
        };
        Screen {
            in_place: stderr().is_terminal() && is_capable(),
            height: 0,
        }
    }

    /// How long to wait for the next view, when `redraw` suits a terminal and `age` has passed.
    pub fn pause(&self, redraw: Duration, age: Duration) -> Duration {
        if self.in_place {
            redraw
        } else {
            FIRST_LINES.max(age / LINES_PER_AGE)
        }
    }

    /// Draws `view` over the last one. An empty one removes that.
    pub fn replace(&mut self, view: &[u8]) {
        if self.height > 0 || !view.is_empty() {
            // Wrapping is off while it is drawn, so that the height is known on a narrow terminal too.
            let up = if self.height > 0 {
                format!("\r\x1b[{}A\x1b[J", self.height)
            } else {
                String::new()
            };
            let _ = stderr().write_all(&[up.as_bytes(), b"\x1b[?7l", view, b"\x1b[?7h"].concat());
        }
        self.height = view.iter().filter(|byte| **byte == b'\n').count();
    }
}
