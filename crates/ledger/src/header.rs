//! The fixed start of a ledger: the clock, the mailbox, and where everything else is.

use crate::plain::records;
use crate::processor::Processor;
use crate::{Event, HEAPS, Heap, Holds, Limits, MapEvent, NODE_CHUNKS, PATCHES, Patch, Span, Text};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

/// Marks a ledger, and its layout's version in the last byte.
pub const MAGIC: u64 = u64::from_le_bytes(*b"unburyL\x06");
/// How many of a program's first allocations and frees are kept singly, or with `trace`, may wait.
pub const EVENTS: usize = 100_000;
/// How many mapping events may wait for the recorder.
pub const MAP_EVENTS: usize = 1 << 16;
/// How many regions of private memory the agent may take. They double in size up to a cap.
pub const REGIONS: usize = 4096;
/// How many libraries with a hooked allocator are listed.
pub const HOOKED_LIBRARIES: usize = 32;
/// The environment variable that tells a preloaded agent where its ledger is.
pub const LEDGER_VARIABLE: &str = "UNBURY_LEDGER";
/// The value of that variable, and the answer to a request, which tell the agent to make the file
/// itself. In the variable, a colon and an interval or `auto` may follow, to sample.
pub const OWN_LEDGER: &str = "own";
/// How the path of such a file begins. The odd spelling keeps the loader from taking a later
/// library of the program's for the agent.
pub const OWN_FILES: &str = "/proc/self/./fd/";
/// The variable by which an emulator passes `LD_PRELOAD` on to its guest, without heeding it
/// itself.
pub const GUEST_VARIABLE: &str = "QEMU_SET_ENV";
/// Begins the answer to an `exec` whose program needs that.
pub const FOR_GUEST: u8 = b'>';
/// Takes the place of the first letter of the user's own variables of these names, until the agent
/// puts that back. The length stays, and so does the place of every string.
pub const SET_ASIDE: u8 = b'#';
/// With this variable, glibc's loader lists a program's libraries in place of running it, as for
/// `ldd`.
pub const LISTING_VARIABLE: &str = "LD_TRACE_LOADED_OBJECTS";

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
        /// [`Request::Libraries`].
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

    /// Addresses inside the watched process.
    pub struct Layout {
        /// The roots of the coarse and the fine table of live blocks.
        pub tables: [AtomicU64; 2],
        /// The same for the blocks of the program's own pools, or zeros.
        pub pool_tables: [AtomicU64; 2],
        /// The [table of sampled blocks](crate::samples), or zero if the agent never sampled.
        pub samples: AtomicU64,
        /// The address of the frame that is in every stack through a pool's function, or zero.
        pub pool_call: AtomicU64,
        /// The string of suppressions that the program supplies, or zero.
        pub suppressions: AtomicU64,
        /// In a forked child, a block with a smaller stack id than this is its parent's.
        pub first_stack: AtomicU32,
        /// The agent's own image.
        pub agent: Span,
        /// The ledger itself, as far as it is mapped.
        pub ledger: Span,
        /// The image of the system's lowest library: libc, or ntdll.
        pub libc: Span,
        /// The allocator's image, when that is not the C library.
        pub allocator: Span,
        /// The allocator's thread-local storage, as wrapping offsets from the thread pointer.
        pub allocator_tls: Span,
        /// How far static thread-local storage reaches from the thread pointer.
        pub static_tls: AtomicU64,
        /// What the program is built for.
        pub processor: Processor,
        /// The module id of the allocator.
        pub allocator_module: AtomicU32,
        /// Non-zero when the executable defines `malloc` itself.
        pub own_allocator: AtomicU32,
        /// The libraries whose allocators are hooked in place, up to the first that is empty.
        pub hooked: [Span; HOOKED_LIBRARIES],
        /// An address in a library whose allocator could not be hooked, or zero.
        pub unhooked: AtomicU64,
        /// Non-zero when the program had begun before the agent did, so that some blocks are
        /// unknown.
        pub late: AtomicU32,
        /// For each of the system's ways to disguise a pointer, what it makes of zero and of one.
        pub encodings: [[AtomicU64; 2]; 2],
        /// The number of entries of `regions` that were claimed.
        pub region_count: AtomicU32,
        /// The agent's private memory.
        pub regions: [Span; REGIONS],
        /// A checksum of the fields that never change, or zero before [`Layout::seal`].
        pub checksum: AtomicU64,
    }

    /// One request at a time from the agent, which waits for the answer.
    pub struct Mailbox {
        /// Changes whenever the recorder should wake up. The recorder sleeps on it.
        pub doorbell: AtomicU32,
        /// Changes while the recorder is alive and working.
        pub heartbeat: AtomicU32,
        /// The value of the doorbell that the recorder heard last. It hears even while it is busy.
        pub echo: AtomicU32,
        /// Set by an agent that has given up waiting, until the recorder is back. No request is
        /// made meanwhile.
        pub absent: AtomicU32,
        /// Non-zero if the environment of an `exec` has [`LISTING_VARIABLE`].
        pub is_listing: AtomicU32,
        /// Non-zero if the process has installed a seccomp filter under which no agent can start.
        pub forbids_loading: AtomicU32,
        /// The id of the thread that is using the mailbox, or zero.
        pub owner: AtomicU32,
        /// A [`Request`]. The recorder answers by setting it to zero; the agent sleeps on it.
        pub request: AtomicU32,
        /// Where the agent stops threads itself: the id of the thread that should hold all others
        /// still, for as long as the recorder leaves it here.
        pub hold: AtomicU32,
        /// The id of the thread that is holding them, or zero.
        pub held: AtomicU32,
        /// The id of the process that asks, which may be a child.
        pub process: AtomicU32,
        /// The descriptors of the empty files that it made for a ledger and for the agent, each
        /// plus one.
        pub files: [AtomicU32; 2],
        /// A [question](crate::question) about a frame, or its answer. It does not take the
        /// mailbox.
        pub question: AtomicU64,
        /// The request's argument, replaced by the answer.
        pub text: Text,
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

/// What the agent can ask of the recorder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Request {
    /// The process is about to end: scan it.
    Exit = 1,
    /// The process, or a child that borrows its memory, is about to run the program in `text`,
    /// where its first arguments follow, each behind a NUL. The answer is as for
    /// [`Request::Forked`], and a path is followed by a colon and what to preload.
    Exec = 2,
    /// The `exec` that was announced failed.
    ExecFailed = 3,
    /// The process has made a child, which is suspended. `text` has the ids of its process and of
    /// its thread, in four bytes each.
    Spawned = 4,
    /// A child that has a copy of the process's memory wants a ledger. The answer is its path, or
    /// [`OWN_LEDGER`] to ask again with `files`, or empty if it must go on untracked.
    Forked = 5,
    /// The agent is about to give its memory back to a program that needs it: scan while that is
    /// possible.
    Shedding = 6,
    /// The loader has mapped or unmapped libraries. The answer is in [`Header::library_patches`].
    Libraries = 7,
}

impl Mailbox {
    /// The request that is waiting, if any.
    pub fn pending(&self) -> Option<Request> {
        let request = self.request.load(Acquire);
        use Request::*;
        [Exit, Exec, ExecFailed, Spawned, Forked, Shedding, Libraries]
            .into_iter()
            .find(|known| *known as u32 == request)
    }

    /// Marks `request` as answered, unless another has taken its place.
    pub fn finish(&self, request: Request) {
        let _ = self
            .request
            .compare_exchange(request as u32, 0, Release, Relaxed);
    }
}

impl Header {
    /// Whether the fields that never change are as they were.
    pub fn is_intact(&self) -> bool {
        let checksum = self.layout.checksum.load(Acquire);
        self.magic.load(Relaxed) == MAGIC && (checksum == 0 || checksum == self.layout.sum())
    }
}

impl Layout {
    /// The regions of private memory that the agent has taken.
    pub fn taken_regions(&self) -> impl Iterator<Item = &Span> {
        self.regions
            .iter()
            .take(self.region_count.load(Relaxed) as usize)
    }

    /// Whether it is that of a forked child, which numbers its stacks on from its parent's.
    pub fn is_fork(&self) -> bool {
        self.first_stack.load(Relaxed) > crate::records::root::COUNT
    }

    /// Fixes the facts that decide which blocks and roots a scan sees, so that a wild write shows.
    pub fn seal(&self) {
        self.checksum.store(self.sum(), Release);
    }

    fn sum(&self) -> u64 {
        let spans = [
            &self.agent,
            &self.libc,
            &self.allocator,
            &self.allocator_tls,
        ];
        let words = (self
            .tables
            .iter()
            .chain(&self.pool_tables)
            .chain([&self.pool_call, &self.static_tls]))
        .chain(spans.into_iter().flat_map(|span| [&span.start, &span.end]))
        .chain(self.processor.words())
        .map(|word| word.load(Relaxed))
        .chain([self.first_stack.load(Relaxed).into()]);
        words.fold(MAGIC, |sum, word| {
            (sum ^ word)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29)
        }) | 1
    }

    /// Copies what a forked child has in common with its `parent`.
    pub fn inherit(&self, parent: &Layout) {
        fn spans(layout: &Layout) -> [&Span; 4] {
            [
                &layout.agent,
                &layout.libc,
                &layout.allocator,
                &layout.allocator_tls,
            ]
        }
        spans(self)
            .into_iter()
            .zip(spans(parent))
            .for_each(|(own, theirs)| own.set(theirs.get()));
        let facts = self
            .processor
            .words()
            .into_iter()
            .zip(parent.processor.words());
        facts.for_each(|(own, theirs)| own.store(theirs.load(Relaxed), Relaxed));
        self.pool_call
            .store(parent.pool_call.load(Relaxed), Relaxed);
        self.suppressions
            .store(parent.suppressions.load(Relaxed), Relaxed);
        self.static_tls
            .store(parent.static_tls.load(Relaxed), Relaxed);
        self.own_allocator
            .store(parent.own_allocator.load(Relaxed), Relaxed);
        self.late.store(parent.late.load(Relaxed), Relaxed);
        self.hooked
            .iter()
            .zip(&parent.hooked)
            .for_each(|(own, theirs)| own.set(theirs.get()));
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
