//! The fixed start of a ledger: the clock, the mailbox, and where everything else is.

use crate::holds::Holds;
use crate::layout::{Layout, MAGIC};
use crate::limits::Limits;
use crate::mailbox::Mailbox;
use crate::patch::{PATCHES, Patch};
use crate::plain::records;
use crate::records::{Event, HEAPS, Heap, MapEvent, NODE_CHUNKS, Text};
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicU32, AtomicU64};

/// How many of a program's first allocations and frees are kept singly, or with `trace`, may wait.
pub const EVENTS: usize = 100_000;
/// How many mapping events may wait for the recorder.
pub const MAP_EVENTS: usize = 1 << 16;

records! {
    /// The start of every ledger.
    pub struct Header {
        /// [`MAGIC`].
        pub magic: AtomicU64,
        /// The low half is the current tick, which the recorder adds to. The agent changes the high
        /// half when its threads must take note of something, so that they watch a single word.
        pub clock: AtomicU64,
        /// Set while the scanner is stopping threads, so that no new `realloc` hides a block from
        /// it.
        pub scan_gate: AtomicU32,
        /// The watched process. The agent that swaps it from zero owns the ledger.
        pub pid: AtomicU32,
        /// The recorder's process.
        pub recorder: AtomicU32,
        /// Non-zero while no recorder has ever had the ledger. The one that clears it takes over.
        pub unattended: AtomicU32,
        /// Non-zero to compare every stack with the system unwinder's.
        pub check_stacks: AtomicU32,
        /// Non-zero if the recorder wants to be told of children.
        pub follow: AtomicU32,
        /// How many children were forked and have not told it yet.
        pub unborn: AtomicU32,
        /// Non-zero once the recorder is done with the ledger, and will answer no request.
        pub abandoned: AtomicU32,
        /// The mean number of bytes between samples, or zero to track every block.
        pub interval: AtomicU64,
        /// Non-zero if the interval follows the rate of allocation.
        pub interval_adapts: AtomicU32,
        /// The most memory that the agent may take, or zero for no limit.
        pub max_memory: AtomicU64,
        /// The signals that the agent must not catch, with the first as the lowest bit.
        pub uncaught: AtomicU64,
        /// The program's limits.
        pub limits: Limits,
        /// Facts about the process that the scanner cannot learn from outside.
        pub layout: Layout,
        /// Requests from the agent to the recorder.
        pub mailbox: Mailbox,
        /// What the recorder leaves for the one that may have to take its place.
        pub succession: Succession,
        /// Where the exiting thread was when it left the program's code.
        pub exit: ExitContext,
        /// The address of `__lsan_default_suppressions` in the executable's file, until the agent
        /// has called it.
        pub suppressions_function: AtomicU64,
        /// The functions to hook in place, up to the first without a role.
        pub patches: [Patch; PATCHES],
        /// The same for the allocators in libraries: those at an attach, or the answer to
        /// [`crate::Request::Libraries`].
        pub library_patches: [Patch; PATCHES],
        /// The pointers that the program has given to the kernel.
        pub holds: Holds,
        /// The newest [`Log`](crate::Log); each links to the one before.
        pub logs: AtomicU32,
        /// The offsets of the chunks that hold stack nodes.
        pub node_chunks: [AtomicU32; NODE_CHUNKS],
        /// The offsets of [`Module`](crate::Module) records, by module id.
        pub modules: [AtomicU32; 1 << 16],
        /// The heaps, by id, on a system that has several.
        pub heaps: [Heap; HEAPS],
        /// What the agent could not track, and what it checked.
        pub counts: Counts,
        /// Non-zero to keep every event. The recorder then gives back the slots that it has read.
        pub trace: AtomicU32,
        /// The number of events that were claimed.
        pub event_count: AtomicU32,
        /// The number of events whose slots may be used again.
        pub events_released: AtomicU32,
        /// Non-zero once an event found no room. No later one is kept.
        pub events_ended: AtomicU32,
        /// The number of mapping events that were ever claimed.
        pub map_count: AtomicU64,
        /// A ring of allocations and frees, indexed by their number.
        pub events: [Event; EVENTS],
        /// A ring of mapping events, indexed by their number.
        pub map_events: [MapEvent; MAP_EVENTS],
    }

    /// How to go on with a recording whose recorder was killed. The agent does not use it.
    pub struct Succession {
        /// The value of the events' clock at the process's time zero.
        pub time_zero: AtomicU64,
        /// When the recording says that the process began, which tells it from another tracking of
        /// the process.
        pub began: AtomicU64,
        /// The absolute path of the recording, or nothing if no other recorder may go on with it.
        pub file: Text,
    }

    /// The exiting thread's state, without the C library's exit frames. Their unused slots hold
    /// stale pointers that would hide a leak.
    pub struct ExitContext {
        /// The status that the process will exit with.
        pub status: AtomicU32,
        /// The signal that it will die of instead, or zero.
        pub signal: AtomicU32,
        /// The stack pointer.
        pub stack_pointer: AtomicU64,
        /// The thread pointer.
        pub thread_pointer: AtomicU64,
        /// The registers that a call preserves, or after a signal, all of them.
        pub registers: [AtomicU64; 96],
    }

    /// Counts of rare events.
    pub struct Counts {
        /// Allocations or frees that were not recorded because the agent had no memory left.
        pub dropped: AtomicU64,
        /// Calls whose stack there was no room for.
        pub stackless: AtomicU64,
        /// Child processes that the recorder was not told of.
        pub unseen_children: AtomicU64,
        /// Forks, `exec`s and exits that went on without the recorder, because that was stopped.
        pub unanswered: AtomicU64,
        /// Children and programs that were not followed, because the process had too few
        /// descriptors to spare.
        pub out_of_descriptors: AtomicU64,
        /// Non-zero once the agent has stopped, because the program's new sandbox would kill it.
        pub sandboxed: AtomicU64,
        /// Heaps that were destroyed with their blocks in them, where the agent could not list
        /// those.
        pub unlisted_frees: AtomicU64,
        /// Stacks that equalled the system unwinder's.
        pub stacks_equal: AtomicU64,
        /// Stacks that differed from the system unwinder's.
        pub stacks_different: AtomicU64,
    }
}

impl Header {
    /// Whether the fields that never change are as they were.
    pub fn is_intact(&self) -> bool {
        let checksum = self.layout.checksum.load(Acquire);
        self.magic.load(Relaxed) == MAGIC && (checksum == 0 || checksum == self.layout.sum())
    }
}

impl Counts {
    /// Notes that an allocation or a free went unrecorded.
    #[cold]
    pub fn drop_one(&self) {
        self.dropped.fetch_add(1, Relaxed);
    }
}

/// A reading of a counter that goes up by `frequency` each second, as the clock of [`Event::time`].
pub fn nanoseconds(count: u64, frequency: u64) -> u64 {
    let frequency = frequency.max(1);
    count / frequency * 1_000_000_000 + count % frequency * 1_000_000_000 / frequency
}
