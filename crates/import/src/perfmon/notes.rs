//! What had to be passed over in a log.

use crate::text::Lines;
use recording::BlindSpot;

/// In characters.
const LONGEST_QUOTE: usize = 40;

pub enum Note<'a> {
    NotANumber { cell: &'a [u8], column: usize },
    NotATime { cell: &'a [u8] },
    Rounded { cell: &'a [u8] },
    UnknownHeader,
    NumberCutOff,
    RowCutOff,
    ClockChanged,
    LogsOverlap,
}

impl Note<'_> {
    fn code(&self) -> &'static str {
        match self {
            Note::NotANumber { .. } => "unreadable_cells",
            Note::NotATime { .. } | Note::UnknownHeader => "unreadable_rows",
            Note::Rounded { .. } => "rounded",
            Note::NumberCutOff | Note::RowCutOff => "cut_off",
            Note::ClockChanged => "clock_changed",
            Note::LogsOverlap => "logs_overlap",
        }
    }

    fn message(&self) -> String {
        match *self {
            Note::NotANumber { cell, column } => format!(
                "{} in column {column} is not a number, so such cells were left out.",
                quote(cell)
            ),
            Note::NotATime { cell } => format!(
                "{} is not a time like 09/16/2021 07:51:58.569, so such rows were left out.",
                quote(cell)
            ),
            Note::Rounded { cell } => format!(
                "a spreadsheet rounded numbers such as {}, which hides small changes. \
                 Use the log as perfmon wrote it.",
                quote(cell)
            ),
            Note::UnknownHeader => "this header has no counter that unbury knows, so its rows \
                                    were left out. If the file is in no single encoding, give \
                                    each log as a file of its own."
                .into(),
            Note::NumberCutOff => "the last number looks cut off, and was left out.".into(),
            Note::RowCutOff => "the last row is cut off, and was left out.".into(),
            Note::ClockChanged => {
                "the time goes back, as when a clock is set. The rows were kept in their order."
                    .into()
            }
            Note::LogsOverlap => {
                "another log covers this time too, so such rows were left out.".into()
            }
        }
    }
}

/// The first note with each code.
#[derive(Default)]
pub struct Notes {
    pub blind_spots: Vec<BlindSpot>,
}

impl Notes {
    /// Notes something about the current line.
    pub fn add(&mut self, lines: &Lines, note: Note) {
        let code = note.code();
        if self.blind_spots.iter().all(|spot| spot.code != code) {
            let message = format!("{}: line {}: {}", lines.name, lines.number, note.message());
            self.blind_spots.push(BlindSpot::minor(code, message));
        }
    }
}

/// A cell in a message.
pub fn quote(cell: &[u8]) -> String {
    format!("\"{:.LONGEST_QUOTE$}\"", String::from_utf8_lossy(cell))
}
