//! One counter over one run of a process, between two restarts.

use super::scale::{MIN_SAMPLES, NOTABLE_SHARE, Scale};
use crate::model::{self, Axis, Decision, Fit, Series};
use crate::series::seconds;
use recording::{Counter, Span};

/// The model gets at most this many steps, each the lowest of its samples.
const STEPS: usize = 128;
/// With this many rises or fewer, a counter only took a step or two.
const FEW_RISES: usize = 2;
/// A last tooth with fewer spans has had no time to show a leak.
const YOUNG_TOOTH: usize = 4 * MIN_SAMPLES;

/// The samples of one run, and what the model makes of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FittedRun {
    pub span: Span,
    pub fit: Fit,
}

impl FittedRun {
    /// `None` if there are no `spans`.
    pub fn of(spans: &[Span], counter: Counter) -> Option<Self> {
        let span = spans.iter().copied().reduce(Span::join)?;
        if spans.len() < MIN_SAMPLES {
            return Some(FittedRun {
                span,
                fit: Fit::default(),
            });
        }
        let steps = spans.chunks(spans.len().div_ceil(STEPS));
        let lowest: Vec<&Span> = steps
            .filter_map(|step| step.iter().min_by_key(|span| span.low))
            .collect();
        let axis = Axis::even(lowest.iter().map(|span| seconds(span.start)).collect());
        let series = Series {
            live: lowest.iter().map(|span| span.low as f64).collect(),
            ages: None,
        };
        let mut fit = model::fit(&series, &axis, Scale::of(counter).least);
        // Where there was no warm-up to leave out, the samples at both ends give the gain exactly.
        let change = span.last.saturating_sub(span.first) as f64;
        if (fit.bytes - change).abs() <= NOTABLE_SHARE * change {
            fit.bytes = change;
        }
        Some(FittedRun { span, fit })
    }

    /// What it proves by itself.
    fn decision(&self) -> Decision {
        model::decide(&self.fit, std::iter::empty())
    }

    fn is_leak(&self) -> bool {
        self.decision() == Decision::Leak
    }

    pub fn grows(&self) -> bool {
        self.decision() != Decision::Bounded && self.fit.rises > FEW_RISES
    }

    /// The run that grew most surely, if any grew.
    pub fn surest(runs: impl Iterator<Item = FittedRun>) -> Option<FittedRun> {
        runs.filter(FittedRun::grows)
            .max_by_key(|run| (run.is_leak(), run.fit.bytes as u64))
    }
}

/// A counter that leaks, collapses and leaks again. With no id to tell, each collapse from one
/// sample to the next may be a restart.
pub struct LeakingTeeth {
    pub surest: FittedRun,
    pub count: usize,
}

impl LeakingTeeth {
    /// `None` unless the `spans` have several teeth, and each is a leak.
    pub fn of(spans: &[Span], whole: Span, counter: Counter) -> Option<Self> {
        let range = whole.high - whole.low;
        let is_collapse = |before: &Span, after: &Span| {
            after.low < before.last / 2 && before.last - after.low >= range / 3
        };
        let teeth = Vec::from_iter(spans.chunk_by(|before, after| !is_collapse(before, after)));
        let [_, .., last] = teeth[..] else {
            return None;
        };
        let runs = teeth
            .iter()
            .filter_map(|tooth| FittedRun::of(tooth, counter));
        let leaks = Vec::from_iter(runs.filter(FittedRun::is_leak));
        let excused = usize::from(last.len() < YOUNG_TOOTH);
        if leaks.len() + excused < teeth.len() {
            return None;
        }
        Some(LeakingTeeth {
            surest: FittedRun::surest(leaks.into_iter())?,
            count: teeth.len(),
        })
    }
}
