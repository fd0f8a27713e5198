//! Writes samples as a perfmon log, in PDH's CSV or TSV.
//!
//! A log has one header, and a process that appears later needs columns in it. So a wider header is
//! added at once, as in logs that were joined, and the file is then rewritten with only that one.

use crate::output::Output;
use crate::progress::{Event, Progress};
use capture::Reading;
use recording::Recording;
use recording::output::{GrowingFile, Incomplete};
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// perfmon's names, in the order of [`recording::Counter::ALL`]. The id shows a reader each
/// restart.
const COUNTERS: [&str; 6] = [
    "Private Bytes",
    "Virtual Bytes",
    "Working Set",
    "Handle Count",
    "Thread Count",
    "ID Process",
];
/// What perfmon writes where it has no value.
const BLANK: &str = " ";
/// How the first cell of a header begins.
const HEADER_MARK: &str = "(PDH-";
/// A log up to this size is rewritten within the shortest interval. A larger one waits until it has
/// doubled, or until the end, so that weeks of new processes do not copy it again and again.
const SMALL_LOG: usize = 8 << 20;

/// What stands between the cells of a perfmon log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Separator {
    /// CSV.
    Comma,
    /// TSV.
    Tab,
}

impl Separator {
    /// The one that a file's name asks for, if it is a log's.
    pub fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        [Separator::Comma, Separator::Tab]
            .into_iter()
            .find(|separator| extension.eq_ignore_ascii_case(separator.format_name()))
    }

    fn format_name(self) -> &'static str {
        match self {
            Separator::Comma => "CSV",
            Separator::Tab => "TSV",
        }
    }

    fn byte(self) -> u8 {
        match self {
            Separator::Comma => b',',
            Separator::Tab => b'\t',
        }
    }

    /// Writes rows as perfmon does.
    fn writer<W: Write>(self, out: W) -> csv::Writer<W> {
        csv::WriterBuilder::new()
            .delimiter(self.byte())
            .quote_style(csv::QuoteStyle::Always)
            .terminator(csv::Terminator::CRLF)
            .from_writer(out)
    }
}

pub struct Log {
    file: GrowingFile,
    separator: Separator,
    /// The cells of the latest header.
    header: Vec<String>,
    /// Whether the file has earlier, narrower headers too.
    is_ragged: bool,
    /// About how many bytes it has, and had when it was last rewritten.
    size: usize,
    rewritten_size: usize,
}

/// A name as an instance. These characters mean something in a counter's path or in the file.
fn instance(name: &str) -> String {
    let stem = name
        .strip_suffix(".exe")
        .or(name.strip_suffix(".EXE"))
        .unwrap_or(name);
    let plain = |character: char| match character {
        '(' => '[',
        ')' => ']',
        _ if character.is_control() || "#/\\\":,;|".contains(character) => '_',
        _ => character,
    };
    stem.chars().map(plain).collect()
}

fn header(recording: &Recording, separator: Separator) -> Vec<String> {
    let host = instance(&capture::host_name());
    let format = separator.format_name();
    let mut cells = vec![format!(
        "{HEADER_MARK}{format} 4.0) (Coordinated Universal Time)(0)"
    )];
    let mut namesakes = HashMap::new();
    for process in &recording.processes {
        let mut name = instance(process.name());
        // perfmon calls processes of one name `name`, `name#1`, `name#2` and so on.
        let earlier = namesakes.entry(name.to_lowercase()).or_insert(0);
        if *earlier > 0 {
            name += &format!("#{earlier}");
        }
        *earlier += 1;
        for counter in COUNTERS {
            cells.push(format!(r"\\{host}\Process({name})\{counter}"));
        }
    }
    cells
}

fn row(width: usize, time: SystemTime, readings: &[Reading]) -> Vec<String> {
    let mut cells = vec![BLANK.to_owned(); width];
    let time = jiff::Timestamp::try_from(time).unwrap_or_default();
    cells[0] = time.strftime("%m/%d/%Y %H:%M:%S%.3f").to_string();
    for reading in readings {
        let values = reading.values.into_iter().chain([Some(reading.pid.into())]);
        let first_column = 1 + reading.process * COUNTERS.len();
        for (cell, value) in cells.iter_mut().skip(first_column).zip(values) {
            if let Some(value) = value {
                *cell = value.to_string();
            }
        }
    }
    cells
}

/// Copies the log at `path` with one header, and with blanks where a process did not run yet.
fn widen(
    path: &Path,
    header: &[String],
    separator: Separator,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut old = csv::ReaderBuilder::new()
        .delimiter(separator.byte())
        .has_headers(false)
        .flexible(true)
        .from_path(path)?;
    let mut new = separator.writer(out);
    new.write_record(header)?;
    let mut row = csv::ByteRecord::new();
    while old.read_byte_record(&mut row)? {
        if !row.as_slice().starts_with(HEADER_MARK.as_bytes()) {
            let cells = row.iter().chain(std::iter::repeat(BLANK.as_bytes()));
            new.write_record(cells.take(header.len()))?;
        }
    }
    new.flush()
}

impl Log {
    /// Begins a log, which gets its header with the first row.
    pub fn begin(output: Output, separator: Separator, progress: &Progress) -> Self {
        let file = output.destination.begin(b"");
        if let Some(path) = file.path() {
            progress.tell(Event::Writing(path.into()));
        }
        Log {
            file,
            separator,
            header: Vec::new(),
            is_ragged: false,
            size: 0,
            rewritten_size: 0,
        }
    }

    /// Adds a round of samples.
    pub fn add(&mut self, recording: &Recording, time: SystemTime, readings: &[Reading]) {
        let width = 1 + recording.processes.len() * COUNTERS.len();
        if width > self.header.len() {
            let header = header(recording, self.separator);
            self.append(&header);
            self.is_ragged = !self.header.is_empty();
            self.header = header;
        }
        self.append(&row(width, time, readings));
        if self.size <= SMALL_LOG || self.size >= 2 * self.rewritten_size {
            self.straighten();
        }
    }

    /// Each row is one write, so a kill loses at most that.
    fn append(&mut self, cells: &[String]) {
        self.file.append(|out| {
            let mut row = self.separator.writer(Vec::new());
            row.write_record(cells)?;
            row.flush()?;
            self.size += row.get_ref().len();
            out.write_all(row.get_ref())
        });
    }

    /// Leaves only the latest header. A pipe, or a file that cannot be rewritten, keeps them all.
    fn straighten(&mut self) {
        if self.is_ragged
            && let Some(path) = self.file.path().map(Path::to_owned)
        {
            let is_rewritten = self
                .file
                .rewrite(|out| widen(&path, &self.header, self.separator, out));
            self.is_ragged = !is_rewritten;
            self.rewritten_size = self.size;
        }
    }

    /// Completes the file, and returns its name if it is a regular one.
    pub fn finish(mut self) -> Result<Option<PathBuf>, Incomplete> {
        self.straighten();
        self.file.finish()
    }
}
