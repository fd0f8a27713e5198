//! `unbury report`.

use crate::output;
use crate::progress::Progress;
use crate::reporting::{self, Analyser};
use crate::status::{self, Failure};
use recording::{Recording, Writer};
use report::Report;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Give the verdict on a recording
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unbury report server.4121.unbury -o report.json")]
pub struct Arguments {
    /// A recording that `unbury run` made
    file: PathBuf,

    /// Where the report goes [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The report's format [default: from the extension of -o, or text]
    #[arg(long, value_name = "F")]
    format: Option<Format>,

    #[command(flatten)]
    report: reporting::Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Arguments {
    fn format(&self) -> Format {
        let is_json = self
            .output
            .as_ref()
            .and_then(|path| path.extension())
            .is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        self.format.unwrap_or(if is_json { Format::Json } else { Format::Text })
    }
}

fn read(path: &Path) -> Result<Recording, Failure> {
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

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let (mut analyser, progress) = (Analyser::new(&arguments.report)?, Progress::default());
    let mut writer = Writer::from(progress.during("reading the recording", || read(&arguments.file))?);
    if arguments.output.as_ref().is_some_and(|path| output::is_same_file(path, &arguments.file)) {
        return Err(Failure::new("-o names the recording itself; choose another file for the report"));
    }
    let analysis = analyser.analyse(&mut writer, &progress);
    let report = Report { recording: writer.recording(), analysis: &analysis, all: arguments.report.all };
    let write = |out: &mut dyn Write, colour| match arguments.format() {
        Format::Text => report::text::write(report, Some(&arguments.file.to_string_lossy()), colour, out),
        Format::Json => report::json::write(report, out),
    };
    match &arguments.output {
        Some(path) => output::to_file(path, "-o", |out| write(out, false))?,
        None => output::buffered(io::stdout().lock(), |out| write(out, output::wants_colour(&io::stdout())))
            .map_err(|error| output::unwritable("the report".as_ref(), "-o", &error))?,
    }
    Ok(status::gate(analysis.verdict).filter(|_| arguments.report.fail_on_leak).unwrap_or(0).into())
}
