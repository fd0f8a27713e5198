//! Tests that drive the real binary against real programs.

mod allocators;
mod attaching;
mod findings;
mod growth;
mod honesty;
mod importing;
mod mariadb;
mod recordings;
mod support;
mod symbols;
mod traps;
mod umdh;
