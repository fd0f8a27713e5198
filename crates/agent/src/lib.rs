//! The library inside the watched program. It hooks, unwinds and counts, and does nothing else.
//!
//! A hook in `os` wraps the real allocator in a [`call::Call`]. The call finds the caller's stack
//! (`unwind`, `stacks`), notes the block in the private `table`, and adds to its thread's `journal`
//! in the shared ledger. All of that state hangs off one [`tracker::Tracker`]. `hot` is a shortcut
//! through the same steps for the common case. `resources` and `pools` count other things the same
//! way, `built_in` hooks an executable's own functions, and `sampling` lets most calls pass.
//!
//! The rules for code here:
//! - Take no memory from the watched allocator, and no lock at all. Any thread may be stopped for
//!   good at any instruction.
//! - Leave `errno` and the last error alone.
//! - Never panic. When something runs out, count the loss in the ledger and let the call through.
//! - Use little stack: the caller may be on a fiber.

#![cfg_attr(feature = "standalone", no_std)]
// Without the feature nothing is exported, so the entry points look unused.
#![cfg_attr(not(feature = "standalone"), allow(dead_code))]

mod arena;
#[cfg_attr(
    target_arch = "x86",
    allow(dead_code, reason = "its calling conventions are too many to hook")
)]
mod built_in;
mod bulk;
mod call;
mod cpu;
mod hot;
mod journal;
mod lists;
mod memory;
mod modules;
mod os;
mod pools;
mod resources;
mod sampling;
mod shared;
mod stacks;
mod table;
mod thread;
mod tracker;
mod unwind;

#[cfg(feature = "standalone")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    cpu::trap()
}
