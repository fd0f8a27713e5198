//! The view during `attach`: redrawn in place on a terminal, and a line now and then elsewhere.

use crate::output;
use crate::progress::Progress;
use crate::reporting::Analyser;
use recording::Writer;
use report::Report;
use std::io::{IsTerminal, Write, stderr};
use std::sync::Mutex;
use std::time::{Duration, Instant};

const REDRAW: Duration = Duration::from_secs(1);
/// Plain lines come this often at first, and then after this fraction of the time so far.
const FIRST_LINES: Duration = Duration::from_secs(2);
const LINES_PER_AGE: u32 = 10;
/// The view may take about this fraction of the time.
const SHARE: u32 = 50;
/// A first look at a large debug file says nothing of the next one's cost.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

struct State {
    analyser: Analyser,
    due: Instant,
    /// How many lines of the terminal the view covers.
    height: usize,
}

pub struct LiveView {
    state: Mutex<State>,
    progress: Progress,
    start: Instant,
    in_place: bool,
}

impl LiveView {
    pub fn new(analyser: Analyser) -> Self {
        let (start, in_place) = (
            Instant::now(),
            stderr().is_terminal()
                && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
                && capture::prepare_terminal(),
        );
        LiveView {
            state: Mutex::new(State { analyser, due: start + REDRAW, height: 0 }),
            progress: Progress::default(),
            start,
            in_place,
        }
    }

    /// Removes the view, and returns the analyser with the debug files that it has open.
    pub fn close(self) -> Analyser {
        let mut state = self.state.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner());
        state.replace(b"");
        state.analyser
    }
}

impl State {
    fn replace(&mut self, view: &[u8]) {
        if self.height > 0 || !view.is_empty() {
            // Wrapping is off while it is drawn, so that the height is known on a narrow terminal too.
            let up = if self.height > 0 { format!("\r\x1b[{}A\x1b[J", self.height) } else { String::new() };
            let _ = stderr().write_all(&[up.as_bytes(), b"\x1b[?7l", view, b"\x1b[?7h"].concat());
        }
        self.height = view.iter().filter(|byte| **byte == b'\n').count();
    }
}

impl capture::Observer for LiveView {
    fn busy(&self, activity: Option<&str>) {
        self.progress.set(activity);
    }

    fn exiting(&self, writer: &mut Writer) {
        if let Ok(mut state) = self.state.lock() {
            state.analyser.analyse(writer, &self.progress);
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
        if self.in_place {
            let _ = report::text::live::view(report, &growers, output::wants_colour(&stderr()), &mut view);
            state.replace(&view);
        } else {
            let _ = report::text::live::line(report, &growers, stderr());
        }
        let usual =
            if self.in_place { REDRAW } else { FIRST_LINES.max(self.start.elapsed() / LINES_PER_AGE) };
        state.due = now + usual.max((now.elapsed() * SHARE).min(self.start.elapsed() / 2)).min(LONGEST_WAIT);
    }
}
