//! Cuts growth into the stretches from one rise to the next.
//!
//! A steady leak, one that comes in bursts and a buffer that doubles then look alike: each stretch
//! has about the same rate.

/// Growth begins when this share of it is there, and is over when this share is missing.
const ONSET: f64 = 0.03;
/// The late growth is cut into at most this many rises. More would each be within one tick's
/// jitter.
const LATE_RISES: f64 = 24.0;
/// A rise takes at least this share of the time, so that a warm-up is not cut finer than the rest.
const SHORTEST: f64 = 1.0 / 48.0;
/// A pause at the end means nothing until it is this share of the time of growth,
const SHORTEST_PLATEAU: f64 = 0.08;
/// and this many times as long as the longest before. A random wait seldom is.
const OVERDUE: f64 = 2.0;
/// A wait that begins in this first share of the time is the one after the warm-up.
const EARLY: f64 = 1.0 / 6.0;
/// Containers enlarge themselves by at least this factor. Python's list has the smallest, an
/// eighth.
const LEAST_FACTOR: f64 = 1.1;
/// An enlargement is due at a known time, and is overdue when the wait is longer by this factor.
const ENLARGEMENT_OVERDUE: f64 = 1.2;

/// One rise and the wait for it.
#[derive(Clone, Copy, Debug)]
pub struct Rise {
    pub bytes: f64,
    /// Where it begins and ends, as shares of the time from the onset to the end.
    pub from: f64,
    pub to: f64,
    /// The step with which it begins, and the one with which it ends.
    pub first_step: usize,
    pub last_step: usize,
}

impl Rise {
    fn wait(&self) -> f64 {
        self.to - self.from
    }
}

pub struct Rises {
    /// There is at least one.
    pub list: Vec<Rise>,
    /// The step by which nearly all the bytes were there.
    pub top: usize,
    /// The bytes that came after the first third of the growth.
    pub late_bytes: f64,
    /// Whether the next rise is overdue.
    pub has_stopped: bool,
    /// Whether each of the last rises is larger than the one before by a factor.
    pub is_geometric: bool,
}

/// The factor by which the last rises grew, if they are the enlargements of a container.
fn factor(list: &[Rise]) -> Option<f64> {
    let [.., first, second, third] = list else {
        return None;
    };
    let factor = third.bytes / second.bytes;
    let is_one_factor = (factor / (second.bytes / first.bytes) - 1.0).abs() < LEAST_FACTOR - 1.0;
    (factor >= LEAST_FACTOR && is_one_factor && third.wait() > second.wait()).then_some(factor)
}

/// The rises of `bytes`, which never fall, on a clock with at least as many steps.
pub fn cut(bytes: &[f64], clock: &[f64]) -> Option<Rises> {
    let last = bytes.len() - 1;
    let total = bytes[last] - bytes[0];
    let reaching = |share: f64| bytes.partition_point(|level| *level <= bytes[0] + share * total);
    let onset = reaching(ONSET).saturating_sub(1);
    let span = clock[last] - clock[onset];
    if total <= 0.0 || span <= 0.0 {
        return None;
    }
    let position = |step: usize| (clock[step] - clock[onset]) / span;
    let warm = (onset..last).rfind(|step| position(*step) <= 1.0 / 3.0)?;
    let late_bytes = bytes[last] - bytes[warm];

    let mut list: Vec<Rise> = Vec::new();
    let mut from = onset;
    for step in onset + 1..=last {
        let rise = Rise {
            bytes: bytes[step] - bytes[from],
            from: position(from),
            to: position(step),
            first_step: from,
            last_step: step,
        };
        let is_long_enough = rise.wait() >= SHORTEST || step == last && rise.wait() > 0.0;
        if rise.bytes > late_bytes / LATE_RISES && is_long_enough {
            list.push(rise);
            from = step;
        }
    }
    let latest = *list.last()?;
    let pause = 1.0 - latest.to;
    let factor = factor(&list);
    // The wait after a warm-up says nothing of the rhythm that follows, so early ones do not count.
    let late_waits = list
        .iter()
        .filter(|rise| rise.from >= EARLY)
        .map(Rise::wait);
    let longest = late_waits.fold(0.0, f64::max);
    let due = factor.map_or(longest, |factor| factor * latest.wait());
    let overdue = if factor.is_some() {
        ENLARGEMENT_OVERDUE
    } else {
        OVERDUE
    };
    let has_stopped = pause > SHORTEST_PLATEAU.max(overdue * due);
    // A pause beyond the usual wait is time in which nothing came.
    list.last_mut()?.to += (pause - due).max(0.0);
    let top = reaching(1.0 - ONSET).min(last);
    Some(Rises {
        list,
        top,
        late_bytes,
        has_stopped,
        is_geometric: factor.is_some(),
    })
}
