//! Tests that drive the real binary against real programs.

#![cfg(target_os = "linux")]

mod allocators;
mod attaching;
mod consumers;
mod enabling;
mod family;
mod exporting;
mod findings;
mod growth;
mod help;
mod honesty;
mod importing;
mod mariadb;
mod pools;
mod recordings;
mod resources;
mod serving;
mod support;
mod symbols;
mod traps;
mod umdh;
mod viewing;
mod watching;
