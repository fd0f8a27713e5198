//! All that the figures say about one process's growth, before any stack is looked at.

use super::clock::Clock;
use super::series::{self, Outline, Series};
use super::standing::{self, Doubt, Standing};
use super::trend::{self, BUFFER_BLOCKS, Shape, Trend};
use super::turnover;
use crate::Finding;
use recording::{Amount, Process, Recording, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};

/// A site is lost if a scan finds this fraction of its pile lost. Stale pointers hide the rest.
const LOST_FRACTION: u64 = 3;

/// The growth of one site, or of a pool of small ones.
pub struct Pile {
    /// The site that speaks for it.
    pub site: SiteId,
    /// What piled up at each site.
    pub sites: Vec<(SiteId, Amount)>,
    pub amount: Amount,
    pub series: Series,
    pub trend: Trend,
    pub standing: Standing,
}

impl Pile {
    fn new(sites: &[SiteId], series: Series, clock: &Clock, outlines: &[Outline]) -> Self {
        let trend = trend::judge(&series, clock);
        let outline = |site: SiteId| &outlines[site.index()];
        let gained = sites.iter().map(|site| outline(*site).gain().bytes as f64).sum::<f64>().max(1.0);
        let piled = |site: SiteId| match sites.len() {
            1 => part(outline(site), trend.bytes),
            _ => part(outline(site), trend.bytes * outline(site).gain().bytes as f64 / gained),
        };
        let speaker =
            sites.iter().max_by_key(|site| (outline(**site).keeps_rising(), outline(**site).gain().bytes));
        let parts: Vec<_> =
            sites.iter().map(|site| (*site, piled(*site))).filter(|(_, part)| part.bytes > 0).collect();
        Pile {
            site: speaker.copied().unwrap_or(SiteId(0)),
            amount: parts.iter().map(|(_, amount)| *amount).sum(),
            sites: parts,
            series,
            trend,
            standing: Standing::Healthy,
        }
    }

    /// Whether it is a few blocks that get larger, and not ever more blocks.
    pub fn is_buffer(&self) -> bool {
        self.series.blocks <= BUFFER_BLOCKS
    }
}

/// So many of the bytes that a site gained, in blocks of the size that it gained lately.
fn part(outline: &Outline, bytes: f64) -> Amount {
    let (all, gain) = (outline.growth(), outline.gain());
    if bytes >= all.bytes as f64 {
        return all;
    }
    let like = if gain.bytes > 0 { gain } else { all };
    let blocks = (bytes * like.blocks as f64 / like.bytes.max(1) as f64).round() as u64;
    Amount { bytes: bytes as u64, blocks: blocks.max(1).min(all.blocks) }
}

pub struct Survey<'a> {
    pub process: &'a Process,
    /// What one of its blocks is called.
    pub noun: &'static str,
    pub clock: Clock,
    /// One for each site.
    pub outlines: Vec<Outline>,
    pub piles: Vec<Pile>,
    /// How many snapshots are compared, or zero for a whole run.
    pub snapshots: usize,
    /// What the latest scan found lost at each site.
    lost: FxHashMap<SiteId, u64>,
    /// The pile that each site has alone.
    own_piles: FxHashMap<SiteId, usize>,
    /// The sites that only replace blocks from before the attach.
    pub replacing: FxHashSet<SiteId>,
}

impl<'a> Survey<'a> {
    /// Judges all but the first `skipped` ticks, for the sets of sites that `choose` gives.
    pub(super) fn new(
        process: &'a Process,
        skipped: usize,
        choose: impl FnOnce(&[Outline]) -> Vec<Vec<SiteId>>,
    ) -> Self {
        let clock = Clock::new(process, skipped);
        let outlines = series::outlines(process, &clock);
        let sets = choose(&outlines);
        let all = if sets.is_empty() { Vec::new() } else { series::gather(process, &clock, &sets) };
        let piles =
            sets.iter().zip(all).map(|(sites, series)| Pile::new(sites, series, &clock, &outlines)).collect();
        let own_piles = sets.iter().zip(0..).filter(|(sites, _)| sites.len() == 1);
        let own_piles = own_piles.map(|(sites, index)| (sites[0], index)).collect();
        let mut lost: FxHashMap<SiteId, u64> = FxHashMap::default();
        for loss in process.scan.iter().flat_map(|scan| &scan.losses) {
            for (site, amount) in loss.held.iter().copied().chain([(loss.site, loss.direct)]) {
                let bytes = lost.entry(site).or_default();
                *bytes = bytes.saturating_add(amount.bytes);
            }
        }
        let replacing = FxHashSet::default();
        let mut survey = Survey {
            process,
            noun: "block",
            clock,
            outlines,
            piles,
            snapshots: 0,
            lost,
            own_piles,
            replacing,
        };
        standing::assign(&mut survey);
        survey
    }

    pub fn counting(self, noun: &'static str) -> Self {
        Survey { noun, ..self }
    }

    /// Judges a whole run. The `recording` has the stacks by which small sites are pooled.
    pub fn of_run(recording: Option<&Recording>, process: &'a Process) -> Self {
        let mut survey = Survey::new(process, 0, |outlines| series::candidates(recording, process, outlines));
        turnover::allow_for(&mut survey, 1);
        survey
    }

    pub fn shows_growth(&self) -> bool {
        self.piles.iter().any(|pile| match pile.standing {
            Standing::Proven => true,
            Standing::Doubtful(doubt @ (Doubt::Brief | Doubt::Small)) => {
                doubt.is_worth_a_word(pile.amount, &pile.trend) && standing::is_promising(&pile.trend)
            }
            _ => false,
        })
    }

    /// The step by whose end the latest scan had been made.
    fn scan_step(&self) -> Option<usize> {
        let time = super::clock::seconds(self.process.scan.as_ref()?.time);
        let at_exit = self.process.scan.as_ref()?.at_exit;
        let step = self.clock.steps.partition_point(|step| step.time < time);
        Some(if at_exit { self.clock.last() } else { step.min(self.clock.last()) })
    }

    /// Whether a scan shows that what piles up at the site is lost.
    pub fn is_lost(&self, site: SiteId) -> bool {
        let (Some(lost), Some(step)) = (self.lost.get(&site), self.scan_step()) else { return false };
        let piled = match self.own_piles.get(&site).map(|index| &self.piles[*index]) {
            Some(pile) => pile.amount.bytes.min(pile.series.live[step] as u64),
            None => (self.outlines[site.index()].growth().bytes as f64 * self.clock.steps[step].work) as u64,
        };
        *lost >= piled / LOST_FRACTION
    }

    /// Whether a scan came while some of the pile was there.
    pub fn was_scanned(&self, pile: &Pile) -> bool {
        let began = self.clock.steps[pile.trend.onset].time;
        let mut scans = self.process.earlier_scan.iter().chain(&self.process.scan);
        scans.any(|scan| match scan.at_exit {
            true => {
                scan.classes.still_reachable.bytes.saturating_add(scan.classes.possibly_lost.bytes)
                    >= pile.amount.bytes
            }
            false => super::clock::seconds(scan.time) > began,
        })
    }

    /// Gives a lost finding the rate at which its sites grow, if they do.
    pub fn add_rate(&self, finding: &mut Finding) {
        let (mut rate, mut bytes) = (0.0, 0.0);
        for (site, lost) in &finding.sites {
            let Some(Pile { trend, .. }) = self.own_piles.get(site).map(|index| &self.piles[*index]) else {
                continue;
            };
            if trend.shape == Shape::Steady && standing::is_promising(trend) && self.is_lost(*site) {
                // Another finding may hold part of the site's blocks.
                let share = lost.bytes as f64 / self.lost.get(site).map_or(1, |all| 1.max(*all)) as f64;
                (rate, bytes) = (rate + trend.bytes_per_second * share, bytes + lost.bytes as f64);
            }
        }
        if bytes > 0.0 && bytes >= finding.amount.bytes as f64 / 2.0 {
            finding.bytes_per_second = Some(rate * finding.amount.bytes as f64 / bytes);
            finding.recurs = true;
        }
    }

    /// The blocks that a site gained in the last third, when any warm-up is over.
    pub fn latest(&self, site: SiteId) -> f64 {
        let live = self.outlines[site.index()].live;
        (live[3] - live[2]).blocks as f64
    }

    /// The sites that prove nothing alone, but may be part of a leak, with what they gained.
    pub fn followers(&self) -> impl Iterator<Item = (SiteId, Amount)> + '_ {
        self.process.site_ids().zip(&self.outlines).filter_map(|(site, outline)| {
            let is_buffer = outline.end().blocks as f64 <= BUFFER_BLOCKS && outline.live[1].bytes > 0;
            let rises = outline.keeps_rising() || is_buffer && outline.gain().bytes > 0;
            let pile = || self.own_piles.get(&site).map(|index| &self.piles[*index]);
            let is_settled = || !is_buffer && pile().is_some_and(|pile| pile.trend.shape <= Shape::Levelled);
            (rises && !is_settled() && !self.replacing.contains(&site))
                .then(|| {
                    (
                        site,
                        part(outline, if is_buffer { f64::MAX } else { 1.5 * outline.gain().bytes as f64 }),
                    )
                })
                .filter(|(_, amount)| amount.bytes > 0)
        })
    }

    /// What the piles of one cause prove. The first one leads. Weak ones may be strong together.
    pub fn judge_together<'p>(&self, piles: impl Iterator<Item = &'p Pile> + Clone) -> (Standing, Trend) {
        let proven = piles.clone().find(|pile| pile.standing == Standing::Proven);
        let Some(lead) = proven.or(piles.clone().next()) else {
            return (Standing::Healthy, Trend::default());
        };
        if matches!(lead.standing, Standing::Doubtful(Doubt::Brief | Doubt::Small))
            && piles.clone().count() > 1
        {
            let mut sum = Series::empty(&self.clock);
            piles.for_each(|pile| sum.add(&pile.series));
            let trend = trend::judge(&sum, &self.clock);
            // These piles were picked because they rose, so their sum must clear the highest bar.
            if standing::of(&trend, self.piles.len()) == Standing::Proven {
                return (standing::in_context(self, &trend), trend);
            }
        }
        (lead.standing, lead.trend)
    }
}
