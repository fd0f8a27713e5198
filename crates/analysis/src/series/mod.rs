//! From a profile's ticks to the model's input.
//!
//! A [`Clock`] cuts the ticks into steps of time and of work. Every site then gets cheap
//! [`SiteStats`], and only those that hold more at the end are worth a whole series ([`gather`]).
//! A [`Workload`] has what all profiles of a process share, so that it is worked out once.

mod clock;
mod shutdown;
mod stats;
mod workload;

pub use clock::{Clock, seconds};
pub use stats::SiteStats;
pub use workload::Workload;

use crate::model::{AGES, Ages, Series};
use recording::{Profile, SiteId};

/// The series of each set of sites. A site that is in several sets counts in the last.
pub fn gather(profile: &Profile, clock: &Clock, sets: &[Vec<SiteId>]) -> Vec<Series> {
    if sets.is_empty() {
        return Vec::new();
    }
    // A site in no set has an index that is out of range, which saves a test for each row.
    let mut set_of = vec![u32::MAX; profile.sites.len()];
    for (sites, set) in sets.iter().zip(0..) {
        for site in sites {
            set_of[site.index()] = set;
        }
    }
    let zeros = vec![0.0; clock.axis.last() + 1];
    let ages = clock.shows_ages.then(|| Ages {
        survivors: zeros.clone(),
        freed: vec![0.0; AGES + 1],
    });
    let mut all = vec![Series { live: zeros, ages }; sets.len()];
    for (tick, step) in clock.ticks(profile) {
        for row in tick.rows() {
            let Some(series) = all.get_mut(set_of[row.site.index()] as usize) else {
                continue;
            };
            let change = row.net_bytes();
            series.live[step] += change;
            if let Some(ages) = &mut series.ages {
                let born = clock.step_of.get(profile.timeline.index_of(row.born));
                let born = born.map_or(step, |born| step.min(*born));
                ages.survivors[born] += change;
                ages.freed[clock.axis.age(born, step)] += row.freed.bytes as f64;
            }
        }
    }
    // So far each step has only its own change.
    for series in &mut all {
        for step in 1..series.live.len() {
            series.live[step] += series.live[step - 1];
        }
    }
    all
}
