//! The system's primitives. Each platform provides the items below, and has more for the platform
//! code of higher layers. None may allocate from the watched heap or change the thread's last
//! error.

#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(windows)]
pub mod windows;
#[cfg(windows)]
use windows as platform;

// Memory: `map` gives zeroed private pages, which `prepare` makes usable, as `commit` does for the
// start of the ledger and `extend` for what follows. `populate` says that pages will be needed,
// `discard` gives up their contents, and `is_readable` tests a page without a fault. The system's
// own pages may be larger than `PAGE`.
pub use platform::memory::{PAGE, commit, discard, extend, is_readable, map, populate, prepare};

// For a walk without unwind tables, `is_executable` tells code from data.
#[cfg(target_arch = "x86")]
pub use platform::memory::is_executable;

// Threads: ids, a monotonic clock in nanoseconds, and a sleep of a millisecond.
pub use platform::threads::{now, pause, process_id, thread_has_ended, thread_id};

// One word of thread-local storage, which is zero at first.
pub use platform::{set_thread_local_word, thread_local_word};

// A loaded executable or library: its place, identity and path.
pub use platform::image::Image;

// The heap that a call is for: its id, whether there can be `MANY`, and its idea of the size of a
// block that is older than the tracker.
pub use platform::heap::Heap;
