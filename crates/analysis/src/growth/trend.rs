//! Whether one series piles up.
//!
//! Healthy blocks are taken out first, in two ways, and each leaves a *pile* that never falls:
//! the survivors that are older than the site's blocks ever get when they are freed, and the floor
//! below which live bytes never fall again. The first sees a leak under any amount of churn. The
//! second sees a queue that backs up, or a buffer that is reallocated, where nothing gets old.

use super::clock::{Clock, Step};
use super::series::Series;

/// Blocks are overdue at an age if those freed later are at most this share of those still live.
const LATE_DEATHS: f64 = 0.05;
/// Growth begins when this share of the pile is there.
const ONSET: f64 = 0.03;
/// Growth is steady if its last third is at least this share of the one before, and has levelled
/// off below the other share.
const STEADY: f64 = 0.8;
const LEVELLED: f64 = 0.45;
/// A stretch is a pause if it grows at less than this share of the mean rate.
const PAUSE: f64 = 0.25;
/// A pause at the end means nothing until it is this share of the time of growth.
const MIN_PLATEAU: f64 = 0.08;
/// Rises this many seconds apart are separate generations.
const GENERATION: f64 = 0.4;
/// With less evidence, a steady pile is little more than a step.
const FAIR: f64 = 3.0;
/// A series of at most this many blocks may be a buffer that is reallocated.
pub const BUFFER_BLOCKS: f64 = 4.0;

/// How a pile ends, from harmless to telling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    /// It has fallen before by about as much as it has now risen.
    #[default]
    Fluctuating,
    /// It stopped, or nearly.
    Levelled,
    /// It still rises, but ever more slowly.
    Slowing,
    /// It is one buffer that grows by a factor, and its next enlargement is not yet due.
    Doubling,
    /// It rises as fast as before.
    Steady,
}

/// What a series shows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trend {
    pub shape: Shape,
    /// The bytes that piled up, without warm-up and healthy blocks.
    pub bytes: f64,
    /// The part of them that came after the first third of the growth.
    pub recent: f64,
    pub bytes_per_second: f64,
    /// The number of equal rises that would be as concentrated as its own.
    pub rises: f64,
    /// How many equal, independent rises would be as convincing.
    pub evidence: f64,
    /// At how many separate moments it rose.
    pub generations: u32,
    /// The steps at which the growth began, and by which nearly all of it was there.
    pub onset: usize,
    pub top: usize,
    /// The step after which it rose no more than it wanders.
    pub settled: usize,
    /// The seconds from the onset to the last rise.
    pub seconds: f64,
    /// The most seconds between two rises.
    pub longest_wait: f64,
    /// The largest fall of the live bytes.
    pub fall: f64,
}

pub fn judge(series: &Series, clock: &Clock) -> Trend {
    let mut floor = series.live.clone();
    (1..floor.len()).rev().for_each(|step| floor[step - 1] = floor[step - 1].min(floor[step]));
    let (_, fall) =
        series.live.iter().fold((0f64, 0f64), |(peak, fall), live| (peak.max(*live), fall.max(peak - live)));
    let live = series.live[clock.last()] - series.live[0];

    let pile = Pile { bytes: &floor, steps: &clock.steps };
    let mut best = pile.trend();
    if series.blocks <= BUFFER_BLOCKS && fall <= 0.55 * live && pile.is_doubling() {
        best.shape = Shape::Doubling;
        // Enlargements that come when they are due say more than rises at any time.
        best.evidence = 2.0 * f64::from(best.generations);
        best.seconds = clock.end - clock.steps[best.onset].time;
        best.bytes = live;
        best.bytes_per_second = live / best.seconds.max(1e-3);
    } else if fall > 0.0 {
        // What has fallen can wander, and a random walk often rises by a few times its largest fall.
        best.evidence = best.evidence.min(best.recent / fall / 1.5);
        if best.recent < 2.0 * fall && (best.shape > Shape::Levelled || best.bytes < 2.0 * fall) {
            best.shape = Shape::Fluctuating;
        }
    }
    if let Some(overdue) = overdue(series, clock) {
        let mut trend = Pile { bytes: &overdue, steps: &clock.steps[..overdue.len()] }.trend();
        // The young blocks are left out of this pile, so it cannot see a plateau that began lately.
        let stopped = best.shape == Shape::Levelled && fall < trend.recent / 8.0;
        let rank = |trend: &Trend| {
            (trend.shape >= Shape::Doubling && trend.evidence >= FAIR, trend.shape, trend.evidence)
        };
        if !stopped && rank(&trend) > rank(&best) {
            let young = clock.steps[clock.last()].time - clock.steps[overdue.len() - 1].time;
            trend.bytes = live.min(trend.bytes + 1.25 * trend.bytes_per_second * young).max(trend.bytes);
            best = trend;
        }
    }
    // The floor of a series that wanders always rises at its end, after the last dip.
    let level = floor[clock.last()] - fall;
    let settled = floor.partition_point(|bytes| *bytes < level).min(best.top);
    Trend { fall, settled, ..best }
}

/// The survivors by birth, summed, up to the last step whose healthy blocks have all been freed.
fn overdue(series: &Series, clock: &Clock) -> Option<Vec<f64>> {
    let (last, warm) = (clock.last(), clock.step_at(0.2));
    let mut sum = 0.0;
    let mut pile: Vec<f64> = (series.survivors.iter())
        .map(|bytes| {
            sum += bytes.max(0.0);
            sum
        })
        .collect();
    let end = (clock.step_at(2.0 / 3.0)..=last).rev().find(|end| {
        let died: f64 = series.died_at_age[clock.age(*end, last) + 1..].iter().sum();
        let survived = pile[*end] - pile[warm];
        survived > 0.0 && died <= LATE_DEATHS * survived
    })?;
    pile.truncate(end + 1);
    Some(pile)
}

/// The growth in the two halves of a stretch.
#[derive(Clone, Copy)]
struct Halves {
    early: f64,
    late: f64,
    /// The standard deviation of their difference, from how much one step differs from the next.
    chance: f64,
}

/// Bytes that never fall, at each step. There is at least one step.
struct Pile<'a> {
    bytes: &'a [f64],
    steps: &'a [Step],
}

impl Pile<'_> {
    fn last(&self) -> usize {
        self.bytes.len() - 1
    }

    fn rise(&self, step: usize) -> f64 {
        self.bytes[step] - self.bytes[step - 1]
    }

    fn work(&self, from: usize, to: usize) -> f64 {
        self.steps[to].work - self.steps[from].work
    }

    /// The bytes when this much work was done.
    fn at(&self, work: f64) -> f64 {
        match self.steps.partition_point(|step| step.work < work) {
            0 => self.bytes[0],
            next if next > self.last() => self.bytes[self.last()],
            next => {
                self.bytes[next]
                    - self.rise(next) * (self.steps[next].work - work) / self.work(next - 1, next)
            }
        }
    }

    /// The last step by which at most this share of the growth since `from` was there.
    fn reaching(&self, from: usize, share: f64) -> usize {
        let level = self.bytes[from] + share * (self.bytes[self.last()] - self.bytes[from]);
        self.bytes.partition_point(|bytes| *bytes <= level).saturating_sub(1).max(from)
    }

    /// The number of equal rises that are as concentrated as those after `from`.
    fn effective_rises(&self, from: usize) -> f64 {
        let squares: f64 = (from + 1..=self.last()).map(|step| self.rise(step).powi(2)).sum();
        (self.bytes[self.last()] - self.bytes[from]).powi(2) / squares.max(1.0)
    }

    fn trend(&self) -> Trend {
        let (last, onset) = (self.last(), self.reaching(0, ONSET));
        let total = self.bytes[last] - self.bytes[0];
        if total <= 0.0 || onset == last {
            return Trend::default();
        }
        // The first third may be warm-up on the same stack, so it cannot count against a leak.
        let (begin, span) = (self.steps[onset].work, self.work(onset, last));
        let warm =
            self.steps.partition_point(|step| step.work <= begin + span / 3.0).saturating_sub(1).max(onset);
        let recent = self.bytes[last] - self.bytes[warm];
        let mut trend = Trend { shape: Shape::Levelled, bytes: total, recent, onset, ..Trend::default() };
        trend.top = last.min(self.reaching(0, 1.0 - ONSET) + 1);
        let resumed = self.reaching(warm, 0.01);
        if resumed < last {
            let expected = recent * span / self.work(warm, last);
            // The rate since the first third, as a share of the rate in it.
            let first = (total - recent) / self.work(onset, warm).max(f64::MIN_POSITIVE);
            let burst = (warm + 1..=last).map(|step| self.rise(step)).fold(0.0, f64::max);
            let was_faster = total > (1.15 * expected).max(expected + 1.5 * burst);
            let slowdown = if was_faster { recent / self.work(warm, last) / first } else { 1.0 };
            let halves = self.halves(resumed);
            trend.shape = self.shape(onset, resumed, halves, was_faster);
            if trend.shape > Shape::Levelled && was_faster && total > 1.5 * expected {
                trend.bytes = expected;
            }
            trend.rises = self.effective_rises(onset).max(self.effective_rises(warm));
            trend.evidence = trend.rises;
            if was_faster {
                // It has slowed down once, so it must show that it did not go on to do so.
                let excess = (halves.late - slowdown.max(0.25) * halves.early).max(0.0);
                trend.evidence = trend.rises.min(2.0 * (excess / halves.chance.max(1.0)).powi(2));
            }
            trend.bytes_per_second = recent / (self.steps[last].time - self.steps[warm].time).max(1e-3);
        }
        let least = if recent > 0.0 { recent } else { total } / 256.0;
        let (start, mut counted) = (self.steps[onset].time, f64::NEG_INFINITY);
        for step in (onset + 1..=last).filter(|step| self.rise(*step) > least) {
            let time = self.steps[step].time;
            trend.longest_wait = trend.longest_wait.max(time - start - trend.seconds);
            trend.seconds = time - start;
            if time - counted >= GENERATION {
                (trend.generations, counted) = (trend.generations + 1, time);
            }
        }
        trend
    }

    fn halves(&self, from: usize) -> Halves {
        let last = self.last();
        let (growth, span) = (self.bytes[last] - self.bytes[from], self.work(from, last));
        let early = self.at(self.steps[from].work + span / 2.0) - self.bytes[from];
        let surprise = |step: usize| self.rise(step) - growth / span * self.work(step - 1, step);
        let jitter: f64 = (from + 2..=last).map(|step| (surprise(step) - surprise(step - 1)).powi(2)).sum();
        Halves { early, late: growth - early, chance: (jitter / 2.0).sqrt() }
    }

    /// How the growth after `from` ends. Chance excuses a weaker second half, but hardly if the
    /// pile `was_faster` before as well.
    fn shape(&self, onset: usize, from: usize, halves: Halves, was_faster: bool) -> Shape {
        let (last, Halves { early, late, chance }) = (self.last(), halves);
        let (growth, span) = (early + late, self.work(from, last));
        let is_pause = |from: usize, to: usize| {
            self.bytes[to] - self.bytes[from] < PAUSE * growth / span * self.work(from, to)
        };
        let stalled =
            (from..last).find(|step| is_pause(*step, last) && is_pause(*step, step + 1)).unwrap_or(last);
        let (mut longest, mut began) = (0f64, onset);
        for step in onset + 1..=stalled {
            if !is_pause(step - 1, step) {
                // The wait after a warm-up says nothing about the rhythm of what follows.
                longest = if was_faster && step <= from + 1 {
                    0.0
                } else {
                    longest.max(self.work(began, step - 1))
                };
                began = step;
            }
        }
        if self.work(stalled, last) > (2.0 * longest).max(MIN_PLATEAU * self.work(onset, last)) {
            Shape::Levelled
        } else if late + chance * if was_faster { 0.3 } else { 1.5 } >= STEADY * early && late >= early / 3.0
        {
            Shape::Steady
        } else if late >= LEVELLED * early {
            Shape::Slowing
        } else {
            Shape::Levelled
        }
    }

    /// A buffer that grows by a factor is full at each enlargement. If it fills steadily, the waits
    /// between enlargements grow by that factor too.
    fn is_doubling(&self) -> bool {
        let grew: Vec<usize> = (1..=self.last()).filter(|step| self.rise(*step) > 0.0).collect();
        let [.., first, second, third, fourth] = grew[..] else { return false };
        let earlier = (self.bytes[second] - self.bytes[first - 1]) / self.work(first, third);
        let latest = self.rise(third) / self.work(third, fourth);
        [second, third, fourth].iter().all(|step| self.rise(*step) >= 0.15 * self.bytes[*step])
            && (0.65 * earlier..2.0 * earlier).contains(&latest)
            && self.work(fourth, self.last()) <= 1.15 * self.rise(fourth) / latest
    }
}
