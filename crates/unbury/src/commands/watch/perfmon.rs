//! Writes samples as a perfmon log, in PDH's CSV or TSV.

use capture::Reading;
use recording::Recording;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

/// perfmon's names, in the order of [`recording::Counter::ALL`]. The id shows a reader each restart.
const COUNTERS: [&str; 6] =
    ["Private Bytes", "Virtual Bytes", "Working Set", "Handle Count", "Thread Count", "ID Process"];

pub struct Log {
    file: io::Result<File>,
    separator: &'static str,
    /// How many processes have columns, once the header is written.
    processes: Option<usize>,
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
    let stem = name.strip_suffix(".exe").or(name.strip_suffix(".EXE")).unwrap_or(name);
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
    let mut cells = vec![format!("(PDH-{format} 4.0) (Coordinated Universal Time)(0)")];
    for name in recording.processes.iter().map(|process| instance(process.name())) {
        let number = match *seen.entry(name.to_lowercase()).and_modify(|count| *count += 1).or_insert(0) {
            0 => String::new(),
            earlier => format!("#{earlier}"),
        };
        cells.extend(COUNTERS.map(|counter| format!(r"\\{host}\Process({name}{number})\{counter}")));
    }
    cells
}

impl Log {
    pub fn create(path: &Path, separator: &'static str) -> io::Result<Self> {
        Ok(Log { file: Ok(File::create(path)?), separator, processes: None })
    }

    /// Adds a row. Each is one write, so a kill loses at most that.
    pub fn add(&mut self, recording: &Recording, time: SystemTime, readings: &[Reading]) {
        if self.processes.is_none() {
            self.write(header(recording, self.separator));
        }
        let mut cells = vec![
            " ".to_owned();
            1 + *self.processes.get_or_insert(recording.processes.len()) * COUNTERS.len()
        ];
        cells[0] =
            jiff::Timestamp::try_from(time).unwrap_or_default().strftime("%m/%d/%Y %H:%M:%S%.3f").to_string();
        for reading in readings {
            let values = reading.values.into_iter().chain([Some(reading.pid.into())]);
            let own = cells.iter_mut().skip(1 + reading.process * COUNTERS.len());
            own.zip(values)
                .filter_map(|(cell, value)| Some((cell, value?)))
                .for_each(|(cell, value)| *cell = value.to_string());
        }
        self.write(cells);
    }

    fn write(&mut self, cells: Vec<String>) {
        let row = format!("\"{}\"\r\n", cells.join(&format!("\"{}\"", self.separator)));
        if let Ok(file) = &mut self.file
            && let Err(error) = file.write_all(row.as_bytes())
        {
            self.file = Err(error);
        }
    }

    /// How many of the recording's processes have no columns.
    pub fn left_out(&self, recording: &Recording) -> usize {
        recording.processes.len() - self.processes.unwrap_or(0)
    }

    /// Why the file is incomplete, if it is.
    pub fn error(&self) -> Option<&io::Error> {
        self.file.as_ref().err()
    }
}
