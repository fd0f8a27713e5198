//! The verdict so far, while a process is recorded.
//!
//! Each view is made on a thread of its own, from a copy of the recording. A large debug file or a
//! terminal that takes no output would otherwise hold up the recorder, and with it the program's
//! next `fork`.

use crate::judge::{Judge, Names};
use crate::progress::Progress;
use crate::threads::{self, lock};
use analysis::Analysis;
use capture::Observer;
use recording::{Entry, Recording, SiteId, Writer};
use report::Report;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// When the first view comes, and another try if no thread could be started.
const FIRST_VIEW: Duration = Duration::from_secs(1);
/// Between two views, wait this many times as long as making one took.
const REST_PER_WORK: u32 = 50;
/// A first look at a large debug file says nothing of the next one's cost.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Shows the verdict so far. It may be slow, since it is not called on the recorder's thread.
pub trait LiveView: Send + 'static {
    /// Shows a report, and the call sites that grow fastest with their bytes a second. `age` is how
    /// long the recording has run. Returns how soon it wants the next.
    fn show(&mut self, report: Report, growers: &[(SiteId, f64)], age: Duration) -> Duration;

    /// There will be no more.
    fn close(&mut self);
}

/// The judge, and the names that it found for a copy and the recording still lacks.
#[derive(Default)]
struct Naming {
    judge: Judge,
    learnt: Vec<Entry>,
}

/// What the recorder shares with the thread that makes a view.
struct Shared {
    naming: Mutex<Naming>,
    view: Mutex<Box<dyn LiveView>>,
    start: Instant,
}

struct Schedule {
    due: Instant,
    /// The thread that is making a view. It returns when the next is due.
    drawing: Option<JoinHandle<Instant>>,
}

pub struct Live {
    shared: Arc<Shared>,
    schedule: Mutex<Schedule>,
    progress: Progress,
}

impl Naming {
    /// Gives `writer` the names that were found, which the judge does not look up twice.
    fn hand_over(&mut self, writer: &mut Writer) {
        for entry in self.learnt.drain(..) {
            writer.push(entry);
        }
    }

    /// Analyses a copy of the recording, and finds its fastest growers.
    fn examine(&mut self, copy: &mut Writer) -> (Analysis, Vec<(SiteId, f64)>) {
        let known = Names::of(copy.recording());
        let analysis = self.judge.glance(copy);
        let growers = report::text::live::growers(copy.recording());
        let sites = growers.iter().map(|(site, _)| *site);
        self.judge.name_sites(copy, sites);
        self.learnt.extend(known.news_in(copy.recording()));
        (analysis, growers)
    }
}

impl Shared {
    /// Shows a view that was begun at `began`, and returns when the next is due.
    fn draw(&self, copy: Recording, began: Instant) -> Instant {
        let mut copy = Writer::from(copy);
        let (analysis, growers) = lock(&self.naming).examine(&mut copy);
        let cost = began.elapsed();

        let report = Report {
            recording: copy.recording(),
            analysis: &analysis,
            all: false,
        };
        let age = self.start.elapsed();
        let wanted = lock(&self.view).show(report, &growers, age);
        // However costly, a young recording is not left unseen for most of its life.
        let affordable = (cost * REST_PER_WORK).min(age / 2);
        began + wanted.max(affordable).min(LONGEST_WAIT)
    }
}

impl Live {
    pub fn new(mut judge: Judge, view: impl LiveView) -> Self {
        let progress = judge.progress().clone();
        // Nobody waits for a view.
        judge.set_progress(progress.unattended());
        let start = Instant::now();
        let naming = Naming {
            judge,
            learnt: Vec::new(),
        };
        let shared = Shared {
            naming: Mutex::new(naming),
            view: Mutex::new(Box::new(view)),
            start,
        };
        let schedule = Schedule {
            due: start + FIRST_VIEW,
            drawing: None,
        };
        Live {
            shared: Arc::new(shared),
            schedule: Mutex::new(schedule),
            progress,
        }
    }

    fn naming(&self) -> MutexGuard<'_, Naming> {
        lock(&self.shared.naming)
    }

    /// Closes the view, and returns the judge with the debug files that it has open.
    pub fn close(self, writer: &mut Writer) -> Judge {
        if let Some(drawing) = lock(&self.schedule).drawing.take() {
            // A view that panicked must not cost the report.
            let _ = self.progress.during("reading symbols", || drawing.join());
        }
        lock(&self.shared.view).close();
        let mut naming = self.naming();
        naming.hand_over(writer);
        std::mem::take(&mut naming.judge).with_progress(&self.progress)
    }
}

impl Observer for Live {
    fn shows_growth(&self, process: &recording::Process) -> bool {
        analysis::shows_growth(process)
    }

    fn busy(&self, activity: Option<&str>) {
        self.progress.busy(activity);
    }

    /// Reads the symbols while the process's files can still be reached.
    fn exiting(&self, writer: &mut Writer) {
        let mut naming = self.naming();
        naming.hand_over(writer);
        naming.judge.set_progress(self.progress.clone());
        naming.judge.glance(writer);
        naming.judge.set_progress(self.progress.unattended());
    }

    fn recorded(&self, writer: &mut Writer) {
        let mut schedule = lock(&self.schedule);
        let now = Instant::now();
        if let Some(drawn) = schedule.drawing.take_if(|drawing| drawing.is_finished()) {
            schedule.due = drawn.join().unwrap_or(now + LONGEST_WAIT);
            self.naming().hand_over(writer);
        }
        if schedule.drawing.is_none() && now >= schedule.due {
            let shared = self.shared.clone();
            let copy = writer.recording().clone();
            schedule.due = now + FIRST_VIEW;
            schedule.drawing = threads::spawn(move || shared.draw(copy, now)).ok();
        }
    }
}
