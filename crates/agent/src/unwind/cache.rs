//! The rule for each code address, in a set-associative cache that all threads share.

use super::modules::Modules;
use super::platform;
use super::rule::Rule;
use crate::memory::{Arena, Storage};
use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicU64, fence};

const SETS: usize = 1 << 14;
/// A set then fills one cache line.
const WAYS: usize = 4;

/// `address ^ rule`, then `rule`. An entry that two writers tore matches no address.
type Entry = [AtomicU64; 2];
type Set = [Entry; WAYS];

pub struct RuleCache {
    sets: &'static [Set; SETS],
    /// Where the rules come from.
    pub modules: Modules,
}

/// An entry's address, which is zero if it is free, and its rule.
#[inline(always)]
fn read([check, rule]: &Entry) -> (u64, Rule) {
    let rule = rule.load(Relaxed);
    (check.load(Relaxed) ^ rule, Rule(rule))
}

fn address_of(entry: &Entry) -> u64 {
    let (address, _) = read(entry);
    address
}

impl RuleCache {
    pub fn new(arena: &Arena, modules: Modules) -> Option<Self> {
        Some(RuleCache {
            sets: arena.one()?,
            modules,
        })
    }

    /// The rule for the instruction at `address`, which is not zero.
    #[inline(always)]
    pub fn get(&self, storage: &Storage, address: usize) -> Rule {
        // No multiplication: this is on the chain of dependent loads from one frame to the next.
        let set = &self.sets[(address >> 2 ^ address >> 16) % SETS];
        let mut entries = set.iter().map(read);
        match entries.find(|(cached_address, _)| *cached_address == address as u64) {
            Some((_, rule)) => rule,
            None => self.fill(storage, set, address),
        }
    }

    #[cold]
    fn fill(&self, storage: &Storage, set: &Set, address: usize) -> Rule {
        let module = self.modules.at(storage, address);
        let mut rule = match module {
            Some(module) => platform::rule_in_image(module.image, address, storage.header()),
            None => Rule::UNKNOWN,
        };
        if rule == Rule::UNKNOWN {
            rule = platform::rule_by_code(address);
        }
        let rule = rule.in_module(module.map_or(0, |module| module.id));
        // The module's record must not come later than a stack that another thread makes with this
        // rule.
        fence(Release);
        let free = set.iter().find(|entry| address_of(entry) == 0);
        // With the tick in it, two addresses do not evict each other for good.
        let victim = || &set[(address ^ storage.tick() as usize) % WAYS];
        let [check, slot] = free.unwrap_or_else(victim);
        check.store(address as u64 ^ rule.0, Relaxed);
        slot.store(rule.0, Relaxed);
        rule
    }

    /// Drops the rules of code that is no longer mapped.
    pub fn forget(&self, span: Range<usize>) {
        for entry @ [check, rule] in self.sets.as_flattened() {
            if span.contains(&(address_of(entry) as usize)) {
                check.store(0, Relaxed);
                rule.store(0, Relaxed);
            }
        }
    }
}
