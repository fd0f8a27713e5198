//! Splits a finding by the stacks that lead it.

use crate::lost::culprit;
use crate::place::{Namer, Place};
use crate::{Finding, Kind, Trace, blame};
use recording::{Amount, Loss, SiteId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// One stack through the blamed frame.
pub struct Part {
    pub site: SiteId,
    /// Its own blocks.
    pub direct: Amount,
    /// Those and the lost blocks that they hold.
    pub sites: Vec<(SiteId, Amount)>,
}

fn is_blamed(finding: &Finding, place: &Place) -> bool {
    finding.trace.blame().is_some_and(|blame| {
        place == blame
            || place.function.is_some()
                && place.line == blame.line
                && culprit(place) == culprit(blame)
    })
}

impl Part {
    /// Its stack, with the finding's blame.
    pub fn trace(&self, namer: &Namer, finding: &Finding) -> Trace {
        let trace = blame::without_evidence(namer, finding.owner(namer.recording).stack(self.site));
        let blamed = trace
            .places
            .iter()
            .position(|place| is_blamed(finding, place));
        Trace {
            blamed: blamed.unwrap_or(trace.blamed),
            ..trace
        }
    }
}

/// The parts of a finding, largest first. Its other sites only come along with these.
pub fn of(namer: &Namer, finding: &Finding) -> Vec<Part> {
    let (recording, process) = (namer.recording, finding.owner(namer.recording));
    let losses: &[Loss] = process.scan.as_ref().map_or(&[], |scan| &scan.losses);
    let own: FxHashMap<SiteId, Amount> = finding.sites.iter().copied().collect();
    let losses: FxHashMap<SiteId, &Loss> = (losses.iter())
        .filter(|loss| finding.kind == Kind::Lost && own.contains_key(&loss.site))
        .map(|loss| (loss.site, loss))
        .collect();
    let leads = |site: SiteId| {
        let mut frames = recording.frames_of(process.stack(site));
        frames.any(|frame| {
            namer
                .at(frame)
                .iter()
                .any(|place| is_blamed(finding, place))
        })
    };
    let whole = |&(site, direct): &(SiteId, Amount)| Part {
        site,
        direct,
        sites: vec![(site, direct)],
    };
    let with_held = |loss: &Loss| {
        let sites = loss
            .held
            .iter()
            .copied()
            .chain([(loss.site, loss.direct)])
            .collect();
        Part {
            site: loss.site,
            direct: loss.direct,
            sites,
        }
    };
    let sites = finding.sites.iter();
    let mut parts: Vec<Part> = sites
        .clone()
        .filter_map(|(site, _)| losses.get(site))
        .filter(|loss| leads(loss.site))
        .map(|loss| with_held(loss))
        .collect();
    if parts.is_empty() {
        parts = sites.filter(|(site, _)| leads(*site)).map(whole).collect();
    }
    parts.sort_by_cached_key(|part| {
        Reverse(
            part.sites
                .iter()
                .map(|(_, amount)| *amount)
                .sum::<Amount>()
                .bytes,
        )
    });
    parts
}
