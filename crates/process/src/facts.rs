//! What each platform reports of processes, libraries and functions.

use recording::{Origin, PeImage};
use std::path::PathBuf;

/// A process in a [`Census`](crate::Census).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Listed {
    /// Its id.
    pub pid: u32,
    /// Tells it from an earlier one with its id.
    pub started: u64,
    /// Its program's name.
    pub name: String,
}

impl Listed {
    /// Whether they are one process, whatever it is called by now.
    pub fn is(&self, other: &Listed) -> bool {
        (self.pid, self.started) == (other.pid, other.started)
    }
}

/// A function in an executable's file.
pub struct Defined<'a> {
    /// Its symbol.
    pub name: &'a str,
    /// Where it starts, as the file has it.
    pub address: u64,
    /// The bytes of its code.
    pub len: u64,
    /// Whether code from other source files can call it.
    pub is_global: bool,
}

/// Tells a library's file from every other: its device, its number there, and when it was written.
pub type Build = (u64, u64, i64, i64);

/// A library in a process.
#[derive(Clone)]
pub struct Library {
    /// The addresses that it takes.
    pub span: std::ops::Range<u64>,
    /// What was added to the addresses in its file.
    pub bias: u64,
    /// Which file it is.
    pub build: Build,
    /// It opens the file until the process's libraries are next listed.
    pub path: PathBuf,
    /// Whether it is a second copy of the C library, in another namespace.
    pub is_c_library: bool,
}

/// The agent's part of a process's counters, in bytes.
#[derive(Clone, Copy, Default)]
pub struct AgentShare {
    /// Of the private bytes.
    pub private: u64,
    /// Of the address space.
    pub addresses: u64,
    /// Of the working set.
    pub resident: u64,
}

/// What a platform makes of a module's record in the ledger.
pub struct Identified {
    /// The path of its file.
    pub path: Vec<u8>,
    /// Whether it is the program's or the system's.
    pub origin: Origin,
    /// What a symbol server knows a Windows module by.
    pub pe_image: Option<PeImage>,
}
