//! What unbury can and cannot do on this system, with a program, or with a process.

use super::process::is_tracked;
use super::remote::{ASK, CAN_DEBUG, Remote};
use super::shared::SharedLedger;
use super::{freeze, inject, limits, program};
use crate::check::Check;
use crate::error::cause;
use crate::os::{Gauge, LaunchError};
use crate::program::Program;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::task::Poll;

/// Enough for the most fragmented 32-bit process.
const COUNTING_STEPS: usize = 2048;

/// The checks that need no program.
pub fn check_system() -> Vec<Check> {
    let scan = if freeze::can_copy() {
        "on a copy of the process, after a short pause"
    } else {
        "in place, so a running program is paused for the whole scan"
    };
    let attach = if *CAN_DEBUG {
        "any process that is not protected"
    } else {
        "this user's processes; a service takes an administrator's prompt"
    };
    vec![
        check_sharing(),
        Check::passed("scan", scan),
        Check::passed("attach", attach),
        check_commit_limit(),
    ]
}

fn check_sharing() -> Check {
    match SharedLedger::create() {
        Ok(_) => Check::passed("run", "the agent's ledger can be shared"),
        Err(error) => {
            let why = format!("cannot share memory with a program: {}", cause(&error));
            Check::failed("run", why)
        }
    }
}

fn check_commit_limit() -> Check {
    let Some(limit) = limits::limit(std::process::id()) else {
        let why = "the commit limit cannot be read, so there is no time to it";
        return Check::failed("limit", why);
    };
    let available = limit.available >> 20;
    let total = limit.total >> 20;
    let room = format!("{available} MiB left of the system's commit limit of {total} MiB");
    Check::passed("limit", room)
}

/// The checks of a program's file, and the path of the binary that would run.
pub fn check_program(name: &OsStr) -> Result<(Vec<Check>, PathBuf), LaunchError> {
    let program = Program::find(name)?;
    let agent = match program.obstacle {
        Some(spot) => Check::failed("agent", spot.message),
        None => Check::passed(
            "agent",
            "it can be watched, with the processes that it starts",
        ),
    };
    Ok((vec![agent], program.binary))
}

/// The checks of a running process, and the path of its binary.
pub fn check_process(pid: u32) -> (Vec<Check>, PathBuf) {
    let mut checks = vec![match inject::check_attachable(pid) {
        Ok(_) if is_tracked(pid) => Check::passed("attach", "it is tracked now"),
        Ok(_) => Check::passed("attach", "it can be attached to"),
        Err(why) => Check::failed("attach", why),
    }];
    checks.extend(check_addresses(pid));
    let process = Remote::open(pid, ASK).ok();
    let path = process.and_then(|process| program::path_of(&process));
    (checks, path.unwrap_or_default().into())
}

/// How many addresses a 32-bit process has left.
fn check_addresses(pid: u32) -> Option<Check> {
    let mut gauge = Gauge::default();
    for _ in 0..COUNTING_STEPS {
        if let Poll::Ready(limit) = limits::address_limit(pid, &mut gauge) {
            let limit = limit?;
            let available = limit.available >> 20;
            let total = limit.total >> 20;
            let room = format!(
                "it is a 32-bit process, with {available} MiB left of its {total} MiB of addresses"
            );
            return Some(Check::passed("limit", room));
        }
    }
    None
}
