//! A file that a command will write, and what to say if it cannot.

use super::say;
use crate::status::{self, Failure};
use recording::output::{Access, Destination, GrowingFile, Incomplete};
use recording::{Filter, Writer};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// What stands for stdout in place of a file's name.
pub const STDOUT: &str = "-";

/// A place that was found writable. A path that the user gave becomes one through a [`super::Guard`].
pub struct Output {
    pub(super) destination: Destination,
    /// The flag that chooses it.
    pub(super) flag: String,
}

/// The failure to write `path`, which is chosen with `flag`.
pub(super) fn unwritable(path: &Path, flag: &str, error: &io::Error) -> Failure {
    let (cause, fix) = match error.kind() {
        io::ErrorKind::NotFound => ("its folder does not exist".into(), "make it, or choose"),
        _ => (capture::cause(error), "choose"),
    };
    Failure::new(format!(
        "cannot write {}: {cause}; {fix} another place with {flag}",
        path.display()
    ))
}

/// The failure to write a recording or a log to its end.
pub fn incomplete(
    Incomplete {
        path,
        error,
        beginning,
    }: Incomplete,
) -> Failure {
    let mut failure = unwritable(&path, "-o", &error);
    if let Some(beginning) = beginning {
        failure.message += &format!(
            ". The older file is back, and what was written is in {}",
            beginning.display()
        );
    }
    failure
}

/// Tells the user where a recording is.
pub fn announce(recording: &Path) {
    say(&format!("the recording is in {}", recording.display()));
}

impl Output {
    /// A file with a default name, which never replaces another.
    pub fn unused(path: &Path, flag: &str, access: Access) -> Result<Self, Failure> {
        let destination =
            Destination::unused(path, access).map_err(|error| unwritable(path, flag, &error))?;
        Ok(Output {
            destination,
            flag: flag.into(),
        })
    }

    /// The place for the recording of a command that has no `-o`: in this folder if that takes it, and
    /// otherwise among the temporary files.
    pub fn here_or_temporary(name: &Path) -> Result<Self, Failure> {
        let flag = "`unbury snapshot -o`";
        Self::unused(name, flag, Access::Owner).or_else(|failure| {
            let temporary = std::env::temp_dir();
            let output =
                Self::unused(&temporary.join(name), flag, Access::Owner).map_err(|_| failure)?;
            say(&format!(
                "cannot write in this folder, so the recording goes to {}",
                temporary.display()
            ));
            Ok(output)
        })
    }

    pub fn path(&self) -> &Path {
        self.destination.path()
    }

    pub fn is_stdout(&self) -> bool {
        [STDOUT, "/dev/stdout", "/dev/fd/1"]
            .iter()
            .any(|name| self.path() == Path::new(name))
    }

    /// Gives a default name its final form, once the process has an id. Other names stay.
    pub fn with_default_name(self, name: &Path) -> Self {
        Output {
            destination: self.destination.with_default_name(name),
            ..self
        }
    }

    /// Opens a pipe now, so that a watched program never waits for its reader.
    pub fn opened(self) -> Result<Self, Failure> {
        let path = self.path().to_owned();
        let destination = self
            .destination
            .opened()
            .map_err(|error| unwritable(&path, &self.flag, &error))?;
        Ok(Output {
            destination,
            flag: self.flag,
        })
    }

    /// Writes all of it, and returns its name. A reader that has had enough, as `head` does, is no error.
    pub fn write(
        self,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<PathBuf, Failure> {
        let path = self.path().to_owned();
        match self.destination.write(content) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(path),
            written => written.map_err(|error| unwritable(&path, &self.flag, &error)),
        }
    }

    /// Begins a recording. With `redacts`, what `--redact` removes never reaches the disk.
    pub fn record(self, redacts: bool) -> Writer {
        let writer = Writer::begin(
            self.destination,
            redacts.then_some(report::redact_entry as Filter),
        );
        writer.path().inspect(|path| status::note_recording(path));
        writer
    }

    /// Begins a log.
    pub fn begin(self, head: &[u8]) -> GrowingFile {
        let file = self.destination.begin(head);
        file.path().inspect(|path| status::note_recording(path));
        file
    }
}
