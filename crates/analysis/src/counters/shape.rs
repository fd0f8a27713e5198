//! The shape of one counter over one life of a process.
//!
//! The samples are cut into equal windows, and the lowest value of each is its floor. Growth is a
//! floor that keeps rising. Wider windows see through a sawtooth, and prove less.

use super::Trend;
use crate::growth::seconds;
use recording::Span;

/// Fewer samples show no trend.
pub const MIN_SAMPLES: usize = 6;
/// The numbers of windows that are tried.
const WINDOWS: [usize; 4] = [24, 12, 8, 6];
/// Floors rise if their falls add up to at most this share of the rise.
const SLIPS: f64 = 0.2;
/// A counter is flat if it stays within this share of its level, and does not creep.
const CALM: f64 = 0.05;

/// A floor that has not levelled off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    /// All the samples of that life.
    pub life: Span,
    /// By how much it rose, without warm-up.
    pub gain: f64,
    pub per_second: f64,
    /// Whether it is too steady for chance.
    pub is_steady: bool,
}

/// The largest fall, and how many falls there are of half that size.
fn falls(spans: &[Span]) -> (f64, usize) {
    // The order within a span is unknown, so take the one that falls least.
    let path = |span: &Span| match span.first <= span.last {
        true => [span.first, span.low, span.high, span.last],
        false => [span.first, span.high, span.low, span.last],
    };
    let values = || spans.iter().flat_map(path);
    let (_, largest) =
        values().fold((0, 0), |(peak, fall), value| (value.max(peak), peak.saturating_sub(value).max(fall)));
    let (mut turn, mut is_rising, mut count) = (0u64, true, 0);
    for value in values() {
        if (value > turn) == is_rising {
            turn = value;
        } else if value.abs_diff(turn) > largest / 2 {
            count += usize::from(is_rising);
            (turn, is_rising) = (value, !is_rising);
        }
    }
    (largest as f64, count)
}

/// The lowest span of each window.
fn floors(spans: &[Span], windows: usize) -> Vec<Span> {
    let window = |index: usize| &spans[index * spans.len() / windows..(index + 1) * spans.len() / windows];
    (0..windows).filter_map(|index| window(index).iter().min_by_key(|span| span.low).copied()).collect()
}

fn steps(floors: &[Span]) -> Vec<f64> {
    floors.windows(2).map(|pair| pair[1].low as f64 - pair[0].low as f64).collect()
}

/// Whether the steps go one way, by more than `least`.
fn goes(steps: &[f64], way: f64, least: f64) -> bool {
    let (net, back): (f64, f64) = (steps.iter().sum(), steps.iter().map(|step| (-way * step).max(0.0)).sum());
    way * net > least && back <= SLIPS * way * net
}

/// Whether many steps are alike, so that their sum is far beyond chance. The smallest and the
/// largest are left out, since a real process has its moments.
fn is_even(steps: &[f64]) -> bool {
    let mut steps = steps.to_vec();
    steps.sort_by(f64::total_cmp);
    let [_, usual @ .., _] = &steps[..] else { return false };
    let sum: f64 = usual.iter().sum();
    let spread = usual.iter().map(|step| (step - sum / usual.len() as f64).powi(2)).sum::<f64>().sqrt();
    sum >= spread * if usual.len() >= 12 { 7.0 } else { 40.0 } && usual.len() >= 4
}

/// The growth of rising floors, unless they have levelled off.
fn growth(spans: &[Span], life: Span, floors: &[Span], least: f64) -> Option<Growth> {
    let all = steps(floors);
    let total: f64 = all.iter().sum();
    // The first third may be warm-up.
    let warm = all.len() / 3;
    let (steps, from, to) = (&all[warm..], floors[warm], floors[floors.len() - 1]);
    let (recent, late): (f64, f64) = (steps.iter().sum(), steps[steps.len() / 2..].iter().sum());
    let mean = recent / steps.len() as f64;
    let pauses: Vec<usize> = steps.split(|step| *step > mean / 4.0).map(<[f64]>::len).collect();
    let (last_pause, earlier) = pauses.split_last()?;
    let longest = earlier.iter().skip(1).max().unwrap_or(&0);
    let has_stopped = *last_pause > (longest * 3 / 2).max(steps.len() / 8);
    if recent <= least / 2.0 || late < 0.28 * recent || has_stopped || earlier.len() < 2 {
        return None;
    }
    let rises = recent * recent / steps.iter().map(|step| step * step).sum::<f64>();
    let per_second = recent / seconds(to.start - from.start).max(1e-3);
    let (fall, teeth) = falls(spans);
    // What has fallen can wander, but not along a straight line through many falls.
    let is_straight = floors.len() >= MIN_SAMPLES
        && floors[1..].iter().all(|floor| {
            let time = seconds(floor.start) - seconds(from.start);
            (floor.low as f64 - from.low as f64 - per_second * time).abs() <= (0.08 * total).min(0.25 * fall)
        });
    let is_clear = recent >= 10.0 * fall || is_even(steps);
    let is_steady = late >= 0.4 * recent && (rises >= 3.5 && is_clear || is_straight && teeth >= 5);
    let gain = match fall <= total / 10.0 {
        true => life.last.saturating_sub(life.first) as f64,
        false => total,
    };
    let expected = per_second * seconds(life.end - life.start);
    let gain = if gain > 1.5 * expected || gain <= 0.0 { expected } else { gain };
    (rises >= 1.8).then_some(Growth { life, gain, per_second, is_steady })
}

/// `least` is the smallest change that means anything.
pub fn judge(spans: &[Span], least: f64) -> (Trend, Option<Growth>) {
    let Some(life) = spans.iter().copied().reduce(Span::join).filter(|_| spans.len() >= MIN_SAMPLES) else {
        return (Trend::Unknown, None);
    };
    let range = (life.high - life.low) as f64;
    let views = WINDOWS.map(|windows| floors(spans, windows.min(spans.len())));
    let rising = || views.iter().filter(|floors| goes(&steps(floors), 1.0, least));
    let (fall, teeth) = falls(spans);
    // Wide windows would overlook a plateau that began lately, so they are only for a sawtooth.
    let tried = rising().take(if teeth >= 3 && fall > range / 20.0 { WINDOWS.len() } else { 1 });
    let found = tried.filter_map(|floors| growth(spans, life, floors, least));
    if let Some(growth) =
        found.reduce(|best, next| if next.is_steady && !best.is_steady { next } else { best })
    {
        return (Trend::Growing, Some(growth));
    }
    let end = spans[spans.len() * 7 / 8..].iter().copied().reduce(Span::join).unwrap_or(life);
    let change = life.last as f64 - life.first as f64;
    let trend =
        if range <= least || range <= CALM * life.low as f64 && (change.abs() < range / 2.0 || teeth >= 3) {
            Trend::Flat
        } else if teeth >= 2 && fall >= range / 3.0 {
            Trend::Sawtooth
        } else if change <= -range / 2.0 {
            Trend::Shrinking
        } else if (end.high - end.low) as f64 > range / 4.0 {
            Trend::Unknown
        } else if change > range / 10.0 {
            Trend::Plateau
        } else {
            Trend::Flat
        };
    (trend, None)
}
