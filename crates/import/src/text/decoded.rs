//! A file as UTF-8. Its encoding is chosen once, and a line that does not fit it is refused.

use crate::error::Problem;
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::io::{self, Cursor, Read};

/// How much more of a file the choice of its encoding sees. The detector takes time for each byte.
const SAMPLE: u64 = 64 << 10;

pub struct Decoded<'a> {
    source: Box<dyn Read + 'a>,
    /// `None` while all has been ASCII, which tells nothing about the encoding.
    encoding: Option<&'static Encoding>,
}

impl<'a> Decoded<'a> {
    pub fn new(source: Box<dyn Read + 'a>) -> Self {
        Decoded {
            source,
            encoding: None,
        }
    }

    /// Decodes the rest of the file, which begins with the `sample` that was read from it.
    fn choose_encoding(&mut self, mut sample: Vec<u8>) -> io::Result<()> {
        let mut rest = std::mem::replace(&mut self.source, Box::new(io::empty()));
        rest.by_ref().take(SAMPLE).read_to_end(&mut sample)?;
        let encoding = encoding_of(&sample);
        // UTF-8 passes as it is, so that a wrong byte can be told from a real U+FFFD.
        let decoder = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding).filter(|encoding| *encoding != UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(Cursor::new(sample).chain(rest));
        self.source = Box::new(decoder);
        self.encoding = Some(encoding);
        Ok(())
    }

    /// Whether the file's encoding accounts for a line that was read from it. `is_whole` says that
    /// the line had an end.
    pub fn explains(&self, line: &[u8], is_whole: bool) -> bool {
        // PowerShell's `>>` adds UTF-16 to any file, which then shows a zero after each letter.
        if line
            .windows(3)
            .any(|bytes| matches!(bytes, [1..=u8::MAX, 0, 1..=u8::MAX]))
        {
            return false;
        }
        let Some(encoding) = self.encoding.filter(|_| !line.is_ascii()) else {
            return true;
        };
        let text = match str::from_utf8(line) {
            Ok(text) => text,
            // A file may be cut off within a character.
            Err(error) => return !is_whole && error.error_len().is_none(),
        };
        if encoding == UTF_8 {
            true
        } else if encoding == UTF_16LE || encoding == UTF_16BE {
            // Any narrow text is valid UTF-16 too, but then has neither line ends nor ASCII.
            is_whole || line.iter().any(u8::is_ascii)
        } else {
            // Most code pages accept any bytes, so UTF-8 in them is garbled without an error.
            let (original, _, has_wrong_bytes) = encoding.encode(text);
            !has_wrong_bytes && str::from_utf8(&original).is_err()
        }
    }

    /// What to say of a line that the encoding does not explain.
    pub fn mismatch(&self) -> Problem {
        let encoding = self.encoding.map_or("ASCII", Encoding::name);
        Problem::MixedEncodings { encoding }
    }
}

impl Read for Decoded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(buffer)?;
        if self.encoding.is_some() || buffer[..len].is_ascii() {
            return Ok(len);
        }
        self.choose_encoding(buffer[..len].to_vec())?;
        self.source.read(buffer)
    }
}

/// What the byte-order mark says, or else the detector.
fn encoding_of(sample: &[u8]) -> &'static Encoding {
    if let Some((marked, _)) = Encoding::for_bom(sample) {
        return marked;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, false);
    detector.guess(None, Utf8Detection::Allow)
}
