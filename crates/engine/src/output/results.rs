//! The files of a command that records: the recording, and the reports that `-o` and `--json` ask
//! for.

use super::file::{Output, STDOUT};
use super::guard::Guard;
use super::names::recording_name;
use crate::error::{Error, Result};
use crate::format::{Format, ReportOptions};
use recording::output::Access;
use report::Report;
use std::ffi::OsStr;
use std::path::Path;

/// What stands for the process's id in a default name, until there is one.
const ANY_PID: &str = "PID";

/// What `-o` names.
#[derive(Clone, Copy)]
pub enum Named<'a> {
    /// It was not given.
    Nothing,
    /// The recording, or a log that takes its place.
    Recording(&'a Path, Access),
    /// A report, by the ending of its name. The recording then has its default name.
    Report(&'a Path, Format),
}

impl<'a> Named<'a> {
    /// Tells by the ending of the name.
    pub fn of(path: Option<&'a Path>) -> Self {
        let Some(path) = path else {
            return Named::Nothing;
        };
        match Format::of_report(path) {
            Some(format) => Named::Report(path, format),
            None => Named::Recording(path, Access::Owner),
        }
    }
}

/// The reports that go into files.
#[derive(Default)]
pub struct Reports(Vec<(Format, Output)>);

/// Where the results will go. Nothing is written there yet.
pub struct Results {
    /// The recording's place.
    pub recording: Output,
    /// Whether `-o` names the recording, and not a report or nothing.
    pub is_named: bool,
    /// The places of the reports.
    pub reports: Reports,
}

fn reserve_json(path: &Path, program: &OsStr, guard: &mut Guard) -> Result<Output> {
    if !path.is_dir() {
        return guard.reserve(path, "--json", Access::Usual);
    }
    // In a folder, each run has a file of its own.
    let name = recording_name(program, ANY_PID).with_extension("json");
    Output::unused(&path.join(name), "--json", Access::Usual)
}

fn unnamed_recording(path: &Path) -> Result<Output> {
    Output::unused(path, "-o", Access::Owner)
}

impl Results {
    /// Finds out, before the program is touched, whether the results can be saved.
    pub fn reserve(
        named: Named,
        json: Option<&Path>,
        program: &OsStr,
        mut guard: Guard,
    ) -> Result<Self> {
        let default_name = recording_name(program, ANY_PID);
        let mut reports = Vec::new();
        let recording = match named {
            Named::Nothing => unnamed_recording(&default_name)?,
            Named::Recording(path, _) if path == Path::new(STDOUT) => {
                return Err(Error::RecordingToStdout);
            }
            Named::Recording(path, access) => guard.reserve(path, "-o", access)?,
            Named::Report(path, format) => {
                reports.push((format, guard.reserve(path, "-o", Access::Usual)?));
                // If the current folder takes no files, the report's does.
                unnamed_recording(&default_name)
                    .or_else(|_| unnamed_recording(&path.with_file_name(&default_name)))?
            }
        };
        if let Some(path) = json {
            reports.push((Format::Json, reserve_json(path, program, &mut guard)?));
        }
        Ok(Results {
            recording: recording.opened()?,
            is_named: matches!(named, Named::Recording(..)),
            reports: Reports(reports),
        })
    }

    /// Completes the default names.
    pub fn of_process(self, program: &OsStr, pid: u32) -> Self {
        let name = recording_name(program, pid);
        let json_name = name.with_extension("json");
        let mut reports = Vec::new();
        for (format, output) in self.reports.0 {
            reports.push((format, output.with_default_name(&json_name)));
        }
        Results {
            recording: self.recording.with_default_name(&name),
            is_named: self.is_named,
            reports: Reports(reports),
        }
    }
}

impl Reports {
    /// Whether one of them goes to stdout, where the text report then must not.
    pub fn use_stdout(&self) -> bool {
        self.0.iter().any(|(_, output)| output.is_stdout())
    }

    /// Whether one of them shows every stack, and not only those of findings.
    pub fn have_every_stack(&self) -> bool {
        self.0.iter().any(|(format, _)| format.has_every_stack())
    }

    /// Writes each, whatever becomes of the others, and returns the errors.
    pub fn write(self, report: Report, options: &ReportOptions) -> Vec<Error> {
        let mut errors = Vec::new();
        for (format, output) in self.0 {
            if let Err(error) = output.write_report(format, report, options) {
                errors.push(error);
            }
        }
        errors
    }
}
