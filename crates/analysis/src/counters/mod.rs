//! What the system's counters show. They tell which process grows, and not which code.

mod shape;
#[cfg(test)]
mod tests;

use crate::course::POINTS;
use crate::growth::seconds;
use crate::rise::{self, Rise};
use crate::units::{count, duration, number, size};
use crate::{Finding, Summary, Trace};
use recording::{Amount, BlindSpot, Counter, Process, Recording, Source, Span, Stack};
use shape::{Growth, MIN_SAMPLES};

const KIB: f64 = 1024.0;
const MIB: f64 = 1024.0 * KIB;
/// Shorter growth is only a suspect, in seconds.
const BRIEF: f64 = 2.0;

/// How a counter went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trend {
    /// Its floor has not levelled off.
    Growing,
    /// It stayed about where it was.
    Flat,
    /// It rose, and levelled off.
    Plateau,
    /// It rises and falls again.
    Sawtooth,
    /// It fell.
    Shrinking,
    /// There are too few samples, or they show no pattern yet.
    Unknown,
}

impl Trend {
    /// Its name for scripts and people.
    pub fn name(self) -> &'static str {
        ["growing", "flat", "plateau", "sawtooth", "shrinking", "unknown"][self as usize]
    }
}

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
    growth: Option<Growth>,
    /// Whether the growth is one tooth of a sawtooth, whose falls may be restarts.
    is_tooth: bool,
}

/// The least change that means anything, the least that is a finding, and one that is a finding
/// however large the counter was.
fn thresholds(counter: Counter) -> (f64, f64, f64) {
    match counter {
        Counter::PrivateBytes | Counter::WorkingSet => (128.0 * KIB, MIB, 32.0 * MIB),
        Counter::VirtualBytes => (MIB, 64.0 * MIB, 64.0 * MIB),
        Counter::Handles => (4.0, 20.0, 200.0),
        Counter::Threads => (3.0, 10.0, 50.0),
    }
}

/// The spans between restarts. One that holds a restart belongs to neither side.
fn lives<'a>(spans: &'a [Span], restarts: &'a [u64]) -> impl Iterator<Item = &'a [Span]> {
    let life = |time: u64| restarts.partition_point(|restart| *restart <= time);
    spans.chunk_by(move |a, b| life(a.start) == life(b.end))
}

fn reading(process: &Process, counter: Counter, spans: &[Span], whole: Span) -> Reading {
    let judge = |spans: &[Span]| shape::judge(spans, thresholds(counter).0);
    let best = |growths: &mut dyn Iterator<Item = Growth>| {
        growths.max_by(|a, b| a.is_steady.cmp(&b.is_steady).then(a.gain.total_cmp(&b.gain)))
    };
    let longest = lives(spans, &process.restarts).max_by_key(|life| life.len()).unwrap_or(spans);
    // A short life is mostly warm-up, if a long one did not grow.
    let telling = lives(spans, &process.restarts).filter(|life| life.len() * 2 >= longest.len());
    let (mut trend, mut growth) = (judge(longest).0, best(&mut telling.filter_map(|life| judge(life).1)));
    let mut is_tooth = false;
    if growth.is_none() && process.pid().is_none() {
        // With no id to tell, a collapse from one sample to the next may be a restart.
        let holds = |a: &Span, b: &Span| b.low >= a.last / 2 || a.last - b.low < (whole.high - whole.low) / 3;
        let parts: Vec<_> = longest.chunk_by(holds).collect();
        let growths: Vec<_> =
            parts.iter().filter_map(|part| judge(part).1).filter(|one| one.is_steady).collect();
        if parts.len() > 1
            && growths.len() + usize::from(parts[parts.len() - 1].len() < 4 * MIN_SAMPLES) >= parts.len()
        {
            (growth, is_tooth) = (best(&mut growths.into_iter()), parts.len() > 2);
        }
    }
    if growth.is_some() && !is_tooth {
        trend = Trend::Growing;
    }
    let length = seconds(whole.end - whole.start);
    let mean = (length > 0.0).then(|| (whole.last as f64 - whole.first as f64) / length);
    let rate = growth.filter(|_| !is_tooth).map(|growth| growth.per_second);
    let is_limited =
        counter == Counter::PrivateBytes || counter == Counter::VirtualBytes && process.limit_is_on_addresses;
    let room = process.limit.filter(|_| is_limited).map(|limit| limit.available as f64);
    let seconds_to_limit = room.zip(rate).map(|(room, rate)| room / rate);
    Reading { counter, whole, trend, per_second: rate.or(mean), seconds_to_limit, growth, is_tooth }
}

pub fn read(process: &Process) -> Vec<Reading> {
    (process.series())
        .filter_map(|(counter, series)| Some(reading(process, counter, series.spans(), series.whole()?)))
        .collect()
}

/// Why growth is only a suspect, if it is.
fn doubt(reading: &Reading, growth: &Growth) -> Option<String> {
    let (_, notable, large) = thresholds(reading.counter);
    let length = seconds(growth.life.end - growth.life.start);
    let why = if reading.is_tooth {
        return Some("It falls back again and again. That is a leak if the process restarted each time; log its ID Process counter to tell.".into());
    } else if growth.gain < notable.max(large.min(growth.life.first as f64 / 20.0)) {
        "That is little so far"
    } else if !growth.is_steady || length < BRIEF || growth.life.samples < 10 {
        "Warm-up or chance could explain that"
    } else if reading.counter == Counter::VirtualBytes && reading.seconds_to_limit.is_none() {
        "Address space can grow without using memory"
    } else {
        return None;
    };
    Some(format!("{why}. Watch for another {}.", duration((2.0 * length).max(10.0))))
}

/// The findings and the suspects of a process that is known by its counters only.
pub fn findings(process: &Process, summary: &Summary) -> (Vec<Finding>, Vec<Finding>) {
    let (mut findings, mut suspects) = (Vec::<Finding>::new(), Vec::new());
    let private = summary.counters.iter().find(|reading| reading.counter == Counter::PrivateBytes);
    for reading in &summary.counters {
        let Some(growth) = &reading.growth else { continue };
        let (counter, life) = (reading.counter, growth.life);
        let is_echo = match counter {
            Counter::WorkingSet => private.is_some(),
            Counter::VirtualBytes => {
                growth.gain < thresholds(counter).1 || private.is_some_and(|private| private.growth.is_some())
            }
            _ => false,
        };
        if is_echo || !growth.is_steady && growth.gain < thresholds(counter).1 {
            continue;
        }
        let (gain, figure): (_, fn(u64) -> String) = match counter.is_size() {
            true => (Amount { bytes: growth.gain as u64, blocks: 0 }, size),
            false => (Amount { bytes: 0, blocks: growth.gain as u64 }, number),
        };
        let doubt = doubt(reading, growth);
        let span = duration(seconds(life.end - life.start));
        let (first, last, samples) = (figure(life.first), figure(life.last), count(life.samples, "sample"));
        let mut why = match life == reading.whole {
            true => format!("It has not levelled off in {span}: from {first} to {last} over {samples}."),
            false => format!(
                "Within one run of the process, it did not level off in {span}: from {first} to {last} over {samples}."
            ),
        };
        why.extend(doubt.iter().flat_map(|doubt| [" ", doubt]));
        let spans = process.counters[counter as usize].spans();
        let points = POINTS.min(spans.len());
        let trace = Trace { places: Vec::new(), blamed: 0, end: Stack::Start };
        if doubt.is_some() { &mut suspects } else { &mut findings }.push(Finding {
            counter: Some(counter),
            bytes_per_second: counter.is_size().then_some(growth.per_second),
            curve: (1..=points).map(|point| spans[point * spans.len() / points - 1].last).collect(),
            recurs: growth.is_steady,
            ..Finding::unscanned(summary.process, gain, trace, why)
        });
    }
    (findings, suspects)
}

/// How private bytes have grown, if they surely have not levelled off.
pub fn private_rise(readings: &[Reading]) -> Option<Rise> {
    let reading = readings.iter().find(|reading| reading.counter == Counter::PrivateBytes)?;
    let Growth { life, gain, per_second, .. } =
        reading.growth.filter(|growth| doubt(reading, growth).is_none())?;
    Some(Rise { gain, per_second, span: (life.start, life.end), last: life.last })
}

/// What the counters cannot show, and what only they show.
pub fn gaps(recording: &Recording, summaries: &[Summary]) -> Vec<BlindSpot> {
    let (sampled, tracked): (Vec<_>, Vec<_>) = (summaries.iter())
        .map(|summary| (&recording.processes[summary.process], summary))
        .partition(|(process, _)| process.source == Source::Counters);
    let mut spots: Vec<_> =
        tracked.iter().filter_map(|(process, summary)| rise::unexplained(process, summary)).collect();
    let readings = || sampled.iter().flat_map(|(_, summary)| &summary.counters);
    if sampled.is_empty() {
        return spots;
    }
    spots.push(if readings().all(|reading| reading.trend == Trend::Unknown) {
        let message = format!("The samples show no trend yet. That takes at least {MIN_SAMPLES} of them, so watch for longer or sample more often.");
        BlindSpot::severe("too_few_samples", message)
    } else if readings().all(|reading| reading.counter != Counter::PrivateBytes) {
        let message = "There are no private bytes among the counters, and the others can miss a leak: the working set leaves out what is paged out. Log Private Bytes too, or use `unbury watch`.";
        BlindSpot::severe("no_private_bytes", message)
    } else {
        let message = "Counters show which process grows. They cannot show which code, whether the memory is lost, or a leak too small to move them.";
        BlindSpot::minor("counters_only", message)
    });
    spots
}
