//! The table as Parquet. Every file has the same schema, so that many read as one.

use super::columns::{COLUMNS, Column};
use super::rows::{self, Row};
use super::{Context, signed};
use crate::report::Report;
use parquet::basic::Compression;
use parquet::data_type::{ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use std::io::{self, Write};

/// This many rows, with their stacks, are in memory at once.
const GROUP: usize = 16 << 10;

fn schema() -> String {
    let fields = COLUMNS.iter().map(|(name, column)| match column {
        Column::Text(_) => format!("optional binary {name} (STRING);"),
        Column::Integer(_) => format!("optional int64 {name};"),
        Column::Real(_) => format!("optional double {name};"),
        Column::Time(_) => format!("optional int64 {name} (TIMESTAMP(MICROS, true));"),
    });
    format!("message unbury {{ {} }}", String::from_iter(fields))
}

fn fill<T: DataType>(
    out: &mut SerializedColumnWriter,
    rows: &[Row],
    get: impl Fn(&Row) -> Option<T::T>,
) -> Result<()> {
    let cells: Vec<_> = rows.iter().map(get).collect();
    // The format keeps which cells have a value apart from the values.
    let present: Vec<i16> = cells.iter().map(|cell| cell.is_some().into()).collect();
    let values: Vec<_> = cells.into_iter().flatten().collect();
    out.typed::<T>()
        .write_batch(&values, Some(&present), None)?;
    Ok(())
}

fn write_column(out: &mut SerializedColumnWriter, rows: &[Row], column: Column) -> Result<()> {
    match column {
        Column::Text(get) => {
            fill::<ByteArrayType>(out, rows, |row| Some(get(row)?.into_bytes().into()))
        }
        Column::Integer(get) => fill::<Int64Type>(out, rows, |row| get(row).map(signed)),
        Column::Real(get) => fill::<DoubleType>(out, rows, get),
        // The schema has microseconds.
        Column::Time(get) => fill::<Int64Type>(out, rows, |row| Some(signed(get(row)? / 1000))),
    }
}

fn encode(report: Report, context: Context) -> Result<Vec<u8>> {
    let schema = parse_message_type(&schema())?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .build();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), properties.into())?;
    let mut rest = rows::all(report, context).peekable();
    while rest.peek().is_some() {
        let rows: Vec<Row> = rest.by_ref().take(GROUP).collect();
        let mut group = file.next_row_group()?;
        for (_, column) in COLUMNS {
            let Some(mut out) = group.next_column()? else {
                break;
            };
            write_column(&mut out, &rows, *column)?;
            out.close()?;
        }
        group.close()?;
    }
    file.into_inner()
}

/// Writes the table.
pub fn write(report: Report, context: Context, mut out: impl Write) -> io::Result<()> {
    out.write_all(&encode(report, context).map_err(io::Error::other)?)
}
