//! What a command-line program may do to its own process.
//!
//! The library calls none of these for a caller, except in [`background`](crate::background). After
//! [`catch_interrupts`], Ctrl-C ends an attach or a watch of counters tidily. A program that
//! [stands in](crate::RecordOptions::stands_in) for another leaves through [`end_like`].

pub use capture::{
    Allocator, catch_interrupts, end_like, in_background, interrupted, prepare_terminal,
};
