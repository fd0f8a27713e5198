//! How `run` and `attach` end.

use super::{Stream, pointing_to};
use crate::status::Failure;
use crate::{slips, terminal};
use engine::output::{Guard, Named, Reports, Results};
use engine::{Judged, Verdict};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Finds out, before the program is touched, whether the results can be saved.
pub fn reserve(
    named: Named,
    json: Option<&Path>,
    program: &OsStr,
    guard: Guard,
) -> Result<Results, Failure> {
    slips::check_json(json)?;
    Ok(Results::reserve(named, json, program, guard)?)
}

/// What to do with a finished recording.
pub struct Plan {
    pub stream: Stream,
    pub reports: Reports,
    /// Whether `-o` names the recording.
    pub is_named: bool,
    /// Whether a clean verdict gets no report, and no recording unless that is named.
    pub is_quiet: bool,
}

/// What was done with it.
pub struct Conclusion {
    pub judged: Judged,
    /// Whether every file was written.
    pub is_complete: bool,
    /// The recording's file, if it is kept.
    pub recording: Option<PathBuf>,
    /// The name that the text report gave for that file.
    pub mentioned: Option<PathBuf>,
}

impl Plan {
    /// Reports on the recording and completes its file.
    pub fn conclude(self, mut judged: Judged) -> Conclusion {
        if self.reports.have_every_stack() {
            judged.name_every_stack();
        }
        judged.flush();
        let is_silent = self.is_quiet && judged.verdict() == Verdict::Clean;
        let is_kept = self.is_named || !is_silent;
        // A path has folders, which a redacted report must not.
        let source = judged.path().filter(|_| is_kept && !judged.redacts());
        let options = pointing_to(source);

        let report = judged.report();
        if !is_silent {
            // The recording has all that the report has, so a stream that fails loses nothing.
            let _ = self.stream.print(report, &options);
        }
        let mentioned = source
            .filter(|_| report::text::points_to_sources(report))
            .map(PathBuf::from);
        let mut errors = self.reports.write(report, &options);

        let mut recording = None;
        if is_kept {
            match judged.finish() {
                Ok(path) => recording = path,
                Err(error) => errors.push(error),
            }
        } else {
            judged.discard_file();
        }
        for error in &errors {
            terminal::say(error);
        }
        Conclusion {
            judged,
            is_complete: errors.is_empty(),
            recording,
            mentioned,
        }
    }
}
