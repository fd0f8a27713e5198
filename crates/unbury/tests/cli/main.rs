//! Tests that drive the real binary against real programs.

#![cfg(target_os = "linux")]

mod allocators;
mod arm;
mod attaching;
mod blocking_calls;
mod c_libraries;
mod consumers;
mod containers;
mod enabling;
mod evidence;
mod exporting;
mod family;
mod faults;
mod findings;
mod gating;
mod growth;
mod help;
mod honesty;
mod importing;
mod layers;
mod limits;
mod manual;
mod mariadb;
mod pools;
mod recordings;
mod resources;
mod sampling;
mod secrets;
mod serving;
mod slips;
mod stopping;
mod succession;
mod suites;
mod support;
mod suppressing;
mod surroundings;
mod symbols;
mod traps;
mod trees;
mod trust;
mod umdh;
mod valgrind;
mod viewing;
mod waiting;
mod watching;
