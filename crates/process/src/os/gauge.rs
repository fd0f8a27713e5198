//! How much more memory a process can take.

use super::platform;
use recording::{Limit, Update};
use std::task::Poll;

/// Reads the limit that a growing process will meet first: the one on memory, or the end of its
/// addresses.
#[derive(Default)]
#[allow(dead_code, reason = "only some platforms count addresses")]
pub struct Gauge {
    /// How far a count of free addresses has come, and what it has found.
    pub(super) address: u64,
    pub(super) free: u64,
}

impl Gauge {
    /// Counting the addresses of a fragmented process takes several calls, and only the last has
    /// news. The agent's `own` bytes count as room, since the program would have them without it.
    pub fn read(&mut self, pid: u32, own: u64) -> Option<Update> {
        let Poll::Ready(addresses) = platform::limits::address_limit(pid, self) else {
            return None;
        };
        let memory = platform::limits::limit(pid).map(|limit| Limit {
            available: limit.available.saturating_add(own),
            ..limit
        });
        if let Some(addresses) = addresses
            && memory.is_none_or(|memory| addresses.available < memory.available)
        {
            return Some(Update::AddressLimit(addresses));
        }
        memory.map(Update::Limit)
    }
}
