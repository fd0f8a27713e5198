//! Other tools' files as recordings. `docs/importing.md` describes what each reader takes.
//!
//! [`Input::open`] recognises a file by its first bytes, and [`read`] streams one or more of a kind
//! into a [`Recording`]. `perfmon` gives counters, and `umdh` lists of live blocks. `etl` and
//! `dumper` both collect a `trace`, which is replayed in order of time. Whatever a file lacks, or
//! had to be assumed, is a blind spot of the recording.

#![forbid(unsafe_code)]

mod dumper;
mod etl;
mod limits;
mod perfmon;
mod stacks;
#[cfg(test)]
mod tests;
mod text;
mod trace;
mod umdh;

pub use text::plain_text;

use recording::{BlindSpot, Counter, Entry, Recording};
use std::cell::Cell;
use std::io::{self, Cursor, Read};
use std::rc::Rc;

/// How much is read to recognise a file, at first and at most. UMDH may say much about symbols first.
const HEADS: [u64; 2] = [64 << 10, 4 << 20];

/// What only the user can know.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The base of a UMDH comparison's numbers, 10 or 16.
    pub base: Option<u32>,
    /// perfmon's names of counters, in a language that is not built in.
    pub counters: Vec<(Counter, String)>,
    /// Whether UMDH logs stay in the order given, whatever their times.
    pub in_order: bool,
}

/// One line that names the file, the cause and the fix.
#[derive(Debug)]
pub struct Error(String);

impl std::fmt::Display for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl Error {
    fn of(file: &str, message: impl std::fmt::Display) -> Self {
        Error(format!("{file}: {message}"))
    }
}

type Result<T> = std::result::Result<T, Error>;

/// What a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// PDH-CSV, PDH-TSV or typeperf's output.
    Perfmon,
    /// A UMDH snapshot.
    UmdhLog,
    /// What UMDH prints when it compares snapshots.
    UmdhComparison,
    /// An event trace.
    Etl,
    /// What `xperf -a dumper` writes.
    Dumper,
}

impl Kind {
    /// What a person calls one.
    pub fn name(self) -> &'static str {
        [
            "a perfmon log",
            "a UMDH log",
            "a UMDH comparison",
            "an ETL trace",
            "an xperf dump",
        ][self as usize]
    }
}

/// A file that has been looked at. It reads from its start again.
pub struct Input<'a> {
    /// What it is, if this crate reads it.
    pub kind: Option<Kind>,
    /// What messages call it.
    pub name: String,
    /// Its bytes.
    pub bytes: Box<dyn Read + 'a>,
    utf16: Option<&'static encoding_rs::Encoding>,
    /// Set by its reader, if that stops where the text ends and the file goes on.
    has_damaged_tail: Rc<Cell<bool>>,
}

fn recognise_text(head: &str) -> Option<Kind> {
    let mut lines = head
        .split(['\r', '\n'])
        .map(|line| text::trim(line.as_bytes()));
    let told = lines.find_map(|line| {
        (umdh::recognise(line))
            .or(perfmon::is_header(line).then_some(Kind::Perfmon))
            .or(dumper::recognise(line).then_some(Kind::Dumper))
    });
    told.or(umdh::has_banner(head).then_some(Kind::UmdhLog))
}

impl<'a> Input<'a> {
    /// Recognises a file, which may be a pipe.
    pub fn open(name: &str, mut file: impl Read + 'a) -> io::Result<Self> {
        let (mut head, mut utf16, mut kind) = (Vec::new(), None, None);
        for len in HEADS {
            file.by_ref()
                .take(len - head.len() as u64)
                .read_to_end(&mut head)?;
            // A recording may hold any text.
            if recording::file::recognise(&head) {
                break;
            }
            utf16 = text::utf16(&head);
            let as_text = || recognise_text(&utf16.unwrap_or(encoding_rs::UTF_8).decode(&head).0);
            kind = etl::recognise(&head).then_some(Kind::Etl).or_else(as_text);
            if kind.is_some() || (head.len() as u64) < len {
                break;
            }
        }
        let bytes = Box::new(Cursor::new(head).chain(file));
        Ok(Input {
            kind,
            name: name.into(),
            bytes,
            utf16,
            has_damaged_tail: Rc::default(),
        })
    }
}

/// What some files held.
#[derive(Debug, Default)]
pub struct Imported {
    /// All that a report needs.
    pub recording: Recording,
    /// For each UMDH log, the bytes that the heap added to its blocks.
    pub overheads: Vec<u64>,
}

/// Reads files of one kind: consecutive perfmon logs, a series of UMDH logs, or one of any other.
pub fn read(inputs: Vec<Input>, options: &Options) -> Result<Imported> {
    let tails = Vec::from_iter(
        inputs
            .iter()
            .map(|input| (input.name.clone(), input.has_damaged_tail.clone())),
    );
    let mut imported = read_by_kind(inputs, options)?;
    for (name, _) in tails.iter().filter(|(_, is_damaged)| is_damaged.get()) {
        let message = format!(
            "{name} is damaged (it goes on with what is not text), so this report covers only the part before that. Copy it again, or record again."
        );
        add(
            &mut imported.recording,
            Entry::BlindSpot(BlindSpot::severe("damaged_recording", message)),
        );
    }
    Ok(imported)
}

fn read_by_kind(mut inputs: Vec<Input>, options: &Options) -> Result<Imported> {
    let Some(first) = inputs.first() else {
        return Ok(Imported::default());
    };
    let unknown = |input: &Input| {
        Error::of(
            &input.name,
            "not a perfmon log, a UMDH log or an xperf trace; give one of those, as that tool wrote it",
        )
    };
    let kind = first.kind.ok_or_else(|| unknown(first))?;
    if let Some(other) = inputs.iter().find(|other| other.kind != first.kind) {
        let what = other.kind.ok_or_else(|| unknown(other))?.name();
        let message = format!(
            "this is {what}, and {} is {}; give files of one kind",
            first.name,
            kind.name()
        );
        return Err(Error::of(&other.name, message));
    }
    limits::FILES
        .check(inputs.len())
        .map_err(|excess| Error::of(&first.name, excess))?;
    let recording = match kind {
        Kind::UmdhLog => return umdh::read_logs(inputs, options.in_order),
        Kind::Perfmon => perfmon::read(inputs, options)?,
        _ if inputs.len() > 1 => {
            let fix = if kind == Kind::Etl {
                ", or join them with `xperf -merge`"
            } else {
                ""
            };
            let message = format!(
                "{} is read alone; give it to `unbury report` by itself{fix}",
                kind.name()
            );
            return Err(Error::of(&first.name, message));
        }
        Kind::UmdhComparison => umdh::read_comparison(inputs.remove(0), options)?,
        Kind::Etl => replay(inputs.remove(0), etl::collect)?,
        Kind::Dumper => replay(inputs.remove(0), dumper::collect)?,
    };
    Ok(Imported {
        recording,
        overheads: Vec::new(),
    })
}

fn replay(input: Input, collect: fn(Input) -> Result<trace::Trace>) -> Result<Recording> {
    let name = input.name.clone();
    collect(input)?
        .replay()
        .map_err(|why| Error::of(&name, why))
}

fn add(recording: &mut Recording, entry: Entry) {
    recording
        .apply(entry)
        .expect("a reader adds only valid entries");
}
