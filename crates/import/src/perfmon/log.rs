//! The timed rows of one file.

use super::cells::Cells;
use super::header::{Header, is_header};
use super::names::CustomNames;
use super::notes::{Note, Notes, quote};
use super::time::Stamp;
use crate::error::{Error, Problem};
use crate::text::{self, Lines};

pub struct Log<'a> {
    pub lines: Lines<'a>,
    pub header: Header,
    /// Whether the header has changed, as it does in logs that were joined.
    pub has_new_header: bool,
    /// Those of the current row.
    pub cells: Cells,
    /// The time of the current row, in UTC if the header has the zone. `None` after the last row.
    pub stamp: Option<Stamp>,
    custom_names: &'a CustomNames,
}

/// What a line below a header is.
enum Row {
    Timed(Stamp),
    CutOff,
    /// It has the cells of a row, and digits that are no time in place of one.
    BadTime,
    /// A blank line, a remark, or what a spreadsheet's user added below the rows.
    Other,
}

impl<'a> Log<'a> {
    /// Goes to the first row.
    pub fn open(
        lines: Lines<'a>,
        custom_names: &'a CustomNames,
        notes: &mut Notes,
    ) -> Result<Self, Error> {
        let mut log = Log {
            lines,
            header: Header::default(),
            has_new_header: false,
            cells: Cells::default(),
            stamp: None,
            custom_names,
        };
        log.advance(notes)?;
        Ok(log)
    }

    /// Goes to the next row that has a time.
    pub fn advance(&mut self, notes: &mut Notes) -> Result<(), Error> {
        let is_first = self.stamp.take().is_none();
        let mut first_bad_time = None;
        while self.lines.advance()? {
            if is_header(text::trim(self.lines.line())) {
                self.read_header(notes);
                continue;
            }
            let is_above_the_header = self.header.width == 0;
            if is_above_the_header {
                continue;
            }
            match self.split_row() {
                Row::Timed(stamp) => {
                    self.check_width()?;
                    self.stamp = Some(stamp.plus_minutes(self.header.bias.unwrap_or(0)));
                    return Ok(());
                }
                Row::CutOff => notes.add(&self.lines, Note::RowCutOff),
                Row::BadTime => {
                    let cell = self.cells.get(self.header.time);
                    first_bad_time.get_or_insert_with(|| {
                        let quoted = quote(cell);
                        self.lines.error(Problem::NotATime { quoted })
                    });
                    notes.add(&self.lines, Note::NotATime { cell });
                }
                Row::Other => {}
            }
        }
        // Some bad times are a note. With no good one there is nothing to report on.
        match first_bad_time {
            Some(error) if is_first => Err(error),
            _ => Ok(()),
        }
    }

    fn read_header(&mut self, notes: &mut Notes) {
        let line = String::from_utf8_lossy(text::trim(self.lines.line()));
        let header = Header::parse(&line, self.custom_names, &mut self.cells);
        // Nothing in the bytes shows that a second log is in another code page than the first.
        if header.columns.is_empty() && !self.header.columns.is_empty() && !line.is_ascii() {
            notes.add(&self.lines, Note::UnknownHeader);
        }
        self.header = header;
        self.has_new_header = true;
    }

    fn split_row(&mut self) -> Row {
        let line = self.lines.line();
        self.cells.split(line, self.header.separator);
        let time = self.cells.get(self.header.time);
        let has_digits = time.iter().any(u8::is_ascii_digit);
        let is_short = self.cells.len() < self.header.width;
        if !self.lines.is_whole && has_digits {
            let has_open_quote = memchr::memchr_iter(b'"', line).count() % 2 == 1;
            if has_open_quote || is_short {
                return Row::CutOff;
            }
        }
        match Stamp::parse(time) {
            Some(stamp) => Row::Timed(stamp),
            None if has_digits && !is_short => Row::BadTime,
            None => Row::Other,
        }
    }

    /// A number that a comma has split would shift every column after it.
    fn check_width(&self) -> Result<(), Error> {
        // One more cell may hold the collector set's description.
        let mut beyond = self.cells.iter().skip(self.header.width + 1);
        if beyond.any(|cell| !cell.is_empty()) {
            return Err(self.lines.error(Problem::ExtraCells));
        }
        Ok(())
    }
}
