//! The files of a command that records: the recording, and the reports that `-o` and `--json` ask for.

use crate::format::{Format, Setting};
use crate::output::{self, Guard, Output};
use crate::slips;
use crate::status::Failure;
use recording::output::Access;
use report::Report;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// What stands for the process's id in a default name, until there is one.
const ANY_PID: &str = "PID";

/// `PROGRAM.PID.unbury`.
pub fn default_path(program: &OsStr, pid: &str) -> PathBuf {
    let mut name = Path::new(program)
        .file_name()
        .unwrap_or_default()
        .to_owned();
    name.push(format!(".{pid}.unbury"));
    name.into()
}

/// What `-o` names.
#[derive(Clone, Copy)]
pub enum Named<'a> {
    Nothing,
    Recording(&'a Path, Access),
    /// A report, by the ending of its name. The recording then has its default name.
    Report(&'a Path, Format),
}

impl<'a> Named<'a> {
    pub fn of(path: Option<&'a Path>) -> Self {
        let Some(path) = path else {
            return Named::Nothing;
        };
        Format::of_report(path).map_or(Named::Recording(path, Access::Owner), |format| {
            Named::Report(path, format)
        })
    }
}

/// The reports that go into files.
#[derive(Default)]
pub struct Reports(Vec<(Format, Output)>);

/// Where the results will go. Nothing is written there yet.
pub struct Results {
    pub recording: Output,
    /// Whether `-o` names the recording, and not a report or nothing.
    pub is_named: bool,
    pub reports: Reports,
}

/// In a folder, each run has a file of its own.
fn reserve_json(path: &Path, program: &OsStr, guard: &mut Guard) -> Result<Output, Failure> {
    if path.is_dir() {
        let name = default_path(program, ANY_PID).with_extension("json");
        return Output::unused(&path.join(name), "--json", Access::Usual);
    }
    slips::check_json(path)?;
    guard.reserve(path, "--json", Access::Usual)
}

impl Results {
    /// Finds out, before the program is touched, whether the results can be saved.
    pub fn reserve(
        named: Named,
        json: Option<&Path>,
        program: &OsStr,
        mut guard: Guard,
    ) -> Result<Self, Failure> {
        let name = default_path(program, ANY_PID);
        let unused = |path: &Path| Output::unused(path, "-o", Access::Owner);
        let mut reports = Reports::default();
        let recording = match named {
            Named::Nothing => unused(&name)?,
            Named::Recording(path, _) if path == Path::new(output::STDOUT) => {
                return Err(Failure::new(
                    "-o - would mix a binary recording with other output; write `-o FILE`, or `--json -` for the JSON report on stdout",
                ));
            }
            Named::Recording(path, access) => guard.reserve(path, "-o", access)?,
            Named::Report(path, format) => {
                reports
                    .0
                    .push((format, guard.reserve(path, "-o", Access::Usual)?));
                // If the current folder takes no files, the report's does.
                unused(&name).or_else(|_| unused(&path.with_file_name(&name)))?
            }
        };
        if let Some(path) = json {
            reports
                .0
                .push((Format::Json, reserve_json(path, program, &mut guard)?));
        }
        let is_named = matches!(named, Named::Recording(..));
        Ok(Results {
            recording: recording.opened()?,
            is_named,
            reports,
        })
    }

    /// Completes the default names.
    pub fn of_process(self, program: &OsStr, pid: u32) -> Self {
        let name = default_path(program, &pid.to_string());
        let json = name.with_extension("json");
        let reports = self
            .reports
            .0
            .into_iter()
            .map(|(format, output)| (format, output.with_default_name(&json)));
        Results {
            recording: self.recording.with_default_name(&name),
            reports: Reports(reports.collect()),
            ..self
        }
    }
}

impl Reports {
    /// Whether one of them goes to stdout, where the text report then must not.
    pub fn use_stdout(&self) -> bool {
        self.0.iter().any(|(_, output)| output.is_stdout())
    }

    pub fn have_every_stack(&self) -> bool {
        self.0.iter().any(|(format, _)| format.has_every_stack())
    }

    /// Writes each, whatever becomes of the others, and returns the failures.
    pub fn write(self, report: Report, setting: &Setting) -> Vec<Failure> {
        let write = |(format, output): (Format, Output)| {
            Guard::check_sources(report.recording, &output)?;
            output.write(|out| format.write(report, setting, out))
        };
        self.0
            .into_iter()
            .map(write)
            .filter_map(Result::err)
            .collect()
    }
}
