//! What `report` and `diff` share: reading recordings, and writing a report in a chosen format.

use crate::output;
use crate::reporting;
use crate::status::{self, Failure};
use analysis::Analysis;
use recording::Recording;
use report::Report;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Where the report goes [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The report's format [default: from the extension of -o, or text]
    #[arg(long, value_name = "F")]
    format: Option<Format>,

    #[command(flatten)]
    pub report: reporting::Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Options {
    pub fn read(&self, path: &Path) -> Result<Recording, Failure> {
        if self.output.as_ref().is_some_and(|output| output::is_same_file(output, path)) {
            return Err(Failure::new("-o names the recording itself; choose another file for the report"));
        }
        let recording =
            File::open(path).map_err(Into::into).and_then(|file| recording::file::read(BufReader::new(file)));
        recording.map_err(|error| match error {
            recording::file::Error::Io(error) => Failure::new(format!(
                "cannot read {}: {}; give the path of a recording that you can read",
                path.display(),
                output::cause(&error)
            )),
            error => Failure::new(format!("{}: {error}", path.display())),
        })
    }

    /// Writes the report. `source` is what to give `unbury report` to see more.
    pub fn write(
        &self,
        recording: &Recording,
        analysis: &Analysis,
        source: &str,
    ) -> Result<ExitCode, Failure> {
        let is_json = self
            .output
            .as_ref()
            .and_then(|path| path.extension())
            .is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let report = Report { recording, analysis, all: self.report.all };
        let write = |out: &mut dyn Write, colour| match self.format.unwrap_or(if is_json {
            Format::Json
        } else {
            Format::Text
        }) {
            Format::Text => report::text::write(report, Some(source), colour, out),
            Format::Json => report::json::write(report, out),
        };
        match &self.output {
            Some(path) => output::to_file(path, "-o", |out| write(out, false))?,
            None => output::to_stdout(|out| write(out, output::wants_colour(&io::stdout())))?,
        }
        Ok(status::gate(analysis.verdict).filter(|_| self.report.fail_on_leak).unwrap_or(0).into())
    }
}
