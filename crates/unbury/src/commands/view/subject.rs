//! What the page shows: a recording, or the latest state of a process.

use crate::http::Response;
use crate::progress::Progress;
use crate::reporting::Analyser;
use analysis::Analysis;
use recording::{Recording, Writer};
use report::Report;
use report::html::{self, Live};
use std::io;

pub struct Subject {
    analyser: Analyser,
    /// The process, while it is tracked.
    pid: Option<u32>,
    live: Live,
    /// The recording with all its names, and the one to show if that is redacted.
    named: Recording,
    redacted: Option<Recording>,
    analysis: Analysis,
}

impl Subject {
    pub fn new(
        analyser: Analyser,
        recording: Recording,
        pid: Option<u32>,
        progress: &Progress,
    ) -> Self {
        let (named, live) = (
            Recording::default(),
            if pid.is_some() {
                Live::Running
            } else {
                Live::No
            },
        );
        let analysis = analysis::analyse(&named);
        let mut subject = Subject {
            analyser,
            pid,
            live,
            named,
            redacted: None,
            analysis,
        };
        subject.show(recording, progress);
        subject
    }

    fn show(&mut self, mut recording: Recording, progress: &Progress) {
        // The analyser gives each name once, and frames keep their ids as a recording grows.
        recording.symbols.append(&mut self.named.symbols);
        recording.source_lines.append(&mut self.named.source_lines);
        recording.packages.append(&mut self.named.packages);
        let mut writer = Writer::from(recording);
        self.analysis = self.analyser.analyse(&mut writer, progress);
        self.analyser.name_all(&mut writer, progress);
        self.named = writer.into_recording();
        self.redacted = self.analyser.redacted(&self.named, &mut self.analysis);
    }

    /// Shows the whole recording of a process that has ended or was let go.
    pub fn show_last(&mut self, recording: Recording) {
        self.pid = None;
        self.live = Live::Ended;
        self.show(recording, &Progress::silent());
    }

    fn refresh(&mut self, scan: bool) -> io::Result<()> {
        let Some(pid) = self.pid else { return Ok(()) };
        let began = |recording: &Recording| {
            recording
                .processes
                .first()
                .map(|process| process.identity.began)
        };
        match capture::snapshot(pid, scan).map_err(io::Error::other)? {
            Some(recording) if began(&recording) == began(&self.named) => {
                self.show(recording, &Progress::silent())
            }
            _ => (self.pid, self.live) = (None, Live::Ended),
        }
        Ok(())
    }

    fn report(&self) -> Report<'_> {
        Report {
            recording: self.redacted.as_ref().unwrap_or(&self.named),
            analysis: &self.analysis,
            all: false,
        }
    }

    /// No request names a file, so none is ever read for one.
    pub fn answer(&mut self, method: &str, path: &str) -> io::Result<Response> {
        let mut body = Vec::new();
        let kind = match (method, path) {
            ("GET", "") => html::write(self.report(), self.live, &mut body)
                .map(|()| "text/html; charset=utf-8")?,
            ("GET", "data") | ("POST", "scan") => {
                self.refresh(path == "scan")?;
                body = html::data(self.report(), self.live)?.into();
                "application/json"
            }
            ("POST", "snapshot") => {
                self.refresh(false)?;
                recording::file::write(self.report().recording, &mut body)?;
                "application/octet-stream"
            }
            _ => return Ok(Response::error("404 Not Found", "There is no such page.")),
        };
        Ok(Response::ok(kind, body))
    }
}
