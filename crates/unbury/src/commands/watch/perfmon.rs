//! Writes samples as a perfmon log, in PDH's CSV or TSV.
//!
//! A log has one header, and a process that appears later needs columns in it. So a wider header is
//! added at once, as in logs that were joined, and the file is then rewritten with only that one.

use crate::output::Output;
use capture::Reading;
use recording::Recording;
use recording::output::{GrowingFile, Incomplete};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// perfmon's names, in the order of [`recording::Counter::ALL`]. The id shows a reader each restart.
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
/// A log up to this size is rewritten within the shortest interval. A larger one waits until it has
/// doubled, or until the end, so that weeks of new processes do not copy it again and again.
const SMALL_LOG: usize = 8 << 20;

pub struct Log {
    file: GrowingFile,
    separator: &'static str,
    /// The cells of the latest header.
    header: Vec<String>,
    /// Whether the file has earlier, narrower headers too.
    is_ragged: bool,
    /// About how many bytes it has, and had when it was last rewritten.
    size: usize,
    rewritten_size: usize,
}

/// The separator that the file's name asks for, if it is a log's.
pub fn separator(path: &Path) -> Option<&'static str> {
    let extension = path.extension()?;
    [("csv", ","), ("tsv", "\t")]
        .into_iter()
        .find(|(name, _)| extension.eq_ignore_ascii_case(name))
        .map(|(_, separator)| separator)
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

fn header(recording: &Recording, separator: &str) -> Vec<String> {
    let (host, mut seen) = (instance(&capture::host_name()), HashMap::new());
    let format = if separator == "," { "CSV" } else { "TSV" };
    let mut cells = vec![format!(
        "(PDH-{format} 4.0) (Coordinated Universal Time)(0)"
    )];
    for name in recording
        .processes
        .iter()
        .map(|process| instance(process.name()))
    {
        let number = match *seen
            .entry(name.to_lowercase())
            .and_modify(|count| *count += 1)
            .or_insert(0)
        {
            0 => String::new(),
            earlier => format!("#{earlier}"),
        };
        cells
            .extend(COUNTERS.map(|counter| format!(r"\\{host}\Process({name}{number})\{counter}")));
    }
    cells
}

fn row(cells: &[String], separator: &str) -> String {
    format!("\"{}\"\r\n", cells.join(&format!("\"{separator}\"")))
}

/// Copies the log at `path` with one header, and with blanks where a process did not run yet.
fn widen(path: &Path, header: &[String], separator: &str, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(row(header, separator).as_bytes())?;
    let blank = format!("{separator}\"{BLANK}\"");
    for line in BufReader::new(File::open(path)?).lines() {
        let line = line?;
        if !line.starts_with("\"(PDH-") {
            // Times and numbers have no separator in them.
            let missing = header.len().saturating_sub(line.split(separator).count());
            write!(out, "{line}{}\r\n", blank.repeat(missing))?;
        }
    }
    Ok(())
}

impl Log {
    /// Begins a log, which gets its header with the first row.
    pub fn begin(output: Output, separator: &'static str) -> Self {
        Log {
            file: output.begin(b""),
            separator,
            header: Vec::new(),
            is_ragged: false,
            size: 0,
            rewritten_size: 0,
        }
    }

    /// Adds a row. Each is one write, so a kill loses at most that.
    pub fn add(&mut self, recording: &Recording, time: SystemTime, readings: &[Reading]) {
        let width = 1 + recording.processes.len() * COUNTERS.len();
        if width > self.header.len() {
            self.is_ragged = !self.header.is_empty();
            self.header = header(recording, self.separator);
            self.append(&row(&self.header, self.separator));
        }
        let mut cells = vec![BLANK.to_owned(); width];
        cells[0] = jiff::Timestamp::try_from(time)
            .unwrap_or_default()
            .strftime("%m/%d/%Y %H:%M:%S%.3f")
            .to_string();
        for reading in readings {
            let values = reading.values.into_iter().chain([Some(reading.pid.into())]);
            let own = cells.iter_mut().skip(1 + reading.process * COUNTERS.len());
            own.zip(values)
                .filter_map(|(cell, value)| Some((cell, value?)))
                .for_each(|(cell, value)| *cell = value.to_string());
        }
        self.append(&row(&cells, self.separator));
        if self.size <= SMALL_LOG || self.size >= 2 * self.rewritten_size {
            self.straighten();
        }
    }

    fn append(&mut self, row: &str) {
        self.size += row.len();
        self.file.append(|out| out.write_all(row.as_bytes()));
    }

    /// Leaves only the latest header. A pipe, or a file that cannot be rewritten, keeps them all.
    fn straighten(&mut self) {
        if self.is_ragged
            && let Some(path) = self.file.path().map(Path::to_owned)
        {
            self.is_ragged = !self
                .file
                .rewrite(|out| widen(&path, &self.header, self.separator, out));
            self.rewritten_size = self.size;
        }
    }

    /// Completes the file, and returns its name if it is a regular one.
    pub fn finish(mut self) -> Result<Option<PathBuf>, Incomplete> {
        self.straighten();
        self.file.finish()
    }
}
