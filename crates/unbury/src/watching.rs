//! What `run` and `attach` share: their outputs, and the report at the end.

use crate::format::{self, Setting};
use crate::output::{self, Guard};
use crate::progress::Progress;
use crate::reporting::{self, Analyser};
use crate::results::{Named, Reports, Results};
use crate::status::Failure;
use crate::{gate, values};
use analysis::Analysis;
use capture::Rate;
use recording::Writer;
use report::Report;
use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

pub static AGENTS: capture::Agents = include!(concat!(env!("OUT_DIR"), "/agents.rs"));
const LEAST_MEMORY: u64 = 4 << 20;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Where the recording goes; a name such as leaks.html gets that report instead [default: PROGRAM.PID.unbury]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Also write the JSON report there, into that folder, or with - to stdout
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
        functions: symbols::functions,
        scan_live: true,
        follow: true,
        linger: None,
        max_memory: None,
        pool: None,
        rate: Rate::Exact,
    }
}

/// Where the text report goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    /// Stdout, unless one of the other reports goes there.
    pub fn beside(reports: &Reports) -> Self {
        if reports.use_stdout() {
            Stream::Stderr
        } else {
            Stream::Stdout
        }
    }

    /// Prints the text report. `sources` are what to give `unbury report` to see more.
    pub fn print(self, report: Report, sources: &[String]) -> Result<(), Failure> {
        let write =
            |out: &mut dyn io::Write, colour| report::text::write_of(report, sources, colour, out);
        match self {
            Stream::Stdout => {
                output::to_stdout(|out| write(out, output::wants_colour(&io::stdout())))
            }
            Stream::Stderr => {
                // If this fails, there is nowhere to say so.
                let _ = output::buffered(io::stderr(), |out| {
                    write(out, output::wants_colour(&io::stderr()))
                });
                Ok(())
            }
        }
    }
}

/// How a recording ended.
pub struct Conclusion {
    pub analysis: Analysis,
    /// Whether every file was written.
    pub is_complete: bool,
    /// The recording's file, if it is kept.
    pub recording: Option<PathBuf>,
    /// Whether the user knows its name, from `-o` or from the report.
    pub is_known: bool,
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

    /// Whether `--sample` was given.
    pub fn samples(&self) -> bool {
        self.sampling.sample.is_some()
    }

    /// Finds out, before the program is touched, whether the results can be saved.
    pub fn reserve(&self, program: &OsStr, guard: Guard) -> Result<Results, Failure> {
        Results::reserve(
            Named::of(self.output.as_deref()),
            self.json.as_deref(),
            program,
            guard,
        )
    }

    /// Reports on a finished recording and completes its file. `is_named` says that `-o` names that.
    pub fn conclude(
        &self,
        mut writer: Writer,
        is_named: bool,
        reports: Reports,
        mut analyser: Analyser,
        stream: Stream,
    ) -> Conclusion {
        let progress = Progress::default();
        let mut analysis = analyser.analyse(&mut writer, &progress);
        if reports.have_every_stack() {
            analyser.name_all(&mut writer, &progress);
        }
        writer.flush();
        let redacted = analyser.redacted(writer.recording(), &mut analysis);
        let recording = redacted.as_ref().unwrap_or(writer.recording());
        let report = Report {
            recording,
            analysis: &analysis,
            all: self.report.all,
        };
        let is_silent =
            (self.quiet || self.report.quiet) && analysis.verdict == analysis::Verdict::Clean;
        let is_kept = is_named || !is_silent;
        // A path has folders, which a redacted report must not.
        let shown = writer
            .path()
            .filter(|_| is_kept && redacted.is_none())
            .map(PathBuf::from);
        let setting = Setting {
            sources: Vec::from_iter(shown.as_deref().map(format::as_argument)),
            host: recording.host.clone(),
            colour: false,
        };
        if !is_silent {
            // The recording has all that the report has, so a stream that fails loses nothing.
            let _ = stream.print(report, &setting.sources);
        }
        let told = shown.filter(|_| report::text::points_to_sources(report));
        let mut failures = reports.write(report, &setting);
        if is_kept {
            analyser.keep_names(&mut writer, &analysis, &progress);
        } else {
            writer.discard_file();
        }
        let recording = writer.finish().unwrap_or_else(|error| {
            failures.push(output::incomplete(error));
            None
        });
        Conclusion {
            analysis,
            is_complete: failures.into_iter().map(Failure::print).count() == 0,
            is_known: recording == told || recording == self.output,
            recording,
        }
    }
}
