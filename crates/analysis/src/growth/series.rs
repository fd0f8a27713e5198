//! What the sites held, step by step.
//!
//! Every site gets a cheap [`Outline`]. Only those that hold more at the end get a [`Series`].

use super::clock::Clock;
use crate::model::{AGES, Ages, Series};
use recording::{Amount, FrameId, Profile, Recording, Row, SiteId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// A site that holds less is judged only together with others.
pub const SMALL: u64 = 8 << 10;
/// So many sites are judged alone, and so many pools. Past that, only those that keep rising are.
const MAX_SERIES: usize = 2048;
/// How many frames a pool is narrowed by.
const MAX_WRAPPERS: usize = 4;

/// A site's live blocks at a few moments.
#[derive(Clone, Copy, Default)]
pub struct Outline {
    /// At the start of the judged stretch, after each third of the work, and so at the end.
    pub live: [Amount; 4],
    /// The blocks that it allocated in the last two thirds.
    pub recent_allocations: u64,
    /// The step in which it first allocated, and in how many it did.
    pub first_step: usize,
    pub active_steps: usize,
    latest_step: Option<usize>,
}

impl Outline {
    pub fn end(&self) -> Amount {
        self.live[3]
    }

    /// What it gained in the whole stretch.
    pub fn growth(&self) -> Amount {
        self.live[3] - self.live[0]
    }

    /// What it gained in the last two thirds.
    pub fn gain(&self) -> Amount {
        self.live[3] - self.live[1]
    }

    /// What it gained in each of the last two thirds.
    pub fn gains(&self) -> [Amount; 2] {
        [1, 2].map(|third| self.live[third + 1] - self.live[third])
    }

    /// What it gave up in each of them.
    pub fn losses(&self) -> [Amount; 2] {
        [1, 2].map(|third| self.live[third] - self.live[third + 1])
    }

    /// Whether it gained in both of the last two thirds, and not much less in the last.
    pub fn keeps_rising(&self) -> bool {
        let [middle, last] = self.gains().map(|gain| gain.bytes);
        middle > 0 && last > middle / 3
    }
}

/// The rows up to the shutdown, each with its step.
fn rows<'a>(profile: &'a Profile, clock: &'a Clock) -> impl Iterator<Item = (usize, Row)> + 'a {
    let ticks = profile.timeline.ticks().iter().zip(&clock.step_of);
    ticks.flat_map(|(tick, step)| tick.rows().map(|row| (*step, row)))
}

pub fn outlines(profile: &Profile, clock: &Clock) -> Vec<Outline> {
    let mut outlines = vec![Outline::default(); profile.sites.len()];
    let thirds = clock.thirds();
    // Each moment first gets the change since the one before. That may be negative, so it wraps.
    rows(profile, clock).for_each(|(step, row)| {
        let outline = &mut outlines[row.site.index()];
        let third = thirds[..3].iter().filter(|end| step > **end).count();
        let change = &mut outline.live[third];
        change.bytes = change
            .bytes
            .wrapping_add(row.allocated.bytes)
            .wrapping_sub(row.freed.bytes);
        change.blocks = change
            .blocks
            .wrapping_add(row.allocated.blocks)
            .wrapping_sub(row.freed.blocks);
        if row.allocated.blocks > 0 && outline.latest_step != Some(step) {
            outline.first_step = outline.latest_step.map_or(step, |_| outline.first_step);
            outline.latest_step = Some(step);
            outline.active_steps += 1;
        }
        if third > 1 {
            outline.recent_allocations = outline
                .recent_allocations
                .saturating_add(row.allocated.blocks);
        }
    });
    for outline in &mut outlines {
        let (mut bytes, mut blocks) = (0i64, 0i64);
        for live in &mut outline.live {
            bytes = bytes.wrapping_add(live.bytes as i64);
            blocks = blocks.wrapping_add(live.blocks as i64);
            *live = Amount {
                bytes: bytes.max(0) as u64,
                blocks: blocks.max(0) as u64,
            };
        }
    }
    outlines
}

/// The sets of sites that are worth a series: each that gained and is not small, alone, and the
/// small ones pooled by their innermost frames, since recursion can spread one leak very thin.
pub fn candidates(
    recording: Option<&Recording>,
    profile: &Profile,
    outlines: &[Outline],
) -> Vec<Vec<SiteId>> {
    let outline = |site: &SiteId| &outlines[site.index()];
    let mut alone: Vec<_> = profile
        .site_ids()
        .filter(|site| outline(site).growth().bytes >= SMALL)
        .map(|site| vec![site])
        .collect();
    // Those that shrank are members too, or a pool would be chosen to grow.
    let is_small = |site: &SiteId| {
        (1..SMALL).contains(
            &outline(site)
                .live
                .iter()
                .map(|live| live.bytes)
                .max()
                .unwrap_or(0),
        )
    };
    let small: Vec<_> = profile.site_ids().filter(is_small).collect();
    let sum = |sites: &[SiteId]| {
        sites
            .iter()
            .map(|site| outline(site).growth())
            .sum::<Amount>()
            .bytes
    };
    let mut pools = pools(recording, profile, &small, outlines);
    pools.retain(|sites| sum(sites) >= SMALL);
    for list in [&mut alone, &mut pools] {
        list.sort_by_cached_key(|sites| (Reverse(sum(sites)), sites[0]));
        let mut rank = 0..;
        list.retain(|sites| {
            rank.next() < Some(MAX_SERIES) || sites.iter().any(|site| outline(site).keeps_rising())
        });
    }
    alone.extend(pools);
    alone
}

/// Groups sites by their innermost frame. That is often a wrapper's, so each group is narrowed to
/// one caller for as long as that has most of its gain, and the rest is a second pool.
/// Without the `recording` that has the stacks, all sites are one pool.
pub fn pools(
    recording: Option<&Recording>,
    profile: &Profile,
    sites: &[SiteId],
    outlines: &[Outline],
) -> Vec<Vec<SiteId>> {
    let Some(recording) = recording else {
        return vec![sites.to_vec()];
    };
    let by_frame = |sites: &[SiteId], depth: usize| {
        let mut groups = FxHashMap::<Option<FrameId>, Vec<SiteId>>::default();
        for site in sites {
            groups
                .entry(recording.frames_of(profile.stack(*site)).nth(depth))
                .or_default()
                .push(*site);
        }
        groups.into_values()
    };
    let gain = |sites: &[SiteId]| {
        sites
            .iter()
            .map(|site| outlines[site.index()].gain())
            .sum::<Amount>()
            .bytes
    };
    let mut pools = Vec::new();
    for mut core in by_frame(sites, 0) {
        let mut rest = Vec::new();
        for depth in 1..=MAX_WRAPPERS {
            let all = gain(&core);
            if all < SMALL {
                break;
            }
            let (most, others): (Vec<_>, Vec<_>) =
                by_frame(&core, depth).partition(|sites| gain(sites) > all / 2);
            if most.is_empty() {
                break;
            }
            core = most.concat();
            rest.extend(others.concat());
        }
        pools.extend([core, rest]);
    }
    pools
}

/// The series of each set of sites. A site that is in several sets counts in the last.
pub fn gather(
    profile: &Profile,
    has_ages: bool,
    clock: &Clock,
    sets: &[Vec<SiteId>],
) -> Vec<Series> {
    let mut set_of = vec![u32::MAX; profile.sites.len()];
    for (sites, set) in sets.iter().zip(0..) {
        sites.iter().for_each(|site| set_of[site.index()] = set);
    }
    let zeros = vec![0.0; clock.axis.last() + 1];
    // A list of live blocks does not say which of them were freed and allocated anew.
    let ages = has_ages.then(|| Ages {
        survivors: zeros.clone(),
        freed: vec![0.0; AGES + 1],
    });
    let mut all = vec![Series { live: zeros, ages }; sets.len()];
    if all.is_empty() {
        return all;
    }
    rows(profile, clock).for_each(|(step, row)| {
        let Some(series) = all.get_mut(set_of[row.site.index()] as usize) else {
            return;
        };
        let change = row.allocated.bytes as f64 - row.freed.bytes as f64;
        series.live[step] += change;
        if let Some(ages) = &mut series.ages {
            let born = clock.step_of.get(profile.timeline.index_of(row.born));
            let born = born.map_or(step, |born| step.min(*born));
            ages.survivors[born] += change;
            ages.freed[clock.axis.age(born, step)] += row.freed.bytes as f64;
        }
    });
    for series in &mut all {
        (1..series.live.len()).for_each(|step| series.live[step] += series.live[step - 1]);
    }
    all
}
