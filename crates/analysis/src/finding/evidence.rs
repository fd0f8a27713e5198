//! Why something is a finding, a suspect or minor, as data. The report has the words.

use recording::{Amount, Span, Totals};

/// One thing that was seen. A finding's first is its main evidence, and the others add to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    /// A scan found nothing that points to the blocks or mappings, or found the threads ended.
    Unreachable {
        /// Those that nothing points to.
        direct: Amount,
        /// Those that only they hold.
        held: Amount,
        /// All that their stacks did.
        here: Totals,
        /// The length of a loop of pointers among them.
        cycle: Option<usize>,
        /// In how many ticks the blocks of one stack were born, at most.
        generations: u32,
    },
    /// They piled up over time.
    Growth {
        /// For how long.
        seconds: f64,
        /// How many blocks their stacks allocated.
        allocated: u64,
        /// Whether it is one container that is enlarged again and again.
        is_buffer: bool,
    },
    /// They grew from one snapshot or log to a later one.
    Comparison {
        /// How many snapshots or logs there are.
        moments: usize,
        /// What the stacks held at the first.
        before: Amount,
        /// For how many seconds the timeline between them shows a slope, if it does.
        seconds: Option<f64>,
    },
    /// One of the system's counters rose.
    Counter {
        /// Its samples.
        life: Span,
        /// Whether those are from one of several runs of the process.
        is_one_life: bool,
    },
    /// They were not freed or closed by the end, and no scan can say whether they are lost.
    Unfreed {
        /// All that their stacks did.
        here: Totals,
    },
    /// Blocks of a fixed size are written further and further.
    Filling {
        /// That size.
        size: u64,
        /// How long until they are full.
        seconds_to_full: f64,
    },
    /// So many stacks grow beside larger leaks, and are counted together.
    Remainder(usize),
    /// This much more grew in step with the lost blocks.
    InStep(Amount),
    /// A scan found these growing blocks lost.
    AlsoLost,
    /// A scan of samples found some of them lost, and cannot find all.
    SomeLost,
    /// The same calls leak this much on the heap.
    HoldsHeap(Amount),
    /// Suppressions took this much out.
    Suppressed(Amount),
}

/// Why a suspect is not a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caveat {
    /// It has not gone on for long enough.
    Brief,
    /// Chance could explain it.
    Uneven,
    /// It is small so far.
    Small,
    /// It may be a cache that nears its bound.
    Slowing,
    /// It has stopped, but so has the program's other work.
    Idle,
    /// Building it may be the program's job.
    Job,
    /// It may only replace what the process had before the attach.
    Replacing,
    /// It came all at once.
    OneStep,
    /// Other stacks changed by about as much.
    OneOfMany,
    /// Too few of its blocks were sampled.
    FewSamples,
    /// It may be a library's pools, which hold other data.
    Pools,
    /// A cache of a fixed size fills in the same way.
    FixedSize,
    /// The counter falls back again and again, which may be restarts.
    MayRestart,
    /// It is address space, which need not use memory.
    OnlyAddresses,
    /// They are so few that a program may keep them for life.
    Few,
    /// A system library may keep them for life.
    KeptByLibrary,
    /// They differ in size, as the parts of a table do that is kept for life.
    Table,
    /// The program may free them after the trace.
    StillRunning,
    /// It is in a shell or a tool that only helps to run the user's program.
    Helper,
}

impl Caveat {
    /// Whether the growth may well go on, and only more evidence is missing.
    pub fn is_open(self) -> bool {
        matches!(
            self,
            Self::Brief
                | Self::Uneven
                | Self::Small
                | Self::Slowing
                | Self::Idle
                | Self::OneOfMany
                | Self::FewSamples
                | Self::FixedSize
        )
    }
}

/// Why a finding in installed code is not worth the user's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Minor {
    /// It happens once: at start-up, or only through shutdown.
    Once,
    /// It adds up to a trifle beside a job that ended by itself.
    Trifle,
}

/// The ends of a 95% interval, as multiples of the estimate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// At most 1.
    pub low: f64,
    /// At least 1.
    pub high: f64,
}

impl Default for Interval {
    fn default() -> Self {
        Interval {
            low: 1.0,
            high: 1.0,
        }
    }
}
