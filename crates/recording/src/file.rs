//! The bytes of a recording. `docs/recording.md` describes them.

use crate::entry::{Entry, Invalid};
use crate::model::{BlindSpot, Recording};
use crate::stored;
use std::io::{self, Read, Write};

/// The high bit and the line ends show when a file went through a transfer in text mode.
const MAGIC: &[u8; 12] = b"\x89unbury\r\n\x1a\n\0";
/// Where the name ends in those bytes, and the line ends begin.
const NAME_END: usize = 7;
/// How the packed bytes of every chunk begin.
const ZSTD_MAGIC: [u8; 4] = zstd::zstd_safe::MAGICNUMBER.to_le_bytes();
/// The newest format, which is the one that is written.
pub const VERSION: u32 = 4;
/// The most that one chunk may hold, unpacked.
pub const MAX_CHUNK: usize = 256 << 20;
/// A chunk is written once it holds this much.
const FULL_CHUNK: usize = 1 << 20;
/// A chunk's header has its packed length, its length and its checksum.
const CHUNK_HEADER: usize = 3 * size_of::<u32>();
/// The fastest of zstd's usual levels, since the recorder packs while the program runs.
const ZSTD_LEVEL: i32 = 1;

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
    Damaged(Damage),
}

// Not derived, since that would make the damage a source too, and a chain would print it twice.
impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Error::Damaged(damage)
    }
}

/// What is wrong with the bytes of a recording.
#[derive(Debug, thiserror::Error)]
pub enum Damage {
    /// Its format is zero, which no release wrote.
    #[error("it has no format version")]
    NoVersion,
    /// It ends inside a header or a chunk, or before its first process.
    #[error("it is cut short")]
    CutShort,
    /// The sizes in a chunk's header cannot be right.
    #[error("a chunk has an impossible size")]
    Size,
    /// A chunk does not have the checksum that its header says.
    #[error("a checksum is wrong")]
    Checksum,
    /// A chunk is no zstd frame of the size that its header says.
    #[error("a chunk does not unpack")]
    Packing,
    /// A chunk holds something that is no entry.
    #[error("an entry cannot be read")]
    Encoding,
    /// An entry refers to something that no earlier one made.
    #[error(transparent)]
    Reference(#[from] Invalid),
}

/// Whether a file begins as a recording does.
pub fn recognise(head: &[u8]) -> bool {
    head.starts_with(&MAGIC[..NAME_END])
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
        stored::encode(entry, &mut self.0);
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
        let packed = zstd::bulk::compress(&entries, ZSTD_LEVEL)?;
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

/// The entries of the next chunk, unpacked. There is none at the end of the file.
fn read_chunk(mut input: impl Read) -> Result<Option<Vec<u8>>, Error> {
    let header = read_up_to(&mut input, CHUNK_HEADER)?;
    let [packed_len, len, checksum] = match header.as_chunks() {
        ([], []) => return Ok(None),
        (&[a, b, c], _) => [a, b, c].map(|word| u32::from_le_bytes(word) as usize),
        _ => return Err(Damage::CutShort.into()),
    };
    // No chunk is empty. The zeros that a crash leaves would read as millions of empty ones, with
    // good checksums.
    if !(1..=MAX_CHUNK).contains(&len) || packed_len > zstd::zstd_safe::compress_bound(len) {
        return Err(Damage::Size.into());
    }
    // Noise may pass for the sizes of a huge chunk, which is then not worth reading.
    let mut packed = read_up_to(&mut input, packed_len.min(ZSTD_MAGIC.len()))?;
    if !ZSTD_MAGIC.starts_with(&packed) {
        return Err(Damage::Packing.into());
    }
    let missing = packed_len - packed.len();
    input.take(missing as u64).read_to_end(&mut packed)?;
    if packed.len() < packed_len {
        return Err(Damage::CutShort.into());
    }
    if crc32fast::hash(&packed) as usize != checksum {
        return Err(Damage::Checksum.into());
    }
    let entries = zstd::bulk::decompress(&packed, len).map_err(|_| Damage::Packing)?;
    Ok(Some(entries))
}

/// Applies the entries of all chunks, up to the first that is damaged.
fn apply_chunks(mut input: impl Read, recording: &mut Recording) -> Result<(), Error> {
    while let Some(chunk) = read_chunk(&mut input)? {
        let mut rest = chunk.as_slice();
        while !rest.is_empty() {
            let entry = stored::decode(&mut rest).map_err(|_| Damage::Encoding)?;
            recording.apply(entry).map_err(Damage::Reference)?;
        }
    }
    Ok(())
}

/// Why a file with this start, which is no whole header, cannot be read.
fn diagnose(start: &[u8]) -> Error {
    if start.is_empty() {
        return Error::Empty;
    }
    if start.iter().zip(MAGIC).all(|(found, due)| found == due) {
        return Damage::CutShort.into();
    }
    // A transfer as text changes the line ends, and may make several bytes of the first.
    let is_name = |bytes: &[u8]| bytes == b"unbury\r" || bytes == b"unbury\n";
    let has_name = start[1..].windows(b"unbury\n".len()).any(is_name);
    if has_name && !start[0].is_ascii() {
        return Error::Mangled;
    }
    Error::Foreign
}

/// Checks that the file is a recording of a known format.
fn read_header(input: impl Read) -> Result<(), Error> {
    let header = read_up_to(input, MAGIC.len() + size_of::<u32>())?;
    let version = header
        .strip_prefix(MAGIC)
        .and_then(|rest| rest.try_into().ok())
        .map(u32::from_le_bytes);
    match version {
        // A later format only has more kinds of entry, so one reader serves for all.
        Some(1..=VERSION) => Ok(()),
        Some(0) => Err(Damage::NoVersion.into()),
        Some(version) => Err(Error::Newer(version)),
        None => Err(diagnose(&header)),
    }
}

/// Reads a recording. Damage after its start costs only what follows, and becomes a blind spot.
pub fn read(mut input: impl Read) -> Result<Recording, Error> {
    read_header(&mut input)?;
    let mut recording = Recording::default();
    let result = apply_chunks(input, &mut recording);
    let has_a_process = !recording.processes.is_empty();
    match result {
        Ok(()) if has_a_process => Ok(recording),
        Ok(()) => Err(Damage::CutShort.into()),
        Err(Error::Damaged(why)) if has_a_process => {
            let message = format!(
                "The recording is damaged ({why}), so this report covers only the part before \
                 that. Copy it again, or record again."
            );
            let spot = BlindSpot::severe("damaged_recording", message);
            recording.blind_spots.push(spot);
            Ok(recording)
        }
        Err(error) => Err(error),
    }
}
