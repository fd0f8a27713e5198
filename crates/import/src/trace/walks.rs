//! Stacks, which come apart from their events: maybe much later, in halves, or as a key that is
//! defined only when it is reused.

use crate::limits;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The stack of what a thread did at one time.
#[derive(Clone, Copy)]
pub struct Walk {
    pub time: u64,
    pub tid: u32,
    /// A place among the distinct stacks.
    pub stack: u32,
}

#[derive(Default)]
pub struct Walks {
    /// Whether the kernel's half of the address space begins at 2 GiB. Its frames are dropped.
    pub is_32_bit: bool,
    ids: FxHashMap<Rc<[u64]>, u32>,
    stacks: Vec<Rc<[u64]>>,
    frames: usize,
    scratch: Vec<u64>,
    walks: Vec<Walk>,
    /// Walks with a key for a stack, and when that was written.
    references: Vec<(Walk, u64, u64)>,
    /// Each key, when it was defined, and as what.
    definitions: Vec<(u64, u64, u32)>,
}

impl Walks {
    fn intern(&mut self, frames: impl Iterator<Item = u64>) -> u32 {
        let kernel = if self.is_32_bit { 1 << 31 } else { 1 << 63 };
        self.scratch.clear();
        self.scratch
            .extend(frames.filter(|address| *address < kernel));
        self.ids.get(&self.scratch[..]).copied().unwrap_or_else(|| {
            let (stack, id) = (
                Rc::<[u64]>::from(&self.scratch[..]),
                self.stacks.len() as u32,
            );
            self.frames += stack.len();
            self.stacks.push(stack.clone());
            self.ids.insert(stack, id);
            id
        })
    }

    pub fn add(&mut self, time: u64, tid: u32, frames: impl Iterator<Item = u64>) {
        let stack = self.intern(frames);
        self.walks.push(Walk { time, tid, stack });
    }

    pub fn refer(&mut self, time: u64, tid: u32, key: u64, written: u64) {
        self.references.push((
            Walk {
                time,
                tid,
                stack: 0,
            },
            key,
            written,
        ));
    }

    pub fn define(&mut self, key: u64, time: u64, frames: impl Iterator<Item = u64>) {
        let stack = self.intern(frames);
        self.definitions.push((key, time, stack));
    }

    /// `others` is the number of other events that are kept.
    pub fn check(&self, others: usize) -> Result<(), String> {
        limits::EVENTS
            .check(others + self.walks.len() + self.references.len() + self.definitions.len())?;
        limits::STACKS.check(self.stacks.len())?;
        limits::FRAMES.check(self.frames)
    }

    /// Gives each key its next definition in time, and returns how many have none.
    pub fn settle(&mut self) -> usize {
        self.definitions.sort_by_key(|(key, time, _)| (*key, *time));
        let mut undefined = 0;
        for (walk, key, written) in std::mem::take(&mut self.references) {
            let next = self
                .definitions
                .partition_point(|(other, time, _)| (*other, *time) < (key, written));
            match self
                .definitions
                .get(next)
                .filter(|(other, ..)| *other == key)
            {
                Some((_, _, stack)) => self.walks.push(Walk {
                    stack: *stack,
                    ..walk
                }),
                None => undefined += 1,
            }
        }
        self.walks
            .retain(|walk| !self.stacks[walk.stack as usize].is_empty());
        self.walks.sort_by_key(|walk| (walk.time, walk.tid));
        undefined
    }

    /// After [`Walks::settle`], those of one thread and time.
    pub fn at(&self, time: u64, tid: u32) -> &[Walk] {
        let rest = &self.walks[self
            .walks
            .partition_point(|walk| (walk.time, walk.tid) < (time, tid))..];
        &rest[..rest.partition_point(|walk| (walk.time, walk.tid) == (time, tid))]
    }

    pub fn frames(&self, stack: u32) -> &[u64] {
        &self.stacks[stack as usize]
    }

    /// The stack that these parts make together.
    pub fn join(&mut self, parts: &[u32]) -> u32 {
        let frames = parts
            .iter()
            .flat_map(|part| self.frames(*part))
            .take(limits::DEPTH.most);
        self.intern(Vec::from_iter(frames.copied()).into_iter())
    }
}
