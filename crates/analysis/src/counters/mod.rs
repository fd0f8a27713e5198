//! Gives the system's counters to the model. They tell which process grows, and not which code.

#[cfg(test)]
mod tests;
mod trend;

pub use trend::Trend;

use crate::course::POINTS;
use crate::growth::seconds;
use crate::model::{self, Axis, Fit, Outcome, Series, Shape};
use crate::rise::Rise;
use crate::{Caveat, Evidence, Finding, Note, Summary, Trace};
use recording::{Amount, Counter, Process, Recording, Source, Span, Stack};

const MIB: f64 = (1 << 20) as f64;
/// Fewer samples show no trend.
const MIN_SAMPLES: usize = 6;
/// A finding rests on this many samples.
const SURE_SAMPLES: u64 = 10;
/// The model gets at most this many steps, each the lowest of its samples.
const STEPS: usize = 128;
/// Growth is notable from this share of where the counter began.
const NOTABLE_SHARE: f64 = 0.05;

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
    life: Life,
    /// Whether that is one tooth of a sawtooth, whose falls may be restarts.
    is_tooth: bool,
}

/// A counter over one run of a process.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Life {
    span: Span,
    fit: Fit,
}

/// What matters in a counter's own unit.
struct Scale {
    /// The least change that means anything: a few pages, or what one request opens.
    least: f64,
    /// The least growth that is a finding, and growth that is one however large the counter was.
    notable: f64,
    large: f64,
}

fn scale(counter: Counter) -> Scale {
    match counter {
        Counter::PrivateBytes | Counter::WorkingSet => Scale {
            least: MIB / 8.0,
            notable: MIB,
            large: 32.0 * MIB,
        },
        Counter::VirtualBytes => Scale {
            least: MIB,
            notable: 64.0 * MIB,
            large: 64.0 * MIB,
        },
        Counter::Handles => Scale {
            least: 4.0,
            notable: 20.0,
            large: 200.0,
        },
        Counter::Threads => Scale {
            least: 3.0,
            notable: 10.0,
            large: 50.0,
        },
    }
}

impl Life {
    fn of(spans: &[Span], counter: Counter) -> Option<Life> {
        let span = spans.iter().copied().reduce(Span::join)?;
        if spans.len() < MIN_SAMPLES {
            return Some(Life {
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
        let mut fit = model::fit(&series, &axis, scale(counter).least);
        // Where there was no warm-up to leave out, the samples at both ends give the gain exactly.
        let change = span.last.saturating_sub(span.first) as f64;
        if (fit.bytes - change).abs() <= NOTABLE_SHARE * change {
            fit.bytes = change;
        }
        Some(Life { span, fit })
    }

    /// What it proves by itself.
    fn outcome(&self) -> Outcome {
        model::decide(&self.fit, std::iter::empty())
    }

    fn grows(&self) -> bool {
        self.outcome() != Outcome::Bounded && self.fit.rises > 2
    }

    fn surest(lives: impl Iterator<Item = Life>) -> Option<Life> {
        let rank = |life: &Life| (life.outcome() == Outcome::Leak, life.fit.bytes as u64);
        lives.filter(Life::grows).max_by_key(rank)
    }
}

/// With no id to tell, a collapse from one sample to the next may be a restart. Gives the surest
/// tooth and the number of teeth, if each of them is a leak.
fn between_collapses(spans: &[Span], whole: Span, counter: Counter) -> Option<(Life, usize)> {
    let holds =
        |a: &Span, b: &Span| b.low >= a.last / 2 || a.last - b.low < (whole.high - whole.low) / 3;
    let teeth: Vec<_> = spans.chunk_by(holds).collect();
    let lives = teeth.iter().filter_map(|tooth| Life::of(tooth, counter));
    let leaks: Vec<_> = lives
        .filter(|life| life.outcome() == Outcome::Leak)
        .collect();
    let is_last_young = teeth.last()?.len() < 4 * MIN_SAMPLES;
    let all_leak = leaks.len() + usize::from(is_last_young) >= teeth.len();
    Life::surest(leaks.into_iter())
        .filter(|_| teeth.len() > 1 && all_leak)
        .map(|life| (life, teeth.len()))
}

fn reading(process: &Process, counter: Counter, spans: &[Span], whole: Span) -> Option<Reading> {
    // A span that holds a restart belongs to neither side.
    let restarts = |time: u64| process.restarts.partition_point(|restart| *restart <= time);
    let runs = || spans.chunk_by(|a, b| restarts(a.start) == restarts(b.end));
    let longest = runs().max_by_key(|run| run.len())?;
    // A short run is mostly warm-up, if a long one did not grow.
    let telling = runs().filter(|run| run.len() * 2 >= longest.len());
    let mut growth = Life::surest(telling.filter_map(|run| Life::of(run, counter)));
    let mut is_tooth = false;
    if growth.is_none()
        && process.pid().is_none()
        && let Some((life, teeth)) = between_collapses(longest, whole, counter)
    {
        growth = Some(life);
        is_tooth = teeth > 2;
    }
    let rate = growth.filter(|_| !is_tooth).map(|life| life.fit.per_second);
    let length = seconds(whole.end - whole.start);
    let mean = (length > 0.0).then(|| (whole.last as f64 - whole.first as f64) / length);
    let is_limited = counter == Counter::PrivateBytes
        || counter == Counter::VirtualBytes && process.limit_is_on_addresses;
    let goes_on = growth.is_some_and(|life| life.fit.shape == Shape::Slope);
    let room = process
        .limit
        .filter(|_| is_limited && goes_on)
        .map(|limit| limit.available as f64);
    Some(Reading {
        counter,
        whole,
        trend: if rate.is_some() {
            Trend::Growing
        } else {
            trend::of_bounded(longest, scale(counter).least)
        },
        per_second: rate.or(mean),
        seconds_to_limit: room.zip(rate).map(|(room, rate)| room / rate),
        life: growth.or_else(|| Life::of(longest, counter))?,
        is_tooth,
    })
}

pub fn read(process: &Process) -> Vec<Reading> {
    let read = |(counter, series): (_, &recording::Series)| {
        reading(process, counter, series.spans(), series.whole()?)
    };
    process.series().filter_map(read).collect()
}

/// What a reading proves, `among` those of the same counter in other processes.
fn decide<'a>(reading: &Reading, among: impl Iterator<Item = &'a Fit>) -> Outcome {
    let Life { span, fit } = &reading.life;
    let Scale { notable, large, .. } = scale(reading.counter);
    let caveat = match model::decide(fit, among) {
        Outcome::Bounded => return Outcome::Bounded,
        Outcome::Undecided(_) if fit.bytes < notable || !reading.life.grows() => {
            return Outcome::Bounded;
        }
        Outcome::Undecided(caveat) => caveat,
        Outcome::Leak if reading.is_tooth => Caveat::MayRestart,
        Outcome::Leak if fit.bytes < (NOTABLE_SHARE * span.first as f64).clamp(notable, large) => {
            Caveat::Small
        }
        Outcome::Leak if span.samples < SURE_SAMPLES => Caveat::Brief,
        Outcome::Leak
            if reading.counter == Counter::VirtualBytes && reading.seconds_to_limit.is_none() =>
        {
            Caveat::OnlyAddresses
        }
        Outcome::Leak => return Outcome::Leak,
    };
    Outcome::Undecided(caveat)
}

/// Whether a reading only repeats what the process's private bytes say better.
fn is_echo(reading: &Reading, summary: &Summary) -> bool {
    let private = summary
        .counters
        .iter()
        .find(|reading| reading.counter == Counter::PrivateBytes);
    match reading.counter {
        Counter::WorkingSet => private.is_some(),
        Counter::VirtualBytes => {
            reading.life.fit.bytes < scale(reading.counter).notable
                || private.is_some_and(|private| private.life.grows())
        }
        _ => false,
    }
}

fn finding(process: &Process, index: usize, reading: &Reading, caveat: Option<Caveat>) -> Finding {
    let Life { span, fit } = reading.life;
    let counter = reading.counter;
    let gain = match counter.is_size() {
        true => Amount {
            bytes: fit.bytes as u64,
            blocks: 0,
        },
        false => Amount {
            bytes: 0,
            blocks: fit.bytes as u64,
        },
    };
    let spans = process.counters[counter as usize].spans();
    let points = POINTS.min(spans.len());
    let trace = Trace {
        places: Vec::new(),
        blamed: 0,
        end: Stack::Start,
    };
    let mut finding = Finding {
        counter: Some(counter),
        caveat,
        bytes_per_second: counter.is_size().then_some(fit.per_second),
        rate_interval: counter.is_size().then_some(fit.rate),
        curve: (1..=points)
            .map(|point| spans[point * spans.len() / points - 1].last)
            .collect(),
        ..Finding::new(
            index,
            gain,
            trace,
            Evidence::Counter {
                life: span,
                is_one_life: span != reading.whole,
            },
        )
    };
    finding.seconds_to_limit = crate::course::seconds_to(process.limit, &finding);
    finding
}

fn known_by_counters<'a>(recording: &Recording, summaries: &'a [Summary]) -> Vec<&'a Summary> {
    summaries
        .iter()
        .filter(|summary| recording.processes[summary.process].source == Source::Counters)
        .collect()
}

/// The findings and the suspects of the processes that are known by their counters only.
pub fn findings(recording: &Recording, summaries: &[Summary]) -> Vec<Finding> {
    let summaries = known_by_counters(recording, summaries);
    let mut findings = Vec::new();
    for summary in &summaries {
        for reading in summary
            .counters
            .iter()
            .filter(|reading| !is_echo(reading, summary))
        {
            let all = summaries.iter().flat_map(|summary| &summary.counters);
            let among = all
                .filter(|other| other.counter == reading.counter)
                .map(|other| &other.life.fit);
            let caveat = match decide(reading, among) {
                Outcome::Bounded => continue,
                Outcome::Undecided(caveat) => Some(caveat),
                Outcome::Leak => None,
            };
            findings.push(finding(
                &recording.processes[summary.process],
                summary.process,
                reading,
                caveat,
            ));
        }
    }
    findings
}

/// How private bytes have grown, if they surely have not levelled off.
pub fn private_rise(readings: &[Reading]) -> Option<Rise> {
    let reading = readings
        .iter()
        .find(|reading| reading.counter == Counter::PrivateBytes)?;
    let Life { span, fit } = reading.life;
    let rise = Rise {
        gain: fit.bytes,
        per_second: fit.per_second,
        span: (span.start, span.end),
        last: span.last,
    };
    (decide(reading, std::iter::empty()) == Outcome::Leak).then_some(rise)
}

/// What the counters cannot show, if some process is known by nothing else.
pub fn note(recording: &Recording, summaries: &[Summary]) -> Option<Note> {
    let summaries = known_by_counters(recording, summaries);
    let readings = || summaries.iter().flat_map(|summary| &summary.counters);
    if summaries.is_empty() {
        None
    } else if readings().all(|reading| reading.trend == Trend::Unknown) {
        Some(Note::TooFewSamples(MIN_SAMPLES))
    } else if readings().all(|reading| reading.counter != Counter::PrivateBytes) {
        Some(Note::NoPrivateBytes)
    } else {
        Some(Note::CountersOnly)
    }
}
