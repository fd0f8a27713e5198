//! Tests that drive the real binary against real programs.

#![cfg(target_os = "linux")]

mod allocators;
mod attaching;
mod enabling;
mod findings;
mod gating;
mod growth;
mod honesty;
mod importing;
mod mariadb;
mod recordings;
mod support;
mod suppressing;
mod symbols;
mod traps;
mod umdh;
mod valgrind;
mod viewing;
mod watching;
