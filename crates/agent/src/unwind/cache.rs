//! The rule for each code address, shared by all threads.

use super::Rule;
use crate::arena::Arena;
use crate::os;
use crate::tracker::Tracker;
use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicU64, fence};

const SETS: usize = 1 << 14;
const WAYS: usize = 4;

/// `address ^ rule`, then `rule`. An entry that two writers tore matches no address.
type Entry = [AtomicU64; 2];

pub struct RuleCache(&'static [[Entry; WAYS]; SETS]);

#[inline(always)]
fn read([check, rule]: &Entry) -> (u64, Rule) {
    let rule = rule.load(Relaxed);
    (check.load(Relaxed) ^ rule, Rule(rule))
}

impl RuleCache {
    pub fn new(arena: &Arena) -> Option<Self> {
        arena.one().map(RuleCache)
    }

    /// The rule for the instruction at `address`, which is not zero.
    #[inline(always)]
    pub fn get(&self, tracker: &Tracker, address: usize) -> Rule {
        // No multiplication: this is on the chain of dependent loads from one frame to the next.
        let set = &self.0[(address >> 2 ^ address >> 16) % SETS];
        match set
            .iter()
            .map(read)
            .find(|(found, _)| *found == address as u64)
        {
            Some((_, rule)) => rule,
            None => Self::fill(tracker, set, address),
        }
    }

    #[cold]
    fn fill(tracker: &Tracker, set: &[Entry; WAYS], address: usize) -> Rule {
        let module = tracker.modules.at(tracker, address);
        let rule = module
            .map(|module| module.image.rule(address))
            .filter(|rule| *rule != Rule::UNKNOWN);
        let rule = rule
            .unwrap_or_else(|| os::rule_by_code(address))
            .in_module(module.map_or(0, |module| module.id));
        // The module's record must not come later than a stack that another thread makes with this rule.
        fence(Release);
        let victim = || &set[(address ^ tracker.tick() as usize) % WAYS];
        let [check, slot] = set
            .iter()
            .find(|entry| read(entry).0 == 0)
            .unwrap_or_else(victim);
        check.store(address as u64 ^ rule.0, Relaxed);
        slot.store(rule.0, Relaxed);
        rule
    }

    /// Drops the rules of code that is no longer mapped.
    pub fn forget(&self, span: Range<usize>) {
        for entry in self
            .0
            .iter()
            .flatten()
            .filter(|entry| span.contains(&(read(entry).0 as usize)))
        {
            entry.iter().for_each(|word| word.store(0, Relaxed));
        }
    }
}
