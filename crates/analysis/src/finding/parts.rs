//! Splits a finding by the stacks that lead it.

use super::{Finding, Kind, total};
use crate::stacks::{Namer, Place, Trace};
use recording::{Amount, Loss, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

/// One stack through the blamed frame.
pub struct Part {
    pub site: SiteId,
    /// Its own blocks.
    pub direct: Amount,
    /// Those and the lost blocks that they hold.
    pub sites: Vec<(SiteId, Amount)>,
}

impl Part {
    fn of_loss(loss: &Loss) -> Self {
        Part {
            site: loss.site,
            direct: loss.direct,
            sites: loss.parts().collect(),
        }
    }

    fn of_site(site: SiteId, direct: Amount) -> Self {
        Part {
            site,
            direct,
            sites: vec![(site, direct)],
        }
    }

    /// Its stack, with the finding's blame.
    pub fn trace(&self, namer: &Namer, finding: &Finding) -> Trace {
        let mut trace = Trace::without_evidence(namer, finding.stack(namer.recording, self.site));
        let blamed = trace
            .places
            .iter()
            .position(|place| is_blamed(finding, place));
        trace.blamed = blamed.unwrap_or(trace.blamed);
        trace
    }
}

fn is_blamed(finding: &Finding, place: &Place) -> bool {
    finding.trace.blame().is_some_and(|blame| {
        place == blame || place.function.is_some() && place.is_same_line(blame)
    })
}

/// Whether the stack of one of a finding's sites goes through the blamed line.
fn leads(namer: &Namer, finding: &Finding, site: SiteId) -> bool {
    let recording = namer.recording;
    let mut frames = recording.frames_of(finding.stack(recording, site));
    frames.any(|frame| {
        namer
            .at(frame)
            .iter()
            .any(|place| is_blamed(finding, place))
    })
}

/// The parts that the scan found lost.
fn lost_parts(namer: &Namer, finding: &Finding) -> Vec<Part> {
    if finding.kind != Kind::Lost {
        return Vec::new();
    }
    let own: FxHashSet<SiteId> = finding.site_ids().collect();
    let all_losses = finding.profile(namer.recording).losses().iter();
    let own_losses = all_losses.filter(|loss| own.contains(&loss.site));
    let loss_at: FxHashMap<SiteId, &Loss> = own_losses.map(|loss| (loss.site, loss)).collect();
    finding
        .site_ids()
        .filter_map(|site| loss_at.get(&site).copied())
        .filter(|loss| leads(namer, finding, loss.site))
        .map(Part::of_loss)
        .collect()
}

/// The parts of a finding, largest first. Its other sites only come along with these.
pub fn of(namer: &Namer, finding: &Finding) -> Vec<Part> {
    let mut parts = lost_parts(namer, finding);
    if parts.is_empty() {
        let leading = finding
            .sites
            .iter()
            .filter(|(site, _)| leads(namer, finding, *site));
        parts.extend(leading.map(|(site, amount)| Part::of_site(*site, *amount)));
    }
    parts.sort_by_cached_key(|part| Reverse(total(&part.sites).bytes));
    parts
}
