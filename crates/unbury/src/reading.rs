//! What `report` and `diff` share: reading files, and writing a report in a chosen format.

use crate::format::{self, Format, Setting};
use crate::output::{self, Guard, Output};
use crate::progress::Progress;
use crate::reporting::{self, Analyser};
use crate::status::{self, Failure};
use analysis::{Analysis, Verdict};
use import::Input;
use recording::file::Error;
use recording::output::Access;
use recording::{Counter, Recording, Writer};
use report::Report;
use report::export;
use std::fs::File;
use std::io::{self, BufReader, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Where the report goes; - is stdout [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The report's format [default: from the extension of -o, or text]
    #[arg(long, value_name = "F")]
    format: Option<Format>,

    /// The machine that an export says the program ran on [default: this one, for unbury's own recordings]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,

    #[command(flatten)]
    pub input: Inputs,

    #[command(flatten)]
    pub report: reporting::Options,
}

/// How other tools' files are read.
#[derive(clap::Args)]
#[group(skip)]
pub struct Inputs {
    /// The base of a UMDH comparison's numbers: 10 if it was made with -d, or else 16
    #[arg(long, value_name = "10|16", value_parser = base)]
    base: Option<u32>,

    /// A counter's name in a perfmon log of an unknown language, as in private_bytes="Prywatne bajty" (may repeat)
    #[arg(long, value_name = "COUNTER=NAME", value_parser = counter)]
    counter: Vec<(Counter, String)>,
}

fn base(text: &str) -> Result<u32, String> {
    match text.to_lowercase().as_str() {
        "10" | "dec" | "decimal" => Ok(10),
        "16" | "hex" | "hexadecimal" => Ok(16),
        _ => Err("give 10 or 16".into()),
    }
}

fn counter(text: &str) -> Result<(Counter, String), String> {
    let named = text.split_once('=').and_then(|(kind, name)| {
        // The whole path of a column will do too.
        let name = name.rsplit('\\').next().filter(|name| !name.is_empty())?;
        Some((
            Counter::ALL
                .into_iter()
                .find(|counter| counter.name() == kind.replace('-', "_"))?,
            name.into(),
        ))
    });
    named.ok_or_else(|| {
        format!(
            "give one of {}, then = and its name in the log",
            Counter::ALL.map(Counter::name).join(", ")
        )
    })
}

fn unreadable(name: &str, error: &io::Error) -> Failure {
    Failure::new(format!(
        "cannot read {name}: {}; give the path of a recording or a log that you can read",
        capture::cause(error)
    ))
}

/// Opens a file, or stdin for `-`, and tells by its content whether another tool wrote it.
pub fn open(path: &Path) -> Result<Input<'static>, Failure> {
    let name = path.to_string_lossy();
    if name == "-" && !path.exists() {
        return Input::open(&name, io::stdin()).map_err(|error| unreadable(&name, &error));
    }
    File::open(path)
        .and_then(|file| Input::open(&name, file))
        .map_err(|error| unreadable(&name, &error))
}

pub fn open_all(paths: &[PathBuf]) -> Result<Vec<Input<'static>>, Failure> {
    paths.iter().map(|path| open(path)).collect()
}

/// Reads a recording.
pub fn read(Input { name, bytes, .. }: Input) -> Result<Recording, Failure> {
    recording::file::read(BufReader::new(bytes)).map_err(|error| match error {
        Error::Io(error) => unreadable(&name, &error),
        Error::Foreign => Failure::new(format!(
            "{name}: not an unbury recording, a perfmon log as CSV or TSV, a UMDH log or an xperf trace; give one of those, or record one with `unbury run -o FILE -- PROGRAM`"
        )),
        error => Failure::new(format!("{name}: {error}")),
    })
}

impl Inputs {
    /// Reads other tools' files as one recording.
    pub fn import(&self, inputs: Vec<Input>) -> Result<Recording, Failure> {
        let options = import::Options {
            base: self.base,
            counters: self.counter.clone(),
            in_order: false,
        };
        Ok(import::read(inputs, &options)
            .map_err(|error| Failure::new(error.to_string()))?
            .recording)
    }

    /// Reads one recording, or other tools' files.
    pub fn read(&self, mut inputs: Vec<Input>) -> Result<Recording, Failure> {
        match inputs.len() {
            _ if inputs.iter().any(|input| input.kind.is_some()) => self.import(inputs),
            1 => read(inputs.remove(0)),
            _ => Err(Failure::new(
                "only perfmon logs and UMDH logs are read together; give one recording, or compare snapshots with `unbury diff`",
            )),
        }
    }
}

impl Options {
    fn format(&self) -> Format {
        self.format
            .or(self.output.as_deref().and_then(Format::of))
            .unwrap_or(Format::Text)
    }

    /// The file for the report, if it does not go to stdout.
    fn file(&self) -> Option<&Path> {
        self.output
            .as_deref()
            .filter(|path| *path != Path::new(output::STDOUT))
    }

    /// Finds out whether that file can be written, and is none of the inputs.
    pub fn reserve(
        &self,
        mut guard: Guard,
        sources: &[PathBuf],
    ) -> Result<Option<Output>, Failure> {
        guard.protect("the file to report on", sources);
        guard.protect("the standard input", ["/dev/stdin"]);
        let access = if self.format() == Format::Recording {
            Access::Owner
        } else {
            Access::Usual
        };
        self.file()
            .map(|path| guard.reserve(path, "-o", access))
            .transpose()
    }

    /// Refuses what cannot be written, before the work of reading is done or a process is paused.
    pub fn check(&self, has_range: bool) -> Result<(), Failure> {
        let format = self.format();
        if format.is_binary() && self.file().is_none() && io::stdout().is_terminal() {
            return Err(Failure::new(format!(
                "the {format} format is not text; name a file for it with -o"
            )));
        }
        if has_range && !format.takes_range() {
            return Err(Failure::new(format!(
                "the {format} format has no place for the lifetimes that --from and --to count; leave them out, or choose text, json, html, csv or parquet"
            )));
        }
        Ok(())
    }

    pub fn is_page(&self) -> bool {
        self.format() == Format::Html
    }

    /// Writes the report. `sources` are what to give `unbury report` to see more.
    pub fn write(
        &self,
        mut analyser: Analyser,
        mut writer: Writer,
        mut analysis: Analysis,
        sources: &[PathBuf],
        file: Option<Output>,
    ) -> Result<ExitCode, Failure> {
        if self.format().has_every_stack() || analysis.range.is_some() {
            analyser.name_all(&mut writer, &Progress::default());
        }
        let redacted = analyser.redacted(writer.recording(), &mut analysis);
        let sources = sources.iter().filter(|_| redacted.is_none());
        let mut words = Vec::from_iter(sources.map(|path| format::as_argument(path)));
        if !words.is_empty() {
            let Inputs { base, counter } = &self.input;
            words.extend(
                base.iter()
                    .flat_map(|base| ["--base".into(), base.to_string()]),
            );
            words.extend(
                counter.iter().flat_map(|(kind, name)| {
                    ["--counter".into(), format!("{}={name}", kind.name())]
                }),
            );
        }
        let recording = redacted.as_ref().unwrap_or(writer.recording());
        let report = Report {
            recording,
            analysis: &analysis,
            all: self.report.all,
        };
        let setting = Setting {
            sources: words,
            host: self.host.clone().or_else(|| recording.host.clone()),
            colour: file.is_none() && output::wants_colour(&io::stdout()),
        };
        match file {
            Some(file) => {
                Guard::check_sources(writer.recording(), &file)?;
                file.write(|out| self.format().write(report, &setting, out))?;
            }
            None => output::to_stdout(|out| self.format().write(report, &setting, out))?,
        }
        // A graph with nothing in it must not be taken for a clean run.
        match (self.format(), analysis.verdict, export::doubt(report)) {
            (Format::Pprof | Format::Folded, Verdict::Inconclusive, Some(why)) => {
                output::say(&format!("inconclusive: {why}"))
            }
            (Format::Folded, Verdict::Leaks, _)
                if analysis.findings.iter().any(|one| one.bytes().is_none()) =>
            {
                output::say(
                    "folded stacks weigh bytes, so they lack the leaks that are only counted; pprof has those",
                )
            }
            (Format::Folded, Verdict::Clean, _) if !report.all => {
                output::say("no leaks, so no stacks; --all gives every stack with its live bytes")
            }
            _ => {}
        }
        Ok(status::gate(analysis.verdict)
            .filter(|_| self.report.fail_on_leak)
            .unwrap_or(0)
            .into())
    }
}
