//! Builds a recording in memory and in its file at once.

use crate::file::{self, Chunk};
use crate::{Entry, Recording, Update, claim};
use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// The file is rewritten once it has this many single samples, and more than memory has spans.
const LOOSE_SAMPLES: usize = 4096;

/// A place that was found writable. Until [`Destination::begin`], whatever is there stays intact.
pub struct Destination(Place);

enum Place {
    /// A regular file, which is replaced by renaming this one over it.
    Beside(NamedTempFile),
    /// A device or a pipe, or a file in a folder that takes no new ones.
    Direct(File),
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut builder = tempfile::Builder::new();
    builder.prefix(".unbury-");
    // The crate's own error would name the temporary file, which the user never asked for.
    builder.tempfile_in(folder).map_err(|error| io::Error::from(error.kind()))
}

/// Where a link leads, so that the link survives.
fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

impl Destination {
    /// Checks that a recording can be written at `path`, or at any new name in the same folder.
    pub fn reserve(path: &Path) -> io::Result<Self> {
        if path.is_file() && claim::is_claimed(path) {
            return Err(claim::taken());
        }
        let existing = match OpenOptions::new().write(true).open(path) {
            Ok(file) if !file.metadata()?.is_file() => return Ok(Destination(Place::Direct(file))),
            Ok(file) => Some(file),
            Err(error) if error.kind() == io::ErrorKind::NotFound && path.file_name().is_some() => None,
            Err(error) => return Err(error),
        };
        match (temporary_beside(&resolve(path)), existing) {
            (Ok(temporary), _) => Ok(Destination(Place::Beside(temporary))),
            (Err(_), Some(file)) => Ok(Destination(Place::Direct(file))),
            (Err(error), None) => Err(error),
        }
    }

    /// Replaces what is at `path` with an empty recording.
    pub fn begin(self, path: &Path) -> Writer {
        let path = resolve(path);
        let replaceable = matches!(self.0, Place::Beside(_)).then(|| path.clone());
        let file = match self.0 {
            Place::Beside(temporary) => install(temporary, &path),
            Place::Direct(file) => {
                // A device or a pipe has no length to set.
                let _ = file.set_len(0);
                Ok(file)
            }
        };
        let file = file.and_then(|file| file::write_header(&file).map(|()| file));
        Writer { file: Some(file), replaceable, ..Writer::default() }
    }
}

fn install(temporary: NamedTempFile, path: &Path) -> io::Result<File> {
    claim::claim(temporary.as_file());
    Ok(temporary.persist(path)?)
}

/// A recording that is being made. If its file fails, it goes on in memory, so the report still
/// comes.
#[derive(Default)]
pub struct Writer {
    recording: Recording,
    chunk: Chunk,
    file: Option<io::Result<File>>,
    replaceable: Option<PathBuf>,
    /// The samples that were added since the file was last rewritten.
    loose_samples: usize,
}

impl From<Recording> for Writer {
    /// Goes on with a recording in memory only.
    fn from(recording: Recording) -> Self {
        Writer { recording, ..Writer::default() }
    }
}

impl Writer {
    /// The recording so far.
    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// The recording.
    pub fn into_recording(self) -> Recording {
        self.recording
    }

    /// Adds an entry.
    ///
    /// # Panics
    /// If it refers to something that was not added before.
    pub fn push(&mut self, entry: Entry) {
        self.loose_samples += usize::from(matches!(entry, Entry::Update(_, Update::Sample(_))));
        let full = matches!(self.file, Some(Ok(_))) && self.chunk.push(&entry);
        self.recording.apply(entry).expect("a source adds only valid entries");
        if full {
            self.write_chunk();
        }
    }

    /// Adds news of the process with this index.
    pub fn update(&mut self, process: usize, update: Update) {
        self.push(Entry::Update(process as u32, update));
    }

    /// Writes out what was added. Now and then that merges old ticks or samples and rewrites the file.
    pub fn flush(&mut self) {
        let timelines = self.recording.processes.iter_mut().flat_map(|process| {
            process
                .resources
                .values_mut()
                .map(|resource| &mut resource.timeline)
                .chain([&mut process.timeline])
        });
        let coarsened = timelines.map(|timeline| timeline.coarsen()).filter(|merged| *merged).count() > 0;
        self.write_chunk();
        let series = || self.recording.processes.iter().flat_map(|process| &process.counters);
        let is_loose = self.loose_samples >= LOOSE_SAMPLES
            && self.loose_samples >= series().map(|series| series.spans().len()).sum();
        if (coarsened || is_loose) && matches!(self.file, Some(Ok(_))) {
            self.loose_samples = 0;
            self.rewrite();
        }
    }

    /// If this fails, the longer file is still whole.
    fn rewrite(&mut self) -> Option<()> {
        let path = self.replaceable.as_ref()?;
        let temporary = temporary_beside(path).ok()?;
        file::write(&self.recording, temporary.as_file()).ok()?;
        // Windows does not replace a file that is open, so a reader also makes this wait for next time.
        self.file = None;
        let longer = |_| OpenOptions::new().append(true).open(path).inspect(claim::claim);
        self.file = Some(install(temporary, path).or_else(longer));
        Some(())
    }

    fn write_chunk(&mut self) {
        if let Some(Ok(file)) = &self.file
            && let Err(error) = self.chunk.write(file)
        {
            self.file = Some(Err(error));
        }
    }

    /// Why the file is incomplete, if it is.
    pub fn error(&self) -> Option<&io::Error> {
        self.file.as_ref()?.as_ref().err()
    }
}
