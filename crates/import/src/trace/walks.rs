//! Stacks, which come apart from their events: maybe much later, in halves, or as a key that is
//! defined only when it is reused.

use crate::limits::{self, Excess};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The stack of what a thread did at one time.
#[derive(Clone, Copy)]
pub struct Walk {
    time: u64,
    tid: u32,
    /// A place among the distinct stacks.
    pub stack: u32,
}

/// A walk with a key in place of its stack.
struct Reference {
    time: u64,
    tid: u32,
    key: u64,
    /// When it was written, which may be after the event.
    written: u64,
}

/// The stack that a key has stood for until `time`.
struct Definition {
    key: u64,
    time: u64,
    stack: u32,
}

#[derive(Default)]
pub struct Walks {
    /// Whether the kernel's half of the address space begins at 2 GiB. Its frames are dropped.
    pub is_32_bit: bool,
    /// The distinct stacks, and the place of each.
    stacks: Vec<Rc<[u64]>>,
    ids: FxHashMap<Rc<[u64]>, u32>,
    frame_count: usize,
    /// Saves an allocation for each stack that is known already.
    scratch: Vec<u64>,
    walks: Vec<Walk>,
    references: Vec<Reference>,
    definitions: Vec<Definition>,
}

impl Walks {
    fn intern(&mut self, frames: impl Iterator<Item = u64>) -> u32 {
        let kernel = if self.is_32_bit { 1 << 31 } else { 1 << 63 };
        self.scratch.clear();
        self.scratch
            .extend(frames.filter(|address| *address < kernel));
        if let Some(known) = self.ids.get(&self.scratch[..]) {
            return *known;
        }
        let stack = Rc::<[u64]>::from(&self.scratch[..]);
        let id = self.stacks.len() as u32;
        self.frame_count += stack.len();
        self.stacks.push(stack.clone());
        self.ids.insert(stack, id);
        id
    }

    pub fn add(&mut self, time: u64, tid: u32, frames: impl Iterator<Item = u64>) {
        let stack = self.intern(frames);
        self.walks.push(Walk { time, tid, stack });
    }

    pub fn refer(&mut self, time: u64, tid: u32, key: u64, written: u64) {
        self.references.push(Reference {
            time,
            tid,
            key,
            written,
        });
    }

    pub fn define(&mut self, key: u64, time: u64, frames: impl Iterator<Item = u64>) {
        let stack = self.intern(frames);
        self.definitions.push(Definition { key, time, stack });
    }

    /// `other_events` is the number of other events that are kept.
    pub fn check_limits(&self, other_events: usize) -> Result<(), Excess> {
        let own_events = self.walks.len() + self.references.len() + self.definitions.len();
        limits::EVENTS.check(other_events + own_events)?;
        limits::STACKS.check(self.stacks.len())?;
        limits::FRAMES.check(self.frame_count)
    }

    /// Gives each key its next definition in time, and returns how many have none.
    pub fn settle(&mut self) -> usize {
        self.definitions.sort_by_key(|one| (one.key, one.time));
        let mut undefined = 0;
        for Reference {
            time,
            tid,
            key,
            written,
        } in std::mem::take(&mut self.references)
        {
            let next = self
                .definitions
                .partition_point(|one| (one.key, one.time) < (key, written));
            match self.definitions.get(next) {
                Some(found) if found.key == key => {
                    self.walks.push(Walk {
                        time,
                        tid,
                        stack: found.stack,
                    });
                }
                _ => undefined += 1,
            }
        }
        // The kernel's half of a stack has no frames left.
        self.walks
            .retain(|walk| !self.stacks[walk.stack as usize].is_empty());
        self.walks.sort_by_key(|walk| (walk.time, walk.tid));
        undefined
    }

    /// After [`Walks::settle`], those of one thread and time.
    pub fn at(&self, time: u64, tid: u32) -> &[Walk] {
        let start = self
            .walks
            .partition_point(|walk| (walk.time, walk.tid) < (time, tid));
        let rest = &self.walks[start..];
        &rest[..rest.partition_point(|walk| (walk.time, walk.tid) == (time, tid))]
    }

    pub fn frames(&self, stack: u32) -> &[u64] {
        &self.stacks[stack as usize]
    }

    /// The stack that these parts make together.
    pub fn join(&mut self, parts: &[u32]) -> u32 {
        let frames = parts.iter().flat_map(|part| self.frames(*part));
        let frames: Vec<u64> = frames.take(limits::DEPTH.most).copied().collect();
        self.intern(frames.into_iter())
    }
}
