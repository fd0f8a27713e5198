//! The agent's contract with an operating system.
//!
//! A platform installs hooks that call into [`crate::call`], and provides the items below. None of
//! them may allocate from the watched heap or change the thread's last error.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as platform;

// Memory: `map` gives zeroed private pages, which `prepare` makes usable, as `commit` does for the
// start of the ledger and `extend` for what follows. `populate` says that pages will be needed, `discard` gives up their contents, and
// `is_readable` tests a page without a fault. The system's own pages may be larger than `PAGE`.
pub use platform::memory::{PAGE, commit, discard, extend, is_readable, map, populate, prepare};

// Limits: `make_room` comes before the program takes memory, and may stop the tracking to let it.
pub use platform::limits::make_room;

// For a walk without unwind tables, `is_executable` tells code from data.
#[cfg(target_arch = "x86")]
pub use platform::memory::is_executable;

// Threads: ids, a monotonic clock in nanoseconds, a short sleep, and one word of thread-local storage.
pub use platform::threads::{
    now, pause, process_id, set_thread, thread, thread_has_ended, thread_id,
};

// The current tracker. `start` makes it on the first call of any hook, and a child process that
// inherits the agent finds the slot empty.
pub use platform::start::{start, tracker};

// A loaded executable or library: its place, identity, path and unwind rules.
pub use platform::image::Image;

// The rule for an instruction that has no unwind data, if the code itself tells it.
pub use platform::rule_by_code;

// The recorder: `ring` wakes it, and `wait` lasts only while it is at work, as does `wait_at_gate` while it scans.
pub use platform::mailbox::{ring, wait, wait_at_gate};

// The system's own unwinder, for the checking mode.
pub use platform::backtrace::system_backtrace;

// The heap that a call is for: its id, whether there can be `MANY`, and its idea of the size of a
// block that is older than the tracker.
pub use platform::real::Heap;

/// Whether the hooks are on the system's heap, which the C runtime calls, and not on the runtime.
pub const IS_BELOW_RUNTIME: bool = cfg!(windows);
