//! Tests that drive the real binary against real programs.

mod allocators;
mod findings;
mod honesty;
mod recordings;
mod support;
mod symbols;
mod traps;
