//! The agent's lock-free structures and the recorder's reader, from their own source files, under
//! loom. `amount`, `os`, `sampling`, `tracker` and `unwind` stand in for what those files need around them.

#![cfg(test)]
#![allow(dead_code, reason = "the models use only a part of each file")]

extern crate self as recording;

mod amount;
#[path = "../../crates/agent/src/arena.rs"]
mod arena;
#[path = "../../crates/agent/src/journal.rs"]
mod journal;
#[path = "../../crates/capture/src/recorder/journals.rs"]
mod journals;
#[path = "../../crates/agent/src/memory.rs"]
mod memory;
mod os;
mod races;
mod sampling;
#[path = "../../crates/agent/src/shared.rs"]
mod shared;
#[path = "../../crates/agent/src/stacks.rs"]
mod stacks;
#[path = "../../crates/agent/src/thread.rs"]
mod thread;
mod tracker;
mod unwind;

pub use amount::Amount;
