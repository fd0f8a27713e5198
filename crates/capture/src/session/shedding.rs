//! Tells a process's agent of its limits, and has it shed its tracking when its control group is
//! full.

use crate::headroom::Groups;
use ledger::Header;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

/// How often to look for limits that were set from outside: in the process that the user named, and
/// in each of its descendants, which may be many.
const OFTEN: Duration = Duration::from_millis(200);
const SELDOM: Duration = Duration::from_secs(2);
/// Most descendants end sooner, and cannot fill a group by then.
const FIRST_LOOK: Duration = Duration::from_millis(20);
/// How long an agent gets to shed by itself, which it does in the program's next call to the
/// allocator.
const AGENTS_TIME: Duration = Duration::from_millis(3);

pub struct Shedding {
    pid: u32,
    /// The time between two looks.
    rest: Duration,
    next_look: Instant,
    /// The name of its control group.
    group: Option<String>,
    /// The limits on address space and data size when they were last read.
    limits: Option<[u64; 2]>,
}

impl Shedding {
    pub fn new(pid: u32, is_descendant: bool) -> Self {
        let rest = if is_descendant { SELDOM } else { OFTEN };
        let first = if is_descendant {
            FIRST_LOOK
        } else {
            Duration::ZERO
        };
        Shedding {
            pid,
            rest,
            next_look: Instant::now() + first,
            group: None,
            limits: None,
        }
    }

    /// How long the next call may wait. `None` if the process's group has no room for the agent.
    pub fn poll(&mut self, header: &Header, groups: &mut Groups) -> Option<Duration> {
        let now = Instant::now();
        if now >= self.next_look {
            self.next_look = now + self.rest;
            self.group = process::group_of(self.pid);
            // The agent may know of a newer change than this reading does, so only news is written.
            let limits = process::size_limits(self.pid);
            if let Some([address_space, data_size]) = limits
                && limits != self.limits
            {
                header.limits.set(address_space, data_size);
            }
            self.limits = limits;
        }
        let rest = self.next_look - now;
        match &self.group {
            Some(group) => groups.room_for(group, self.pid).map(|room| room.min(rest)),
            None => Some(rest),
        }
    }

    /// Gets the agent out of a full group. A new tick takes the threads off their hot path.
    pub fn shed(&self, header: &Header, begin_tick: impl FnOnce()) {
        header.limits.is_group_full.store(1, SeqCst);
        begin_tick();
        std::thread::sleep(AGENTS_TIME);
        // A program can fill memory that it has already without calling any hook.
        let limit = ledger::Limit::ControlGroup as u32;
        let shed_for = &header.limits.shed_for;
        let is_still_tracking = shed_for.compare_exchange(0, limit, SeqCst, Relaxed).is_ok();
        if is_still_tracking {
            let _ = process::eject(self.pid);
        }
    }
}
