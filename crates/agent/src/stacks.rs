//! Gives each distinct stack an id, and stores it in the ledger as a node of a tree.
//!
//! The index from a stack's hash to its id is only a cache. Losing a race costs a second node for
//! the same stack, which the recorder merges, so nothing here needs a lock. Two stacks with the
//! same 64-bit hash are taken to be one.

use crate::arena::Arena;
use crate::memory::{Local, Slot, discard};
use crate::tracker::Tracker;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};
use ledger::{CHUNK_NODES, Frame, Node, NodeChunk, root};

const FIRST_INDEX_LEN: usize = 1 << 12;
const MAX_PROBES: usize = 64;

/// Pairs of a hash and an id.
struct Index(&'static [[AtomicU64; 2]]);

impl Index {
    fn new(arena: &Arena, len: usize) -> Option<&'static Index> {
        arena.hold(Index(arena.slice(len)?))
    }

    fn probes(&self, hash: u64) -> impl Iterator<Item = &[AtomicU64; 2]> {
        let home = (hash >> 32) as usize;
        (0..MAX_PROBES).filter_map(move |step| self.0.get((home + step) & (self.0.len() - 1)))
    }

    #[inline]
    fn find(&self, hash: u64) -> Option<u32> {
        for [key, id] in self.probes(hash) {
            match key.load(Relaxed) {
                0 => break,
                found if found == hash => {
                    return Some(id.load(Acquire) as u32).filter(|id| *id != 0);
                }
                _ => {}
            }
        }
        None
    }

    fn insert(&self, hash: u64, id: u64) {
        let claim =
            |[key, _]: &&[AtomicU64; 2]| key.compare_exchange(0, hash, Relaxed, Relaxed).is_ok();
        if let Some([_, slot]) = self.probes(hash).find(claim) {
            slot.store(id, Release);
        }
    }
}

pub struct Stacks {
    index: Slot<Index>,
    next_id: AtomicU32,
    first: u32,
}

/// The hash of the stack that `frame` adds to the one whose hash is `callers`. Never zero.
#[inline(always)]
fn extend(callers: u64, frame: Frame) -> u64 {
    let product = u128::from(callers ^ frame.0) * 0xd134_2543_de82_ef95;
    (product as u64 ^ (product >> 64) as u64) | 1
}

impl Stacks {
    /// A forked child's ids go on from its `parent`'s, which tells its blocks from those it inherited.
    pub fn new(arena: &Arena, parent: Option<&Stacks>) -> Option<Self> {
        let (index, first) = (
            Slot::empty(),
            parent.map_or(root::COUNT, |parent| parent.next_id.load(Relaxed)),
        );
        index.set(Some(Index::new(arena, FIRST_INDEX_LEN)?));
        Some(Stacks {
            index,
            next_id: AtomicU32::new(first),
            first,
        })
    }

    /// The first id that has a node in this process's ledger.
    pub fn first(&self) -> u32 {
        self.first
    }

    /// The id of the stack that has `marker` inside the `callers`.
    pub fn marked(&self, tracker: &Tracker, marker: Frame, callers: u32) -> Option<u32> {
        let hash = extend(0x1319_8a2e_0370_7344 ^ u64::from(callers) << 16, marker);
        self.index
            .get()?
            .find(hash)
            .or_else(|| self.add(tracker, marker, callers, hash))
    }

    /// The id of the stack of `frames`, innermost first, and whether it is new. `hashes` is
    /// scratch space of the same length.
    pub fn intern(
        &self,
        tracker: &Tracker,
        frames: &[Local<u64>],
        hashes: &[Local<u64>],
        root: u32,
    ) -> Option<(u32, bool)> {
        let mut hash = extend(0x243f_6a88_85a3_08d3, Frame(root.into()));
        for (frame, slot) in frames.iter().zip(hashes).rev() {
            hash = extend(hash, Frame(frame.get()));
            slot.set(hash);
        }
        let index = self.index.get()?;
        let known = hashes
            .iter()
            .enumerate()
            .find_map(|(depth, hash)| Some((depth, index.find(hash.get())?)));
        let (new, mut id) = known.unwrap_or((frames.len(), root));
        for (frame, hash) in frames.iter().zip(hashes).take(new).rev() {
            id = self.add(tracker, Frame(frame.get()), id, hash.get())?;
        }
        Some((id, new > 0))
    }

    fn add(&self, tracker: &Tracker, frame: Frame, parent: u32, hash: u64) -> Option<u32> {
        let step = |id: u32| (id < 1 << ledger::STACK_BITS).then_some(id + 1);
        let id = self.next_id.fetch_update(Relaxed, Relaxed, step).ok()?;
        let chunk = tracker
            .header()
            .node_chunks
            .get(id as usize / CHUNK_NODES)?;
        if chunk.load(Acquire) == 0 {
            let _ = chunk.compare_exchange(0, tracker.record::<NodeChunk>()?.0, AcqRel, Acquire);
        }
        let node = Self::node(tracker, id)?;
        node.frame.store(frame.0, Relaxed);
        node.parent.store(parent, Release);
        let index = self.index.get()?;
        index.insert(hash, id.into());
        // Exactly one thread draws this id, so exactly one grows the index.
        if (id - self.first) as usize == index.0.len() / 4 * 3 {
            self.grow(&tracker.arena, index);
        }
        Some(id)
    }

    #[cold]
    fn grow(&self, arena: &Arena, mut old: &'static Index) {
        // Other threads may have passed the next threshold meanwhile, and then nobody else will.
        while (self.next_id.load(Relaxed) - self.first) as usize > old.0.len() / 4 * 3 {
            let Some(larger) = Index::new(arena, old.0.len() * 2) else {
                return;
            };
            for [hash, id] in old.0.iter().filter(|[_, id]| id.load(Acquire) != 0) {
                larger.insert(hash.load(Relaxed), id.load(Relaxed));
            }
            self.index.set(Some(larger));
            discard(old.0);
            old = larger;
        }
    }

    /// The node of stack `id`.
    pub fn node(tracker: &Tracker, id: u32) -> Option<&'static Node> {
        let chunk = tracker
            .header()
            .node_chunks
            .get(id as usize / CHUNK_NODES)?
            .load(Acquire);
        Some(&tracker.shared.get::<NodeChunk>(chunk)?[id as usize % CHUNK_NODES])
    }
}
