//! The cells of a row, and their numbers as spreadsheets write them.

use crate::text;

/// No number is longer, in characters.
const LONGEST_NUMBER: usize = 64;
/// Either is the decimal mark in one country, and separates thousands in another.
const MARKS: [char; 2] = ['.', ','];

#[derive(Default)]
pub struct Cells {
    /// The parser for one separator, which is slow to make.
    parser: Option<(u8, csv_core::Reader)>,
    /// The cells' text, one after another, and where each ends.
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Cells {
    pub fn split(&mut self, line: &[u8], separator: u8) {
        self.parser.take_if(|(own, _)| *own != separator);
        let (_, parser) = self.parser.get_or_insert_with(|| {
            let parser = csv_core::ReaderBuilder::new().delimiter(separator).build();
            (separator, parser)
        });
        parser.reset();
        let most_cells = memchr::memchr_iter(separator, line).count() + 1;
        self.bytes.resize(line.len() + 1, 0);
        self.ends.resize(most_cells + 1, 0);
        let (_, _, bytes, ends) = parser.read_record(line, &mut self.bytes, &mut self.ends);
        // Empty input ends the last cell.
        let (_, _, _, last) =
            parser.read_record(&[], &mut self.bytes[bytes..], &mut self.ends[ends..]);
        self.ends.truncate(ends + last);
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// A cell, which is empty past the end of the row.
    pub fn get(&self, index: usize) -> &[u8] {
        let Some(&end) = self.ends.get(index) else {
            return &[];
        };
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        // A quote after a space is no quote to a CSV parser.
        text::unquoted(&self.bytes[start..end])
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }
}

pub struct Number {
    pub value: u64,
    /// Whether a spreadsheet kept only its first few digits.
    pub is_rounded: bool,
}

/// A counter's value. A parser of one locale's numbers would not do, since the file names none.
pub fn number(cell: &[u8]) -> Option<Number> {
    if let Some(value) = text::number(cell, 10) {
        let is_rounded = false;
        return Some(Number { value, is_rounded });
    }
    let is_spacing = |character: &char| character.is_whitespace() || "'’".contains(*character);
    let characters = str::from_utf8(cell).ok()?.chars().take(LONGEST_NUMBER);
    let cell: String = characters
        .filter(|character| !is_spacing(character))
        .collect();

    let (digits, exponent) = cell.split_once(['e', 'E']).unwrap_or((&cell, "0"));
    let exponent: i32 = exponent.parse().ok()?;
    let (whole, fraction) = split_fraction(digits, exponent)?;
    let value: f64 = format!("{whole}.{fraction}e{exponent}").parse().ok()?;
    // The loss of the last two digits hides nothing that matters.
    let is_rounded = i64::from(exponent) > fraction.len() as i64 + 2;
    (value < u64::MAX as f64).then_some(Number {
        value: value.round() as u64,
        is_rounded,
    })
}

/// The digits before and after the decimal mark. Counters are whole numbers, so a mark with three
/// digits after it separates thousands.
fn split_fraction(digits: &str, exponent: i32) -> Option<(String, &str)> {
    if !digits.starts_with(|character: char| character.is_ascii_digit()) {
        return None;
    }
    let mut groups: Vec<&str> = digits.split(MARKS).collect();
    let first = groups[0];
    let last = groups[groups.len() - 1];
    let starts_as_thousands = (1..=3).contains(&first.len()) && first != "0";
    let has_both_marks = MARKS.iter().all(|mark| digits.contains(*mark));
    let is_grouped = last.len() == 3 && exponent == 0 && starts_as_thousands && !has_both_marks;
    let fraction = if groups.len() == 1 || is_grouped {
        ""
    } else {
        groups.pop()?
    };
    if groups.iter().skip(1).any(|group| group.len() != 3) {
        return None;
    }
    Some((groups.concat(), fraction))
}
