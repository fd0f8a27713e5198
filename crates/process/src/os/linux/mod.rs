//! Linux, with glibc or musl.
//!
//! The agent and its ledger are anonymous files (`memfd`), which the program opens through
//! `/proc/PID/fd`. So there is no folder to be full, read-only, `noexec` or open to other users,
//! and nothing to clean up after a kill.

mod awake;
mod borrow;
pub mod census;
mod cgroup;
pub mod child;
pub mod container;
mod copy;
mod descriptors;
pub mod doctor;
pub mod doorbell;
mod emulator;
pub mod enabling;
mod exports;
mod fibers;
mod files;
pub mod follow;
pub mod foreign;
mod frame;
pub mod freeze;
mod futex;
mod generated;
mod glibc;
mod guest;
mod inherited;
pub mod inject;
mod kernel;
pub mod libraries;
pub mod limits;
mod maps;
pub mod memory;
mod musl;
mod namespace;
pub mod orphan;
pub mod overhead;
pub mod owner;
mod patching;
mod peek;
pub mod process;
mod processor;
mod procfs;
mod program;
pub mod relatives;
mod relay;
mod remote;
mod resuming;
pub mod roots;
mod rseq;
mod seccomp;
pub mod shared;
mod signals;
mod sleep;
pub mod socket;
mod stacks;
pub mod stop;
pub mod symbols;
pub mod terminal;
pub mod trace;
mod traced;
pub mod traffic;
pub mod words;

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
use aarch64 as arch;
#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
use x86_64 as arch;
