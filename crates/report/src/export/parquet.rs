//! The table as Parquet. Every file has the same schema, so that many read as one.

use super::table::{self, COLUMNS, Column, Row};
use super::{Context, signed};
use crate::Report;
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
    let present: Vec<i16> = cells.iter().map(|cell| cell.is_some().into()).collect();
    out.typed::<T>()
        .write_batch(
            &Vec::from_iter(cells.into_iter().flatten()),
            Some(&present),
            None,
        )
        .map(drop)
}

fn encode(report: Report, context: Context) -> Result<Vec<u8>> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .build();
    let mut file = SerializedFileWriter::new(
        Vec::new(),
        parse_message_type(&schema())?.into(),
        properties.into(),
    )?;
    let mut rest = table::rows(report, context).peekable();
    while rest.peek().is_some() {
        let (rows, mut group) = (
            Vec::from_iter(rest.by_ref().take(GROUP)),
            file.next_row_group()?,
        );
        for (_, column) in COLUMNS {
            let Some(mut out) = group.next_column()? else {
                break;
            };
            match column {
                Column::Text(get) => fill::<ByteArrayType>(&mut out, &rows, |row| {
                    Some(get(row)?.into_bytes().into())
                }),
                Column::Integer(get) => {
                    fill::<Int64Type>(&mut out, &rows, |row| get(row).map(signed))
                }
                Column::Real(get) => fill::<DoubleType>(&mut out, &rows, get),
                Column::Time(get) => {
                    fill::<Int64Type>(&mut out, &rows, |row| Some(signed(get(row)? / 1000)))
                }
            }?;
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
