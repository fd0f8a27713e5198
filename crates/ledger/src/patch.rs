//! Functions that no loader binds, and that are hooked by a jump at their start. The recorder finds
//! them by their symbols.

use crate::view::records;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

/// The most functions that are hooked in place.
pub const PATCHES: usize = 128;
/// The length of the jump on x86.
pub const JUMP_LEN: usize = 5;

records! {
    /// One function.
    pub struct Patch {
        /// A [`Role`].
        pub role: AtomicU32,
        /// The place of the argument that is the size, or for a free, the block. It may also be
        /// [`Patch::GUESS`], or a size with [`Patch::FIXED`].
        pub argument: AtomicU32,
        /// Its address and length as the executable's file has them, or zeros if a library exports it.
        pub symbol: [AtomicU64; 2],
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

/// What a function does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Role {
    /// It returns a block.
    Allocate = 1,
    /// It returns a block of as many items as the argument before the size says.
    AllocateArray,
    /// It stores a block through its first argument, and returns zero.
    AllocateInto,
    /// It returns a new C string.
    AllocateString,
    /// The same, unless its second argument is a buffer for the string.
    AllocatePath,
    /// It returns the block in its first argument, resized.
    Resize,
    /// The same for an array.
    ResizeArray,
    /// It resizes that block where it is, and returns its new size.
    ResizeInPlace,
    /// It frees a block.
    Free,
    /// It returns a block of a pool. If its first argument is not the size, that is the pool.
    PoolAllocate,
    /// It frees a block of a pool.
    PoolFree,
    /// It frees all blocks of the pool in its first argument.
    PoolReset,
}

impl Role {
    /// The role with this number.
    #[inline]
    pub fn from_number(number: u32) -> Option<Self> {
        use Role::*;
        const ALL: [Role; 12] = [
            Allocate,
            AllocateArray,
            AllocateInto,
            AllocateString,
            AllocatePath,
            Resize,
            ResizeArray,
            ResizeInPlace,
            Free,
            PoolAllocate,
            PoolFree,
            PoolReset,
        ];
        ALL.get((number as usize).wrapping_sub(1)).copied()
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

    /// Its role, unless it is unused.
    pub fn role(&self) -> Option<Role> {
        Role::from_number(self.role.load(Relaxed))
    }
}
