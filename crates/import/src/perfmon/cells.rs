//! The cells of a row, and their numbers as spreadsheets write them.

use crate::text;

#[derive(Default)]
pub struct Cells {
    /// The parser for one separator, which is slow to make.
    parser: Option<(u8, csv_core::Reader)>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Cells {
    pub fn split(&mut self, line: &[u8], separator: u8) {
        self.parser.take_if(|(own, _)| *own != separator);
        let new = || {
            (
                separator,
                csv_core::ReaderBuilder::new().delimiter(separator).build(),
            )
        };
        let (_, parser) = self.parser.get_or_insert_with(new);
        parser.reset();
        self.bytes.resize(line.len() + 1, 0);
        self.ends
            .resize(memchr::memchr_iter(separator, line).count() + 2, 0);
        let (_, _, bytes, ends) = parser.read_record(line, &mut self.bytes, &mut self.ends);
        let (_, _, _, last) =
            parser.read_record(&[], &mut self.bytes[bytes..], &mut self.ends[ends..]);
        self.ends.truncate(ends + last);
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// A cell, which is empty past the end of the row.
    pub fn get(&self, index: usize) -> &[u8] {
        let Some(end) = self.ends.get(index) else {
            return &[];
        };
        let cell = text::trim(
            &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..*end],
        );
        // A quote after a space is no quote to a CSV parser.
        cell.strip_prefix(b"\"")
            .and_then(|cell| cell.strip_suffix(b"\""))
            .map_or(cell, <[u8]>::trim_ascii)
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }
}

/// A counter's value, and whether it was rounded to a few digits. Counters are whole numbers, so a
/// mark with three digits after it separates thousands.
pub fn value(cell: &[u8]) -> Option<(u64, bool)> {
    if let Some(plain) = text::number(cell, 10) {
        return Some((plain, false));
    }
    let cell = text::decode(cell.get(..cell.len().min(64))?)
        .replace(|c: char| c.is_whitespace() || "'’".contains(c), "");
    let (digits, exponent) = cell.split_once(['e', 'E']).unwrap_or((&cell, "0"));
    let (exponent, groups) = (
        exponent.parse::<i32>().ok()?,
        Vec::from_iter(digits.split(['.', ','])),
    );
    let marks: Vec<_> = digits.matches(['.', ',']).collect();
    let (last, before) = groups.split_last()?;
    let is_grouped =
        last.len() == 3 && exponent == 0 && (1..=3).contains(&groups[0].len()) && groups[0] != "0";
    let is_whole = marks.is_empty() || is_grouped && marks.iter().all(|mark| *mark == marks[0]);
    let (whole, fraction) = if is_whole {
        (&groups[..], "")
    } else {
        (before, *last)
    };
    if whole.iter().skip(1).any(|group| group.len() != 3)
        || !digits.starts_with(|c: char| c.is_ascii_digit())
    {
        return None;
    }
    let value: f64 = format!("{}.{fraction}e{exponent}", whole.concat())
        .parse()
        .ok()?;
    (value < u64::MAX as f64).then_some((
        value.round() as u64,
        i64::from(exponent) > fraction.len() as i64 + 2,
    ))
}
