//! Writes a judged recording, with the names that it will need.

use super::naming::Downloads;
use super::{Judged, frames};
use crate::error::Result;
use crate::format::{Format, ReportOptions};
use crate::output::Output;
use std::path::{Path, PathBuf};
use symbols::Effort;

impl Judged {
    /// Writes a file in the [`Format`] that its name asks for, or else the recording. It refuses to
    /// replace a program, a source file or a file that the judge has read. Returns the file's name.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<PathBuf> {
        let path = path.as_ref();
        let format = Format::of(path).unwrap_or(Format::Recording);
        let output = self.judge.guard().reserve_report(path, "-o", format)?;
        if format.has_every_stack() {
            self.name_every_stack();
        }
        output.write_report(format, self.report(), &ReportOptions::default())
    }

    /// Writes a recording that was made in memory, with only the names that its report needs.
    /// Returns the file's name.
    pub fn save_recording(&mut self, output: Output) -> Result<PathBuf> {
        self.keep_names();
        output.write(|out| recording::file::write(self.report().recording, out))
    }

    /// The name of the file that the recording has grown in, if it can be read from there.
    pub fn path(&self) -> Option<&Path> {
        self.writer.path()
    }

    /// Brings that file up to date, so that it has the names if the caller is killed.
    pub fn flush(&mut self) {
        self.writer.flush();
        self.changed();
    }

    /// Completes that file, and returns its name if it is a regular one.
    pub fn finish(&mut self) -> Result<Option<PathBuf>> {
        self.keep_names();
        Ok(self.writer.finish()?)
    }

    /// Deletes that file. The recording stays in memory.
    pub fn discard_file(&mut self) {
        self.writer.discard_file();
    }

    /// Names the stacks that someone may ask about once the binaries are gone.
    fn keep_names(&mut self) {
        if self.judge.redacts {
            // Without its folders, a recording cannot find its symbols later.
            self.name_every_stack();
            return;
        }
        let frames = frames::worth_keeping(self.writer.recording(), &self.analysis);
        let judge = &mut self.judge;
        judge.progress.clone().during("saving symbols", || {
            judge.resolve(&mut self.writer, frames, Effort::Cheap, Downloads::Wait)
        });
    }
}
