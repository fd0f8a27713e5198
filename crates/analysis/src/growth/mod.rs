//! Findings for the blocks that pile up.
//!
//! A `Survey` needs no symbols. It puts each site's bytes (`series`) on an axis of work (`clock`),
//! reads their shape (`trend`) and decides what that proves (`standing`, or `snapshots` for a
//! diff), allowing for blocks from before an attach (`turnover`). Then `cause` merges the sites
//! that leak for one reason, by `evidence`, and `wording` says why.

mod cause;
mod clock;
mod evidence;
mod series;
mod snapshots;
mod standing;
mod survey;
#[cfg(test)]
mod tests;
mod trend;
mod turnover;
mod wording;

pub use clock::seconds;
pub use survey::Survey;

use crate::blame::{Blamer, Health};
use crate::holders::Holders;
use crate::place::{Namer, Place};
use crate::units::count;
use crate::{Finding, Kind, Trace};
use cause::{Cause, Member};
use evidence::{TABLE_ENTRY, keep_step};
use recording::{Amount, SiteId, Totals};
use rustc_hash::FxHashSet;
use standing::{Doubt, Standing};
use std::cmp::Reverse;
use survey::Pile;

/// The most piles that are blamed. Smaller ones can still join a finding, or else make one together.
const MAX_MEMBERS: usize = 256;
/// Growth may be a side effect of a loss that is this many times as large.
const SIDE_EFFECT: u64 = 8;

/// The findings and the suspects of one process, besides the `lost` ones.
pub fn findings(
    namer: &Namer,
    index: usize,
    totals: &[Totals],
    survey: &Survey,
    lost: &mut [Finding],
) -> (Vec<Finding>, Vec<Finding>) {
    let process = survey.process;
    // A diff and a sampled run report lost blocks by their growth. Otherwise they have a finding already.
    let is_open =
        |site: SiteId| survey.snapshots > 0 || !process.intervals.is_empty() || !survey.is_lost(site);
    let mut piles: Vec<_> =
        survey.piles.iter().filter(|pile| pile.standing != Standing::Healthy && is_open(pile.site)).collect();
    if piles.is_empty() {
        return Default::default();
    }
    piles.sort_by_key(|pile| Reverse((pile.standing == Standing::Proven, pile.amount.bytes)));
    let mut rest = piles.split_off(MAX_MEMBERS.min(piles.len()));

    let mut health: Vec<_> =
        totals.iter().map(|site| Health { allocated: site.allocated.blocks, leaked: 0 }).collect();
    for (site, amount) in piles.iter().flat_map(|pile| &pile.sites) {
        health[site.index()].leaked = amount.blocks.max(1);
    }
    let followers: Vec<_> =
        (survey.followers()).filter(|(site, _)| health[site.index()].leaked == 0 && is_open(*site)).collect();
    // These may leak or not, so they are no evidence that a function has healthy callers.
    followers.iter().for_each(|(site, _)| health[site.index()] = Health::default());
    let sites = piles.iter().map(|pile| pile.site).chain(followers.iter().map(|(site, _)| *site));
    let holders = Holders::new(process, sites);
    let mut blamer = Blamer::new(namer, process, health);
    let members = piles.into_iter().map(|pile| Member { pile, trace: blamer.trace(pile.site) }).collect();

    let (mut findings, mut suspects) = (Vec::new(), Vec::new());
    for cause in cause::merge(namer, survey, &holders, members, &followers) {
        let (standing, trend) = survey.judge_together(cause.members.iter().map(|member| member.pile));
        let standing = if cause.is_table { Standing::Doubtful(Doubt::Table) } else { standing };

        if let Some(loss) = lost.iter_mut().find(|loss| is_part_of(survey, &holders, &cause, loss)) {
            loss.why += &wording::in_step(cause.amount());
            continue;
        }
        let list = match standing {
            Standing::Proven => &mut findings,
            Standing::Doubtful(doubt) if doubt.is_worth_a_word(cause.amount(), &trend) => &mut suspects,
            _ => continue,
        };
        let site = cause.members[0].pile.site;
        let mut finding = finding(index, survey, &holders, cause);
        if finding.kind == Kind::Growing {
            finding.held_by = holders.path(namer, &mut blamer, site);
        }
        finding.why = wording::why(survey, standing, &trend, &finding, totals);
        list.push(finding);
    }
    let named = findings.iter().chain(&suspects).flat_map(|finding| &finding.sites);
    let named: FxHashSet<SiteId> = named.map(|(site, _)| *site).collect();
    rest.retain(|pile| pile.standing == Standing::Proven && !named.contains(&pile.site));
    findings.extend(remainder(index, survey, &mut blamer, &rest));
    (findings, suspects)
}

/// One finding for the `piles` that are too many to tell apart, at the largest of them.
fn remainder(process: usize, survey: &Survey, blamer: &mut Blamer, piles: &[&Pile]) -> Option<Finding> {
    let trace = blamer.trace(piles.first()?.site);
    let why = format!(
        "This is the largest of {} that grow too, and are counted together. Mend the larger leaks, and they will be told apart.",
        count(piles.len() as u64, "smaller stack")
    );
    Some(Finding {
        noun: survey.noun,
        bytes_per_second: Some(piles.iter().map(|pile| pile.trend.bytes_per_second).sum()),
        sites: piles.iter().flat_map(|pile| pile.sites.iter().copied()).collect(),
        ..Finding::unscanned(process, piles.iter().map(|pile| pile.amount).sum(), trace, why)
    })
}

/// Whether growth is a side effect of a loss. One kind is the table that pointed to the blocks until
/// it was freed without them. The other is a little that comes with each lost block: an
/// interpreter's own pools are roots, so what is held through one of its objects seems reachable.
fn is_part_of(survey: &Survey, holders: &Holders, cause: &Cause, loss: &Finding) -> bool {
    let (Member { pile, trace }, bytes) = (&cause.members[0], cause.amount().bytes);
    if pile.is_buffer() {
        let label = |trace: &Trace| trace.blame().map(Place::label);
        return bytes as f64 <= TABLE_ENTRY * loss.amount.blocks as f64 && label(trace) == label(&loss.trace);
    }
    let growing = cause.sites().map(|(site, _)| survey.latest(site)).sum();
    let lost = loss.sites.iter().map(|(site, _)| survey.latest(*site)).sum();
    bytes <= loss.amount.bytes / SIDE_EFFECT
        && keep_step(growing, lost)
        && !holders.is_from_a_variable(pile.site)
}

fn finding(process: usize, survey: &Survey, holders: &Holders, mut cause: Cause) -> Finding {
    let mut sites: Vec<(SiteId, Amount)> = cause.sites().collect();
    sites.sort_by_key(|(_, amount)| Reverse(amount.bytes));
    let (amount, piles) = (cause.amount(), cause.members.iter().map(|member| member.pile));
    let (rate, bytes) = piles.fold((0.0, 0.0), |(rate, bytes), pile| {
        (rate + pile.trend.bytes_per_second, bytes + pile.amount.bytes as f64)
    });
    let Member { pile, trace } = cause.members.swap_remove(0);
    let is_lost = survey.is_lost(pile.site);
    Finding {
        noun: survey.noun,
        kind: if is_lost { Kind::Lost } else { Kind::Growing },
        scanned: is_lost || holders.saw(pile.site) || survey.was_scanned(pile),
        bytes_per_second: (rate > 0.0).then(|| rate * amount.bytes as f64 / bytes.max(1.0)),
        sites,
        ..Finding::unscanned(process, amount, trace, String::new())
    }
}
