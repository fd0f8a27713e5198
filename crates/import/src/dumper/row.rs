//! One row of a dump. A CSV parser is no help, since xperf quotes nothing and names have commas.

use crate::error::RowFlaw;
use crate::text;
use std::borrow::Cow;

/// No type of row has nearly so many cells.
const MAX_CELLS: usize = 512;

type Cell<'a> = Cow<'a, [u8]>;
/// The names that versions of xperf may give to one column, as [`column_names`] spells them.
pub type Column = &'static [&'static str];

/// The first separator in a line. A spreadsheet may have changed xperf's commas.
pub fn separator(line: &[u8]) -> Option<u8> {
    line.iter().copied().find(|byte| b",;\t".contains(byte))
}

pub fn cells(line: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    line.splitn(MAX_CELLS, move |byte| *byte == separator)
        .map(text::unquoted)
}

/// If the line names the columns of a type of row: the letters and digits of each, in lower case.
pub fn column_names(line: &[u8], separator: u8) -> Option<Vec<String>> {
    let is_figure = |cell: &[u8]| cell.first().is_some_and(u8::is_ascii_digit);
    let is_timestamp = |cell: &[u8]| cell.eq_ignore_ascii_case(b"TimeStamp");
    if cells(line, separator).any(is_figure) || !cells(line, separator).any(is_timestamp) {
        return None;
    }
    let mut names: Vec<String> = cells(line, separator).map(plain_name).collect();
    while names.pop_if(|name| name.is_empty()).is_some() {}
    Some(names)
}

fn plain_name(cell: &[u8]) -> String {
    let letters = cell.iter().filter(|byte| byte.is_ascii_alphanumeric());
    letters
        .map(|byte| char::from(byte.to_ascii_lowercase()))
        .collect()
}

/// The cells of a row, by the names in its type's header.
pub struct Row<'a> {
    names: &'a [String],
    cells: Vec<Cell<'a>>,
}

impl<'a> Row<'a> {
    /// Joins the names that their commas have split. Any other extra cell would shift the rest.
    pub fn new(names: &'a [String], line: &'a [u8], separator: u8) -> Result<Self, RowFlaw> {
        if names.is_empty() {
            return Err(RowFlaw::NoHeader);
        }
        let mut cells: Vec<Cell> = cells(line, separator).map(Cow::from).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        for (column, name) in names.iter().enumerate() {
            let extra = cells.len().saturating_sub(names.len());
            if extra == 0 {
                break;
            }
            if let Some(count) = parts_of_cell(name, &cells[column..=column + extra]) {
                let parts = column..column + count;
                let whole = cells[parts.clone()].join(&b',');
                cells.splice(parts, [whole.into()]);
            }
        }
        if cells.len() > names.len() {
            return Err(RowFlaw::ExtraCells {
                cells: cells.len(),
                columns: names.len(),
            });
        }
        Ok(Row { names, cells })
    }

    pub fn cell(&self, column: Column) -> Result<&[u8], RowFlaw> {
        let position = |name: &&str| self.names.iter().position(|own| own == name);
        let index = column
            .iter()
            .find_map(position)
            .ok_or(RowFlaw::NoColumn(column[0]))?;
        let cell = self.cells.get(index).ok_or(RowFlaw::NoCell(column[0]))?;
        Ok(cell)
    }

    pub fn number(&self, column: Column) -> Result<u64, RowFlaw> {
        let cell = self.cell(column)?;
        let number = match cell.strip_prefix(b"0x") {
            Some(digits) => text::number(digits, 16),
            None => text::number(cell, 10),
        };
        number.ok_or(RowFlaw::NotANumber(column[0]))
    }

    /// In nanoseconds. The dump has microseconds.
    pub fn time(&self) -> Result<u64, RowFlaw> {
        Ok(self.number(&["timestamp"])?.saturating_mul(1000))
    }

    pub fn thread(&self) -> Result<u32, RowFlaw> {
        Ok(self.number(&["threadid"])? as u32)
    }

    /// The name and the id in `name.exe ( 288)`.
    pub fn process(&self) -> Result<(&[u8], u32), RowFlaw> {
        let cell = self.cell(&["processnamepid"])?;
        let (name, bracketed) = cell.split_at(memchr::memrchr(b'(', cell).unwrap_or(0));
        let [_, pid @ .., _] = bracketed else {
            return Err(RowFlaw::BadProcess);
        };
        let pid = text::number(pid.trim_ascii(), 10).ok_or(RowFlaw::BadProcess)?;
        Ok((text::unquoted(name), pid as u32))
    }
}

/// How many of the `candidates` make up the cell of the column `name`, if that may have commas.
fn parts_of_cell(name: &str, candidates: &[Cell]) -> Option<usize> {
    match name {
        "processnamepid" => Some(1 + candidates.iter().position(|part| part.ends_with(b")"))?),
        "imagefunction" if candidates[0].contains(&b'!') => Some(candidates.len()),
        "commandline" | "filename" => Some(candidates.len()),
        _ => None,
    }
}
