//! The library inside the watched program. It hooks, unwinds and counts, and does nothing else.
//!
//! It is built in layers. Each uses only those that come before it here:
//!
//! | layer | job |
//! |---|---|
//! | `cpu` | registers, calling conventions and machine code |
//! | `os` | the system's primitives: pages, threads, clocks and loaded modules |
//! | `mailbox` | wakes the recorder, asks it for something, and waits |
//! | `memory` | the agent's private memory, and its records in the ledger |
//! | `tables` | the live blocks, the tree of stacks, and each thread's journal |
//! | `unwind` | from a hook's caller to the id of its stack |
//! | `tracking` | the state of a process and of its threads; counts a block or a resource |
//! | `lifecycle` | what becomes of the tracking at a fork, an exit, a fatal signal or a limit |
//! | `hooks` | the functions that the program calls, and the start-up that installs them |
//!
//! `resume` stands apart, on `os` alone: it finishes a system call that a scan has cut short.
//!
//! A layer that differs between systems has a `linux` and a `windows` module, and its `mod.rs` says
//! what both must provide. `hooks/allocation.rs` is the place to begin reading.
//!
//! The rules for code here:
//! - Take no memory from the watched allocator, and no lock at all. Any thread may be stopped for
//!   good at any instruction.
//! - Leave `errno` and the last error alone.
//! - Never panic. When something runs out, count the loss in the ledger and let the call through.
//!   `None` stands for every such failure, since the agent can do nothing else about any of them.
//! - Use little stack: the caller may be on a fiber.
//! - A function that writes to an address which it is given as an integer, or has the system or the
//!   real function do so, is `unsafe`.

#![cfg_attr(feature = "standalone", no_std)]
// Without the feature nothing is exported, so the entry points look unused.
#![cfg_attr(not(feature = "standalone"), allow(dead_code))]

mod cpu;
mod hooks;
mod lifecycle;
mod mailbox;
mod memory;
mod os;
#[cfg(target_os = "linux")]
mod resume;
mod tables;
mod tracking;
mod unwind;

#[cfg(feature = "standalone")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    cpu::trap()
}
