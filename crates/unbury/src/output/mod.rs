//! Where results go: the standard streams here, and files through a [`Guard`] and an [`Output`].

mod file;
mod guard;

pub use file::{Output, STDOUT, announce, incomplete};
pub use guard::Guard;

use crate::status::Failure;
use capture::cause;
use std::io::{self, BufWriter, IsTerminal, Write};

/// Whether a stream is a terminal that wants colour.
pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    stream.is_terminal()
        && variable("NO_COLOR").is_empty()
        && variable("TERM") != "dumb"
        && capture::prepare_terminal()
}

/// Writes through a buffer. A reader that has had enough, as `head` does, is no error.
pub fn buffered<W: Write>(
    out: W,
    write: impl FnOnce(&mut BufWriter<W>) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes to stdout.
pub fn to_stdout(
    write: impl FnOnce(&mut BufWriter<io::Stdout>) -> io::Result<()>,
) -> Result<(), Failure> {
    buffered(io::stdout(), write)
        .map_err(|error| Failure::new(format!("cannot write to stdout: {}", cause(&error))))
}

/// One line on stderr. If that fails, there is nowhere to say so.
pub fn say(message: &str) {
    let _ = writeln!(io::stderr(), "unbury: {}", report::printable(message));
}
