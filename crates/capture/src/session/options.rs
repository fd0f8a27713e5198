//! What the caller of a session chooses beforehand.

use crate::pool::Pool;
use crate::symbols::Symbols;
use process::{Agents, Rate};
use std::sync::Arc;
use std::time::Duration;

/// How to watch a program.
#[derive(Clone)]
pub struct Options {
    /// The agent libraries.
    pub agents: Agents,
    /// What reads debug files.
    pub symbols: Arc<dyn Symbols>,
    /// Whether to compare every stack with the system unwinder's, which is slow.
    pub check_stacks: bool,
    /// Whether the scan at exit finds what holds the blocks even if nothing grew.
    pub holders_at_exit: bool,
    /// Whether to keep every single event, and not only the first.
    pub trace: bool,
    /// Whether to scan a running process without being asked.
    pub scan_live: bool,
    /// Whether to record the program's children too.
    pub follow: bool,
    /// How long to go on with children that outlive the program, if not by their kind.
    pub linger: Option<Duration>,
    /// The most memory that the agent may take in each process.
    pub max_memory: Option<u64>,
    /// How many allocations to track.
    pub rate: Rate,
    /// The program's own pool.
    pub pool: Option<Pool>,
}
