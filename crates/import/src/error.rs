//! Why a file is refused. Each message has the cause, and after a semicolon the fix.

use crate::kind::Kind;
use crate::limits::Excess;
use std::{fmt, io};

/// Why files cannot be read. It displays as one line that names the file, the cause and the fix.
#[derive(Debug)]
pub struct Error {
    place: Place,
    problem: Box<Problem>,
}

#[derive(Debug)]
enum Place {
    /// The problem itself names the files.
    Several,
    File(String),
    Line(String, u64),
    Buffer(String, u64),
}

impl Error {
    fn new(place: Place, problem: impl Into<Problem>) -> Self {
        let problem = Box::new(problem.into());
        Error { place, problem }
    }

    pub(crate) fn among_files(problem: Problem) -> Self {
        Error::new(Place::Several, problem)
    }

    pub(crate) fn in_file(file: &str, problem: impl Into<Problem>) -> Self {
        Error::new(Place::File(file.into()), problem)
    }

    pub(crate) fn in_line(file: &str, line: u64, problem: impl Into<Problem>) -> Self {
        Error::new(Place::Line(file.into(), line), problem)
    }

    pub(crate) fn in_buffer(file: &str, buffer: u64, problem: impl Into<Problem>) -> Self {
        Error::new(Place::Buffer(file.into(), buffer), problem)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let problem = &self.problem;
        match &self.place {
            Place::Several => write!(out, "{problem}"),
            Place::File(file) => write!(out, "{file}: {problem}"),
            Place::Line(file, line) => write!(out, "{file}: line {line}: {problem}"),
            Place::Buffer(file, buffer) => write!(out, "{file}: buffer {buffer}: {problem}"),
        }
    }
}

impl std::error::Error for Error {}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    // Of any file.
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Limit(#[from] Excess),
    #[error(
        "not a perfmon log, a UMDH log or an xperf trace; give one of those, as that tool wrote it"
    )]
    UnknownKind,
    #[error("this is {kind}, and {first} is {expected}; give files of one kind")]
    MixedKinds {
        kind: Kind,
        first: String,
        expected: Kind,
    },
    #[error("{kind} is read alone; give it to `unbury report` by itself{}", or_merge(*kind))]
    ReadAlone { kind: Kind },
    #[error(
        "the file is in no single encoding, since this line is not {encoding} like the rest; \
         if it was joined from parts, save each as UTF-8 first, and if not, copy it again"
    )]
    MixedEncodings { encoding: &'static str },

    // Of perfmon's logs.
    #[error("the rows are not in order of time; sort them oldest first")]
    RowsOutOfOrder,
    #[error(
        "the row has more cells than the header; \
         if its numbers have commas, save it with quotes or semicolons"
    )]
    ExtraCells,
    #[error("{quoted} is not a time like 09/16/2021 07:51:58.569; use the log as perfmon wrote it")]
    NotATime { quoted: String },
    #[error(
        "all rows have the same time, as when a spreadsheet drops the seconds; \
         use the log as perfmon wrote it"
    )]
    OneTimeInAllRows,
    #[error(
        "this is perfmon's binary log; \
         convert it on Windows with `relog \"{file}\" -f csv -o \"{stem}.csv\"`, and report on that"
    )]
    BinaryLog { file: String, stem: String },

    // Of UMDH's logs.
    #[error("a second log begins here; save each in a file of its own")]
    SecondLog,
    #[error(
        "this record is not like `64 bytes + 1C at 2E9FA20 by BackTrace18D0`; \
         copy the log again, as UMDH wrote it"
    )]
    BadRecord,
    #[error(
        "{} and {} are from different runs (processes {} and {}); compare logs of one run",
        files[0], files[1], pids[0], pids[1]
    )]
    OtherProcess { files: [String; 2], pids: [u32; 2] },
    #[error(
        "{} and {} are from different runs (it was detached or restarted between them); \
         compare logs of one run",
        files[0], files[1]
    )]
    OtherTracking { files: [String; 2] },

    // Of UMDH's comparisons.
    #[error(
        "this entry is not like `+ 1640 ( 2788 - 1148) 17 allocs BackTrace26`; \
         copy the comparison again, as UMDH wrote it"
    )]
    BadEntry,
    #[error("this stack was listed before; give one comparison at a time")]
    RepeatedStack,
    #[error("the line of bytes before these counts is missing; copy the comparison again")]
    CountsWithoutBytes,
    #[error(
        "line {not_decimal} is not decimal and line {not_hexadecimal} is not hexadecimal; \
         give one comparison at a time"
    )]
    MixedBases {
        not_decimal: u64,
        not_hexadecimal: u64,
    },
    #[error("line {line}: these numbers are not in base {base}; leave out --base")]
    WrongBase { line: u64, base: u32 },
    #[error(
        "its numbers add up both as decimal and as hexadecimal, so their base cannot be known; \
         give `--base 10` if UMDH was run with -d, and `--base 16` if not"
    )]
    UnknownBase,

    // Of traces.
    #[error("{0}; copy the trace again")]
    NoSession(Damage),
    #[error(
        "{0}; report on the .etl itself, \
         or dump it again with `xperf -i X.etl -symbols -o X.csv -a dumper`"
    )]
    BadRow(RowFlaw),
}

fn or_merge(kind: Kind) -> &'static str {
    match kind {
        Kind::Etl => ", or join them with `xperf -merge`",
        _ => "",
    }
}

/// What is wrong with an event trace. Whatever came before can still be used.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Damage {
    #[error("it has no header")]
    NoHeader,
    #[error("it is cut off")]
    CutOff,
    #[error("a buffer has an impossible size")]
    ImpossibleSize,
    #[error("a buffer does not unpack")]
    BadCompression,
    #[error("some events cannot be read")]
    UnreadableEvents,
}

/// What is wrong with a row of an xperf dump.
#[derive(Debug, thiserror::Error)]
pub enum RowFlaw {
    #[error("the header lacks this type of row")]
    NoHeader,
    #[error("the row has {cells} cells, and its header names {columns}")]
    ExtraCells { cells: usize, columns: usize },
    #[error("the header of this row has no {0} column")]
    NoColumn(&'static str),
    #[error("the row has no {0}")]
    NoCell(&'static str),
    #[error("its {0} is not a number")]
    NotANumber(&'static str),
    #[error("its process is not like `name.exe ( 288)`")]
    BadProcess,
    #[error(transparent)]
    Limit(#[from] Excess),
}
