//! Stacks, modules and single events.

use crate::plain::records;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

/// Stack ids fit in this many bits.
pub const STACK_BITS: u32 = 24;
/// The number of nodes in a [`NodeChunk`].
pub const CHUNK_NODES: usize = 4096;
/// The number of chunks that hold every possible node.
pub const NODE_CHUNKS: usize = (1 << STACK_BITS) / CHUNK_NODES;
/// How many heaps are told apart. The last id stands for all further ones.
pub const HEAPS: usize = 1024;
/// The longest [`Text`].
pub const TEXT_LEN: usize = 4000;

/// Stack ids that have no node. They are the parents of outermost frames.
pub mod root {
    /// The stack reaches the start of its thread. As a whole stack: a block that was never seen.
    pub const COMPLETE: u32 = 0;
    /// The stack was deeper than the agent follows, or the agent had no room for it.
    pub const TRUNCATED: u32 = 1;
    /// The outermost frame has no unwind data that the agent understands.
    pub const BROKEN: u32 = 2;
    /// Some caller was guessed, so frames may be missing or wrong.
    pub const UNSURE: u32 = 3;
    /// The first id that has a node.
    pub const COUNT: u32 = 4;
}

/// The nodes of consecutive stack ids.
pub type NodeChunk = [Node; CHUNK_NODES];

records! {
    /// A stack: one frame, called from a shorter stack.
    pub struct Node {
        /// A [`Frame`].
        pub frame: AtomicU64,
        /// The stack of the callers. Always a smaller id.
        pub parent: AtomicU32,
    }

    /// An executable or a library.
    pub struct Module {
        /// Where it is mapped.
        pub span: Span,
        /// What was added to the addresses in its file.
        pub bias: AtomicU64,
        /// The tick in which a stack first ran through it.
        pub tick: AtomicU32,
        /// The length of `build_id`.
        pub build_id_len: AtomicU32,
        /// Its build id.
        pub build_id: [AtomicU8; 40],
        /// Its path.
        pub path: Text,
        /// The time stamp of a Windows image.
        pub timestamp: AtomicU32,
        /// The path of a Windows image's PDB.
        pub pdb: Text,
    }

    /// A heap. When it is destroyed, the next one that the same stack creates takes its id.
    pub struct Heap {
        /// Its handle, with [`Heap::DESTROYED`] once it is. Zero while the id is free.
        pub handle: AtomicU64,
        /// The stack that created it, or zero if the agent did not see that.
        pub creator: AtomicU32,
        /// For a later recorder: its place among the recording's heaps plus one, or zero.
        pub recorded: AtomicU32,
    }

    /// One allocation or free.
    pub struct Event {
        /// The monotonic clock, in nanoseconds. Written last, so zero means "not yet".
        pub time: AtomicU64,
        /// The block's address.
        pub address: AtomicU64,
        /// The block's size.
        pub size: AtomicU64,
        /// The stack that allocated the block.
        pub stack: AtomicU32,
        /// Non-zero for a free.
        pub freed: AtomicU32,
    }

    /// A change to a range of addresses.
    pub struct MapEvent {
        /// The low half of the event's number plus one. Written last.
        pub number: AtomicU32,
        /// For a later recorder: the tick in which the event was read plus one, or zero.
        pub read_in: AtomicU32,
        /// The range.
        pub span: Span,
        /// A [`MapChange`].
        pub change: AtomicU32,
        /// The stack that made it, or zero.
        pub stack: AtomicU32,
    }

    /// A range of addresses.
    pub struct Span {
        /// The first address.
        pub start: AtomicU64,
        /// One past the last.
        pub end: AtomicU64,
    }

    /// A short string of bytes.
    pub struct Text {
        /// The length.
        pub len: AtomicU32,
        /// The bytes.
        pub bytes: [AtomicU8; TEXT_LEN],
    }
}

/// What became of a range of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum MapChange {
    /// It was given back. An empty range stands for the whole mapping that has its start.
    Unmapped,
    /// The allocator mapped it. Its free memory and metadata point into lost blocks.
    Allocator,
    /// The program mapped it, so pointers in it keep blocks alive.
    Mapped,
    /// The same without access, so that it costs only addresses.
    Reserved,
    /// Whatever was only reserved in it can now be used.
    Committed,
    /// Whatever was reserved in it is only reserved again.
    Decommitted,
    /// The program can find it without a pointer: it chose the address, or told the system of it.
    Pinned,
    /// The program says that the block which has the start is no leak.
    Excused,
}

impl MapChange {
    /// The change with this number.
    pub fn from_number(number: u32) -> Option<Self> {
        use MapChange::*;
        [
            Unmapped,
            Allocator,
            Mapped,
            Reserved,
            Committed,
            Decommitted,
            Pinned,
            Excused,
        ]
        .get(number as usize)
        .copied()
    }
}

/// Something other than memory that is counted like a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// A thread that must be joined. Its key is the page of its thread pointer.
    Thread,
    /// A descriptor or a handle. Its key is its number.
    Handle,
}

/// An address inside an instruction, with the id of the module that was mapped there at the time.
/// For a call, it is the return address minus one. Module zero is "none".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame(pub u64);

/// No program has addresses with more bits.
const ADDRESS_BITS: u32 = 48;

impl Frame {
    /// Packs a frame.
    #[inline]
    pub fn new(module: u16, address: u64) -> Self {
        Frame(u64::from(module) << ADDRESS_BITS | address & ((1 << ADDRESS_BITS) - 1))
    }

    /// The innermost frame of a stack that allocates from a heap other than the first. No code has
    /// such an address.
    pub fn of_heap(heap: u16) -> Self {
        Frame(heap.into())
    }

    /// The heap that it stands for, if it does.
    pub fn heap(self) -> Option<u16> {
        (self.0 < HEAPS as u64).then_some(self.0 as u16)
    }

    /// The innermost frame of a stack that made a resource.
    pub fn of_resource(resource: Resource) -> Self {
        Frame(HEAPS as u64 + resource as u64)
    }

    /// The resource that it stands for, if it does.
    pub fn resource(self) -> Option<Resource> {
        [Resource::Thread, Resource::Handle]
            .into_iter()
            .find(|known| Self::of_resource(*known) == self)
    }

    /// The module's id.
    pub fn module(self) -> u16 {
        (self.0 >> ADDRESS_BITS) as u16
    }

    /// The address.
    pub fn address(self) -> u64 {
        self.0 & ((1 << ADDRESS_BITS) - 1)
    }
}

impl Module {
    /// The bytes of its build id.
    pub fn build_id_bytes(&self) -> impl Iterator<Item = u8> {
        self.build_id
            .iter()
            .take(self.build_id_len.load(Relaxed) as usize)
            .map(|byte| byte.load(Relaxed))
    }
}

impl Heap {
    /// A bit that no handle has.
    pub const DESTROYED: u64 = 1;
}

impl Span {
    /// The range.
    #[inline]
    pub fn get(&self) -> Range<u64> {
        self.start.load(Relaxed)..self.end.load(Relaxed)
    }

    /// Replaces the range.
    pub fn set(&self, range: Range<u64>) {
        self.start.store(range.start, Relaxed);
        self.end.store(range.end, Relaxed);
    }
}

impl Text {
    /// The bytes.
    pub fn iter(&self) -> impl Iterator<Item = u8> + '_ {
        self.bytes
            .iter()
            .take(self.len.load(Acquire) as usize)
            .map(|byte| byte.load(Relaxed))
    }

    /// Replaces the text, cutting it at [`TEXT_LEN`].
    pub fn set(&self, text: impl IntoIterator<Item = u8>) {
        let mut len = 0u32;
        for (slot, byte) in self.bytes.iter().zip(text) {
            slot.store(byte, Relaxed);
            len += 1;
        }
        self.len.store(len, Release);
    }
}
