//! A file that will be written.

use crate::error::{Error, Result};
use crate::progress::{Notice, Progress};
use recording::output::{Access, Destination};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// What stands for stdout in place of a file's name.
pub const STDOUT: &str = "-";

/// A place that was found writable. A path that the user gave becomes one through a
/// [`Guard`](super::Guard).
pub struct Output {
    pub(crate) destination: Destination,
    /// The flag that chooses it, for messages.
    pub(super) flag: String,
}

pub(super) fn unwritable(path: &Path, flag: &str, source: io::Error) -> Error {
    Error::Unwritable {
        path: path.into(),
        flag: flag.into(),
        source,
    }
}

/// Writes a whole file, with no guard. An older one stays intact until then.
pub fn write_file(
    path: &Path,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    Destination::named(path, Access::Usual)?.write(content)?;
    Ok(())
}

impl Output {
    /// A file with a default name, which never replaces another. Messages say that `flag` chooses
    /// another.
    pub fn unused(path: &Path, flag: &str, access: Access) -> Result<Self> {
        let destination =
            Destination::unused(path, access).map_err(|error| unwritable(path, flag, error))?;
        Ok(Output {
            destination,
            flag: flag.into(),
        })
    }

    /// The place for a recording that the user cannot name, since its command has no `-o`.
    pub(crate) fn for_unnamed_recording(path: &Path) -> Result<Self> {
        Self::unused(path, "`unbury snapshot -o`", Access::Owner)
    }

    /// The same in the current folder if that takes it, and otherwise among the temporary files.
    pub(crate) fn here_or_temporary(name: &Path, progress: &Progress) -> Result<Self> {
        let why_not_here = match Self::for_unnamed_recording(name) {
            Ok(output) => return Ok(output),
            Err(error) => error,
        };
        let temporary = std::env::temp_dir();
        let Ok(output) = Self::for_unnamed_recording(&temporary.join(name)) else {
            return Err(why_not_here);
        };
        progress.notice(Notice::TemporaryFolder(temporary));
        Ok(output)
    }

    /// The path that it was made with.
    pub fn path(&self) -> &Path {
        self.destination.path()
    }

    /// Whether it is this process's standard output.
    pub fn is_stdout(&self) -> bool {
        [STDOUT, "/dev/stdout", "/dev/fd/1"]
            .iter()
            .any(|name| self.path() == Path::new(name))
    }

    /// Gives a default name its final form, once the process has an id. Other names stay.
    pub(super) fn with_default_name(mut self, name: &Path) -> Self {
        self.destination = self.destination.with_default_name(name);
        self
    }

    /// Opens a pipe now, so that a watched program never waits for its reader.
    pub(super) fn opened(mut self) -> Result<Self> {
        let path = self.path().to_owned();
        let opened = self.destination.opened();
        self.destination = opened.map_err(|error| unwritable(&path, &self.flag, error))?;
        Ok(self)
    }

    /// Writes all of it, and returns its name. A reader that has had enough, as `head` does, is no
    /// error.
    pub fn write(self, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<PathBuf> {
        let path = self.path().to_owned();
        match self.destination.write(content) {
            Ok(name) => Ok(name),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(path),
            Err(error) => Err(unwritable(&path, &self.flag, error)),
        }
    }
}
