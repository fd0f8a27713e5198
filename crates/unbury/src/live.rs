//! The view during `attach`.

use crate::output;
use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::screen::Screen;
use recording::Writer;
use report::Report;
use std::io::stderr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const REDRAW: Duration = Duration::from_secs(1);
/// The view may take about this fraction of the time.
const SHARE: u32 = 50;
/// A first look at a large debug file says nothing of the next one's cost.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

struct State {
    analyser: Analyser,
    due: Instant,
    screen: Screen,
}

pub struct LiveView {
    state: Mutex<State>,
    progress: Progress,
    start: Instant,
}

impl LiveView {
    pub fn new(analyser: Analyser) -> Self {
        let start = Instant::now();
        let state = Mutex::new(State { analyser, due: start + REDRAW, screen: Screen::new() });
        LiveView { state, progress: Progress::default(), start }
    }

    /// Removes the view, and returns the analyser with the debug files that it has open.
    pub fn close(self) -> Analyser {
        let mut state = self.state.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner());
        state.screen.replace(b"");
        state.analyser
    }
}

impl capture::Observer for LiveView {
    fn busy(&self, activity: Option<&str>) {
        self.progress.set(activity);
    }

    fn exiting(&self, writer: &mut Writer) {
        if let Ok(mut state) = self.state.lock() {
            state.analyser.analyse_only(writer, &self.progress, analysis::analyse);
        }
    }

    fn recorded(&self, writer: &mut Writer) {
        let now = Instant::now();
        let Some(mut state) = self.state.lock().ok().filter(|state| now >= state.due) else { return };
        let analysis = state.analyser.analyse_only(writer, &self.progress, analysis::analyse);
        let growers = report::text::live::growers(writer.recording());
        state.analyser.name_sites(writer, growers.iter().map(|(site, _)| *site));
        let (report, mut view) =
            (Report { recording: writer.recording(), analysis: &analysis, all: false }, Vec::new());
        if state.screen.in_place {
            let _ = report::text::live::view(report, &growers, output::wants_colour(&stderr()), &mut view);
            state.screen.replace(&view);
        } else {
            let _ = report::text::live::line(report, &growers, stderr());
        }
        let usual = state.screen.pause(REDRAW, self.start.elapsed());
        state.due = now + usual.max((now.elapsed() * SHARE).min(self.start.elapsed() / 2)).min(LONGEST_WAIT);
    }
}
