//! Gives the system's counters to the model. They tell which process grows, and not which code.
//!
//! A counter's samples are cut at the restarts of its process, and each `run` is fitted. A
//! [`Reading`] has the run that grew most surely, and a word for the `trend` of the whole.

mod run;
mod scale;
#[cfg(test)]
mod tests;
mod trend;

pub use run::FittedRun;
pub use scale::MIN_SAMPLES;
pub use trend::Trend;

use crate::finding::Caveat;
use crate::model::{self, Decision, Fit, Shape};
use crate::series::seconds;
use recording::{Counter, Process, Series, Span};
use run::LeakingTeeth;
use scale::{NOTABLE_SHARE, Scale};

/// A finding rests on this many samples.
const SURE_SAMPLES: u64 = 10;
/// One collapse is taken for a restart. With more teeth than this, it may be a sawtooth instead.
const TEETH_OF_A_RESTART: usize = 2;

/// What one counter of one process shows.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// The counter.
    pub counter: Counter,
    /// All its samples.
    pub whole: Span,
    /// How it went.
    pub trend: Trend,
    /// The rate of its growth, or else the mean rate from the first sample to the last.
    pub per_second: Option<f64>,
    /// For growing private bytes, how long until memory is full.
    pub seconds_to_limit: Option<f64>,
    /// The run of the process in which it grew most surely.
    pub(crate) run: FittedRun,
    /// Whether that is one tooth of a sawtooth, whose falls may be restarts.
    is_tooth: bool,
}

/// What each of a process's counters shows.
pub fn read(process: &Process) -> Vec<Reading> {
    process
        .series()
        .filter_map(|(counter, series)| Reading::of(process, counter, series))
        .collect()
}

/// The reading of private bytes among those of one process.
pub fn private_bytes(readings: &[Reading]) -> Option<&Reading> {
    readings
        .iter()
        .find(|reading| reading.counter == Counter::PrivateBytes)
}

/// The spans of each run of the process that is long enough to count, oldest first.
fn long_runs<'a>(process: &Process, spans: &'a [Span]) -> Vec<&'a [Span]> {
    let restarts_by = |time: u64| process.restarts.partition_point(|restart| *restart <= time);
    // A span that holds a restart belongs to neither side.
    let mut runs =
        Vec::from_iter(spans.chunk_by(|a, b| restarts_by(a.start) == restarts_by(b.end)));
    let longest = runs.iter().map(|run| run.len()).max().unwrap_or(0);
    // A short run is mostly warm-up, if a long one did not grow.
    runs.retain(|run| 2 * run.len() >= longest);
    runs
}

/// The rate from the first sample to the last, if time passed.
fn mean_rate(whole: Span) -> Option<f64> {
    let length = seconds(whole.end - whole.start);
    (length > 0.0).then(|| (whole.last as f64 - whole.first as f64) / length)
}

/// How many more bytes there is room for, if the process's limit is on this counter.
fn room(process: &Process, counter: Counter) -> Option<f64> {
    let is_limited = counter == Counter::PrivateBytes
        || counter == Counter::VirtualBytes && process.limit_is_on_addresses;
    let limit = process.limit.filter(|_| is_limited)?;
    Some(limit.available as f64)
}

impl Reading {
    fn of(process: &Process, counter: Counter, series: &Series) -> Option<Self> {
        let whole = series.whole()?;
        let runs = long_runs(process, series.spans());
        let fitted: Vec<FittedRun> = runs
            .iter()
            .map(|run| FittedRun::of(run, counter))
            .collect::<Option<_>>()?;
        let longest = (0..runs.len()).max_by_key(|index| runs[*index].len())?;

        let mut growing = FittedRun::surest(fitted.iter().copied());
        let mut is_tooth = false;
        if growing.is_none()
            && process.pid().is_none()
            && let Some(teeth) = LeakingTeeth::of(runs[longest], whole, counter)
        {
            growing = Some(teeth.surest);
            is_tooth = teeth.count > TEETH_OF_A_RESTART;
        }
        let mut reading = Reading {
            counter,
            whole,
            trend: Trend::Growing,
            per_second: mean_rate(whole),
            seconds_to_limit: None,
            run: growing.unwrap_or(fitted[longest]),
            is_tooth,
        };
        if growing.is_none() || is_tooth {
            reading.trend = trend::of_bounded(runs[longest], Scale::of(counter).least);
            return Some(reading);
        }
        let fit = reading.run.fit;
        reading.per_second = Some(fit.per_second);
        if fit.shape == Shape::Slope {
            reading.seconds_to_limit = room(process, counter).map(|room| room / fit.per_second);
        }
        Some(reading)
    }

    /// What it proves, `among` the fits of the same counter in other processes.
    pub(crate) fn decide<'a>(&self, among: impl Iterator<Item = &'a Fit>) -> Decision {
        match model::decide(&self.run.fit, among) {
            Decision::Leak => self
                .caveat_of_leak()
                .map_or(Decision::Leak, Decision::Undecided),
            Decision::Undecided(_) if self.is_slight() || !self.run.grows() => Decision::Bounded,
            decision => decision,
        }
    }

    fn is_slight(&self) -> bool {
        self.run.fit.bytes < Scale::of(self.counter).notable
    }

    /// Why a slope that the model calls a leak is only a suspect, if it is.
    fn caveat_of_leak(&self) -> Option<Caveat> {
        let FittedRun { span, fit } = self.run;
        let scale = Scale::of(self.counter);
        let least = (NOTABLE_SHARE * span.first as f64).clamp(scale.notable, scale.large);
        if self.is_tooth {
            Some(Caveat::MayRestart)
        } else if fit.bytes < least {
            Some(Caveat::Small)
        } else if span.samples < SURE_SAMPLES {
            Some(Caveat::Brief)
        } else if self.counter == Counter::VirtualBytes && self.seconds_to_limit.is_none() {
            Some(Caveat::OnlyAddresses)
        } else {
            None
        }
    }

    /// Whether it only repeats what the private bytes among `all` the process's readings say.
    pub(crate) fn is_redundant(&self, all: &[Reading]) -> bool {
        let private = private_bytes(all);
        match self.counter {
            Counter::WorkingSet => private.is_some(),
            Counter::VirtualBytes => {
                self.is_slight() || private.is_some_and(|private| private.run.grows())
            }
            _ => false,
        }
    }
}
