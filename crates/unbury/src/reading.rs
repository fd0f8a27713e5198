//! What `report` and `diff` share: reading files, and writing a report in a chosen format.

use crate::output;
use crate::reporting;
use crate::status::{self, Failure};
use analysis::Analysis;
use import::Input;
use recording::file::Error;
use recording::{Counter, Recording};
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

    /// The base of a UMDH comparison's numbers: 10 if it was made with -d, or else 16
    #[arg(long, value_name = "10|16", value_parser = base)]
    base: Option<u32>,

    /// A counter's name in a perfmon log of an unknown language, as in private_bytes="Prywatne bajty" (may repeat)
    #[arg(long, value_name = "COUNTER=NAME", value_parser = counter)]
    counter: Vec<(Counter, String)>,

    #[command(flatten)]
    pub report: reporting::Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

fn base(text: &str) -> Result<u32, String> {
    match text.to_lowercase().as_str() {
        "10" | "dec" | "decimal" => Ok(10),
        "16" | "hex" | "hexadecimal" => Ok(16),
        _ => Err("give 10 or 16".into()),
    }
}

fn counter(text: &str) -> Result<(Counter, String), String> {
    let named = text.split_once('=').and_then(|(kind, name)| {
        // The whole path of a column will do too.
        let name = name.rsplit('\\').next().filter(|name| !name.is_empty())?;
        Some((
            Counter::ALL.into_iter().find(|counter| counter.name() == kind.replace('-', "_"))?,
            name.into(),
        ))
    });
    named.ok_or_else(|| {
        format!("give one of {}, then = and its name in the log", Counter::ALL.map(Counter::name).join(", "))
    })
}

fn unreadable(name: &str, error: &io::Error) -> Failure {
    Failure::new(format!(
        "cannot read {name}: {}; give the path of a recording or a log that you can read",
        output::cause(error)
    ))
}

/// Opens a file, and tells by its content whether another tool wrote it.
pub fn open(path: &Path) -> Result<Input<'static>, Failure> {
    let name = path.to_string_lossy();
    File::open(path).and_then(|file| Input::open(&name, file)).map_err(|error| unreadable(&name, &error))
}

/// Reads a recording.
pub fn read(Input { name, bytes, .. }: Input) -> Result<Recording, Failure> {
    recording::file::read(BufReader::new(bytes)).map_err(|error| match error {
        Error::Io(error) => unreadable(&name, &error),
        Error::Foreign => Failure::new(format!(
            "{name}: not an unbury recording, a perfmon log as CSV or TSV, a UMDH log or an xperf trace; give one of those, or record one with `unbury run -o FILE -- PROGRAM`"
        )),
        error => Failure::new(format!("{name}: {error}")),
    })
}

impl Options {
    pub fn open(&self, paths: &[PathBuf]) -> Result<Vec<Input<'static>>, Failure> {
        if paths
            .iter()
            .any(|path| self.output.as_ref().is_some_and(|output| output::is_same_file(output, path)))
        {
            return Err(Failure::new("-o names the recording itself; choose another file for the report"));
        }
        paths.iter().map(|path| open(path)).collect()
    }

    /// Reads other tools' files as one recording.
    pub fn import(&self, inputs: Vec<Input>) -> Result<Recording, Failure> {
        let options = import::Options { base: self.base, counters: self.counter.clone(), in_order: false };
        Ok(import::read(inputs, &options).map_err(|error| Failure::new(error.to_string()))?.recording)
    }

    /// Writes the report. `sources` are what to give `unbury report` to see more.
    pub fn write(
        &self,
        recording: &Recording,
        analysis: &Analysis,
        sources: &[PathBuf],
    ) -> Result<ExitCode, Failure> {
        let is_json = self
            .output
            .as_ref()
            .and_then(|path| path.extension())
            .is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let mut words: Vec<String> = sources.iter().map(|path| path.to_string_lossy().into()).collect();
        // A leading dash would read as a flag.
        words.iter_mut().filter(|path| path.starts_with('-')).for_each(|path| path.insert_str(0, "./"));
        words.extend(self.base.iter().flat_map(|base| ["--base".into(), base.to_string()]));
        words.extend(
            self.counter
                .iter()
                .flat_map(|(kind, name)| ["--counter".into(), format!("{}={name}", kind.name())]),
        );
        let report = Report { recording, analysis, all: self.report.all };
        let write = |out: &mut dyn Write, colour| match self.format.unwrap_or(if is_json {
            Format::Json
        } else {
            Format::Text
        }) {
            Format::Text => report::text::write_of(report, &words, colour, out),
            Format::Json => report::json::write(report, out),
        };
        match &self.output {
            Some(path) => output::to_file(path, "-o", |out| write(out, false))?,
            None => output::to_stdout(|out| write(out, output::wants_colour(&io::stdout())))?,
        }
        Ok(status::gate(analysis.verdict).filter(|_| self.report.fail_on_leak).unwrap_or(0).into())
    }
}
