//! What a scan of a process's memory found.

use super::{Amount, FrameId, SiteId};

/// Which blocks could be reached at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scan {
    /// When, in nanoseconds.
    pub time: u64,
    /// Whether the process was about to end.
    pub at_exit: bool,
    /// All live blocks.
    pub classes: Classes,
    /// The lost blocks, by the site of the block that holds them.
    pub losses: Vec<Loss>,
    /// How the other blocks are reached: the main paths to each site's, as a tree.
    pub holdings: Vec<Holding>,
}

/// Valgrind's four classes.
// The JSON report has these fields by their names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Classes {
    /// Nothing points to these, except maybe the blocks that they hold.
    pub definitely_lost: Amount,
    /// Only lost blocks point to these.
    pub indirectly_lost: Amount,
    /// Every path to these has a pointer into the middle of a block.
    pub possibly_lost: Amount,
    /// The rest.
    pub still_reachable: Amount,
}

/// The definitely lost blocks of one site, and what only they hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    /// The site.
    pub site: SiteId,
    /// Its definitely lost blocks.
    pub direct: Amount,
    /// The indirectly lost blocks that those hold, by their own sites.
    pub held: Vec<(SiteId, Amount)>,
    /// In how many different ticks all these blocks were born.
    pub generations: u32,
    /// If one of the site's blocks is in a loop of pointers, the loop's blocks, starting there.
    pub cycle: Vec<Object>,
}

/// The blocks of one site that are not lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reached {
    /// The site.
    pub site: SiteId,
    /// Those to which every path has a pointer into the middle of a block.
    pub possibly_lost: Amount,
    /// The rest.
    pub still_reachable: Amount,
}

/// What is known of a block besides its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object {
    /// Where it was allocated.
    pub site: SiteId,
    /// The address of its C++ virtual table, whose symbol is `vtable for Class`.
    pub class: Option<FrameId>,
}

/// The blocks of one site that were first reached by one path.
#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    /// What points to them.
    pub holder: Holder,
    /// Their site, and the class of one of them.
    pub object: Object,
    /// The blocks, without what they hold in turn.
    pub amount: Amount,
    /// How many of them were reached through another of them, as in a list or a tree, maybe with
    /// other blocks between.
    pub linked: u64,
    /// The most such links on the way to any of them. A list has about as many as blocks.
    pub depth: u64,
}

/// The step before a [`Holding`] on its path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Holder {
    /// The blocks of the holding with this index, which is an earlier one.
    Blocks(u32),
    /// The global variable at this address.
    Global(FrameId),
    /// The stack or the registers of the thread with this name.
    Stack(String),
    /// The thread-local storage of the thread with this name.
    ThreadLocal(String),
    /// Memory that the program mapped: its file's name or nothing, and its size.
    Mapping(String, u64),
    /// A block that was allocated before tracking began.
    OlderBlock,
    /// The allocator, the loader or the C library.
    Runtime,
    /// A block from before tracking began, which the global variable at this address points to.
    OlderBlockOf(FrameId),
    /// The kernel, which keeps pointers for epoll, timers and the like.
    Kernel,
}

impl Loss {
    /// Its own blocks and those that they hold, by site.
    pub fn parts(&self) -> impl Iterator<Item = (SiteId, Amount)> + '_ {
        self.held.iter().copied().chain([(self.site, self.direct)])
    }

    /// The blocks that its own hold.
    pub fn indirect(&self) -> Amount {
        self.held.iter().map(|(_, amount)| *amount).sum()
    }

    /// Its own blocks and those that they hold.
    pub fn total(&self) -> Amount {
        self.direct + self.indirect()
    }
}
