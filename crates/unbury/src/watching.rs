//! What `run` and `attach` share: their outputs, and the report at the end.

use crate::progress::Progress;
use crate::reporting::{self, Analyser};
use crate::status::Failure;
use crate::values;
use crate::{gate, output};
use analysis::Analysis;
use capture::Rate;
use recording::{Destination, Writer};
use report::Report;
use std::ffi::OsStr;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub static AGENTS: capture::Agents = include!(concat!(env!("OUT_DIR"), "/agents.rs"));
const LEAST_MEMORY: u64 = 4 << 20;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Where the recording goes [default: PROGRAM.PID.unbury]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Also write the JSON report there, or into that folder
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    #[command(flatten)]
    pub report: reporting::Options,

    /// If the verdict is clean, print nothing, and keep no recording unless -o names one
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    sampling: Sampling,

    /// Also keep every single event, for exact ranges (slower, and larger)
    #[arg(long, conflicts_with = "sample")]
    trace: bool,

    /// Never pause the running program to find what holds its growth
    #[arg(long)]
    no_scan: bool,

    /// Do not record the program's children
    #[arg(long)]
    no_follow: bool,

    /// Go on this long with children that outlive the program [default: daemons to their end, others 2s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration, conflicts_with = "no_follow")]
    linger: Option<Duration>,

    /// Track the blocks of the program's own pool, by its functions; RESET frees a whole pool
    #[arg(long, value_name = "ALLOC,FREE[,RESET]", value_parser = pool)]
    allocator: Option<capture::Pool>,

    /// The most memory that unbury may take in each process; past it, new blocks are not tracked
    #[arg(long, value_name = "SIZE", value_parser = memory_cap)]
    max_memory: Option<u64>,

    /// Compare every stack with the system unwinder's (slow; for testing unbury)
    #[arg(long, hide_short_help = true)]
    check_stacks: bool,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Sampling {
    /// Track about one allocation per SIZE bytes, at almost no cost [default SIZE: follows the load]
    #[arg(long, value_name = "SIZE", num_args = 0..=1, require_equals = true, default_missing_value = "auto", value_parser = rate)]
    sample: Option<Rate>,
}

impl Sampling {
    pub fn rate(&self) -> Rate {
        self.sample.unwrap_or_default()
    }
}

pub fn rate(text: &str) -> Result<Rate, String> {
    match text {
        "auto" => Ok(Rate::Adaptive),
        "exact" => Ok(Rate::Exact),
        _ => Some(text.parse::<gate::Size>()?.0)
            .filter(|size| (1..=Rate::LONGEST).contains(size))
            .map(Rate::Every)
            .ok_or_else(|| "write a size from 1 to 512MiB, auto, or exact".into()),
    }
}

fn pool(text: &str) -> Result<capture::Pool, String> {
    capture::Pool::parse(text, symbols::is_named)
}

fn memory_cap(text: &str) -> Result<u64, String> {
    Some(text.parse::<gate::Size>()?.0)
        .filter(|size| *size >= LEAST_MEMORY)
        .ok_or_else(|| "unbury needs at least 4MiB".into())
}

/// How a session is run when no flag says otherwise.
pub fn usual_session() -> capture::Options {
    capture::Options {
        agents: AGENTS,
        check_stacks: false,
        holders_at_exit: false,
        trace: false,
        shows_growth: analysis::shows_growth,
        frame_data: symbols::frame_data,
        scan_live: true,
        follow: true,
        linger: None,
        max_memory: None,
        pool: None,
        rate: Rate::Exact,
    }
}

/// `PROGRAM.PID.unbury`.
pub fn default_path(program: &OsStr, pid: &str) -> PathBuf {
    let mut name = Path::new(program).file_name().unwrap_or_default().to_owned();
    name.push(format!(".{pid}.unbury"));
    name.into()
}

/// Finds out whether the JSON report can be written later, beside the `recording`.
pub fn check_json(json: Option<&Path>, recording: &Path) -> Result<(), Failure> {
    let Some(json) = json else { return Ok(()) };
    if output::is_same_file(json, recording) {
        return Err(Failure::new("-o and --json name the same file; give each its own"));
    }
    output::check(json).map_err(|error| output::unwritable(json, "--json", &error))
}

impl Options {
    pub fn session(&self) -> capture::Options {
        capture::Options {
            check_stacks: self.check_stacks,
            trace: self.trace,
            scan_live: !self.no_scan,
            follow: !self.no_follow,
            linger: self.linger,
            max_memory: self.max_memory,
            pool: self.allocator.clone(),
            rate: self.sampling.rate(),
            ..usual_session()
        }
    }

    pub fn recording_path(&self, program: &OsStr, pid: &str) -> PathBuf {
        self.output.clone().unwrap_or_else(|| default_path(program, pid))
    }

    /// Finds out, before the program is touched, whether the results can be saved.
    pub fn reserve_outputs(&self, program: &OsStr) -> Result<Destination, Failure> {
        let path = self.recording_path(program, "PID");
        if output::is_same_file(&path, program.as_ref()) && path.exists() {
            return Err(Failure::new(format!(
                "{} is the program itself; choose another name with -o",
                path.display()
            )));
        }
        if self.report.redact && path.exists() && !path.is_file() && !path.is_dir() {
            return Err(Failure::new(
                "--redact rewrites the recording at the end, so -o must name a regular file",
            ));
        }
        check_json(self.json.as_deref().map(|json| gate::json_path(json, program, "PID")).as_deref(), &path)?;
        Destination::reserve(&path).map_err(|error| output::unwritable(&path, "-o", &error))
    }

    /// Reports on a finished recording and completes its file. Also says whether all was saved.
    pub fn conclude(
        &self,
        mut writer: Writer,
        path: &Path,
        mut analyser: Analyser,
        out: impl Write + IsTerminal,
    ) -> (Analysis, bool) {
        let progress = Progress::default();
        let mut analysis = analyser.analyse(&mut writer, &progress);
        if analyser.redacts() {
            // Without its folders, a recording cannot find its symbols later.
            analyser.name_all(&mut writer, &progress);
        }
        writer.flush();
        let redacted = analyser.redacted(writer.recording(), &mut analysis);
        let report = Report {
            recording: redacted.as_ref().unwrap_or(writer.recording()),
            analysis: &analysis,
            all: self.report.all,
        };
        let (saved, colour) = (
            (writer.error().is_none() && path.is_file() && redacted.is_none())
                .then(|| path.to_string_lossy()),
            output::wants_colour(&out),
        );
        let is_silent = (self.quiet || self.report.quiet) && analysis.verdict == analysis::Verdict::Clean;
        if !is_silent {
            // The recording has all that the report has, so a stream that fails loses nothing.
            let _ = output::buffered(out, |out| report::text::write(report, saved.as_deref(), colour, out));
        }
        let json = self.json.as_deref().map(|json| gate::write_json(json, report));
        if is_silent && self.output.is_none() {
            drop(writer);
            let _ = std::fs::remove_file(path);
            return (analysis, json.and_then(Result::err).map(Failure::print).is_none());
        }
        analyser.keep_names(&mut writer, &analysis, &progress);
        writer.flush();
        let unsaved = writer.error().map(|error| output::unwritable(path, "-o", error));
        drop(writer);
        let unredacted =
            redacted.filter(|_| path.is_file()).and_then(|copy| reporting::replace(path, &copy).err());
        let failures = json.and_then(Result::err).into_iter().chain(unsaved).chain(unredacted);
        (analysis, failures.map(Failure::print).count() == 0)
    }
}
