//! The lines of a file of any size, with any line ends, up to where it stops being text.
//!
//! `BufRead` would copy each line, knows no lone carriage return, and has no limit on the length.

use super::decoded::Decoded;
use crate::error::{Error, Problem};
use crate::limits;
use recording::BlindSpot;
use std::io::{ErrorKind, Read};
use std::ops::Range;

const CHUNK: usize = 64 << 10;
/// So many bytes of each chunk are looked at, to see whether the file is still text.
const SAMPLE: usize = 1 << 10;
/// After this much that is not text, none is expected any more. A smaller hole of zeros costs only
/// its own lines.
const LONGEST_HOLE: usize = 4 << 20;

pub struct Lines<'a> {
    pub name: String,
    /// The number of the current line.
    pub number: u64,
    /// Whether it has a line end. The last one of a file that was cut off has none.
    pub is_whole: bool,
    input: Decoded<'a>,
    buffer: Vec<u8>,
    line: Range<usize>,
    unread: Range<usize>,
    /// Whether the last line ended in a carriage return, to which a line feed may belong.
    after_return: bool,
    /// Whether the buffer has only ASCII and no zero, so that its lines fit any encoding.
    is_plain: bool,
    /// The first line that is not in the file's encoding. Only the file's end shows whether that is
    /// the start of a damaged tail.
    first_misfit: Option<u64>,
    /// How many of the latest bytes were not text.
    hole: usize,
    has_damaged_tail: bool,
}

impl<'a> Lines<'a> {
    pub fn new(name: String, bytes: Box<dyn Read + 'a>) -> Self {
        Lines {
            name,
            number: 0,
            is_whole: true,
            input: Decoded::new(bytes),
            buffer: Vec::new(),
            line: 0..0,
            unread: 0..0,
            after_return: false,
            is_plain: true,
            first_misfit: None,
            hole: 0,
            has_damaged_tail: false,
        }
    }

    /// The current line, in UTF-8.
    #[inline]
    pub fn line(&self) -> &[u8] {
        &self.buffer[self.line.clone()]
    }

    /// An error in the current line.
    pub fn error(&self, problem: impl Into<Problem>) -> Error {
        Error::in_line(&self.name, self.number, problem)
    }

    /// After the last line: a blind spot, if the text ended and the file went on.
    pub fn damaged_tail(&self) -> Option<BlindSpot> {
        if !self.has_damaged_tail {
            return None;
        }
        let message = format!(
            "{} is damaged (it goes on with what is not text), so this report covers only the \
             part before that. Copy it again, or record again.",
            self.name
        );
        Some(BlindSpot::severe("damaged_recording", message))
    }

    /// Goes to the next line, and says whether there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, Error> {
        while self.split_off_line()? {
            if self.is_plain || self.input.explains(self.line(), self.is_whole) {
                return Ok(true);
            }
            self.first_misfit.get_or_insert(self.number);
        }
        self.judge_misfits()?;
        Ok(false)
    }

    /// Lines in no encoding are damage if the file ends in noise, and an error otherwise.
    #[cold]
    fn judge_misfits(&mut self) -> Result<(), Error> {
        let Some(line) = self.first_misfit else {
            return Ok(());
        };
        if self.hole == 0 {
            return Err(Error::in_line(&self.name, line, self.input.mismatch()));
        }
        self.has_damaged_tail = true;
        Ok(())
    }

    #[inline]
    fn split_off_line(&mut self) -> Result<bool, Error> {
        // How much of what is unread is known to have no line end.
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
                let has_last_line = searched > 0;
                self.line = std::mem::take(&mut self.unread);
                self.number += u64::from(has_last_line);
                self.is_whole = false;
                return Ok(has_last_line);
            }
        }
    }

    /// Reads a chunk behind what is unread, and says whether there was one.
    #[cold]
    fn refill(&mut self) -> Result<bool, Error> {
        if self.hole > LONGEST_HOLE && self.number > 0 {
            self.has_damaged_tail = true;
            self.unread = 0..0;
            return Ok(false);
        }
        let kept = self.unread.len();
        limits::LINE
            .check(kept)
            .map_err(|excess| Error::in_line(&self.name, self.number + 1, excess))?;
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.is_plain = self.is_plain || is_plain(&self.buffer[..kept]);
        }
        self.buffer.resize(self.buffer.len().max(kept + CHUNK), 0);
        let read = loop {
            match self.input.read(&mut self.buffer[kept..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => break result.map_err(|error| Error::in_file(&self.name, error))?,
            }
        };
        self.unread = 0..kept + read;

        let chunk = &self.buffer[kept..kept + read];
        self.is_plain &= is_plain(chunk);
        match chunk.get(..SAMPLE) {
            Some(sample) if is_filler(sample) => self.hole += read,
            Some(_) => self.hole = 0,
            None => {}
        }
        Ok(read > 0)
    }
}

fn is_plain(bytes: &[u8]) -> bool {
    bytes.is_ascii() && memchr::memchr(0, bytes).is_none()
}

/// Whether a sample is what a crash or a disk leaves in place of text: noise, or one byte repeated.
fn is_filler(sample: &[u8]) -> bool {
    // One random byte in nine is a control character, and one in twenty once it is decoded. A log
    // has none but its tabs and line ends. Zeros do not count, since UTF-16 text has them.
    const MOST_CONTROLS: usize = SAMPLE / 64;
    let is_control =
        |byte: &&u8| byte.is_ascii_control() && !byte.is_ascii_whitespace() && **byte != 0;
    let is_noise = sample.iter().filter(is_control).count() > MOST_CONTROLS;
    // Padding with spaces or separators is text.
    let is_padding = b" \t\r\n,;".contains(&sample[0]);
    let is_repeated = sample.iter().all(|byte| *byte == sample[0]);
    let has_no_ascii = !sample.iter().any(u8::is_ascii);
    is_noise || (is_repeated && !is_padding) || has_no_ascii
}
