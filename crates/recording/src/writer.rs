//! Builds a recording in memory and in its file at once.

use crate::entry::{Entry, Update};
use crate::file::{self, Chunk};
use crate::model::{Process, Recording};
use crate::output::{Destination, GrowingFile, Incomplete};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The file is rewritten once it has this many single samples, and more than memory has spans.
const LOOSE_SAMPLES: usize = 4096;

/// Gives the entries that a file gets in place of one. The recording has at least those before it.
pub type Filter = fn(&Recording, Entry) -> Vec<Entry>;

/// A recording that is being made. If its file fails, it goes on in memory, so the report still
/// comes.
#[derive(Default)]
pub struct Writer {
    recording: Recording,
    chunk: Chunk,
    file: Option<GrowingFile>,
    filter: Option<Filter>,
    /// The samples that were added since the file was last rewritten.
    loose_samples: usize,
}

impl From<Recording> for Writer {
    /// Goes on with a recording in memory only.
    fn from(recording: Recording) -> Self {
        Writer {
            recording,
            ..Writer::default()
        }
    }
}

fn write_whole(
    recording: &Recording,
    filter: Option<Filter>,
    out: &mut dyn Write,
) -> io::Result<()> {
    match filter {
        Some(filter) => {
            let kept = recording
                .entries()
                .flat_map(|entry| filter(recording, entry));
            file::write_entries(kept, out)
        }
        None => file::write(recording, out),
    }
}

impl Writer {
    /// Begins an empty recording at `destination`. What `filter` takes out never reaches the disk.
    pub fn begin(destination: Destination, filter: Option<Filter>) -> Self {
        Writer {
            file: Some(destination.begin(&file::header())),
            filter,
            ..Writer::default()
        }
    }

    /// Goes on with a recording, at a `destination` that has nothing more than that.
    pub fn resume(destination: Destination, recording: Recording) -> Self {
        let mut head = Vec::new();
        file::write(&recording, &mut head).expect("a vector takes any bytes");
        let mut file = destination.begin(&head);
        file.forget_older();
        Writer {
            file: Some(file),
            recording,
            ..Writer::default()
        }
    }

    /// The recording so far.
    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// The recording.
    pub fn into_recording(self) -> Recording {
        self.recording
    }

    /// The name of its file, if it can be read from there.
    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref()?.path()
    }

    /// Adds an entry.
    ///
    /// # Panics
    /// If it refers to something that was not added before.
    pub fn push(&mut self, mut entry: Entry) {
        self.loose_samples += usize::from(matches!(entry, Entry::Update(_, Update::Sample(_))));
        let is_file_open = self
            .file
            .as_ref()
            .is_some_and(|file| file.error().is_none());
        if is_file_open {
            entry.mask_secrets();
            match self.filter {
                Some(filter) => {
                    for kept in filter(&self.recording, entry.clone()) {
                        self.chunk.push(&kept);
                    }
                }
                None => self.chunk.push(&entry),
            }
        }
        self.recording
            .apply(entry)
            .expect("a source adds only valid entries");
        if self.chunk.is_full() {
            self.write_chunk();
        }
    }

    /// Adds news of the process with this index.
    pub fn update(&mut self, process: usize, update: Update) {
        self.push(Entry::Update(process as u32, update));
    }

    /// Writes out what was added. Now and then that merges old ticks or samples, and rewrites the
    /// file.
    pub fn flush(&mut self) {
        let processes = self.recording.processes.iter_mut();
        let mut has_merged_ticks = false;
        for profile in processes.flat_map(Process::profiles_mut) {
            has_merged_ticks |= profile.timeline.coarsen();
        }
        self.write_chunk();
        if (has_merged_ticks || self.has_many_loose_samples())
            && let Some(file) = &mut self.file
        {
            self.loose_samples = 0;
            // If this fails, the longer file is still whole.
            file.rewrite(|out| write_whole(&self.recording, self.filter, out));
        }
    }

    /// Whether the file would be smaller with spans in place of its single samples.
    fn has_many_loose_samples(&self) -> bool {
        let series = self
            .recording
            .processes
            .iter()
            .flat_map(|process| &process.counters);
        let spans = series.map(|series| series.spans().len());
        self.loose_samples >= LOOSE_SAMPLES && self.loose_samples >= spans.sum()
    }

    fn write_chunk(&mut self) {
        if let Some(file) = &mut self.file {
            file.append(|out| self.chunk.write(out));
        }
    }

    /// Completes and closes the file, and returns its name if it is a regular one. The recording
    /// stays in memory.
    pub fn finish(&mut self) -> Result<Option<PathBuf>, Incomplete> {
        self.flush();
        let Some(mut file) = self.file.take() else {
            return Ok(None);
        };
        file.recreate_if_gone(|out| write_whole(&self.recording, self.filter, out));
        file.finish()
    }

    /// Deletes the file. The recording stays in memory.
    pub fn discard_file(&mut self) {
        if let Some(file) = self.file.take() {
            file.remove();
        }
    }
}
