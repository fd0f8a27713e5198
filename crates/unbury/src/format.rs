//! The formats of a report.

use clap::ValueEnum;
use report::Report;
use report::export::{self, Context};
use std::fmt;
use std::io::{self, Write};
use std::path::Path;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Html,
    Csv,
    Sarif,
    Junit,
    Pprof,
    Folded,
    Parquet,
    Recording,
}

/// What some formats say besides the report.
#[derive(Default)]
pub struct Setting {
    /// What to give `unbury report` to see more.
    pub sources: Vec<String>,
    /// The machine that the program ran on.
    pub host: Option<String>,
    pub colour: bool,
}

/// A path as an argument, where a leading dash would read as a flag.
pub fn as_argument(path: &Path) -> String {
    let path = path.to_string_lossy();
    if path.starts_with('-') && path.len() > 1 {
        format!("./{path}")
    } else {
        path.into()
    }
}

/// The first that fits counts.
const ENDINGS: [(&[&str], Format); 10] = [
    (&[".txt"], Format::Text),
    (&[".sarif", ".sarif.json"], Format::Sarif),
    (&[".json"], Format::Json),
    (&[".html", ".htm"], Format::Html),
    (&[".csv"], Format::Csv),
    (&[".xml", ".junit"], Format::Junit),
    (&[".pprof", ".prof", ".pb.gz", ".pprof.gz"], Format::Pprof),
    (&[".folded", ".collapsed"], Format::Folded),
    (&[".parquet"], Format::Parquet),
    (&[".unbury"], Format::Recording),
];

impl Format {
    /// The format that a file's name asks for.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy().to_ascii_lowercase();
        let found = ENDINGS
            .iter()
            .find(|(endings, _)| endings.iter().any(|ending| name.ends_with(ending)));
        found.map(|(_, format)| *format)
    }

    /// The same, where any name that is not a report's is a recording's.
    pub fn of_report(path: &Path) -> Option<Self> {
        Self::of(path).filter(|format| *format != Format::Recording)
    }

    pub fn write(self, report: Report, setting: &Setting, out: &mut dyn Write) -> io::Result<()> {
        let root = std::env::current_dir().ok();
        let context = Context {
            host: setting.host.as_deref(),
            root: root.as_deref(),
        };
        match self {
            Format::Text => report::text::write_of(report, &setting.sources, setting.colour, out),
            Format::Json => report::json::write(report, out),
            Format::Html => report::html::write(report, report::html::Live::No, out),
            Format::Recording => recording::file::write(report.recording, out),
            Format::Sarif => export::sarif::write(report, context, out),
            Format::Junit => export::junit::write(report, context, out),
            Format::Pprof => export::pprof::write(&[report], context, out),
            Format::Folded => export::folded::write(report, out),
            Format::Csv => export::csv::write(report, context, out),
            Format::Parquet => export::parquet::write(report, context, out),
        }
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Format::Pprof | Format::Parquet | Format::Recording)
    }

    /// Whether it has them even without `--all`.
    pub fn has_every_stack(self) -> bool {
        matches!(self, Format::Html | Format::Pprof | Format::Recording)
    }

    pub fn takes_range(self) -> bool {
        !matches!(
            self,
            Format::Sarif | Format::Junit | Format::Pprof | Format::Folded
        )
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.to_possible_value()
            .map_or(Ok(()), |value| out.write_str(value.get_name()))
    }
}
