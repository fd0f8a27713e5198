//! The timed rows of one file.

use super::cells::Cells;
use super::header::{Header, is_header};
use super::time::{MINUTE, Stamp};
use crate::text::{self, Lines};
use crate::{Error, Input, Options, Result};
use recording::BlindSpot;

/// The first of each kind of thing that had to be passed over.
#[derive(Default)]
pub struct Notes(pub Vec<BlindSpot>);

impl Notes {
    pub fn add(&mut self, lines: &Lines, code: &str, message: impl FnOnce() -> String) {
        if self.0.iter().all(|note| note.code != code) {
            self.0
                .push(BlindSpot::minor(code, lines.error(message()).to_string()));
        }
    }
}

/// A cell in a message.
pub fn quote(cell: &[u8]) -> String {
    format!("\"{}\"", text::decode(&cell[..cell.len().min(40)]))
}

pub struct Log<'a> {
    pub lines: Lines<'a>,
    pub header: Header,
    /// Whether the header has changed, as it does in logs that were joined.
    pub is_new: bool,
    pub cells: Cells,
    /// The time of the current row, in UTC if the header has the zone.
    pub stamp: Option<Stamp>,
}

impl<'a> Log<'a> {
    /// Goes to the first row.
    pub fn open(input: Input<'a>, options: &Options, notes: &mut Notes) -> Result<Self> {
        let (header, cells) = Default::default();
        let mut log = Log {
            lines: Lines::new(input),
            header,
            is_new: false,
            cells,
            stamp: None,
        };
        log.advance(options, notes)?;
        Ok(log)
    }

    /// Goes to the next row that has a time.
    pub fn advance(&mut self, options: &Options, notes: &mut Notes) -> Result<()> {
        let (is_first, mut unreadable): (_, Option<Error>) = (self.stamp.take().is_none(), None);
        while self.lines.advance()? {
            let (line, header) = (self.lines.line(), &self.header);
            if is_header(text::trim(line)) {
                (self.header, self.is_new) = (
                    Header::parse(text::trim(line), options, &mut self.cells),
                    true,
                );
                continue;
            } else if header.width == 0 {
                continue;
            }
            self.cells.split(line, header.separator);
            let time = self.cells.get(header.time);
            let stamp = (time.len() <= 64)
                .then(|| Stamp::parse(&text::decode(time)))
                .flatten();
            let is_open = memchr::memchr_iter(b'"', line).count() % 2 == 1;
            let is_short = self.cells.len() < header.width;
            let has_digits = time.iter().any(u8::is_ascii_digit);
            if !self.lines.is_whole && has_digits && (is_open || is_short) {
                notes.add(&self.lines, "cut_off", || {
                    "the last row is cut off, and was left out.".into()
                });
            } else if let Some(stamp) = stamp {
                if self
                    .cells
                    .iter()
                    .skip(header.width + 1)
                    .any(|cell| !cell.is_empty())
                {
                    let fix = "if its numbers have commas, save it with quotes or semicolons";
                    return Err(self
                        .lines
                        .error(format!("the row has more cells than the header; {fix}")));
                }
                self.stamp = Some(stamp.plus(header.bias.unwrap_or(0) * MINUTE));
                return Ok(());
            } else if has_digits && !is_short {
                let why = || format!("{} is not a time like 09/16/2021 07:51:58.569", quote(time));
                unreadable.get_or_insert_with(|| {
                    self.lines
                        .error(format!("{}; use the log as perfmon wrote it", why()))
                });
                notes.add(&self.lines, "unreadable_rows", || {
                    format!("{}, so such rows were left out.", why())
                });
            }
        }
        unreadable.filter(|_| is_first).map_or(Ok(()), Err)
    }
}
