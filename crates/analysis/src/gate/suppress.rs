//! Takes the suppressed stacks out of a finding.

use crate::finding::parts::{self, Part};
use crate::finding::{Evidence, Finding, Kind, largest_first, total};
use crate::stacks::Namer;
use crate::suppressions::{Class, Matcher};
use crate::verdict::excused::{Excused, Reason};
use recording::{Amount, SiteId};
use std::collections::BTreeMap;

type Sites = BTreeMap<SiteId, Amount>;

/// What one suppression covers of a finding.
struct Covered<'a> {
    /// The largest of the parts.
    lead: &'a Part,
    sites: Sites,
}

/// The classes that a finding's blocks may be of.
fn classes(finding: &Finding) -> &'static [Class] {
    match finding.kind {
        Kind::Lost => &[Class::Definite],
        Kind::Growing if finding.scanned => &[Class::Reachable],
        Kind::Growing => &[Class::Reachable, Class::Definite],
    }
}

/// The same finding with only these blocks, and the stack of `lead`.
fn with_only(namer: &Namer, finding: &Finding, lead: &Part, mut sites: Sites) -> Finding {
    sites.retain(|_, amount| !amount.is_zero());
    let sites = largest_first(sites);
    let amount = total(&sites);
    if amount == finding.amount {
        return finding.clone();
    }
    // Handles have no bytes.
    let share = if finding.per_second.is_some() {
        amount.blocks as f64 / finding.amount.blocks.max(1) as f64
    } else {
        amount.bytes as f64 / finding.amount.bytes.max(1) as f64
    };
    let curve = finding
        .curve
        .iter()
        .map(|bytes| (*bytes as f64 * share) as u64);
    Finding {
        bytes_per_second: finding.bytes_per_second.map(|rate| rate * share),
        per_second: finding.per_second.map(|rate| rate * share),
        curve: curve.collect(),
        trace: lead.trace(namer, finding),
        amount,
        sites,
        ..finding.clone()
    }
}

/// Moves the blocks of a part `from` some sites `to` others, and returns how much that was.
fn transfer(part: &Part, from: &mut Sites, to: &mut Sites) -> Amount {
    let mut sum = Amount::default();
    for (site, wanted) in &part.sites {
        let left = from.entry(*site).or_default();
        // A diff counts only the growth of what a scan found, which may be less.
        let moved = Amount {
            bytes: wanted.bytes.min(left.bytes),
            blocks: wanted.blocks.min(left.blocks),
        };
        *left = *left - moved;
        *to.entry(*site).or_default() += moved;
        sum += moved;
    }
    sum
}

/// Moves the parts that suppressions cover to `excused`, and says whether any other is left.
pub fn cut(
    namer: &Namer,
    matcher: &mut Matcher,
    finding: &mut Finding,
    excused: &mut Vec<Excused>,
) -> bool {
    let parts = parts::of(namer, finding);
    let mut left: Sites = finding.sites.iter().copied().collect();
    let mut by_rule = BTreeMap::<usize, Covered>::new();
    let mut largest_uncovered = None;
    for part in &parts {
        let stack = finding.stack(namer.recording, part.site);
        let Some(rule) = matcher.find(finding.process, stack, classes(finding)) else {
            largest_uncovered.get_or_insert(part);
            continue;
        };
        let covered = by_rule.entry(rule).or_insert(Covered {
            lead: part,
            sites: Sites::new(),
        });
        matcher.count(rule, transfer(part, &mut left, &mut covered.sites));
    }
    let Some((first_rule, first)) = by_rule.iter_mut().next() else {
        return true;
    };
    // With no part left, the sites that only come along with them are covered too.
    if largest_uncovered.is_none() {
        for (site, amount) in std::mem::take(&mut left) {
            *first.sites.entry(site).or_default() += amount;
            matcher.uses[*first_rule].amount += amount;
        }
    }
    for (rule, covered) in by_rule {
        excused.push(Excused {
            finding: with_only(namer, finding, covered.lead, covered.sites),
            reason: Reason::Suppressed(rule),
        });
    }
    let Some(lead) = largest_uncovered else {
        return false;
    };
    let mut rest = with_only(namer, finding, lead, left);
    rest.evidence
        .push(Evidence::Suppressed(finding.amount - rest.amount));
    *finding = rest;
    true
}
