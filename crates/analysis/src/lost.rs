//! Findings for the blocks that nothing points to.

use crate::blame::{Blamer, Health};
use crate::growth::Survey;
use crate::holders;
use crate::model::Fit;
use crate::place::{Namer, Place};
use crate::{Evidence, Finding, Kind, Trace};
use recording::{Amount, Loss, Origin, Profile, SiteId, Totals};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// A leak recurs if it lost this many blocks separately, or blocks from this many ticks.
pub const RECURRING_BLOCKS: u64 = 3;
pub const RECURRING_GENERATIONS: u32 = 8;
/// The course over time is fitted for this many losses, the largest.
const MAX_FITTED: usize = 1024;

/// A source line, or an address where there are no lines. The compiler may have made many copies
/// of a line, so a function without lines counts as one culprit.
pub type Culprit = (String, Option<String>, Option<u32>);

pub fn culprit(place: &Place) -> Culprit {
    (
        place.label(),
        place.file.clone().or(place.module.clone()),
        place.line,
    )
}

/// The sites by their culprit, in the order of each one's first site, and that site's stack.
pub fn group_by_culprit(blamer: &mut Blamer, sites: Vec<SiteId>) -> Vec<(Trace, Vec<SiteId>)> {
    let (mut groups, mut places) = (Vec::<(Trace, Vec<SiteId>)>::new(), FxHashMap::default());
    for site in sites {
        let trace = blamer.trace(site);
        // Stacks that never leave the runtime have nothing in common but the allocator.
        let blame = trace
            .blame()
            .filter(|place| place.origin != Origin::Runtime);
        let place = blame.map_or(groups.len(), |blame| {
            *places.entry(culprit(blame)).or_insert(groups.len())
        });
        match groups.get_mut(place) {
            Some((_, sites)) => sites.push(site),
            None => groups.push((trace, vec![site])),
        }
    }
    groups
}

fn whole(loss: &Loss) -> Amount {
    loss.direct + loss.held.iter().map(|(_, amount)| *amount).sum()
}

/// The losses of one culprit, largest first.
struct Group<'a> {
    trace: Trace,
    losses: Vec<&'a Loss>,
}

impl Group<'_> {
    fn holds_blocks_of(&self, other: &Group) -> bool {
        let held = |site: SiteId| {
            self.losses.iter().any(|loss| {
                loss.held
                    .binary_search_by_key(&site, |(site, _)| *site)
                    .is_ok()
            })
        };
        other.losses.iter().any(|loss| held(loss.site))
    }
}

/// The losses of the latest scan that are new since the `first` snapshot, and the sum of the older ones.
pub fn since(survey: &Survey, first: Option<&Profile>) -> (Vec<Loss>, Amount) {
    let mut losses = Vec::from_iter(
        survey
            .owner
            .scan
            .iter()
            .flat_map(|scan| &scan.losses)
            .cloned(),
    );
    let (Some(first), Some(moments)) = (first, &survey.moments) else {
        return (losses, Amount::default());
    };
    let known = first.scan.iter().flat_map(|scan| &scan.losses);
    let known: FxHashMap<SiteId, Amount> = known.map(|loss| (loss.site, loss.direct)).collect();
    let mut older = Amount::default();
    for loss in &mut losses {
        let all = whole(loss);
        let unknown = loss.direct - known.get(&loss.site).copied().unwrap_or_default();
        // A block that was lost without its stack gaining one may have been lost long before.
        let grown = moments.growth(loss.site);
        let new = if unknown.blocks <= grown.blocks {
            unknown
        } else {
            grown
        };
        let share = new.blocks as f64 / loss.direct.blocks.max(1) as f64;
        let part = |whole: u64| (whole as f64 * share).round() as u64;
        loss.direct = if new.blocks == 0 {
            Amount::default()
        } else {
            new
        };
        for (_, held) in &mut loss.held {
            *held = Amount {
                bytes: part(held.bytes),
                blocks: part(held.blocks),
            };
        }
        older += all - whole(loss);
    }
    losses.retain(|loss| !loss.direct.is_zero());
    (losses, older)
}

/// Gives each of the `losses` the rate at which its sites grow, if they do. Sorts them by size, and
/// returns how the largest went over time.
pub fn add_rates(survey: &Survey, losses: &mut [Finding]) -> Vec<Fit> {
    losses.sort_by_key(|loss| Reverse(loss.amount.bytes));
    // A site that several losses share tells of the largest, and one that mostly holds live blocks of none.
    let mut taken = FxHashSet::default();
    let own = |loss: &Finding| {
        let sites = loss.sites.iter().map(|(site, _)| *site);
        Vec::from_iter(sites.filter(|site| survey.is_lost(*site) && taken.insert(*site)))
    };
    let sets: Vec<_> = losses.iter().take(MAX_FITTED).map(own).collect();
    let fits = survey.fit_losses(&sets);
    for ((loss, fit), sites) in losses.iter_mut().zip(&fits).zip(&sets) {
        let sites = FxHashSet::from_iter(sites);
        let fitted = loss
            .sites
            .iter()
            .filter(|(site, _)| sites.contains(site))
            .map(|(_, amount)| *amount);
        let share = fitted.sum::<Amount>().bytes as f64 / loss.amount.bytes.max(1) as f64;
        if fit.is_promising() && share >= 0.5 && loss.recurs {
            loss.bytes_per_second = Some(fit.per_second / share);
            loss.rate_interval = fit.has_lasted().then_some(fit.rate);
        }
    }
    fits
}

/// Adds the `losses` that no finding has already by its growth, and notes the others there.
pub fn merge_into_growth(losses: Vec<Finding>, findings: &mut Vec<Finding>, is_sampled: bool) {
    let growing = findings.len();
    for loss in losses {
        let is_proven =
            |growth: &&mut Finding| growth.caveat.is_none() && growth.shares_a_site_with(&loss);
        match findings[..growing].iter_mut().find(is_proven) {
            Some(growth) if loss.caveat.is_none() && growth.kind == Kind::Growing && is_sampled => {
                growth.prove_lost(Evidence::SomeLost)
            }
            // A few lost blocks on a stack that piles up reachable ones are a leak of their own.
            Some(growth) if growth.kind == Kind::Lost || is_sampled => {}
            _ => findings.push(loss),
        }
    }
    // Of a suspect and a loss with the same blocks, the surer one stays.
    let losses = findings.split_off(growing);
    let (sure, unsure): (Vec<_>, Vec<_>) =
        losses.into_iter().partition(|loss| loss.caveat.is_none());
    let is_replaced = |growth: &Finding| {
        let is_the_loss = is_sampled || growth.kind == Kind::Lost;
        growth.caveat.is_some()
            && is_the_loss
            && sure.iter().any(|loss| loss.shares_a_site_with(growth))
    };
    findings.retain(|growth| !is_replaced(growth));
    let is_new = |loss: &Finding| {
        !findings
            .iter()
            .any(|growth| growth.shares_a_site_with(loss))
    };
    let unsure: Vec<_> = unsure.into_iter().filter(is_new).collect();
    findings.extend(sure.into_iter().chain(unsure));
}

/// One finding for each culprit of the `losses`, which are those of `profile`.
pub fn findings(
    namer: &Namer,
    index: usize,
    profile: &Profile,
    losses: &[Loss],
    totals: &[Totals],
) -> Vec<Finding> {
    let mut losses: Vec<&Loss> = losses.iter().collect();
    losses.sort_by_key(|loss| Reverse(whole(loss).bytes));

    let mut health: Vec<_> = totals
        .iter()
        .map(|site| Health {
            allocated: site.allocated.blocks,
            leaked: 0,
        })
        .collect();
    for (site, amount) in losses.iter().flat_map(|loss| loss.parts()) {
        health[site.index()] += Health {
            allocated: 0,
            leaked: amount.blocks,
        };
    }
    let mut blamer = Blamer::new(namer, profile, health);

    let (mut groups, mut places): (Vec<Group>, FxHashMap<Option<Culprit>, usize>) =
        Default::default();
    for loss in losses {
        let trace = blamer.trace(loss.site);
        let place = *places
            .entry(trace.blame().map(culprit))
            .or_insert(groups.len());
        match groups.get_mut(place) {
            Some(group) => group.losses.push(loss),
            None => groups.push(Group {
                trace,
                losses: vec![loss],
            }),
        }
    }
    merge_structures(groups)
        .into_iter()
        .map(|group| finding(namer, &mut blamer, group, index, totals))
        .collect()
}

/// Which block of a lost list or cycle counts as its holder is chance. So two culprits whose lost
/// blocks hold each other's are one kind of structure.
fn merge_structures(groups: Vec<Group>) -> Vec<Group> {
    let (holders, mut merged): (Vec<_>, Vec<_>) = groups
        .into_iter()
        .partition(|group| group.losses.iter().any(|loss| !loss.held.is_empty()));
    let first_holder = merged.len();
    for group in holders {
        match merged[first_holder..]
            .iter_mut()
            .find(|larger| larger.holds_blocks_of(&group) && group.holds_blocks_of(larger))
        {
            Some(larger) => larger.losses.extend(group.losses),
            None => merged.push(group),
        }
    }
    merged
}

fn finding(
    namer: &Namer,
    blamer: &mut Blamer,
    group: Group,
    process: usize,
    totals: &[Totals],
) -> Finding {
    let mut sites: BTreeMap<SiteId, Amount> = BTreeMap::new();
    for (site, amount) in group.losses.iter().flat_map(|loss| loss.parts()) {
        *sites.entry(site).or_default() += amount;
    }
    let mut sites: Vec<_> = sites.into_iter().collect();
    sites.sort_by_key(|(_, amount)| Reverse(amount.bytes));
    let amount: Amount = sites.iter().map(|(_, amount)| *amount).sum();
    let direct: Amount = group.losses.iter().map(|loss| loss.direct).sum();
    let own_sites: BTreeSet<SiteId> = group.losses.iter().map(|loss| loss.site).collect();
    let here: Totals = own_sites.iter().map(|site| totals[site.index()]).sum();
    let cycle = group
        .losses
        .iter()
        .map(|loss| &loss.cycle)
        .find(|cycle| !cycle.is_empty());
    let generations = group
        .losses
        .iter()
        .map(|loss| loss.generations)
        .max()
        .unwrap_or(0);
    let evidence = Evidence::Unreachable {
        direct,
        held: amount - direct,
        here,
        cycle: cycle.map(Vec::len),
        generations,
    };
    let held_by = cycle.map(|cycle| holders::cycle(namer, blamer, cycle));
    Finding {
        kind: Kind::Lost,
        scanned: true,
        held_by: held_by.unwrap_or_default(),
        recurs: direct.blocks >= RECURRING_BLOCKS || generations >= RECURRING_GENERATIONS,
        sites,
        ..Finding::new(process, amount, group.trace, evidence)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Heap;
    use crate::{Verdict, analyse};

    fn blamed(heap: Heap) -> Vec<String> {
        analyse(&heap.scanned())
            .findings
            .iter()
            .map(|finding| finding.trace.blame().unwrap().label())
            .collect()
    }

    #[test]
    fn a_wrapper_with_healthy_callers_is_skipped_through_its_helpers() {
        let mut heap = Heap::default();
        heap.lose(
            "std::allocator<int>::allocate() try_alloc zalloc reply main",
            50,
            50,
        );
        for caller in ["parse", "log", "sort"] {
            heap.lose(
                &format!("std::allocator<int>::allocate() try_alloc zalloc {caller} main"),
                9,
                0,
            );
        }
        assert_eq!(blamed(heap), ["reply"]);
    }

    #[test]
    fn the_inside_of_a_linked_allocator_is_skipped() {
        let mut heap = Heap::default();
        heap.lose("_take_from_heap _retry malloc _reply main", 50, 50);
        assert_eq!(blamed(heap), ["_reply"]);
    }

    #[test]
    fn an_inlined_wrapper_is_recognised_by_name() {
        let mut heap = Heap::default();
        heap.lose("xalloc+reply main", 50, 50);
        for caller in ["parse", "log"] {
            heap.lose(&format!("xalloc+{caller} main"), 9, 0);
        }
        assert_eq!(blamed(heap), ["reply"]);
    }

    #[test]
    fn the_users_frame_is_blamed_inside_an_executor_and_outside_a_container() {
        for theirs in [
            "/h/.cargo/registry/src/x/lib.rs",
            "/p/third_party/x/map.h",
            "/usr/include/boost/x.hpp",
        ] {
            for ours in ["/p/src/app.rs", "/p/deps/app/src/app.rs"] {
                let theirs = theirs.replace("/p/", ours.trim_end_matches("src/app.rs"));
                let mut heap = Heap::default();
                heap.lose(
                    &format!("{theirs}!insert {ours}!task {theirs}!poll@1 {theirs}!run"),
                    50,
                    50,
                );
                for line in 2..9 {
                    heap.lose(
                        &format!("{theirs}!insert {ours}!task {theirs}!poll@{line} {theirs}!run"),
                        50,
                        0,
                    );
                }
                assert_eq!(blamed(heap), ["task"], "{theirs} {ours}");
            }
        }
    }

    #[test]
    fn a_helper_without_healthy_callers_is_one_finding() {
        let mut heap = Heap::default();
        for caller in ["a", "b", "c"] {
            heap.lose(&format!("helper {caller} main"), 10, 10);
        }
        heap.lose("other main", 1000, 0);
        assert_eq!(blamed(heap), ["helper"]);
    }

    #[test]
    fn a_rare_leak_is_not_moved_to_the_caller_that_happened_to_hit_it() {
        let mut heap = Heap::default();
        heap.lose("handle serve main", 10_000, 20);
        for caller in ["warm_up", "self_test", "shutdown"] {
            heap.lose(&format!("handle {caller} main"), 30, 0);
        }
        assert_eq!(blamed(heap), ["handle"]);
    }

    #[test]
    fn a_recurring_leak_ranks_above_a_larger_single_one() {
        let mut heap = Heap::default();
        heap.lose("once main", 1, 1).direct.bytes = 1 << 20;
        heap.lose("small main", 10, 10);
        heap.lose("larger main", 20, 20);
        assert_eq!(blamed(heap), ["larger", "small", "once"]);
    }

    #[test]
    fn lists_whose_heads_come_from_two_places_are_one_finding() {
        let mut heap = Heap::default();
        let (odd, amount) = (
            heap.lose("push_odd main", 9, 4).site,
            recording::Amount::block(16),
        );
        let even = heap.lose("push_even main", 9, 3);
        even.held.push((odd, amount));
        let even = even.site;
        heap.losses[0].held.push((even, amount));
        assert_eq!(blamed(heap), ["push_odd"]);
    }

    #[test]
    fn no_allocations_is_not_clean() {
        assert_eq!(
            analyse(&Heap::default().scanned()).verdict,
            Verdict::Inconclusive
        );
        let mut heap = Heap::default();
        heap.lose("main", 1, 0);
        assert_eq!(analyse(&heap.scanned()).verdict, Verdict::Clean);
    }
}
