//! The bytes of a recording. `docs/recording.md` describes them.

use crate::{BlindSpot, Entry, Recording};
use std::io::{self, Read, Write};

/// The high bit and the line ends show when a file went through a transfer in text mode.
const MAGIC: &[u8; 12] = b"\x89unbury\r\n\x1a\n\0";
/// How the packed bytes of every chunk begin.
const ZSTD_MAGIC: [u8; 4] = zstd::zstd_safe::MAGICNUMBER.to_le_bytes();
/// The newest format, which is the one that is written.
pub const VERSION: u32 = 4;
/// The most that one chunk may hold, unpacked.
pub const MAX_CHUNK: usize = 256 << 20;
/// A chunk is written once it holds this much.
const FULL_CHUNK: usize = 1 << 20;

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system refused.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// There is nothing in it.
    #[error("the file is empty; record one with `unbury run -o FILE -- PROGRAM`")]
    Empty,
    /// It is some other kind of file.
    #[error("not an unbury recording; record one with `unbury run -o FILE -- PROGRAM`")]
    Foreign,
    /// It was a recording until something treated it as text.
    #[error("the recording was altered as if it were text; copy it again in binary mode")]
    Mangled,
    /// A later release wrote it.
    #[error("the recording has format {0}, and this unbury reads up to {VERSION}; upgrade unbury")]
    Newer(u32),
    /// Not even its first chunk is whole.
    #[error("the recording is damaged: {0}; copy it again, or record again")]
    Damaged(String),
}

/// Whether a file begins as a recording does.
pub fn recognise(head: &[u8]) -> bool {
    head.starts_with(&MAGIC[..7])
}

/// The start of a file.
pub(crate) fn header() -> Vec<u8> {
    [MAGIC.as_slice(), &VERSION.to_le_bytes()].concat()
}

/// Entries that wait to be written as a chunk.
#[derive(Default)]
pub(crate) struct Chunk(Vec<u8>);

impl Chunk {
    pub(crate) fn push(&mut self, entry: &Entry) {
        self.0 =
            postcard::to_extend(entry, std::mem::take(&mut self.0)).expect("entries serialise");
    }

    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= FULL_CHUNK
    }

    /// Writes the entries, if there are any, and forgets them.
    pub(crate) fn write(&mut self, mut out: impl Write) -> io::Result<()> {
        let entries = std::mem::take(&mut self.0);
        if entries.is_empty() {
            return Ok(());
        }
        if entries.len() > MAX_CHUNK {
            return Err(io::Error::other("one entry is larger than a chunk may be"));
        }
        let packed = zstd::bulk::compress(&entries, 1)?;
        let header = [
            packed.len() as u32,
            entries.len() as u32,
            crc32fast::hash(&packed),
        ]
        .map(u32::to_le_bytes);
        out.write_all(&[header.as_flattened(), &packed].concat())
    }
}

/// Writes a whole recording.
pub fn write(recording: &Recording, out: impl Write) -> io::Result<()> {
    write_entries(recording.entries(), out)
}

/// Writes the recording that these entries build.
pub(crate) fn write_entries(
    entries: impl Iterator<Item = Entry>,
    mut out: impl Write,
) -> io::Result<()> {
    out.write_all(&header())?;
    let mut chunk = Chunk::default();
    for entry in entries {
        chunk.push(&entry);
        if chunk.is_full() {
            chunk.write(&mut out)?;
        }
    }
    chunk.write(&mut out)
}

fn read_up_to(input: impl Read, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(len as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Applies the next chunk, and says whether there was one.
fn read_chunk(mut input: impl Read, recording: &mut Recording) -> Result<bool, Error> {
    let damaged = |why: &str| Error::Damaged(why.into());
    let header = read_up_to(&mut input, 12)?;
    let [packed_len, len, checksum] = match header.as_chunks() {
        ([], []) => return Ok(false),
        (&[a, b, c], _) => [a, b, c].map(|word| u32::from_le_bytes(word) as usize),
        _ => return Err(damaged("it is cut short")),
    };
    // No chunk is empty. The zeros that a crash leaves would read as millions of such, with good checksums.
    if !(1..=MAX_CHUNK).contains(&len) || packed_len > zstd::zstd_safe::compress_bound(len) {
        return Err(damaged("a chunk has an impossible size"));
    }
    // Noise may pass for the sizes of a huge chunk, which is then not worth reading.
    let mut packed = read_up_to(&mut input, packed_len.min(ZSTD_MAGIC.len()))?;
    if !ZSTD_MAGIC.starts_with(&packed) {
        return Err(damaged("a chunk does not unpack"));
    }
    input
        .take((packed_len - packed.len()) as u64)
        .read_to_end(&mut packed)?;
    if packed.len() < packed_len {
        return Err(damaged("it is cut short"));
    }
    if crc32fast::hash(&packed) as usize != checksum {
        return Err(damaged("a checksum is wrong"));
    }
    let entries =
        zstd::bulk::decompress(&packed, len).map_err(|_| damaged("a chunk does not unpack"))?;
    let mut rest = entries.as_slice();
    while !rest.is_empty() {
        let entry;
        (entry, rest) =
            postcard::take_from_bytes(rest).map_err(|_| damaged("an entry cannot be read"))?;
        recording
            .apply(entry)
            .map_err(|invalid| damaged(&invalid.to_string()))?;
    }
    Ok(true)
}

/// Reads a recording. Damage after its start costs only what follows, and becomes a blind spot.
pub fn read(mut input: impl Read) -> Result<Recording, Error> {
    let header = read_up_to(&mut input, MAGIC.len() + 4)?;
    match header
        .strip_prefix(MAGIC)
        .and_then(|rest| rest.try_into().ok())
        .map(u32::from_le_bytes)
    {
        Some(1..=VERSION) => {}
        Some(0) => return Err(Error::Damaged("it has no format version".into())),
        Some(version) => return Err(Error::Newer(version)),
        None if header.is_empty() => return Err(Error::Empty),
        None if header.iter().zip(MAGIC).all(|(a, b)| a == b) => {
            return Err(Error::Damaged("it is cut short".into()));
        }
        None if header
            .windows(7)
            .skip(1)
            .any(|bytes| bytes == b"unbury\r" || bytes == b"unbury\n")
            && header[0] >= 0x80 =>
        {
            return Err(Error::Mangled);
        }
        None => return Err(Error::Foreign),
    }
    let mut recording = Recording::default();
    loop {
        match read_chunk(&mut input, &mut recording) {
            Ok(true) => {}
            Ok(false) if recording.processes.is_empty() => {
                return Err(Error::Damaged("it is cut short".into()));
            }
            Ok(false) => return Ok(recording),
            Err(Error::Damaged(why)) if !recording.processes.is_empty() => {
                let message = format!(
                    "The recording is damaged ({why}), so this report covers only the part before that. Copy it again, or record again."
                );
                recording
                    .blind_spots
                    .push(BlindSpot::severe("damaged_recording", message));
                return Ok(recording);
            }
            Err(error) => return Err(error),
        }
    }
}
