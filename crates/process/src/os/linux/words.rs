//! The parts of messages that differ between systems.

/// The command that lists processes.
pub const LIST_PROCESSES: &str = "ps -e";
/// The name of the first heap, if its allocator has none.
pub const FIRST_HEAP: &str = "malloc";
/// How to give the agent more memory.
pub const MORE_MEMORY: &str = "Raise the limit on address space (`ulimit -v`).";
/// What follows a program's name when it ended by a way that the agent does not see.
pub const UNSEEN_END: &str = "ended without passing through the C library's exit.";
/// Where a pool's functions were looked for, as a negative subject.
pub const POOL_PLACES: &str = "neither the program nor a library that it starts with";
/// How to keep a function whole.
pub const KEEP_APART: &str = "Declare it with `__attribute__((noipa))`";
