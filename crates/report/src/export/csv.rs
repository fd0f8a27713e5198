//! The table as CSV, which is safe to open in a spreadsheet.

use super::Context;
use super::table::{self, COLUMNS, Column};
use crate::{Report, printable};
use jiff::Timestamp;
use std::io::{self, Write};

/// What starts a formula, and the wide forms that East Asian spreadsheets take for the same.
const FORMULA: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Puts an apostrophe before a formula. Where lists are written with semicolons, a spreadsheet
/// begins a cell after each of those too.
fn as_text(text: &str) -> String {
    let is_formula = |part: &str| {
        part.trim_start_matches(|c: char| c.is_whitespace() || c == '"')
            .starts_with(FORMULA)
    };
    let guarded = |part: &str| {
        if is_formula(part) {
            format!("'{part}")
        } else {
            part.into()
        }
    };
    Vec::from_iter(printable(text).split(';').map(guarded)).join(";")
}

fn timestamp(nanoseconds: u64) -> Option<String> {
    Timestamp::from_nanosecond(nanoseconds.into())
        .ok()
        .map(|time| format!("{time:.6}"))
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
    for row in table::rows(report, context) {
        let cells = COLUMNS.iter().map(|(_, column)| match column {
            Column::Text(get) => get(&row).map(|text| as_text(&text)),
            Column::Integer(get) => get(&row).map(|number| number.to_string()),
            Column::Real(get) => get(&row).map(|number| number.to_string()),
            Column::Time(get) => get(&row).and_then(timestamp),
        });
        out.write_record(cells.map(Option::unwrap_or_default))
            .map_err(cause)?;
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
