//! Gives each distinct stack an id, and stores it in the ledger as a node of a tree.
//!
//! The index from a stack's hash to its id is only a cache. Losing a race costs a second node for
//! the same stack, which the recorder merges, so nothing here needs a lock. Two stacks with the
//! same 64-bit hash are taken to be one.

use crate::memory::{Arena, Local, Slot, Storage, discard};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};
use ledger::{CHUNK_NODES, Frame, Node, NodeChunk, root};

const FIRST_INDEX_LEN: usize = 1 << 12;
/// A search gives up after so many entries, which costs only a second node.
const MAX_PROBES: usize = 64;

/// Where the hashes of whole stacks and of marked ones begin. Any two numbers without a pattern
/// would do, and these are digits of pi.
const STACK_SEED: u64 = 0x243f_6a88_85a3_08d3;
const MARKED_SEED: u64 = 0x1319_8a2e_0370_7344;
/// An odd number whose product mixes all bits.
const MULTIPLIER: u128 = 0xd134_2543_de82_ef95;

/// An open-addressed hash table. Each entry is a stack's hash, and then its id.
struct Index {
    entries: &'static [[AtomicU64; 2]],
}

impl Index {
    /// `len` must be a power of two.
    fn new(arena: &Arena, len: usize) -> Option<&'static Index> {
        arena.hold(Index {
            entries: arena.slice(len)?,
        })
    }

    /// How many stacks it takes before it must grow. Fuller than that, searches get long.
    fn capacity(&self) -> usize {
        self.entries.len() / 4 * 3
    }

    fn probes(&self, hash: u64) -> impl Iterator<Item = &[AtomicU64; 2]> {
        let home = (hash >> 32) as usize;
        let mask = self.entries.len() - 1;
        (0..MAX_PROBES).filter_map(move |step| self.entries.get((home + step) & mask))
    }

    #[inline]
    fn find(&self, hash: u64) -> Option<u32> {
        for [key, id] in self.probes(hash) {
            let key = key.load(Relaxed);
            if key == 0 {
                break;
            }
            if key == hash {
                // The id is zero while the thread that claimed the entry has yet to store it.
                let id = id.load(Acquire) as u32;
                return (id != 0).then_some(id);
            }
        }
        None
    }

    fn insert(&self, hash: u64, id: u64) {
        for [key, slot] in self.probes(hash) {
            if key.compare_exchange(0, hash, Relaxed, Relaxed).is_ok() {
                slot.store(id, Release);
                return;
            }
        }
    }
}

pub struct Stacks {
    index: Slot<Index>,
    next_id: AtomicU32,
    first_id: u32,
}

/// The hash of the stack that `frame` adds to the one whose hash is `callers`. Never zero.
#[inline(always)]
fn extend_hash(callers: u64, frame: Frame) -> u64 {
    let product = u128::from(callers ^ frame.0) * MULTIPLIER;
    (product as u64 ^ (product >> 64) as u64) | 1
}

/// Where the ledger has the offset of the chunk that holds the node of stack `id`.
fn chunk_link(storage: &Storage, id: u32) -> Option<&'static AtomicU32> {
    storage.header().node_chunks.get(id as usize / CHUNK_NODES)
}

impl Stacks {
    /// A forked child's ids go on from its `parent`'s, which tells its blocks from those it
    /// inherited.
    pub fn new(arena: &Arena, parent: Option<&Stacks>) -> Option<Self> {
        let first_id = parent.map_or(root::COUNT, |parent| parent.next_id.load(Relaxed));
        let index = Slot::empty();
        index.set(Some(Index::new(arena, FIRST_INDEX_LEN)?));
        Some(Stacks {
            index,
            next_id: AtomicU32::new(first_id),
            first_id,
        })
    }

    /// The first id that has a node in this process's ledger.
    pub fn first_id(&self) -> u32 {
        self.first_id
    }

    /// The id of the stack that has `marker` inside the stack `callers`.
    pub fn marked(&self, storage: &Storage, marker: Frame, callers: u32) -> Option<u32> {
        let hash = extend_hash(MARKED_SEED ^ u64::from(callers) << 16, marker);
        let known = self.index.get()?.find(hash);
        known.or_else(|| self.add(storage, marker, callers, hash))
    }

    /// The id of the stack of `frames`, innermost first, and whether it is new. `hashes` is
    /// scratch space of the same length.
    pub fn intern(
        &self,
        storage: &Storage,
        frames: &[Local<u64>],
        hashes: &[Local<u64>],
        root: u32,
    ) -> Option<(u32, bool)> {
        // Each frame gets the hash of the stack that runs from the root to it.
        let mut hash = extend_hash(STACK_SEED, Frame(root.into()));
        for (frame, slot) in frames.iter().zip(hashes).rev() {
            hash = extend_hash(hash, Frame(frame.get()));
            slot.set(hash);
        }
        // Only the frames inside the longest of those that is known need nodes.
        let index = self.index.get()?;
        let longest_known = hashes
            .iter()
            .enumerate()
            .find_map(|(depth, hash)| Some((depth, index.find(hash.get())?)));
        let (new_frames, mut id) = longest_known.unwrap_or((frames.len(), root));
        for (frame, hash) in frames.iter().zip(hashes).take(new_frames).rev() {
            id = self.add(storage, Frame(frame.get()), id, hash.get())?;
        }
        Some((id, new_frames > 0))
    }

    /// Makes a node for `frame`, called from the stack `parent`, and returns its id.
    fn add(&self, storage: &Storage, frame: Frame, parent: u32, hash: u64) -> Option<u32> {
        let step = |id: u32| (id < 1 << ledger::STACK_BITS).then_some(id + 1);
        let id = self.next_id.fetch_update(Relaxed, Relaxed, step).ok()?;
        let link = chunk_link(storage, id)?;
        if link.load(Acquire) == 0 {
            // If another thread wins, this chunk stays unused.
            let (offset, _) = storage.new_record::<NodeChunk>()?;
            let _ = link.compare_exchange(0, offset, AcqRel, Acquire);
        }
        let node = Self::node(storage, id)?;
        node.frame.store(frame.0, Relaxed);
        node.parent.store(parent, Release);
        let index = self.index.get()?;
        index.insert(hash, id.into());
        // Exactly one thread draws this id, so exactly one grows the index.
        if (id - self.first_id) as usize == index.capacity() {
            self.grow_index(&storage.arena, index);
        }
        Some(id)
    }

    #[cold]
    fn grow_index(&self, arena: &Arena, mut old: &'static Index) {
        // Other threads may have passed the next threshold meanwhile, and then nobody else will.
        while (self.next_id.load(Relaxed) - self.first_id) as usize > old.capacity() {
            let Some(larger) = Index::new(arena, old.entries.len() * 2) else {
                return;
            };
            for [hash, id] in old.entries {
                if id.load(Acquire) != 0 {
                    larger.insert(hash.load(Relaxed), id.load(Relaxed));
                }
            }
            self.index.set(Some(larger));
            discard(old.entries);
            old = larger;
        }
    }

    /// The node of stack `id`.
    pub fn node(storage: &Storage, id: u32) -> Option<&'static Node> {
        let offset = chunk_link(storage, id)?.load(Acquire);
        let chunk = storage.ledger.get::<NodeChunk>(offset)?;
        Some(&chunk[id as usize % CHUNK_NODES])
    }
}
