//! UMDH's two formats, for the scripts that read them.

mod comparison;
mod log;
mod modules;

pub use comparison::write as write_comparison;
pub use log::write as write_log;

use crate::safe::printable;
use std::io::{self, Write};

const END: &str = if cfg!(windows) { "\r\n" } else { "\n" };

/// One line, with this system's ending.
fn line(out: &mut impl Write, text: &str) -> io::Result<()> {
    fields(out, &[text])
}

/// A line of fields. Only the tabs between them stay tabs.
fn fields(out: &mut impl Write, fields: &[&str]) -> io::Result<()> {
    let fields: Vec<_> = fields.iter().map(|field| printable(field)).collect();
    out.write_all((fields.join("\t") + END).as_bytes())
}
