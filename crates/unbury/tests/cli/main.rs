//! Tests that drive the real binary against real programs.

#![cfg(target_os = "linux")]

mod allocators;
mod attaching;
mod enabling;
mod family;
mod findings;
mod growth;
mod honesty;
mod importing;
mod mariadb;
mod pools;
mod recordings;
mod resources;
mod support;
mod symbols;
mod traps;
mod umdh;
mod viewing;
mod watching;
