//! What the sites held, step by step.
//!
//! Every site gets a cheap [`Outline`]. Only those that hold more at the end get a [`Series`].

use super::clock::Clock;
use recording::{Amount, FrameId, Process, Recording, Row, SiteId};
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
    /// Whether it was used before the last third.
    pub is_known: bool,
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

    /// Whether it gained in both of the last two thirds, and not much less in the last.
    pub fn keeps_rising(&self) -> bool {
        let [middle, last] = [1, 2].map(|third| (self.live[third + 1] - self.live[third]).bytes);
        middle > 0 && last > middle / 3
    }
}

/// The rows up to the shutdown, each with its step.
fn rows<'a>(process: &'a Process, clock: &'a Clock) -> impl Iterator<Item = (usize, Row)> + 'a {
    let ticks = process.timeline.ticks().iter().zip(&clock.step_of);
    ticks.flat_map(|(tick, step)| tick.rows().map(|row| (*step, row)))
}

/// The last step of each moment of an [`Outline`].
pub fn thirds(clock: &Clock) -> [usize; 4] {
    [0, clock.step_at(1.0 / 3.0), clock.step_at(2.0 / 3.0), clock.last()]
}

pub fn outlines(process: &Process, clock: &Clock) -> Vec<Outline> {
    let (mut outlines, thirds) = (vec![Outline::default(); process.sites.len()], thirds(clock));
    // Each moment first gets the change since the one before. That may be negative, so it wraps.
    rows(process, clock).for_each(|(step, row)| {
        let outline = &mut outlines[row.site.index()];
        let third = thirds[..3].iter().filter(|end| step > **end).count();
        let change = &mut outline.live[third];
        change.bytes = change.bytes.wrapping_add(row.allocated.bytes).wrapping_sub(row.freed.bytes);
        change.blocks = change.blocks.wrapping_add(row.allocated.blocks).wrapping_sub(row.freed.blocks);
        outline.is_known |= third < 3;
        if third > 1 {
            outline.recent_allocations = outline.recent_allocations.saturating_add(row.allocated.blocks);
        }
    });
    for outline in &mut outlines {
        let (mut bytes, mut blocks) = (0i64, 0i64);
        for live in &mut outline.live {
            bytes = bytes.wrapping_add(live.bytes as i64);
            blocks = blocks.wrapping_add(live.blocks as i64);
            *live = Amount { bytes: bytes.max(0) as u64, blocks: blocks.max(0) as u64 };
        }
    }
    outlines
}

/// The bytes of one or more sites. Each list has an entry for each step.
#[derive(Clone, Debug)]
pub struct Series {
    /// What was live at the step's end.
    pub live: Vec<f64>,
    /// What was born in the step and is still live at the end of the last one.
    pub survivors: Vec<f64>,
    /// What was freed, by its [`Clock::age`].
    pub died_at_age: Vec<f64>,
    /// The blocks that are live at the end.
    pub blocks: f64,
}

impl Series {
    pub fn empty(clock: &Clock) -> Self {
        let zeros = vec![0.0; clock.steps.len()];
        Series { live: zeros.clone(), survivors: zeros.clone(), died_at_age: zeros, blocks: 0.0 }
    }

    pub fn add(&mut self, other: &Series) {
        let add = |sums: &mut [f64], more: &[f64]| sums.iter_mut().zip(more).for_each(|(a, b)| *a += b);
        add(&mut self.live, &other.live);
        add(&mut self.survivors, &other.survivors);
        add(&mut self.died_at_age, &other.died_at_age);
        self.blocks += other.blocks;
    }
}

/// The sets of sites that are worth a series: each that gained and is not small, alone, and the
/// small ones pooled by their innermost frames, since recursion can spread one leak very thin.
/// Without the `recording` that has the stacks, all small sites are one pool.
pub fn candidates(
    recording: Option<&Recording>,
    process: &Process,
    outlines: &[Outline],
) -> Vec<Vec<SiteId>> {
    let outline = |site: &SiteId| &outlines[site.index()];
    let mut alone: Vec<_> = process
        .site_ids()
        .filter(|site| outline(site).growth().bytes >= SMALL)
        .map(|site| vec![site])
        .collect();
    // Those that shrank are members too, or a pool would be chosen to grow.
    let is_small = |site: &SiteId| {
        (1..SMALL).contains(&outline(site).live.iter().map(|live| live.bytes).max().unwrap_or(0))
    };
    let small: Vec<_> = process.site_ids().filter(is_small).collect();
    let sum = |sites: &[SiteId]| sites.iter().map(|site| outline(site).growth()).sum::<Amount>().bytes;
    let mut pools = match recording {
        Some(recording) => pools(recording, process, &small, outlines),
        None => vec![small],
    };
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
fn pools(
    recording: &Recording,
    process: &Process,
    sites: &[SiteId],
    outlines: &[Outline],
) -> Vec<Vec<SiteId>> {
    let by_frame = |sites: &[SiteId], depth: usize| {
        let mut groups = FxHashMap::<Option<FrameId>, Vec<SiteId>>::default();
        for site in sites {
            groups.entry(recording.frames_of(process.stack(*site)).nth(depth)).or_default().push(*site);
        }
        groups.into_values()
    };
    let gain =
        |sites: &[SiteId]| sites.iter().map(|site| outlines[site.index()].gain()).sum::<Amount>().bytes;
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

/// The series of each set of sites. No site may be in two sets.
pub fn gather(process: &Process, clock: &Clock, sets: &[Vec<SiteId>]) -> Vec<Series> {
    let mut set_of = vec![u32::MAX; process.sites.len()];
    for (sites, set) in sets.iter().zip(0..) {
        sites.iter().for_each(|site| set_of[site.index()] = set);
    }
    let mut all = vec![Series::empty(clock); sets.len()];
    rows(process, clock).for_each(|(step, row)| {
        let Some(series) = all.get_mut(set_of[row.site.index()] as usize) else { return };
        let born =
            clock.step_of.get(process.timeline.index_of(row.born)).map_or(step, |born| step.min(*born));
        let change = row.allocated.bytes as f64 - row.freed.bytes as f64;
        series.live[step] += change;
        series.survivors[born] += change;
        series.died_at_age[clock.age(born, step)] += row.freed.bytes as f64;
        series.blocks += row.allocated.blocks as f64 - row.freed.blocks as f64;
    });
    for series in &mut all {
        (1..series.live.len()).for_each(|step| series.live[step] += series.live[step - 1]);
    }
    all
}
