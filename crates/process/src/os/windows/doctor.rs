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
    let ledger = SharedLedger::create()
        .map_err(|error| format!("cannot share memory with a program: {}", cause(&error)));
    let scan = match freeze::can_copy() {
        true => "on a copy of the process, after a short pause",
        false => "in place, so a running program is paused for the whole scan",
    };
    let attach = match *CAN_DEBUG {
        true => "any process that is not protected",
        false => "this user's processes; a service takes an administrator's prompt",
    };
    vec![
        Check::new("run", ledger.map(|_| "the agent's ledger can be shared")),
        Check::new("scan", Ok(scan)),
        Check::new("attach", Ok(attach)),
        Check::new("limit", limit()),
    ]
}

fn limit() -> Result<String, String> {
    let limit = limits::limit(std::process::id())
        .ok_or("the commit limit cannot be read, so there is no time to it")?;
    Ok(format!(
        "{} MiB left of the system's commit limit of {} MiB",
        limit.available >> 20,
        limit.total >> 20
    ))
}

/// The checks of a program's file, and the path of the binary that would run.
pub fn check_program(name: &OsStr) -> Result<(Vec<Check>, PathBuf), LaunchError> {
    let program = Program::find(name)?;
    let agent = program.obstacle.map_or(
        Ok("it can be watched, with the processes that it starts"),
        |spot| Err(spot.message),
    );
    Ok((vec![Check::new("agent", agent)], program.binary))
}

/// The checks of a running process, and the path of its binary.
pub fn check_process(pid: u32) -> (Vec<Check>, PathBuf) {
    let state = if is_tracked(pid) {
        "it is tracked now"
    } else {
        "it can be attached to"
    };
    let path = Remote::open(pid, ASK)
        .ok()
        .and_then(|process| program::path_of(&process));
    let mut gauge = Gauge::default();
    let mut steps =
        std::iter::repeat_with(|| limits::address_limit(pid, &mut gauge)).take(COUNTING_STEPS);
    let counted = steps.find_map(|step| {
        if let Poll::Ready(limit) = step {
            Some(limit)
        } else {
            None
        }
    });
    let addresses = counted.flatten().map(|limit| {
        let (available, total) = (limit.available >> 20, limit.total >> 20);
        Check::new(
            "limit",
            Ok(format!(
                "it is a 32-bit process, with {available} MiB left of its {total} MiB of addresses"
            )),
        )
    });
    let attach = Check::new("attach", inject::check_attachable(pid).map(|_| state));
    (
        [attach].into_iter().chain(addresses).collect(),
        path.unwrap_or_default().into(),
    )
}
