//! Recognises a file by its first bytes.

use crate::kind::Kind;
use crate::{dumper, etl, perfmon, text, umdh};
use std::io::{self, Cursor, Read};

/// How much is read to recognise a file, at first and at most. UMDH may say much about symbols
/// before anything else.
const HEAD_SIZES: [u64; 2] = [64 << 10, 4 << 20];

/// A file that has been looked at. It reads from its start again.
pub struct Input<'a> {
    /// What it is, if this crate reads it.
    pub kind: Option<Kind>,
    /// What messages call it.
    pub name: String,
    /// Its bytes.
    pub bytes: Box<dyn Read + 'a>,
}

impl<'a> Input<'a> {
    /// Recognises a file, which may be a pipe.
    pub fn open(name: &str, mut file: impl Read + 'a) -> io::Result<Self> {
        let mut head = Vec::new();
        let mut kind = None;
        for size in HEAD_SIZES {
            let lacking = size - head.len() as u64;
            file.by_ref().take(lacking).read_to_end(&mut head)?;
            // A recording may hold any text.
            if recording::file::recognise(&head) {
                break;
            }
            kind = recognise(&head);
            let has_ended = (head.len() as u64) < size;
            if kind.is_some() || has_ended {
                break;
            }
        }
        Ok(Input {
            kind,
            name: name.into(),
            bytes: Box::new(Cursor::new(head).chain(file)),
        })
    }

    pub(crate) fn into_lines(self) -> text::Lines<'a> {
        text::Lines::new(self.name, self.bytes)
    }
}

fn recognise(head: &[u8]) -> Option<Kind> {
    if etl::recognise(head) {
        return Some(Kind::Etl);
    }
    // What tells the formats apart is ASCII, so a code page makes no difference here. This call
    // follows a byte-order mark to UTF-16.
    let (head, ..) = encoding_rs::UTF_8.decode(head);
    let by_a_line = head.split(['\r', '\n']).find_map(recognise_line);
    by_a_line.or(umdh::has_banner(&head).then_some(Kind::UmdhLog))
}

fn recognise_line(line: &str) -> Option<Kind> {
    let line = text::trim(line.as_bytes());
    if let Some(kind) = umdh::recognise(line) {
        Some(kind)
    } else if perfmon::is_header(line) {
        Some(Kind::Perfmon)
    } else if dumper::recognise(line) {
        Some(Kind::Dumper)
    } else {
        None
    }
}
