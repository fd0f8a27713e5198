//! The agent's lock-free structures and the recorder's reader, from their own source files, under
//! loom. `amount`, `os`, `unwind` and most of `tracking` stand in for what those files need around
//! them.

#![cfg(test)]
#![allow(
    dead_code,
    unused_imports,
    reason = "the models use only a part of each file"
)]

extern crate self as recording;

mod amount;
#[path = "../../crates/capture/src/recorder/journals.rs"]
mod journals;
#[path = "../../crates/agent/src/memory/mod.rs"]
mod memory;
mod os;
mod races;
mod tables;
mod tracking;
mod unwind;

pub use amount::Amount;
