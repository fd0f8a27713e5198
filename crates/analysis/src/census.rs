//! Growth between lists of live blocks, such as UMDH's logs. They have no generations and no scan.

use crate::blame::{Blamer, Health};
use crate::growth::seconds;
use crate::lost::group_by_culprit;
use crate::place::Namer;
use crate::units::{count, size};
use crate::{Finding, Summary};
use recording::{Amount, Process, SiteId, Source};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Growth is above the noise if it is this many times as large.
const ABOVE_NOISE: u64 = 4;
/// A finding has this many bytes, or this many blocks and this fraction of the largest growth.
const BYTES: u64 = 64 << 10;
const BLOCKS: u64 = 10;
const OF_LARGEST: u64 = 50;
/// Beyond so many sites, only those are blamed that are large enough to be findings.
const MAX_SITES: usize = 512;

/// The live bytes of each group of sites, in each list.
fn histories(process: &Process, groups: &[Vec<SiteId>]) -> Vec<Vec<u64>> {
    let members =
        groups.iter().enumerate().flat_map(|(group, sites)| sites.iter().map(move |site| (*site, group)));
    let group_of: FxHashMap<SiteId, usize> = members.collect();
    let (mut histories, mut live) = (vec![Vec::new(); groups.len()], vec![Amount::default(); groups.len()]);
    for tick in process.timeline.ticks() {
        for row in tick.rows() {
            if let Some(group) = group_of.get(&row.site) {
                live[*group] = live[*group] + row.allocated - row.freed;
            }
        }
        histories.iter_mut().zip(&live).for_each(|(history, live)| history.push(live.bytes));
    }
    histories
}

/// Why a series of lists speaks against a leak, if it does.
fn objection(history: &[u64]) -> Option<&'static str> {
    let [first, _, .., last] = history[..] else { return None };
    let (steps, middle) = (history.len() - 1, history.len() / 2);
    let late = last.saturating_sub(history[middle]) as f64 / (steps - middle) as f64;
    // The first interval may be warm-up.
    let from = usize::from(middle > 1);
    let early = history[middle].saturating_sub(history[from]) as f64 / (middle - from) as f64;
    let fall = history.windows(2).map(|pair| pair[0].saturating_sub(pair[1])).max().unwrap_or(0);
    if fall > last.saturating_sub(first) / ABOVE_NOISE {
        Some("It has also fallen by much, so this may be chance.")
    } else if late == 0.0 || steps >= 4 && last <= history[steps - steps.div_ceil(3)] {
        Some("It has not grown lately, as after warm-up.")
    } else if late < 0.4 * early {
        Some("It grows more slowly than before, as a cache does near its bound.")
    } else if history.windows(2).filter(|pair| pair[1] > pair[0]).count() < 2 {
        Some("It grew in one interval only.")
    } else {
        None
    }
}

pub fn findings(namer: &Namer, summary: &Summary) -> (Vec<Finding>, Vec<Finding>) {
    let process = &namer.recording.processes[summary.process];
    let [first, .., last] = process.timeline.ticks() else { return Default::default() };
    let mut before = vec![Amount::default(); process.sites.len()];
    first.rows().for_each(|row| before[row.site.index()] += row.allocated);
    let after = |site: SiteId| summary.sites[site.index()].live();
    let growth = |site: SiteId| after(site) - before[site.index()];
    // Without the old count, take the blocks to be of one size.
    let blocks = |site: SiteId| match process.source {
        Source::Comparison { counted: false } => {
            growth(site).bytes / (after(site).bytes / after(site).blocks.max(1)).max(1)
        }
        _ => growth(site).blocks,
    };

    // Healthy sites shrink as often as they grow. The largest fall may be one cache's flush.
    let mut falls: Vec<u64> =
        process.site_ids().map(|site| (before[site.index()] - after(site)).bytes).collect();
    falls.sort_unstable_by_key(|fall| Reverse(*fall));
    let noise = falls.get(1).map_or(0, |fall| fall.saturating_mul(ABOVE_NOISE));

    let mut grown: Vec<_> = process.site_ids().filter(|site| growth(*site).bytes > 0).collect();
    grown.sort_by_key(|site| Reverse(growth(*site).bytes));
    let largest = grown.first().map_or(0, |site| growth(*site).bytes);
    let least = BYTES.min(largest / OF_LARGEST);
    grown.truncate(MAX_SITES.max(grown.partition_point(|site| growth(*site).bytes >= least)));
    let mut health: Vec<_> =
        process.site_ids().map(|site| Health { allocated: after(site).blocks.max(1), leaked: 0 }).collect();
    let is_slight = |site: SiteId| blocks(site) < BLOCKS && growth(site).bytes < least;
    for site in grown.iter().filter(|site| growth(**site).bytes >= noise.min(largest) && !is_slight(**site)) {
        health[site.index()] = Health { allocated: blocks(*site).max(1), leaked: blocks(*site).max(1) };
    }
    let (traces, groups): (Vec<_>, Vec<_>) =
        group_by_culprit(&mut Blamer::new(namer, process, health), grown).into_iter().unzip();

    let (mut findings, mut suspects) = (Vec::new(), Vec::new());
    let length = seconds(last.end - first.end);
    for ((trace, sites), history) in traces.into_iter().zip(&groups).zip(histories(process, &groups)) {
        let amount: Amount = sites.iter().map(|site| growth(*site)).sum();
        let is_many = sites.iter().map(|site| blocks(*site)).fold(0, u64::saturating_add) >= BLOCKS;
        let doubt = objection(&history).or(if growth(sites[0]).bytes < noise {
            Some("Other stacks shrank by nearly as much, so this may be chance.")
        } else if amount.bytes < BYTES && !(is_many && amount.bytes >= largest / OF_LARGEST) {
            Some("That is too little to tell a leak from chance.")
        } else {
            None
        });
        let (from, to) = (size(history[0]), size(history[history.len() - 1]));
        let why = match (doubt, history.len()) {
            (Some(doubt), _) => {
                format!("It grew from {from} to {to}. {doubt} Take another log after more of the same work.")
            }
            (None, 2) => format!(
                "It grew from {from} to {to}, well above the other stacks' noise. A third log would confirm it."
            ),
            (None, logs) => format!(
                "It grew from {from} to {to} over {}, and has not levelled off.",
                count(logs as u64, "log")
            ),
        };
        if doubt.is_some() { &mut suspects } else { &mut findings }.push(Finding {
            bytes_per_second: (length > 0.0).then(|| amount.bytes as f64 / length),
            sites: sites.iter().map(|site| (*site, growth(*site))).collect(),
            curve: if history.len() > 2 { history } else { Vec::new() },
            ..Finding::unscanned(summary.process, amount, trace, why)
        });
    }
    (findings, suspects)
}
