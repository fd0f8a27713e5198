//! A file that is added to for hours, and can be read at any moment.

use super::draft::Draft;
use super::{Access, Destination, Place, create, fill, names, open_device, os, replace};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// A file in its final place from the start, so that a kill keeps what was written so far.
///
/// The file that it replaced is kept as `NAME.older` until [`GrowingFile::finish`], and comes back
/// if this one fails. After the first error nothing more is written.
pub struct GrowingFile {
    /// What the user calls it.
    path: PathBuf,
    /// Where it is behind any links, if it is a regular file.
    location: Option<PathBuf>,
    access: Access,
    file: io::Result<File>,
    older: Option<PathBuf>,
}

/// A file that could not be written to its end.
#[derive(Debug)]
pub struct Incomplete {
    /// Where it was meant to be.
    pub path: PathBuf,
    /// Why not.
    pub error: io::Error,
    /// Where its beginning went, if an older file got its place back.
    pub beginning: Option<PathBuf>,
}

/// Gives the file at `path` a second name, if it has content and the file system has links.
fn set_aside(path: &Path) -> Option<PathBuf> {
    path.metadata().ok().filter(|file| file.len() > 0)?;
    let mut name = path.as_os_str().to_owned();
    name.push(".older");
    names::first_unused(name.as_ref(), |name| fs::hard_link(path, name)).ok()
}

/// Gives the older file its place back, and returns where the one that had taken it is now.
fn restore(older: &Path, location: &Path) -> Option<PathBuf> {
    let moved = names::first_unused(location, |name| fs::hard_link(location, name)).ok();
    let _ = fs::rename(older, location);
    moved
}

impl Destination {
    /// Begins a file with `head`. An error is kept for [`GrowingFile::finish`], so that the work
    /// can go on.
    pub fn begin(self, head: &[u8]) -> GrowingFile {
        let Destination {
            mut path,
            access,
            place,
        } = self;
        let content = |out: &mut dyn Write| out.write_all(head);
        let start_stream = |stream: File| fill(&stream, content).map(|()| stream);
        let mut location = None;
        let mut older = None;
        let file = match place {
            Place::Device => open_device(&path).and_then(start_stream),
            Place::Stream(stream) => start_stream(stream),
            Place::Named(file) if !os::is_claimed(&file) => {
                older = set_aside(&file);
                let started = replace(&file, access, content);
                // If that failed, or had to write in place, the second name keeps nothing.
                if let Some(needless) = older.take_if(|older| names::is_same_file(older, &file)) {
                    let _ = fs::remove_file(needless);
                }
                location = Some(file);
                started
            }
            // If another unbury took the name since it was checked, both recordings are kept.
            Place::Named(_) | Place::Unused => {
                create(&path, access, content).map(|(name, file)| {
                    location = Some(name.clone());
                    path = name;
                    file
                })
            }
        };
        if let Ok(file) = &file
            && location.is_some()
        {
            os::claim(file);
        }
        GrowingFile {
            path,
            location,
            access,
            file,
            older,
        }
    }
}

impl GrowingFile {
    /// Its name, if it is a regular file that has all that was written.
    pub fn path(&self) -> Option<&Path> {
        self.own_location().map(|_| self.path.as_path())
    }

    /// Why it is incomplete, if it is.
    pub fn error(&self) -> Option<&io::Error> {
        self.file.as_ref().err()
    }

    /// Where it is, unless it has failed or someone has moved, deleted or replaced it.
    fn own_location(&self) -> Option<&Path> {
        let file = self.file.as_ref().ok()?;
        self.location
            .as_deref()
            .filter(|location| names::leads_to(location, file))
    }

    /// Adds to its end, without a buffer.
    pub fn append(&mut self, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        if let Ok(file) = &mut self.file
            && let Err(error) = content(file)
        {
            self.file = Err(error);
        }
    }

    /// Replaces all of it in one step, and says whether it did. If not, it is as it was.
    pub fn rewrite(&mut self, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> bool {
        let Some(location) = self.own_location().map(Path::to_owned) else {
            return false;
        };
        let Ok(mut draft) = Draft::beside(&location, self.access) else {
            return false;
        };
        if fill(draft.file(), content).is_err() {
            return false;
        }
        os::claim(draft.file());
        // Windows does not replace a file that is open, so a reader also makes this wait for next
        // time.
        self.file = Err(io::ErrorKind::Interrupted.into());
        let is_replaced = draft.install(&location).is_ok();
        self.file = if is_replaced {
            Ok(draft.into_file(&location))
        } else {
            File::options()
                .append(true)
                .open(&location)
                .inspect(os::claim)
        };
        is_replaced
    }

    /// If the file is no longer under its name, as after a `make clean`, writes `content` as a new
    /// one. Whatever has that name now is left alone.
    pub fn recreate_if_gone(&mut self, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        if self.location.is_none() || self.file.is_err() || self.own_location().is_some() {
            return;
        }
        self.file = create(&self.path, self.access, content).map(|(name, file)| {
            self.location = Some(name.clone());
            self.path = name;
            file
        });
    }

    /// Deletes it, and nothing that has taken its name.
    pub fn remove(self) {
        let location = self.own_location().map(Path::to_owned);
        drop(self.file);
        if let Some(location) = location {
            let _ = fs::remove_file(location);
        }
    }

    /// Deletes the file that it replaced, unless it has failed.
    pub fn forget_older(&mut self) {
        if let Some(older) = self.older.take_if(|_| self.file.is_ok()) {
            let _ = fs::remove_file(older);
        }
    }

    /// Closes it, and returns its name if it is a regular file.
    pub fn finish(mut self) -> Result<Option<PathBuf>, Incomplete> {
        self.forget_older();
        match self.file {
            Ok(_) => Ok(self.location.map(|_| self.path)),
            Err(error) => {
                let replaced = self.older.zip(self.location);
                let beginning = replaced.and_then(|(older, location)| restore(&older, &location));
                Err(Incomplete {
                    path: self.path,
                    error,
                    beginning,
                })
            }
        }
    }
}
