//! A view on stderr that is redrawn in place on a terminal. Elsewhere there is a line now and then.

use std::io::{self, Write, stderr};
use std::time::Duration;

/// Plain lines come this often at first, and then after this fraction of the time so far.
const FIRST_LINES: Duration = Duration::from_secs(2);
const LINES_PER_AGE: u32 = 10;

const ERASE_BELOW: &str = "\x1b[J";
const WRAPPING_OFF: &[u8] = b"\x1b[?7l";
const WRAPPING_ON: &[u8] = b"\x1b[?7h";

pub struct Screen {
    in_place: bool,
    /// How many lines of the terminal the view covers.
    height: usize,
}

impl Screen {
    pub fn new() -> Self {
        Screen {
            in_place: super::takes_escapes(&stderr()),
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

    /// Shows what `view` writes, which is told whether to use colour, or else what `line` writes.
    pub fn show(
        &mut self,
        view: impl FnOnce(bool, &mut Vec<u8>) -> io::Result<()>,
        line: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) {
        // Writing to memory does not fail.
        let mut text = Vec::new();
        if self.in_place {
            let _ = view(super::wants_colour(&stderr()), &mut text);
            self.replace(&text);
        } else {
            let _ = line(&mut text);
            let _ = stderr().write_all(&text);
        }
    }

    /// Removes the view.
    pub fn clear(&mut self) {
        if self.height > 0 {
            self.replace(b"");
        }
    }

    fn replace(&mut self, view: &[u8]) {
        let mut bytes = Vec::new();
        if self.height > 0 {
            let cursor_up = format!("\x1b[{}A", self.height);
            bytes.extend(format!("\r{cursor_up}{ERASE_BELOW}").bytes());
        }
        // Without wrapping, the height is known on a narrow terminal too.
        bytes.extend([WRAPPING_OFF, view, WRAPPING_ON].concat());
        let _ = stderr().write_all(&bytes);
        self.height = view.iter().filter(|byte| **byte == b'\n').count();
    }
}
