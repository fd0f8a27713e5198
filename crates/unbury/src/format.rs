//! The formats of a report.

use clap::ValueEnum;
use std::fmt;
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

/// The first that fits counts.
const ENDINGS: [(&[&str], Format); 9] = [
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
    pub fn of(path: &Path) -> Self {
        let name = path.to_string_lossy().to_ascii_lowercase();
        let found = ENDINGS.iter().find(|(endings, _)| endings.iter().any(|ending| name.ends_with(ending)));
        found.map_or(Format::Text, |(_, format)| *format)
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Format::Pprof | Format::Parquet | Format::Recording)
    }

    /// Whether it has them even without `--all`.
    pub fn has_every_stack(self) -> bool {
        matches!(self, Format::Html | Format::Pprof | Format::Recording)
    }

    pub fn takes_range(self) -> bool {
        !matches!(self, Format::Sarif | Format::Junit | Format::Pprof | Format::Folded)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| out.write_str(value.get_name()))
    }
}
