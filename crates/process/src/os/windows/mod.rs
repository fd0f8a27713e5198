//! 64-bit Windows, with the 32-bit programs that it runs.
//!
//! The agent is a file in the user's folder, because the loader takes nothing else. Its ledger is a
//! section without a name, which the process gets as a handle. unbury never suspends a running
//! thread itself: if it were killed, that thread would stay so. It asks the agent to.

mod agent;
mod arguments;
pub mod census;
pub mod child;
mod command;
pub mod container;
mod crt;
pub mod doctor;
pub mod doorbell;
pub mod enabling;
mod encoded;
pub mod follow;
pub mod foreign;
pub mod freeze;
mod handle;
mod imports;
pub mod inject;
pub mod libraries;
pub mod limits;
pub mod memory;
pub mod orphan;
pub mod overhead;
pub mod owner;
mod paths;
mod pe;
pub mod process;
mod program;
mod registers;
pub mod relatives;
mod remote;
pub mod roots;
pub mod shared;
mod snapshot;
pub mod socket;
pub mod stop;
pub mod symbols;
pub mod terminal;
mod token;
mod toolhelp;
pub mod trace;
pub mod traffic;
mod turns;
pub mod words;
mod wow64;
