//! The steps that build a recording.
//!
//! A source describes what it sees as [`Entry`] values. `apply` checks each and adds it to a
//! recording, and `list` gives the entries that would build a recording again. A file is a list of
//! entries, so each needs a stored form too.

mod apply;
mod list;

pub use apply::Invalid;

use crate::model::{
    Amount, BlindSpot, Breakdown, Counter, End, Event, Frame, FrameId, HeapOrigin, Identity, Limit,
    Module, ModuleId, Node, PeImage, Reached, Resource, Role, Sample, Scan, Series, Site, SiteId,
    Source, Symbol, Tick, Usage,
};
use crate::secrets;
use std::collections::BTreeSet;

/// One addition to a [`Recording`](crate::Recording).
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// The next module.
    Module(Module),
    /// The next frames.
    Frames(Vec<Frame>),
    /// The next nodes.
    Nodes(Vec<Node>),
    /// The names of a frame.
    Symbols(FrameId, Vec<Symbol>),
    /// A source file, a line number and its text.
    SourceLine(String, u32, String),
    /// Something that could not be seen.
    BlindSpot(BlindSpot),
    /// The next process.
    Process(Identity),
    /// News of the process with this index.
    Update(u32, Update),
    /// More about a module that is a Windows image.
    PeImage(ModuleId, PeImage),
    /// The number of processes that are not listed.
    Unlisted(u64),
    /// The machine that the processes ran on.
    Host(String),
    /// A source file, a line number and the mark of its text, which was redacted.
    LineMark(String, u32, u16),
    /// The crates that a module has from a registry.
    Packages(ModuleId, BTreeSet<String>),
}

/// One addition to a [`Process`](crate::Process).
#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    /// The next heap.
    Heap(String),
    /// The next sites.
    Sites(Vec<Site>),
    /// The next tick.
    Tick(Tick),
    /// The next events.
    Events(Vec<Event>),
    /// A scan. It replaces the one before, unless it is the one at exit.
    Scan(Scan),
    /// The end.
    End(End),
    /// More threads that allocated at these sites.
    Threads(Vec<(SiteId, String)>),
    /// The limit on memory.
    Limit(Limit),
    /// Where the heap with this index comes from.
    HeapOrigin(u32, HeapOrigin),
    /// The index of the process that started this one, which is an earlier one.
    Parent(u32),
    /// How it is known, if not through the agent.
    Source(Source),
    /// The next sample of its counters.
    Sample(Sample),
    /// All samples of one counter so far.
    Series(Counter, Series),
    /// From this time on, its counters are those of another process with the same name.
    Restart(u64),
    /// UMDH's ids of these sites.
    BacktraceIds(Vec<(SiteId, String)>),
    /// Its id after a restart.
    Pid(u32),
    /// What kind of process it is.
    Role(Role),
    /// News of its mappings, threads or handles.
    Resource(Resource, ResourceUpdate),
    /// Where its memory is. It replaces a smaller one.
    Breakdown(Breakdown),
    /// The suppressions that the program itself supplies.
    Suppressions(String),
    /// The blocks that the scan at exit reached, by site.
    Reached(Vec<Reached>),
    /// From this time on, about one allocation in so many bytes is sampled.
    Interval(u64, u64),
    /// The limit on its addresses, which is nearer than the one on memory.
    AddressLimit(Limit),
    /// Where its memory is in use. It replaces a smaller one, unless that is the first.
    Usage(Usage),
    /// What the latest scan found only through pointers in unusual forms.
    WeaklyHeld(Amount),
    /// From one time to the other, it read on and on in one file. It replaces a shorter stretch
    /// with that start.
    Input(u64, u64),
    /// It wrote a result of this many bytes as it ended.
    Output(u64),
}

/// One addition to the [`Profile`](crate::Profile) of a resource.
#[derive(Clone, Debug, PartialEq)]
pub enum ResourceUpdate {
    /// The next sites.
    Sites(Vec<Site>),
    /// The next tick.
    Tick(Tick),
    /// A scan.
    Scan(Scan),
}

impl Entry {
    /// Masks the passwords and tokens in it.
    pub(crate) fn mask_secrets(&mut self) {
        match self {
            Entry::Process(identity) => identity.command = secrets::mask_command(&identity.command),
            Entry::BlindSpot(spot) => spot.message = secrets::mask_sentence(&spot.message),
            _ => {}
        }
    }
}
