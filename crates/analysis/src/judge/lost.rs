//! Findings for the blocks that nothing points to.

use crate::finding::{Evidence, Finding, Kind, largest_first, lost_by_site, total};
use crate::growth::Growth;
use crate::holders;
use crate::model::Fit;
use crate::scope::Scope;
use crate::stacks::{Blamer, LeakCount, Place, Trace};
use recording::{Amount, Loss, Profile, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// A leak recurs if it lost this many blocks separately, or blocks from this many ticks.
pub const RECURRING_BLOCKS: u64 = 3;
pub const RECURRING_GENERATIONS: u32 = 8;
/// The growth over time is fitted for this many losses, the largest.
const MAX_FITTED: usize = 1024;
/// A fit gives the rate of a loss if it covers this share of its bytes.
const FITTED_SHARE: f64 = 0.5;

/// The losses of the latest scan, parted by the first snapshot.
pub struct NewLosses<'a> {
    pub losses: Cow<'a, [Loss]>,
    /// What was lost before that snapshot.
    pub older: Amount,
}

/// The losses of a profile since its `first` snapshot, or all of them if there is none.
pub fn since<'a>(profile: &'a Profile, first: Option<&Profile>, growth: &Growth) -> NewLosses<'a> {
    let mut new = NewLosses {
        losses: Cow::from(profile.losses()),
        older: Amount::default(),
    };
    let Some((first, snapshots)) = first.zip(growth.snapshots.as_ref()) else {
        return new;
    };
    let known = first.losses().iter().map(|loss| (loss.site, loss.direct));
    let known: FxHashMap<SiteId, Amount> = known.collect();
    let losses = new.losses.to_mut();
    for loss in losses.iter_mut() {
        let unknown = loss.direct - known.get(&loss.site).copied().unwrap_or_default();
        // A block that was lost without its stack gaining one may have been lost long before.
        let grown = snapshots.growth(loss.site);
        let direct = if unknown.blocks <= grown.blocks {
            unknown
        } else {
            grown
        };
        let whole = loss.total();
        shrink(loss, direct);
        new.older += whole - loss.total();
    }
    losses.retain(|loss| !loss.direct.is_zero());
    new
}

/// Leaves a loss only these `direct` blocks, and the same share of those that they hold.
fn shrink(loss: &mut Loss, direct: Amount) {
    let share = direct.blocks as f64 / loss.direct.blocks.max(1) as f64;
    let part = |whole: u64| (whole as f64 * share).round() as u64;
    loss.direct = if direct.blocks == 0 {
        Amount::default()
    } else {
        direct
    };
    for (_, held) in &mut loss.held {
        held.bytes = part(held.bytes);
        held.blocks = part(held.blocks);
    }
}

/// The losses of one culprit, largest first, and the stack of the largest.
struct Group<'a> {
    trace: Trace,
    losses: Vec<&'a Loss>,
}

impl Group<'_> {
    fn holds_blocks(&self) -> bool {
        self.losses.iter().any(|loss| !loss.held.is_empty())
    }

    fn holds_blocks_from(&self, site: SiteId) -> bool {
        self.losses.iter().any(|loss| {
            loss.held
                .binary_search_by_key(&site, |(site, _)| *site)
                .is_ok()
        })
    }

    fn holds_blocks_of(&self, other: &Group) -> bool {
        other
            .losses
            .iter()
            .any(|loss| self.holds_blocks_from(loss.site))
    }
}

/// One finding for each culprit of the `losses`.
pub fn findings(scope: &Scope, losses: &[Loss]) -> Vec<Finding> {
    let mut counts = Vec::from_iter(scope.totals.iter().map(LeakCount::healthy));
    for (site, amount) in lost_by_site(losses) {
        counts[site.index()].leaked = amount.blocks;
    }
    let mut blamer = Blamer::new(scope.namer, scope.profile, counts);
    let groups = merge_structures(group_by_culprit(&mut blamer, losses));
    groups
        .into_iter()
        .map(|group| finding(scope, &mut blamer, group))
        .collect()
}

fn group_by_culprit<'a>(blamer: &mut Blamer, losses: &'a [Loss]) -> Vec<Group<'a>> {
    let mut losses = Vec::from_iter(losses);
    losses.sort_by_cached_key(|loss| Reverse(loss.total().bytes));
    let mut groups: Vec<Group> = Vec::new();
    let mut group_of = FxHashMap::default();
    for loss in losses {
        let trace = blamer.trace(loss.site);
        let culprit = trace.blame().map(Place::culprit);
        let index = *group_of.entry(culprit).or_insert(groups.len());
        match groups.get_mut(index) {
            Some(group) => group.losses.push(loss),
            None => groups.push(Group {
                trace,
                losses: vec![loss],
            }),
        }
    }
    groups
}

/// Which block of a lost list or cycle counts as its holder is chance. So two culprits whose lost
/// blocks hold each other's are one kind of structure.
fn merge_structures(groups: Vec<Group>) -> Vec<Group> {
    let mut leaves = Vec::new();
    let mut structures: Vec<Group> = Vec::new();
    for group in groups {
        if !group.holds_blocks() {
            leaves.push(group);
            continue;
        }
        let hold_each_other =
            |larger: &&mut Group| larger.holds_blocks_of(&group) && group.holds_blocks_of(larger);
        match structures.iter_mut().find(hold_each_other) {
            Some(larger) => larger.losses.extend(group.losses),
            None => structures.push(group),
        }
    }
    leaves.extend(structures);
    leaves
}

fn finding(scope: &Scope, blamer: &mut Blamer, group: Group) -> Finding {
    let losses = || group.losses.iter().copied();
    let mut sites = Vec::from_iter(lost_by_site(losses()));
    // Sites with equal bytes are in the order of their ids.
    sites.sort_unstable_by_key(|(site, _)| *site);
    let amount = total(&sites);
    let direct: Amount = losses().map(|loss| loss.direct).sum();
    let direct_sites: BTreeSet<SiteId> = losses().map(|loss| loss.site).collect();
    let cycle = losses()
        .map(|loss| &loss.cycle)
        .find(|cycle| !cycle.is_empty());
    let generations = losses().map(|loss| loss.generations).max().unwrap_or(0);
    let evidence = Evidence::Unreachable {
        direct,
        held: amount - direct,
        here: scope.sum_of(direct_sites),
        cycle: cycle.map(Vec::len),
        generations,
    };
    let held_by = cycle.map(|cycle| holders::cycle(blamer, cycle));
    Finding {
        kind: Kind::Lost,
        scanned: true,
        held_by: held_by.unwrap_or_default(),
        recurs: direct.blocks >= RECURRING_BLOCKS || generations >= RECURRING_GENERATIONS,
        sites: largest_first(sites),
        ..scope.finding(amount, group.trace, evidence)
    }
}

/// Gives each of the `losses` the rate at which its sites grow, if they do. Sorts them by size, and
/// returns how the largest went over time.
pub fn add_rates(growth: &Growth, losses: &mut [Finding]) -> Vec<Fit> {
    losses.sort_by_key(|loss| Reverse(loss.amount.bytes));
    let mut taken = FxHashSet::default();
    let mut sets = Vec::new();
    let mut shares = Vec::new();
    for loss in losses.iter().take(MAX_FITTED) {
        // A site that several losses share tells of the largest, and one that mostly holds live
        // blocks of none.
        let mut telling = loss.sites.clone();
        telling.retain(|(site, _)| growth.is_lost(*site) && taken.insert(*site));
        shares.push(total(&telling).bytes as f64 / loss.amount.bytes.max(1) as f64);
        sets.push(Vec::from_iter(telling.iter().map(|(site, _)| *site)));
    }
    let fits = growth.fit_losses(&sets);
    for ((loss, fit), share) in losses.iter_mut().zip(&fits).zip(shares) {
        if fit.is_promising() && share >= FITTED_SHARE && loss.recurs {
            loss.bytes_per_second = Some(fit.per_second / share);
            loss.rate_interval = fit.has_lasted().then_some(fit.rate);
        }
    }
    fits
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
        let odd = heap.lose("push_odd main", 9, 4).site;
        let amount = recording::Amount::block(16);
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
