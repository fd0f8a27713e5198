//! UMDH's two formats, for the scripts that read them.

mod comparison;
mod log;

pub use comparison::write as write_comparison;
pub use log::write as write_log;

use std::io::{self, Write};

/// One line, with this system's ending. Only a tab that the format itself has stays a tab.
fn line(out: &mut impl Write, parts: &[&str]) -> io::Result<()> {
    let parts: Vec<_> = parts.iter().map(|part| crate::printable(part)).collect();
    out.write_all((parts.join("\t") + END).as_bytes())
}

const END: &str = if cfg!(windows) { "\r\n" } else { "\n" };
