//! Keeps the verdict on one process fresh. It has its own thread, so a recorder that hangs holds up no other.

use crate::gate;
use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::{output, target, threads};
use analysis::{Analysis, Finding, Verdict};
use capture::Running;
use recording::{Recording, Writer};
use report::Report;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A process may keep its recorder and this command busy for about this fraction of the time.
const SHARE: u32 = 20;
/// A first look at a large debug file says nothing of the next one's cost.
const LONGEST_REST: Duration = Duration::from_secs(60);

pub struct Settings {
    interval: Duration,
    symbols: Vec<PathBuf>,
    redacts: bool,
    gate: gate::Options,
    /// Held during an analysis, so that all of them together take one core.
    turn: Mutex<()>,
}

impl Settings {
    pub fn new(
        interval: Duration,
        symbols: Vec<PathBuf>,
        redacts: bool,
        gate: gate::Options,
    ) -> Self {
        Settings {
            interval,
            symbols,
            redacts,
            gate,
            turn: Mutex::default(),
        }
    }
}

/// What was last seen of a process.
pub struct Look {
    pub pid: u32,
    pub program: String,
    pub time: Instant,
    judged: Option<(Recording, Analysis)>,
}

impl Look {
    fn new(process: &Running, time: Instant, judged: Option<(Recording, Analysis)>) -> Self {
        let program = target::program(process)
            .rsplit(['/', '\\'])
            .next()
            .unwrap_or_default();
        Look {
            pid: process.pid,
            program: program.trim_end_matches(':').into(),
            time,
            judged,
        }
    }

    pub fn report(&self) -> Option<Report<'_>> {
        self.judged.as_ref().map(|(recording, analysis)| Report {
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
    pub fn start(process: Running, settings: Arc<Settings>) -> Self {
        let status = Arc::new(Mutex::new(Status::Awaited(
            Look::new(&process, Instant::now(), None).into(),
        )));
        let ((alive, dropped), shared) = (mpsc::channel(), status.clone());
        let started = threads::spawn(move || {
            let mut judge = Judge {
                process,
                settings,
                names: None,
                complaint: None,
            };
            loop {
                let start = Instant::now();
                let status = judge
                    .look()
                    .map_or(Status::Gone, |look| Status::Seen(look.into()));
                *shared.lock().unwrap_or_else(PoisonError::into_inner) = status;
                let rest = (start.elapsed() * SHARE)
                    .min(LONGEST_REST)
                    .max(judge.settings.interval);
                if dropped.recv_timeout(rest) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
        });
        if let Err(failure) = started {
            output::say(&failure.message);
        }
        Follower {
            status,
            _alive: alive,
        }
    }

    pub fn has_looked(&self) -> bool {
        !matches!(
            *self.status.lock().unwrap_or_else(PoisonError::into_inner),
            Status::Awaited(_)
        )
    }

    pub fn latest(&self) -> Option<Arc<Look>> {
        match &*self.status.lock().unwrap_or_else(PoisonError::into_inner) {
            Status::Awaited(look) | Status::Seen(look) => Some(look.clone()),
            Status::Gone => None,
        }
    }
}

/// The names found so far in one tracking. The analyser gives each once, and frames keep their ids
/// as a recording grows.
struct Names {
    began: Option<u64>,
    analyser: Analyser,
    known: Recording,
}

struct Judge {
    process: Running,
    settings: Arc<Settings>,
    names: Option<Names>,
    /// What was last said to be wrong, which is not said again.
    complaint: Option<String>,
}

impl Judge {
    fn look(&mut self) -> Option<Look> {
        let pid = self.process.pid;
        self.process = capture::matching(&pid.to_string()).pop()?;
        // While the recorder is stopped, the last figures stay, and their age shows it.
        capture::await_recorder(pid);
        let mut answer = capture::snapshot(pid, false);
        while answer.is_err() && capture::await_recorder(pid) {
            answer = capture::snapshot(pid, false);
        }
        let time = Instant::now();
        let judged = match answer {
            Ok(Some(recording)) => self.judge(recording),
            _ if !capture::is_tracked(pid) => return None,
            Ok(None) => Err(format!(
                "the recorder of process {pid} is gone; start another with `unbury snapshot {pid}`"
            )),
            Err(why) => Err(why),
        };
        let complaint = judged.as_ref().err().cloned();
        complaint
            .iter()
            .filter(|_| complaint != self.complaint)
            .for_each(|why| output::say(why));
        self.complaint = complaint;
        Some(Look::new(&self.process, time, judged.ok()))
    }

    fn judge(&mut self, mut recording: Recording) -> Result<(Recording, Analysis), String> {
        let (settings, progress) = (&self.settings, Progress::silent());
        let _turn = settings.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let began = recording
            .processes
            .first()
            .map(|process| process.identity.began);
        let names = match self.names.take().filter(|names| names.began == began) {
            Some(names) => names,
            None => {
                let analyser = Analyser::gated(&settings.symbols, settings.redacts, &settings.gate)
                    .map_err(|failure| failure.message)?
                    .0;
                Names {
                    began,
                    analyser,
                    known: Recording::default(),
                }
            }
        };
        let Names {
            analyser, known, ..
        } = self.names.insert(names);
        recording.symbols.append(&mut known.symbols);
        let mut writer = Writer::from(recording);
        let mut analysis = analyser.analyse(&mut writer, &progress);
        analyser.name_all(&mut writer, &progress);
        let mut recording = writer.into_recording();
        known.symbols = recording.symbols.clone();
        // Single events are most of a recording, and nothing here shows them.
        recording
            .processes
            .iter_mut()
            .for_each(|process| process.events = Vec::new());
        keep_only(self.process.pid, &recording, &mut analysis);
        Ok((
            analyser
                .redacted(&recording, &mut analysis)
                .unwrap_or(recording),
            analysis,
        ))
    }
}

/// A recorder answers for a whole family, each of whose running members has a follower of its own.
fn keep_only(pid: u32, recording: &Recording, analysis: &mut Analysis) {
    let own = recording
        .processes
        .iter()
        .rposition(|process| process.identity.pid == pid);
    analysis
        .summaries
        .retain(|summary| Some(summary.process) == own);
    for list in [&mut analysis.findings, &mut analysis.suspects] {
        let share = |whole: &Finding| {
            let part = whole
                .by_process()
                .iter()
                .find(|part| Some(part.process) == own)?;
            Some(Finding {
                id: whole.id.clone(),
                ..part.clone()
            })
        };
        *list = list.iter().filter_map(share).collect();
    }
    if analysis.findings.is_empty() {
        let is_blind = analysis.summaries.is_empty()
            || analysis.blind_spots.iter().any(|spot| spot.is_severe());
        analysis.verdict = if is_blind {
            Verdict::Inconclusive
        } else {
            Verdict::Clean
        };
    }
}
