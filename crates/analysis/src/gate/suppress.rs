//! Takes the suppressed stacks out of a finding.

use super::parts::{self, Part};
use super::{Excused, Reason};
use crate::place::Namer;
use crate::suppressions::{Class, Matcher};
use crate::{Evidence, Finding, Kind};
use recording::{Amount, SiteId};
use std::cmp::Reverse;
use std::collections::BTreeMap;

type Sites = BTreeMap<SiteId, Amount>;

/// The same finding with only these blocks, and the stack of `lead`.
fn with_only(namer: &Namer, finding: &Finding, lead: &Part, sites: Sites) -> Finding {
    let mut sites: Vec<_> = sites
        .into_iter()
        .filter(|(_, amount)| !amount.is_zero())
        .collect();
    sites.sort_by_key(|(_, amount)| Reverse(amount.bytes));
    let amount: Amount = sites.iter().map(|(_, amount)| *amount).sum();
    if amount == finding.amount {
        return finding.clone();
    }
    let figure = |amount: Amount| {
        if finding.per_second.is_some() {
            amount.blocks
        } else {
            amount.bytes
        }
    };
    let share = figure(amount) as f64 / figure(finding.amount).max(1) as f64;
    Finding {
        bytes_per_second: finding.bytes_per_second.map(|rate| rate * share),
        per_second: finding.per_second.map(|rate| rate * share),
        curve: finding
            .curve
            .iter()
            .map(|bytes| (*bytes as f64 * share) as u64)
            .collect(),
        trace: lead.trace(namer, finding),
        amount,
        sites,
        ..finding.clone()
    }
}

/// Moves the parts that suppressions cover to `excused`, and says whether any other is left.
pub fn cut(
    namer: &Namer,
    matcher: &mut Matcher,
    finding: &mut Finding,
    excused: &mut Vec<Excused>,
) -> bool {
    let classes: &[Class] = match finding.kind {
        Kind::Lost => &[Class::Definite],
        Kind::Growing if finding.scanned => &[Class::Reachable],
        Kind::Growing => &[Class::Reachable, Class::Definite],
    };
    let (parts, mut left): (_, Sites) = (
        parts::of(namer, finding),
        finding.sites.iter().copied().collect(),
    );
    let (mut covered, mut uncovered) = (BTreeMap::<usize, (&Part, Sites)>::new(), None);
    for part in &parts {
        let Some(rule) = matcher.find(
            finding.process,
            finding.owner(namer.recording).stack(part.site),
            classes,
        ) else {
            uncovered.get_or_insert(part);
            continue;
        };
        let (taken, mut sum) = (
            &mut covered.entry(rule).or_insert((part, Sites::new())).1,
            Amount::default(),
        );
        for (site, amount) in &part.sites {
            // A diff counts only the growth of what a scan found.
            let here = left.entry(*site).or_default();
            let moved = *here - (*here - *amount);
            (*here, sum) = (*here - moved, sum + moved);
            *taken.entry(*site).or_default() += moved;
        }
        matcher.count(rule, sum);
    }
    let Some((rule, (_, first))) = covered.iter_mut().next() else {
        return true;
    };
    if uncovered.is_none() {
        for (site, amount) in std::mem::take(&mut left) {
            *first.entry(site).or_default() += amount;
            matcher.uses[*rule].amount += amount;
        }
    }
    excused.extend(covered.into_iter().map(|(rule, (lead, sites))| Excused {
        finding: with_only(namer, finding, lead, sites),
        reason: Reason::Suppressed(rule),
    }));
    let Some(lead) = uncovered else { return false };
    let mut rest = with_only(namer, finding, lead, left);
    rest.evidence
        .push(Evidence::Suppressed(finding.amount - rest.amount));
    *finding = rest;
    true
}
