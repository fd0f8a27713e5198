//! Where reports go.

use crate::status::Failure;
use capture::cause;
use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

/// Whether a stream is a terminal that wants colour.
pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    stream.is_terminal()
        && variable("NO_COLOR").is_empty()
        && variable("TERM") != "dumb"
        && capture::prepare_terminal()
}

/// The failure to write `path`, which was chosen with `flag`.
pub fn unwritable(path: &Path, flag: &str, error: &io::Error) -> Failure {
    let cause = if error.kind() == io::ErrorKind::NotFound {
        "its folder does not exist".into()
    } else {
        cause(error)
    };
    Failure::new(format!("cannot write {}: {cause}; choose another place with {flag}", path.display()))
}

/// Checks that `path` can be written later, and leaves it as it is.
pub fn check(path: &Path) -> io::Result<()> {
    match path.metadata() {
        // Opening and closing a pipe would tell its reader that all was written.
        Ok(existing) if !existing.is_file() && !existing.is_dir() => Ok(()),
        Ok(_) => OpenOptions::new().write(true).open(path).map(drop),
        Err(_) => File::create(path).and_then(|_| std::fs::remove_file(path.canonicalize()?)),
    }
}

/// Whether two paths name one regular file, which need not exist yet.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let resolve = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    resolve(a) == resolve(b) && a.metadata().map_or(true, |file| file.is_file())
}

/// Writes through a buffer. A reader that has had enough, as `head` does, is no error.
pub fn buffered<W: Write>(out: W, write: impl FnOnce(&mut BufWriter<W>) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes the file at `path`, which was chosen with `flag`.
pub fn to_file(
    path: &Path,
    flag: &str,
    write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<(), Failure> {
    File::create(path).and_then(|file| buffered(file, write)).map_err(|error| unwritable(path, flag, &error))
}

/// Writes to stdout.
pub fn to_stdout(write: impl FnOnce(&mut BufWriter<io::Stdout>) -> io::Result<()>) -> Result<(), Failure> {
    buffered(io::stdout(), write)
        .map_err(|error| Failure::new(format!("cannot write to stdout: {}", cause(&error))))
}

/// One line on stderr. If that fails, there is nowhere to say so.
pub fn say(message: &str) {
    let _ = writeln!(io::stderr(), "unbury: {}", report::printable(message));
}
