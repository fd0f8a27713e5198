//! An interval for a rate, from a block bootstrap.

use crate::finding::Interval;

/// The ends of a 95% interval then rest on five draws each.
const DRAWS: usize = 200;
const BEYOND_EACH_END: usize = DRAWS / 40;
/// Any seed would do. A fixed one gives the same interval for the same recording.
const SEED: u64 = 1;
/// Rises take at least this many seconds, so that their rate is finite.
const SHORTEST: f64 = 1e-9;

/// One rise, and the wait for it in wall time.
pub struct TimedRise {
    pub bytes: f64,
    pub seconds: f64,
}

fn rate<'a>(rises: impl Iterator<Item = &'a TimedRise>) -> f64 {
    let mut bytes = 0.0;
    let mut seconds = 0.0;
    for rise in rises {
        bytes += rise.bytes;
        seconds += rise.seconds;
    }
    bytes / f64::max(seconds, SHORTEST)
}

/// The interval for the rate of `rises`. Neighbours are drawn together, since a load stays high or
/// low for a while.
pub fn interval(rises: &[TimedRise]) -> Interval {
    // The cube root is the usual length of a block.
    let block = (rises.len() as f64).cbrt() as usize;
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut draw = || {
        let starts = std::iter::repeat_with(|| random.u32(..rises.len() as u32) as usize);
        let indices = starts
            .flat_map(|start| start..start + block)
            .take(rises.len());
        rate(indices.map(|index| &rises[index % rises.len()]))
    };
    let mut rates: Vec<f64> = (0..DRAWS).map(|_| draw()).collect();
    rates.sort_by(f64::total_cmp);
    let measured = rate(rises.iter());
    let low = rates[BEYOND_EACH_END] / measured;
    let high = rates[DRAWS - 1 - BEYOND_EACH_END] / measured;
    Interval {
        low: low.min(1.0),
        high: high.max(1.0),
    }
}
