//! A site that grew, and what is known of it so far.

use crate::finding::{Caveat, total};
use crate::model::{self, Axis, Decision, Fit, PARAMETERS, Series};
use crate::series::SiteStats;
use recording::{Amount, SiteId};

/// A site with at most this many live blocks may be a container that is reallocated.
pub const BUFFER_BLOCKS: u64 = 4;

/// Where the judgement of a candidate stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Decided(Decision),
    /// The timeline is too short to say. The snapshots will, once its whole cause is known.
    LeftToSnapshots,
}

impl Status {
    pub const BOUNDED: Status = Status::Decided(Decision::Bounded);
    pub const LEAK: Status = Status::Decided(Decision::Leak);

    pub fn undecided(caveat: Caveat) -> Self {
        Status::Decided(Decision::Undecided(caveat))
    }
}

/// One site that grew, or a pool of sites that each show too little.
pub struct Candidate {
    /// The site that speaks for it.
    pub site: SiteId,
    /// What piled up at each site, and the sum of that.
    pub sites: Vec<(SiteId, Amount)>,
    pub amount: Amount,
    /// The blocks that are live at the end.
    pub live_blocks: u64,
    pub series: Series,
    pub fit: Fit,
    pub status: Status,
}

impl Candidate {
    /// Fits the `series` of some `sites`. It counts as bounded until it is compared with the
    /// others.
    pub fn fit(sites: &[SiteId], series: Series, axis: &Axis, stats: &[SiteStats]) -> Self {
        let fit = model::fit(&series, axis, PARAMETERS.material_bytes);
        let stats = |site: &SiteId| &stats[site.index()];
        let gain = |site: &SiteId| stats(site).gain().bytes;
        let parts = if let [site] = sites {
            vec![(*site, part_of_growth(stats(site), fit.bytes))]
        } else {
            // Each site gets as much of the pool's bytes as it has of the pool's gain.
            let whole_gain = sites
                .iter()
                .map(|site| gain(site) as f64)
                .sum::<f64>()
                .max(1.0);
            let part = |site: &SiteId| {
                let share = gain(site) as f64 / whole_gain;
                (*site, part_of_growth(stats(site), fit.bytes * share))
            };
            sites
                .iter()
                .map(part)
                .filter(|(_, part)| part.bytes > 0)
                .collect()
        };
        let speaker = sites
            .iter()
            .max_by_key(|site| (stats(site).keeps_rising(), gain(site)));
        let live: Amount = sites.iter().map(|site| stats(site).end()).sum();
        Candidate {
            site: *speaker.expect("a candidate has a site"),
            amount: total(&parts),
            sites: parts,
            live_blocks: live.blocks,
            series,
            fit,
            status: Status::BOUNDED,
        }
    }

    /// Whether it is a few blocks that get larger, and not ever more blocks.
    pub fn is_buffer(&self) -> bool {
        self.live_blocks <= BUFFER_BLOCKS
    }

    pub fn is_leak(&self) -> bool {
        self.status == Status::LEAK
    }

    pub fn is_bounded(&self) -> bool {
        self.status == Status::BOUNDED
    }

    /// Whether it is a leak, or may soon be one.
    pub fn shows_growth(&self) -> bool {
        let is_promising = self.fit.is_promising();
        match self.status {
            Status::Decided(Decision::Leak) => true,
            Status::Decided(Decision::Bounded) => false,
            Status::Decided(Decision::Undecided(caveat)) => {
                is_promising && is_worth_listing(caveat, self.amount, &self.fit)
            }
            Status::LeftToSnapshots => is_promising && stands_out(self.amount, &self.fit),
        }
    }
}

/// So many of the bytes that a site gained, in blocks of the size that it gained lately.
pub fn part_of_growth(stats: &SiteStats, bytes: f64) -> Amount {
    let all = stats.growth();
    if bytes >= all.bytes as f64 {
        return all;
    }
    let like = if stats.gain().bytes > 0 {
        stats.gain()
    } else {
        all
    };
    let blocks = (bytes * like.blocks as f64 / like.bytes.max(1) as f64).round() as u64;
    Amount {
        bytes: bytes as u64,
        blocks: blocks.max(1).min(all.blocks),
    }
}

fn stands_out(amount: Amount, fit: &Fit) -> bool {
    amount.bytes as f64 >= PARAMETERS.stands_out * fit.material
}

/// Whether undecided growth is worth the reader's attention.
pub fn is_worth_listing(caveat: Caveat, amount: Amount, fit: &Fit) -> bool {
    match caveat {
        Caveat::Slowing => stands_out(amount, fit) && fit.has_lasted(),
        Caveat::Uneven => amount.bytes as f64 >= fit.ample(),
        Caveat::Brief | Caveat::Job => stands_out(amount, fit) && fit.is_promising(),
        _ => stands_out(amount, fit),
    }
}
