//! The flags of the commands that read files.

use super::{Reporting, values};
use engine::{Counter, Format, OpenOptions};
use std::path::{Path, PathBuf};

// The flags of `report` and `diff`.
#[derive(clap::Args)]
#[group(skip)]
pub struct Reading {
    /// Where the report goes; - is stdout [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The report's format [default: from the extension of -o, or text]
    #[arg(long, value_name = "F", value_parser = values::format())]
    format: Option<Format>,

    /// The machine that an export says the program ran on [default: the one that made the
    /// recording]
    #[arg(long, value_name = "NAME")]
    pub host: Option<String>,

    #[command(flatten)]
    pub inputs: Inputs,

    #[command(flatten)]
    pub reporting: Reporting,
}

impl Reading {
    pub fn format(&self) -> Format {
        let by_name = self.output.as_deref().and_then(Format::of);
        self.format.or(by_name).unwrap_or(Format::Text)
    }

    /// The file for the report, if it does not go to stdout.
    pub fn file(&self) -> Option<&Path> {
        let stdout = Path::new(engine::output::STDOUT);
        self.output.as_deref().filter(|path| *path != stdout)
    }
}

// How other tools' files are read.
#[derive(clap::Args)]
#[group(skip)]
pub struct Inputs {
    /// The base of a UMDH comparison's numbers: 10 if it was made with -d, or else 16
    #[arg(long, value_name = "10|16", value_parser = values::base)]
    base: Option<u32>,

    /// A counter's name in a perfmon log of an unknown language, as in
    /// private_bytes="Prywatne bajty" (may repeat)
    #[arg(long, value_name = "COUNTER=NAME", value_parser = values::counter)]
    counter: Vec<(Counter, String)>,
}

impl Inputs {
    pub fn options(&self) -> OpenOptions {
        OpenOptions {
            base: self.base,
            counters: self.counter.clone(),
        }
    }

    /// These flags as they would be typed again.
    pub fn words(&self) -> Vec<String> {
        let mut words = Vec::new();
        if let Some(base) = self.base {
            words.extend(["--base".into(), base.to_string()]);
        }
        for (counter, name) in &self.counter {
            words.extend(["--counter".into(), format!("{}={name}", counter.name())]);
        }
        words
    }
}
