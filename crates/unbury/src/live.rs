//! The view during `attach`.
//!
//! Each view is made on a thread of its own, from a copy of the recording. A large debug file or a
//! terminal that takes no output would otherwise hold up the recorder, and with it the program's next `fork`.

use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::screen::Screen;
use crate::{output, threads};
use recording::{Entry, Recording, Writer};
use report::Report;
use std::io::{Write, stderr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const REDRAW: Duration = Duration::from_secs(1);
/// The view may take about this fraction of the time.
const SHARE: u32 = 50;
/// A first look at a large debug file says nothing of the next one's cost.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// The analyser, and the names that it found for a copy and the recording still lacks.
#[derive(Default)]
struct Naming {
    analyser: Analyser,
    learnt: Vec<Entry>,
}

struct Shared {
    naming: Mutex<Naming>,
    screen: Mutex<Screen>,
    progress: Progress,
    start: Instant,
}

struct Schedule {
    due: Instant,
    /// The thread that is making a view. It returns when the next is due.
    drawing: Option<JoinHandle<Instant>>,
}

pub struct LiveView {
    shared: Arc<Shared>,
    schedule: Mutex<Schedule>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The names and source lines that `after` has and `before` lacks.
fn news(before: &Recording, after: &Recording) -> Vec<Entry> {
    let symbols = after
        .symbols
        .iter()
        .filter(|(frame, symbols)| before.symbols.get(frame) != Some(symbols));
    let lines = after
        .source_lines
        .iter()
        .filter(|(place, _)| !before.source_lines.contains_key(place));
    let symbols = symbols.map(|(frame, symbols)| Entry::Symbols(*frame, symbols.clone()));
    let lines =
        lines.map(|((file, line), text)| Entry::SourceLine(file.clone(), *line, text.clone()));
    let packages = after
        .packages
        .iter()
        .filter(|(module, _)| !before.packages.contains_key(module));
    let packages = packages.map(|(module, names)| Entry::Packages(*module, names.clone()));
    symbols.chain(lines).chain(packages).collect()
}

impl Shared {
    /// Gives `writer` the names that were found, which the analyser does not look up twice.
    fn naming_for(&self, writer: &mut Writer) -> MutexGuard<'_, Naming> {
        let mut naming = lock(&self.naming);
        naming.learnt.drain(..).for_each(|entry| writer.push(entry));
        naming
    }

    /// Draws a view that was begun at `began`, and returns when the next is due.
    fn draw(&self, copy: Recording, began: Instant) -> Instant {
        let before = Recording {
            symbols: copy.symbols.clone(),
            source_lines: copy.source_lines.clone(),
            packages: copy.packages.clone(),
            ..Recording::default()
        };
        let mut writer = Writer::from(copy);
        let mut naming = lock(&self.naming);
        let analysis =
            naming
                .analyser
                .analyse_only(&mut writer, &Progress::silent(), analysis::analyse);
        let growers = report::text::live::growers(writer.recording());
        naming
            .analyser
            .name_sites(&mut writer, growers.iter().map(|(site, _)| *site));
        naming.learnt.extend(news(&before, writer.recording()));
        drop(naming);
        let cost = began.elapsed();

        let report = Report {
            recording: writer.recording(),
            analysis: &analysis,
            all: false,
        };
        let mut screen = lock(&self.screen);
        let mut view = Vec::new();
        if screen.in_place {
            let _ = report::text::live::view(
                report,
                &growers,
                output::wants_colour(&stderr()),
                &mut view,
            );
            screen.replace(&view);
        } else {
            let _ = report::text::live::line(report, &growers, &mut view);
            let _ = stderr().write_all(&view);
        }
        let age = self.start.elapsed();
        began
            + screen
                .pause(REDRAW, age)
                .max((cost * SHARE).min(age / 2))
                .min(LONGEST_WAIT)
    }
}

impl LiveView {
    pub fn new(analyser: Analyser) -> Self {
        let start = Instant::now();
        let shared = Shared {
            naming: Mutex::new(Naming {
                analyser,
                learnt: Vec::new(),
            }),
            screen: Mutex::new(Screen::new()),
            progress: Progress::default(),
            start,
        };
        LiveView {
            shared: Arc::new(shared),
            schedule: Mutex::new(Schedule {
                due: start + REDRAW,
                drawing: None,
            }),
        }
    }

    /// Removes the view, and returns the analyser with the debug files that it has open.
    pub fn close(self, writer: &mut Writer) -> Analyser {
        if let Some(drawing) = lock(&self.schedule).drawing.take() {
            let _ = self
                .shared
                .progress
                .during("reading symbols", || drawing.join());
        }
        lock(&self.shared.screen).replace(b"");
        std::mem::take(&mut self.shared.naming_for(writer).analyser)
    }
}

impl capture::Observer for LiveView {
    fn busy(&self, activity: Option<&str>) {
        self.shared.progress.set(activity);
    }

    fn exiting(&self, writer: &mut Writer) {
        let mut naming = self.shared.naming_for(writer);
        naming
            .analyser
            .analyse_only(writer, &self.shared.progress, analysis::analyse);
    }

    fn recorded(&self, writer: &mut Writer) {
        let mut schedule = lock(&self.schedule);
        let now = Instant::now();
        if let Some(drawn) = schedule.drawing.take_if(|drawing| drawing.is_finished()) {
            schedule.due = drawn.join().unwrap_or(now + LONGEST_WAIT);
            drop(self.shared.naming_for(writer));
        }
        if schedule.drawing.is_none() && now >= schedule.due {
            let shared = self.shared.clone();
            let copy = writer.recording().clone();
            schedule.due = now + REDRAW;
            schedule.drawing = threads::spawn(move || shared.draw(copy, now)).ok();
        }
    }
}
