//! Finds where a process began to free everything, which says nothing of how it ran.

use crate::model::without_copies;
use recording::{Profile, Tick};

/// A shutdown is within this last share of the work, or of the time,
const SHUTDOWN: f64 = 0.1;
/// and never begins in the first half of the time, however little the program allocates later.
const LONGEST_SHUTDOWN: f64 = 0.5;
/// A process outlives its shutdown by at most this share of the time, for its last scan above all.
const LINGERING: f64 = 0.25;

/// The bytes that a profile held at the end of each of the `ticks`, which are the heap's.
fn levels(profile: &Profile, ticks: &[Tick]) -> Vec<f64> {
    let mut own_ticks = profile.timeline.ticks().iter().peekable();
    let mut live = 0.0;
    let mut levels = Vec::with_capacity(ticks.len());
    for tick in ticks {
        while let Some(own) = own_ticks.next_if(|own| own.end <= tick.end) {
            live += own.rows().map(|row| row.net_bytes()).sum::<f64>();
        }
        levels.push(live);
    }
    levels
}

/// How many of the `ticks` of a process that ended come before its shutdown, which begins at the
/// profile's last peak. `work` is what was done by the end of each.
pub fn ticks_before(profile: &Profile, ticks: &[Tick], work: &[f64]) -> usize {
    let [first, .., last] = ticks else {
        return ticks.len();
    };
    // The first tick in this last share of the time.
    let first_in_last = |share: f64| {
        let start = last.end - ((last.end - first.end) as f64 * share) as u64;
        ticks.partition_point(|tick| tick.end < start)
    };
    let all_work = work[work.len() - 1];
    let by_work = work.partition_point(|done| *done < (1.0 - SHUTDOWN) * all_work);
    let by_time = first_in_last(SHUTDOWN);
    let earliest = by_work.min(by_time).max(first_in_last(LONGEST_SHUTDOWN));

    let levels = without_copies(&levels(profile, ticks));
    let peak = last_peak(&levels, earliest);
    let end = levels[ticks.len() - 1];
    let nearly_freed = end + SHUTDOWN * (levels[peak] - end);
    let freed = (peak..ticks.len()).find(|tick| levels[*tick] <= nearly_freed);
    // A fall after which the program goes on for long is a flush or a collection.
    let goes_on = freed.unwrap_or(peak) < first_in_last(LINGERING);
    if goes_on {
        return last_peak(&levels, by_time) + 1;
    }
    peak + 1
}

/// The last tick at which the `levels` are highest, from the `earliest` on.
fn last_peak(levels: &[f64], earliest: usize) -> usize {
    // The last tick may be long, and still be where everything is freed.
    let earliest = earliest.min(levels.len() - 2);
    let peak = (earliest..levels.len()).max_by(|a, b| levels[*a].total_cmp(&levels[*b]));
    peak.unwrap_or(earliest)
}
