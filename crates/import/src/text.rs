//! Lines of text, however it was saved.

use crate::{Error, Input, Result, limits};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::borrow::Cow;
use std::cell::Cell;
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::rc::Rc;

const CHUNK: usize = 64 << 10;
/// So many bytes of each chunk are looked at, to see whether the file is still text.
const SAMPLE: usize = 1 << 10;
/// After this much that is not text, none is expected any more. A smaller hole costs only its own lines.
const LONGEST_HOLE: usize = 4 << 20;

/// The kind of UTF-16 that a file is in, by its mark or by its zero bytes.
pub fn utf16(head: &[u8]) -> Option<&'static Encoding> {
    let pairs = head[..head.len().min(512)].as_chunks::<2>().0;
    let has_zeros = |at: usize| pairs.iter().filter(|pair| pair[at] == 0).count() * 2 > pairs.len();
    match Encoding::for_bom(head) {
        Some((marked, _)) => Some(marked).filter(|marked| !marked.is_ascii_compatible()),
        None => (has_zeros(1).then_some(UTF_16LE)).or(has_zeros(0).then_some(UTF_16BE)),
    }
}

/// Text in UTF-8, or else in the code page that it looks like.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map(Cow::from).unwrap_or_else(|_| {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(bytes, true);
        detector
            .guess(None, Utf8Detection::Deny)
            .decode_without_bom_handling(bytes)
            .0
    })
}

/// A whole file as text, whatever its encoding and line ends.
pub fn plain_text(bytes: &[u8]) -> String {
    let text = utf16(bytes).map_or_else(|| decode(bytes), |encoding| encoding.decode(bytes).0);
    text.trim_end_matches(['\0', '\x1a'])
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace('\u{feff}', "")
}

/// A line without the spaces around it, a byte-order mark, an end-of-file mark or zeros.
#[inline]
pub fn trim(line: &[u8]) -> &[u8] {
    let mut line = line.trim_ascii_start();
    while let [rest @ .., 0 | 0x1a | b' ' | b'\t' | b'\x0c'] = line {
        line = rest;
    }
    while let [0xef, 0xbb, 0xbf, rest @ ..] | [0xc2, 0xa0, rest @ ..] = line {
        line = rest.trim_ascii_start();
    }
    line
}

/// The number that all of `digits` spell.
#[inline]
pub fn number(digits: &[u8], base: u32) -> Option<u64> {
    let add = |sum: u64, digit: &u8| {
        sum.checked_mul(base.into())?
            .checked_add(char::from(*digit).to_digit(base)?.into())
    };
    digits.first().and(digits.iter().try_fold(0, add))
}

/// A hexadecimal number, with or without `0x`.
#[inline]
pub fn hex(word: &[u8]) -> Option<u64> {
    number(word.strip_prefix(b"0x").unwrap_or(word), 16)
}

/// Whether `bytes` are what a crash or a disk leaves in place of text: zeros, noise, or one byte repeated.
fn is_filler(bytes: &[u8]) -> bool {
    // One random byte in nine is a control character. A log has none but its tabs and line ends.
    const MOST_CONTROLS: usize = SAMPLE / 16;
    let controls = bytes
        .iter()
        .filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    // Padding with spaces or separators is text.
    let is_repeated =
        !b" \t\r\n,;".contains(&bytes[0]) && bytes.iter().all(|byte| *byte == bytes[0]);
    controls.count() > MOST_CONTROLS || is_repeated || bytes.iter().all(|byte| !byte.is_ascii())
}

pub struct Lines<'a> {
    pub name: String,
    /// The number of the current line.
    pub number: u64,
    /// Whether it has a line end. The last one of a file that was cut off has none.
    pub is_whole: bool,
    input: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    line: Range<usize>,
    unread: Range<usize>,
    after_return: bool,
    /// How many of the latest bytes were not text.
    hole: usize,
    has_damaged_tail: Rc<Cell<bool>>,
}

impl<'a> Lines<'a> {
    pub fn new(
        Input {
            name,
            bytes,
            utf16,
            has_damaged_tail,
            ..
        }: Input<'a>,
    ) -> Self {
        let input = match utf16 {
            Some(_) => Box::new(DecodeReaderBytesBuilder::new().encoding(utf16).build(bytes)),
            None => bytes,
        };
        Lines {
            name,
            number: 0,
            is_whole: true,
            input,
            buffer: Vec::new(),
            line: 0..0,
            unread: 0..0,
            after_return: false,
            hole: 0,
            has_damaged_tail,
        }
    }

    /// The current line, as it is.
    #[inline]
    pub fn line(&self) -> &[u8] {
        &self.buffer[self.line.clone()]
    }

    /// An error in the current line.
    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::of(&self.name, format!("line {}: {message}", self.number))
    }

    /// Goes to the next line, and says whether there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        let mut searched = 0;
        loop {
            if self.after_return && !self.unread.is_empty() {
                self.unread.start += usize::from(self.buffer[self.unread.start] == b'\n');
                self.after_return = false;
            }
            let from = self.unread.start + searched;
            if let Some(end) = memchr::memchr2(b'\n', b'\r', &self.buffer[from..self.unread.end]) {
                self.line = self.unread.start..from + end;
                self.unread.start = self.line.end + 1;
                self.after_return = self.buffer[self.line.end] == b'\r';
                self.number += 1;
                return Ok(true);
            }
            searched = self.unread.len();
            if !self.refill()? {
                self.line = std::mem::take(&mut self.unread);
                (self.number, self.is_whole) = (self.number + u64::from(searched > 0), false);
                return Ok(searched > 0);
            }
        }
    }

    #[cold]
    fn refill(&mut self) -> Result<bool> {
        if self.hole > LONGEST_HOLE && self.number > 0 {
            self.has_damaged_tail.set(true);
            self.unread = 0..0;
            return Ok(false);
        }
        let kept = self.unread.len();
        let excess = |excess| Error::of(&self.name, format!("line {}: {excess}", self.number + 1));
        limits::LINE.check(kept).map_err(excess)?;
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
        }
        self.buffer.resize(self.buffer.len().max(kept + CHUNK), 0);
        let read = loop {
            match self.input.read(&mut self.buffer[kept..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => break result.map_err(|error| Error::of(&self.name, error))?,
            }
        };
        self.unread = 0..kept + read;
        if read >= SAMPLE {
            self.hole = if is_filler(&self.buffer[kept..kept + SAMPLE]) {
                self.hole + read
            } else {
                0
            };
        }
        Ok(read > 0)
    }
}
