//! The parts of messages that differ between systems.

/// The command that lists processes.
pub const LIST_PROCESSES: &str = "tasklist";
/// The name of the first heap.
pub const FIRST_HEAP: &str = "process heap";
/// How to give the agent more memory.
pub const MORE_MEMORY: &str = "Free some memory, or enlarge the page file.";
/// What follows a program's name when it ended by a way that the agent does not see.
pub const UNSEEN_END: &str = "crashed or was terminated first. Let it exit by itself, \
    or ask `unbury report PID` while it runs.";
/// Where a pool's functions were looked for, as a negative subject.
pub const POOL_PLACES: &str = "no 64-bit executable with symbols";
/// How to keep a function whole.
pub const KEEP_APART: &str =
    "Declare it with `__declspec(noinline)`, or for GCC `__attribute__((noipa))`";
