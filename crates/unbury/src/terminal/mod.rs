//! The standard streams. If a write to stderr fails there is nowhere to say so, so none is checked.

mod screen;
mod spinner;

pub use screen::Screen;
pub use spinner::Spinner;

use engine::{Notice, host};
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::time::Duration;

/// How soon a command that only waits notices Ctrl-C.
pub const INTERRUPT_STEP: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
#[error("cannot write to stdout: {}", engine::cause(.0))]
pub struct StdoutError(io::Error);

/// Whether a stream is a terminal that knows escape sequences.
fn takes_escapes(stream: &impl IsTerminal) -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    stream.is_terminal() && !is_dumb && host::prepare_terminal()
}

/// Whether a stream is a terminal that wants colour.
pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    !is_refused && takes_escapes(stream)
}

/// Writes through a buffer. A reader that has had enough, as `head` does, is no error.
pub fn buffered(
    out: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes to stdout.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), StdoutError> {
    buffered(io::stdout(), write).map_err(StdoutError)
}

/// Writes a text to stdout as it is.
pub fn print(text: &str) -> Result<(), StdoutError> {
    to_stdout(|out| out.write_all(text.as_bytes()))
}

/// One line on stderr.
pub fn say(message: impl Display) {
    let line = report::printable(&message.to_string());
    let _ = writeln!(io::stderr(), "unbury: {line}");
}

/// Tells the user where a recording is.
pub fn announce(recording: &Path) {
    say(Notice::Saved(recording.into()));
}
