//! The formats of a report.

use report::Report;
use report::export::{self, Context};
use std::fmt;
use std::io::{self, Write};
use std::path::Path;

/// A way to write a report. `docs/exports.md` describes each.
///
/// ```
/// use std::path::Path;
/// use unbury_engine::Format;
///
/// assert_eq!(Format::of(Path::new("leaks.sarif.json")), Some(Format::Sarif));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// For people.
    Text,
    /// For scripts, and as a baseline.
    Json,
    /// One page that needs no server.
    Html,
    /// A table as text.
    Csv,
    /// For tools that annotate source code.
    Sarif,
    /// For tools that show the results of tests.
    Junit,
    /// A heap profile.
    Pprof,
    /// For flame graphs.
    Folded,
    /// A table for databases.
    Parquet,
    /// The recording itself.
    Recording,
}

/// What some formats say besides the report.
#[derive(Clone, Debug, Default)]
pub struct ReportOptions {
    /// What to give `unbury report` to see more.
    pub sources: Vec<String>,
    /// The machine that the program ran on, in place of the one that the recording names.
    pub host: Option<String>,
    /// Whether text has a terminal's colours.
    pub colour: bool,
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
    /// Every format.
    pub const ALL: [Format; 10] = [
        Format::Text,
        Format::Json,
        Format::Html,
        Format::Csv,
        Format::Sarif,
        Format::Junit,
        Format::Pprof,
        Format::Folded,
        Format::Parquet,
        Format::Recording,
    ];

    /// What `--format` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Format::Text => "text",
            Format::Json => "json",
            Format::Html => "html",
            Format::Csv => "csv",
            Format::Sarif => "sarif",
            Format::Junit => "junit",
            Format::Pprof => "pprof",
            Format::Folded => "folded",
            Format::Parquet => "parquet",
            Format::Recording => "recording",
        }
    }

    /// The format that a file's name asks for.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy().to_ascii_lowercase();
        let (_, format) = ENDINGS
            .iter()
            .find(|(endings, _)| endings.iter().any(|ending| name.ends_with(ending)))?;
        Some(*format)
    }

    /// The same, where any name that is not a report's is a recording's.
    pub fn of_report(path: &Path) -> Option<Self> {
        Self::of(path).filter(|format| *format != Format::Recording)
    }

    /// Writes a report in this format.
    pub fn write(
        self,
        report: Report,
        options: &ReportOptions,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let root = std::env::current_dir().ok();
        let context = Context {
            host: options.host.as_deref().or(report.recording.host.as_deref()),
            root: root.as_deref(),
        };
        match self {
            Format::Text => report::text::write_of(report, &options.sources, options.colour, out),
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

    /// Whether it is not text.
    pub fn is_binary(self) -> bool {
        matches!(self, Format::Pprof | Format::Parquet | Format::Recording)
    }

    /// Whether it has every stack even without `--all`.
    pub fn has_every_stack(self) -> bool {
        matches!(self, Format::Html | Format::Pprof | Format::Recording)
    }

    /// Whether it has a place for the lifetimes in a range of time.
    pub fn takes_range(self) -> bool {
        !matches!(
            self,
            Format::Sarif | Format::Junit | Format::Pprof | Format::Folded
        )
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}
