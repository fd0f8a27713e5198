//! Text files. `decoded` turns one into UTF-8, and `lines` streams that a line at a time.
//!
//! Lines stay bytes, because a large log is millions of lines of ASCII, which its reader takes
//! apart without looking for characters.

mod decoded;
mod lines;

pub use lines::Lines;

use crate::error::Error;
use decoded::Decoded;
use std::io::Read;

/// A whole file as text, whatever its encoding and line ends. An error calls the file `name`.
pub fn read_text(name: &str, bytes: &[u8]) -> Result<String, Error> {
    let mut file = Decoded::new(Box::new(bytes));
    let mut utf8 = Vec::new();
    file.read_to_end(&mut utf8)
        .map_err(|error| Error::in_file(name, error))?;
    for (number, line) in (1..).zip(utf8.split_inclusive(|byte| *byte == b'\n')) {
        if !file.explains(line, line.ends_with(b"\n")) {
            return Err(Error::in_line(name, number, file.mismatch()));
        }
    }
    let text = String::from_utf8_lossy(&utf8);
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A line or a cell without the blanks around it.
#[inline]
pub fn trim(text: &[u8]) -> &[u8] {
    let mut text = text.trim_ascii_start();
    // Whatever does not print is blank too, such as the zeros after a file's last write.
    while let [rest @ .., 0..=b' '] = text {
        text = rest;
    }
    // Copying from a page indents with no-break spaces.
    while let Some(rest) = text.strip_prefix("\u{a0}".as_bytes()) {
        text = rest.trim_ascii_start();
    }
    text
}

/// A cell without its blanks, and without the quotes around it.
pub fn unquoted(cell: &[u8]) -> &[u8] {
    match trim(cell) {
        [b'"', inside @ .., b'"'] => inside.trim_ascii(),
        bare => bare,
    }
}

/// The number that all of `digits` spell. The standard library parses only a checked `str`, and
/// takes a sign.
#[inline]
pub fn number(digits: &[u8], base: u32) -> Option<u64> {
    if digits.is_empty() {
        return None;
    }
    let mut value: u64 = 0;
    for digit in digits {
        let digit = char::from(*digit).to_digit(base)?;
        value = value.checked_mul(base.into())?.checked_add(digit.into())?;
    }
    Some(value)
}

/// A hexadecimal number, with or without `0x`.
#[inline]
pub fn hex(word: &[u8]) -> Option<u64> {
    number(word.strip_prefix(b"0x").unwrap_or(word), 16)
}
