//! The one way in which unbury writes a file, be it a recording, a report or a log.
//!
//! A [`Destination`] is checked before the work begins, and changes nothing. Its content goes into
//! a `draft` beside it, which takes its place only when it is whole. So a failure, a kill or a full
//! disk leaves the older file as it was. A file that is written over hours is a [`GrowingFile`].
//!
//! Only a file that the user named is ever replaced. A default name gets a number if it is taken.

mod draft;
mod growing;
mod names;
mod os;

pub use growing::{GrowingFile, Incomplete};
pub use names::is_same_file;

use draft::Draft;
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// Who may read a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Its owner alone.
    Owner,
    /// Whoever could read the file that it replaces, or else whoever the umask allows.
    Usual,
}

/// A place that was found writable. Whatever is there stays intact until something whole replaces
/// it.
pub struct Destination {
    path: PathBuf,
    access: Access,
    place: Place,
}

enum Place {
    /// A new file, at the path or under a numbered form of it.
    Unused,
    /// The regular file that the path leads to, which need not exist. Links on the way survive.
    Named(PathBuf),
    /// A device or a pipe, to be opened later: opening a pipe waits for its reader.
    Device,
    /// A device, a pipe or an inherited descriptor, which takes bytes as they come.
    Stream(File),
}

fn being_recorded() -> io::Error {
    io::Error::other("another unbury is recording to it")
}

/// Writes through a buffer, and reports what its last flush finds.
fn fill(file: &File, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    content(&mut out)?;
    out.flush()
}

/// Writes over a file that cannot be replaced by renaming, as in a folder that takes no new ones.
fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut file = File::options().write(true).open(path)?;
    let old_length = file.metadata()?.len();
    // The end goes first, so that a full disk or a limit on size shows before the old content is
    // touched.
    let end_start = old_length.min(bytes.len().saturating_sub(1) as u64);
    let (start, end) = bytes.split_at(end_start as usize);
    file.seek(SeekFrom::Start(end_start))?;
    if let Err(error) = file.write_all(end) {
        let _ = file.set_len(old_length);
        return Err(error);
    }
    file.rewind()?;
    file.write_all(start)?;
    file.set_len(bytes.len() as u64)?;
    file.seek(SeekFrom::End(0))?;
    Ok(file)
}

/// Puts `content` at `path`, which is no link, and returns the file, open at its end.
fn replace(
    path: &Path,
    access: Access,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<File> {
    let exists = path.is_file();
    let mut draft = match Draft::beside(path, access) {
        Ok(draft) => draft,
        Err(error) if exists && names::is_closed_folder(&error) => {
            let mut bytes = Vec::new();
            content(&mut bytes)?;
            return overwrite(path, &bytes);
        }
        Err(error) => return Err(error),
    };
    fill(draft.file(), content)?;
    if exists {
        // Some file systems report a full disk only now, and a crash must not leave an empty file.
        draft.sync()?;
    }
    // A recording may have begun there since the destination was checked.
    if os::is_claimed(path) {
        return Err(being_recorded());
    }
    match draft.install(path) {
        Ok(()) => Ok(draft.into_file(path)),
        // A file that is mounted into a container, or is another user's in /tmp, cannot be renamed
        // over.
        Err(_) if exists => overwrite(path, &draft.content()?),
        Err(error) => Err(error),
    }
}

/// Puts `content` at `path`, or if that is taken, at the first free numbered form of it.
fn create(
    path: &Path,
    access: Access,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<(PathBuf, File)> {
    let mut draft = Draft::new(path, access)?;
    fill(draft.file(), content)?;
    // Only one process can create a name, and unlike a link, that works on every file system.
    let unused = names::first_unused(path, |name| File::create_new(name).map(drop))?;
    if let Err(error) = draft.install(&unused) {
        let _ = std::fs::remove_file(&unused);
        return Err(error);
    }
    let file = draft.into_file(&unused);
    Ok((unused, file))
}

fn open_device(path: &Path) -> io::Result<File> {
    File::options().write(true).open(path)
}

/// Checks the regular file that a named path leads to.
fn check_named(file: &Path, access: Access) -> io::Result<()> {
    if os::is_claimed(file) {
        return Err(being_recorded());
    }
    match File::options().write(true).open(file) {
        // If its folder takes no draft, it can still be overwritten.
        Ok(_) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound && names::can_be_a_file(file) => {
            Draft::beside(file, access).map(drop)
        }
        Err(error) => Err(error),
    }
}

impl Destination {
    /// A path that the user gave, where an older file is replaced.
    pub fn named(path: &Path, access: Access) -> io::Result<Self> {
        let mut file = path.to_owned();
        for step in names::links_from(path) {
            if let Some(descriptor) = os::open_descriptor(&step) {
                return Ok(Destination {
                    path: path.into(),
                    access,
                    place: Place::Stream(descriptor?),
                });
            }
            file = step;
        }
        let place = if os::is_device(path) {
            Place::Device
        } else {
            check_named(&file, access)?;
            Place::Named(file)
        };
        Ok(Destination {
            path: path.into(),
            access,
            place,
        })
    }

    /// A default name. If a file has it, `server.7.unbury` becomes `server.7-2.unbury`, and so on.
    pub fn unused(path: &Path, access: Access) -> io::Result<Self> {
        Draft::new(path, access)?;
        Ok(Destination {
            path: path.into(),
            access,
            place: Place::Unused,
        })
    }

    /// This process's standard output, which messages call `-`.
    pub fn stdout() -> io::Result<Self> {
        Ok(Destination {
            path: "-".into(),
            access: Access::Usual,
            place: Place::Stream(os::stdout()?),
        })
    }

    /// The path that it was made with.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether writing may replace a regular file.
    pub fn replaces(&self) -> bool {
        matches!(self.place, Place::Named(_))
    }

    /// Whether it has a default name.
    pub fn is_unused(&self) -> bool {
        matches!(self.place, Place::Unused)
    }

    /// Gives a default name its final form, once the process has an id. Other names stay.
    pub fn with_default_name(mut self, name: &Path) -> Self {
        if self.is_unused() {
            self.path.set_file_name(name);
        }
        self
    }

    /// Opens a pipe now, for a caller that must not wait for the reader later.
    pub fn opened(mut self) -> io::Result<Self> {
        if matches!(self.place, Place::Device) {
            self.place = Place::Stream(open_device(&self.path)?);
        }
        Ok(self)
    }

    /// Writes the whole content, and returns the name that it got.
    pub fn write(
        self,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<PathBuf> {
        match self.place {
            Place::Unused => return create(&self.path, self.access, content).map(|(path, _)| path),
            Place::Named(file) => {
                replace(&file, self.access, content)?;
            }
            Place::Device => fill(&open_device(&self.path)?, content)?,
            Place::Stream(stream) => fill(&stream, content)?,
        }
        Ok(self.path)
    }
}
