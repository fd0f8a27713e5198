//! How `report` and `diff` end: with one report, in a chosen format.

use super::as_argument;
use crate::flags::Reading;
use crate::status::{self, Failure};
use crate::terminal;
use engine::output::Output;
use engine::{Format, Judge, Judged, Report, ReportOptions, Verdict};
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

/// Where the report will go.
pub struct Destination<'a> {
    flags: &'a Reading,
    /// Its file, if it does not go to stdout.
    file: Option<Output>,
    fail_on_leak: bool,
}

impl<'a> Destination<'a> {
    /// Refuses a format that cannot be written, before the work of reading is done or a process is
    /// paused.
    pub fn check_format(flags: &Reading, has_range: bool) -> Result<(), Failure> {
        let format = flags.format();
        if format.is_binary() && flags.file().is_none() && io::stdout().is_terminal() {
            return Err(Failure::new(format!(
                "the {format} format is not text; name a file for it with -o"
            )));
        }
        if has_range && !format.takes_range() {
            return Err(Failure::new(format!(
                "the {format} format has no place for the lifetimes that --from and --to count; \
                 leave them out, or choose text, json, html, csv or parquet"
            )));
        }
        Ok(())
    }

    /// Finds out whether the file can be written, and is none of the inputs.
    pub fn reserve(
        flags: &'a Reading,
        judge: &Judge,
        sources: &[PathBuf],
    ) -> Result<Self, Failure> {
        let mut guard = judge.guard();
        guard.protect("the file to report on", sources);
        guard.protect("the standard input", ["/dev/stdin"]);
        let file = match flags.file() {
            Some(path) => Some(guard.reserve_report(path, "-o", flags.format())?),
            None => None,
        };
        Ok(Destination {
            flags,
            file,
            fail_on_leak: flags.reporting.fails_on_leak(judge),
        })
    }

    /// Writes the report. `sources` are what to give `unbury report` to see more.
    pub fn conclude(
        self,

        mut judged: Judged,
        has_range: bool,
        sources: &[PathBuf],
    ) -> Result<ExitCode, Failure> {
        let Destination {
            flags,
            file,
            fail_on_leak,
        } = self;
        let format = flags.format();
        if format.has_every_stack() || has_range {
            judged.name_every_stack();
        }
        let mut options = ReportOptions {
            sources: Vec::new(),
            host: flags.host.clone(),
            colour: file.is_none() && terminal::wants_colour(&io::stdout()),
        };
        // A path has folders, which a redacted report must not.
        if !judged.redacts() {
            options
                .sources
                .extend(sources.iter().map(|path| as_argument(path)));
            options.sources.extend(flags.inputs.words());
        }
        let report = judged.report();
        if let Some(file) = file {
            file.write_report(format, report, &options)?;
        } else {
            terminal::to_stdout(|out| format.write(report, &options, out))?;
        }
        if let Some(warning) = what_a_graph_hides(format, report) {
            terminal::say(warning);
        }
        let failure = status::of_verdict(judged.verdict(), fail_on_leak);
        Ok(failure.unwrap_or(ExitCode::SUCCESS))
    }
}

/// A graph with nothing in it must not be taken for a clean run.
fn what_a_graph_hides(format: Format, report: Report) -> Option<String> {
    let mut findings = report.analysis.findings.iter();
    match (format, report.analysis.verdict) {
        (Format::Pprof | Format::Folded, Verdict::Inconclusive) => {
            let why = report::export::doubt(report)?;
            Some(format!("inconclusive: {why}"))
        }
        (Format::Folded, Verdict::Leaks) if findings.any(|one| one.bytes().is_none()) => Some(
            "folded stacks weigh bytes, so they lack the leaks that are only counted; \
             pprof has those"
                .into(),
        ),
        (Format::Folded, Verdict::Clean) if !report.all => {
            Some("no leaks, so no stacks; --all gives every stack with its live bytes".into())
        }
        _ => None,
    }
}
