//! Leaves a program the memory of its control group, which the agent's tables and a scan draw on
//! too.

use crate::scan_error::ScanError;
use recording::Limit;
use rustc_hash::FxHashMap;
use std::time::{Duration, Instant};

/// About how fast a program can fill fresh pages.
const BYTES_PER_SECOND: f64 = 2e9;
/// A look takes some hundred microseconds. A group without a limit may be given one.
const SHORTEST_REST: Duration = Duration::from_millis(4);
const LONGEST_REST: Duration = Duration::from_secs(5);
/// What is kept free: enough for the program to fill until the agent has gone, or a share of a
/// small group.
const LARGEST_MARGIN: u64 = 64 << 20;
const MARGIN_SHARE: u64 = 10;
/// A scan of a process with so little memory is not worth asking for the limit first.
const TRIFLE: u64 = 4 << 20;

/// How much of a limit unbury may take.
fn spare(limit: Limit) -> u64 {
    let margin = LARGEST_MARGIN.min(limit.total / MARGIN_SHARE);
    limit.available.saturating_sub(margin)
}

/// The control groups of a session's processes, by name. Many processes share each.
#[derive(Default)]
pub struct Groups(FxHashMap<String, Group>);

struct Group {
    is_full: bool,
    next_look: Instant,
}

impl Group {
    /// The group of process `pid`, as it is `now`.
    fn look(pid: u32, now: Instant) -> Self {
        let spare = process::group_limit(pid).map_or(u64::MAX, spare);
        let time_to_fill = Duration::from_secs_f64(spare as f64 / BYTES_PER_SECOND);
        Group {
            is_full: spare == 0,
            next_look: now + time_to_fill.clamp(SHORTEST_REST, LONGEST_REST),
        }
    }
}

impl Groups {
    /// For how long the group `name`, which has process `pid`, is sure to have room. `None` if it
    /// has none.
    pub fn room_for(&mut self, name: &str, pid: u32) -> Option<Duration> {
        let now = Instant::now();
        if self.0.get(name).is_none_or(|group| now >= group.next_look) {
            self.0.insert(name.into(), Group::look(pid, now));
        }
        let group = &self.0[name];
        (!group.is_full).then(|| group.next_look - now)
    }
}

/// How many bytes a scan of process `pid`, which has so many `blocks`, may take for their pointers,
/// if there is a limit.
///
/// It runs in unbury, so unbury's own limit counts. If that is exceeded, the kernel kills the
/// largest process under it, which is the program.
pub fn for_pointers(pid: u32, blocks: u64, program_runs: bool) -> Result<Option<u64>, ScanError> {
    let needed = blocks.saturating_mul(scan::BYTES_PER_BLOCK);
    if needed < TRIFLE && process::private_bytes(pid).is_none_or(|bytes| bytes < TRIFLE) {
        return Ok(None);
    }
    let Some(spare) = process::memory_limit(std::process::id()).map(spare) else {
        return Ok(None);
    };
    // A running program goes on growing meanwhile.
    let spare = if program_runs { spare / 2 } else { spare };
    if spare < needed {
        return Err(ScanError::NoRoomForBlocks { needed, spare });
    }
    Ok(Some(spare - needed))
}
