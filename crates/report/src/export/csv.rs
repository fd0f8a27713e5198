//! The table as CSV, which is safe to open in a spreadsheet.

use super::columns::{COLUMNS, Column};
use super::rows::{self, Row};
use super::{Context, timestamp};
use crate::report::Report;
use crate::safe::printable;
use std::io::{self, Write};

/// What starts a formula, and the wide forms that East Asian spreadsheets take for the same.
const FORMULA: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Puts an apostrophe before a formula. Where lists are written with semicolons, a spreadsheet
/// begins a cell after each of those too.
fn as_text(text: &str) -> String {
    let parts: Vec<_> = printable(text).split(';').map(without_formula).collect();
    parts.join(";")
}

fn without_formula(cell: &str) -> String {
    let is_skipped = |character: char| character.is_whitespace() || character == '"';
    let is_formula = cell.trim_start_matches(is_skipped).starts_with(FORMULA);
    if is_formula {
        format!("'{cell}")
    } else {
        cell.into()
    }
}

fn cell(row: &Row, column: Column) -> Option<String> {
    Some(match column {
        Column::Text(get) => as_text(&get(row)?),
        Column::Integer(get) => get(row)?.to_string(),
        Column::Real(get) => get(row)?.to_string(),
        Column::Time(get) => format!("{:.6}", timestamp(get(row)?)?),
    })
}

/// Keeps the kind of a failed write, which tells a closed pipe from a full disk.
fn cause(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// Writes the table, under a line with the columns' names.
pub fn write(report: Report, context: Context, out: impl Write) -> io::Result<()> {
    let mut out = csv::Writer::from_writer(out);
    out.write_record(COLUMNS.iter().map(|(name, _)| name))
        .map_err(cause)?;
    for row in rows::all(report, context) {
        let cells = COLUMNS
            .iter()
            .map(|(_, column)| cell(&row, *column).unwrap_or_default());
        out.write_record(cells).map_err(cause)?;
    }
    out.flush()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_begins_a_formula() {
        assert_eq!(
            [
                "=1+1",
                "\t@SUM(A1)",
                "\r=1",
                "a;\"=1",
                "＝1",
                "operator-",
                "[u8; 4]"
            ]
            .map(super::as_text),
            [
                "'=1+1",
                "'    @SUM(A1)",
                "\\r=1",
                "a;'\"=1",
                "'＝1",
                "operator-",
                "[u8; 4]"
            ]
        );
    }
}
