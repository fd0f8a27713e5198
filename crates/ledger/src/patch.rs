//! Functions that no loader binds, and that are hooked by a jump at their start. The recorder finds
//! them by their symbols.

use crate::plain::records;
use crate::records::Span;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

/// The most functions that are hooked in place. mimalloc alone has well over a hundred.
pub const PATCHES: usize = 512;
/// The length of the jump on x86.
pub const JUMP_LEN: usize = 5;

records! {
    /// One function.
    pub struct Patch {
        /// A [`Role`].
        pub role: AtomicU32,
        /// The place of the argument that is the size, or for a free, the block. A block to resize,
        /// and a count of items, come right before the size. It may also be [`Patch::GUESS`], or a
        /// size with [`Patch::FIXED`].
        pub argument: AtomicU32,
        /// Its address and length as the executable's file has them, or zeros if a library exports
        /// it.
        pub symbol: [AtomicU64; 2],
        /// The library that has it, if the recorder knows. Its address above is then the one in the
        /// process.
        pub library: Span,
        /// The name by which a library exports it, padded with zeros.
        pub name: [AtomicU8; 128],
        /// Where it is in the process, once the agent has found it.
        pub address: AtomicU64,
        /// The jump, once the agent is ready for it. If other threads run, the recorder writes it.
        pub jump: AtomicU64,
        /// How many of those bytes it has.
        pub jump_len: AtomicU32,
    }
}

/// Declares [`Role`], and the list of its values in the order of their numbers.
macro_rules! roles {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a function does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        pub enum Role {
            /// The patch is unused.
            Unused,
            $($(#[$doc])* $name,)*
        }

        const ROLES: &[Role] = &[$(Role::$name,)*];
    };
}

roles! {
    /// It returns a block.
    Allocate,
    /// The same in the arena that jemalloc's flags name, which follow the size.
    AllocateInArena,
    /// It returns a block of as many items as the argument before the size says.
    AllocateArray,
    /// It stores a block through its first argument, and returns zero.
    AllocateInto,
    /// It returns a new C string.
    AllocateString,
    /// The same for a string of 16-bit units.
    AllocateWideString,
    /// It stores a new C string through its first argument, and returns zero.
    AllocateStringInto,
    /// It returns a new C string, unless the argument after the name is a buffer for that.
    AllocatePath,
    /// It returns the block, resized.
    Resize,
    /// The same with jemalloc's flags.
    ResizeInArena,
    /// The same for a function that frees the block if it fails.
    ResizeOrFree,
    /// The same for a function that never frees the block.
    ResizeOrKeep,
    /// It returns an array, resized.
    ResizeArray,
    /// It resizes the array that its first argument points to, stores it there, and returns zero.
    ResizeArrayInto,
    /// It resizes the block where it is, and returns its new size.
    ResizeInPlace,
    /// It frees a block.
    Free,
    /// What it allocates and frees is the allocator's own.
    Internal,
    /// mimalloc's `mi_heap_destroy`, which frees all blocks of a heap.
    DestroyHeap,
    /// `mi_heap_visit_blocks`, which lists those.
    VisitHeap,
    /// jemalloc's `mallctl`, which can free all blocks of an arena.
    ControlByName,
    /// `mallctlbymib`, which does the same by numbers.
    ControlByNumbers,
    /// `mallctlnametomib`, which gives the numbers for a name.
    NumbersOfName,
    /// It returns a block of a pool. If its first argument is not the size, that is the pool.
    PoolAllocate,
    /// It frees a block of a pool.
    PoolFree,
    /// It frees all blocks of the pool in its first argument.
    PoolReset,
}

impl Role {
    /// The role with this number, unless that is unused.
    #[inline]
    pub fn from_number(number: u32) -> Option<Self> {
        ROLES.get((number as usize).wrapping_sub(1)).copied()
    }

    /// Whether its blocks are carved from other blocks or mappings of the program's.
    pub fn is_pool(self) -> bool {
        self as u32 >= Role::PoolAllocate as u32
    }
}

impl Patch {
    /// The argument is told by its value.
    pub const GUESS: u32 = 255;
    /// The other bits are the size of every block.
    pub const FIXED: u32 = 1 << 31;

    /// The patches of a list that are in use.
    pub fn used(patches: &[Patch]) -> &[Patch] {
        patches
            .split(|patch| patch.role().is_none())
            .next()
            .unwrap_or_default()
    }

    /// Its role, unless it is unused.
    pub fn role(&self) -> Option<Role> {
        Role::from_number(self.role.load(Relaxed))
    }
}
