//! Keeps the verdict on one process fresh. It has its own thread, so a recorder that hangs holds up
//! no other.

use super::began;
use crate::error::{Error, Result};
use crate::judge::{Judge, JudgeOptions, Names};
use crate::progress::{Notice, Progress};
use crate::targets::{self, Running};
use crate::threads::{self, lock};
use crate::tracking::ask_for_recording;
use analysis::{Analysis, Finding, Note, Verdict};
use recording::Recording;
use report::Report;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// After a look, rest this many times as long as it kept the recorder and this thread busy.
const REST_PER_WORK: u32 = 20;
/// A first look at a large debug file says nothing of the next one's cost.
const LONGEST_REST: Duration = Duration::from_secs(60);

/// What all followers of a fleet share.
pub struct Shared {
    interval: Duration,
    options: JudgeOptions,
    progress: Progress,
    /// Held during an analysis, so that all of them together take one core.
    turn: Mutex<()>,
}

impl Shared {
    pub fn new(interval: Duration, options: JudgeOptions, progress: &Progress) -> Self {
        Shared {
            interval,
            options,
            progress: progress.unattended(),
            turn: Mutex::default(),
        }
    }
}

/// What was last seen of a process.
pub struct Look {
    /// Its id.
    pub pid: u32,
    /// Its program's name, without a folder.
    pub program: String,
    /// When it was seen.
    pub time: Instant,
    judged: Option<(Recording, Analysis)>,
}

impl Look {
    fn new(process: &Running, time: Instant, judged: Option<(Recording, Analysis)>) -> Self {
        let path = targets::program(process);
        let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
        Look {
            pid: process.pid,
            // A server may call itself "nginx: worker process".
            program: name.trim_end_matches(':').into(),
            time,
            judged,
        }
    }

    /// Its figures with every stack, if its recorder has given any.
    pub fn report(&self) -> Option<Report<'_>> {
        let (recording, analysis) = self.judged.as_ref()?;
        Some(Report {
            recording,
            analysis,
            all: true,
        })
    }
}

enum Status {
    /// The first look is under way.
    Awaited(Arc<Look>),
    Seen(Arc<Look>),
    /// It has ended or was let go, and the next search will drop it.
    Gone,
}

/// Dropping it ends its thread.
pub struct Follower {
    status: Arc<Mutex<Status>>,
    _alive: Sender<()>,
}

impl Follower {
    pub fn start(process: Running, shared: &Arc<Shared>) -> Self {
        let blank = Look::new(&process, Instant::now(), None);
        let status = Arc::new(Mutex::new(Status::Awaited(blank.into())));
        let (alive, dropped) = mpsc::channel();
        let worker = Worker {
            pid: process.pid,
            shared: shared.clone(),
            status: status.clone(),
            tracking: None,
            complaint: None,
        };
        if let Err(error) = threads::spawn(move || worker.work_until(dropped)) {
            shared.progress.notice(Notice::Failed(error));
        }
        Follower {
            status,
            _alive: alive,
        }
    }

    pub fn has_looked(&self) -> bool {
        !matches!(*lock(&self.status), Status::Awaited(_))
    }

    pub fn latest(&self) -> Option<Arc<Look>> {
        match &*lock(&self.status) {
            Status::Awaited(look) | Status::Seen(look) => Some(look.clone()),
            Status::Gone => None,
        }
    }
}

/// The judge of one tracking of a process, and the names that it has found.
struct Tracking {
    began: Option<u64>,
    judge: Judge,
    names: Names,
}

/// A follower's thread.
struct Worker {
    pid: u32,
    shared: Arc<Shared>,
    status: Arc<Mutex<Status>>,
    tracking: Option<Tracking>,
    /// What was last said to be wrong, which is not said again.
    complaint: Option<String>,
}

impl Worker {
    fn work_until(mut self, dropped: Receiver<()>) {
        loop {
            let start = Instant::now();
            let status = match self.look() {
                Some(look) => Status::Seen(look.into()),
                None => Status::Gone,
            };
            *lock(&self.status) = status;
            let affordable = (start.elapsed() * REST_PER_WORK).min(LONGEST_REST);
            let rest = affordable.max(self.shared.interval);
            if dropped.recv_timeout(rest) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    }

    /// `None` if the process has ended or was let go.
    fn look(&mut self) -> Option<Look> {
        let pid = self.pid;
        // After an `exec` it has another name.
        let process = capture::matching(&pid.to_string()).pop()?;
        let answer = ask_patiently(pid);
        let time = Instant::now();
        let judged = match answer {
            Ok(Some(recording)) => self.judge(recording),
            _ if !capture::is_tracked(pid) => return None,
            Ok(None) => Err(Error::RecorderGone { pid }),
            Err(error) => Err(error),
        };
        Some(Look::new(&process, time, self.complain_once(judged)))
    }

    fn complain_once<T>(&mut self, result: Result<T>) -> Option<T> {
        let previous = self.complaint.take();
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        self.complaint = Some(error.to_string());
        if self.complaint != previous {
            self.shared.progress.notice(Notice::Failed(error));
        }
        None
    }

    fn judge(&mut self, mut recording: Recording) -> Result<(Recording, Analysis)> {
        let _turn = lock(&self.shared.turn);
        let began = began(&recording);
        let judge = match self.tracking.take() {
            Some(tracking) if tracking.began == began => {
                tracking.names.add_to(&mut recording);
                tracking.judge
            }
            _ => Judge::new(&self.shared.options, &self.shared.progress)?,
        };
        let mut judged = judge.judge(recording.into());
        judged.name_every_stack();
        let (judge, mut recording, mut analysis) = judged.into_parts();
        let names = Names::of(&recording);

        for process in &mut recording.processes {
            // Single events are most of a recording, and nothing here shows them.
            process.events = Vec::new();
        }
        keep_only(self.pid, &recording, &mut analysis);
        if judge.redacts() {
            report::redact(&mut recording, &mut analysis);
        }
        self.tracking = Some(Tracking {
            began,
            judge,
            names,
        });
        Ok((recording, analysis))
    }
}

/// Waits while the recorder is stopped. The last figures stay meanwhile, and their age shows it.
fn ask_patiently(pid: u32) -> Result<Option<Recording>> {
    capture::await_recorder(pid);
    loop {
        let answer = ask_for_recording(pid, false);
        let was_stopped = answer.is_err() && capture::await_recorder(pid);
        if !was_stopped {
            return answer;
        }
    }
}

/// A recorder answers for a whole family, each of whose running members has a follower of its own.
fn keep_only(pid: u32, recording: &Recording, analysis: &mut Analysis) {
    let mut processes = recording.processes.iter();
    let own = processes.rposition(|process| process.identity.pid == pid);
    analysis
        .summaries
        .retain(|summary| Some(summary.process) == own);
    analysis.findings = shares(&analysis.findings, own);
    analysis.suspects = shares(&analysis.suspects, own);
    if analysis.findings.is_empty() {
        let is_blind =
            analysis.summaries.is_empty() || analysis.blind_spots.iter().any(Note::is_severe);
        analysis.verdict = if is_blind {
            Verdict::Inconclusive
        } else {
            Verdict::Clean
        };
    }
}

/// One process's part of each finding, under the id of the whole.
fn shares(findings: &[Finding], process: Option<usize>) -> Vec<Finding> {
    let mut shares = Vec::new();
    for whole in findings {
        let mut parts = whole.by_process().iter();
        if let Some(part) = parts.find(|part| Some(part.process) == process) {
            shares.push(Finding {
                id: whole.id.clone(),
                ..part.clone()
            });
        }
    }
    shares
}
