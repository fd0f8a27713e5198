//! Puts the agent into a running process, and takes its hooks out again.

use super::agent::{self, Agent};
use super::handle::wide;
use super::pe::Mapped;
use super::program;
use super::remote::{self, CAN_DEBUG, Remote};
use super::shared::SharedLedger;
use crate::agents::{Agents, Platform};
use crate::error::cause;
use crate::program::Program;
use ledger::{Handover, Header};
use std::io;
use std::time::Duration;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::core::{s, w};

/// How long a thread of unbury's may wait for the process's loader.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn bytes_of(
    Handover {
        magic,
        ledger,
        doorbell,
        recorder,
        changed: [[a, b], [c, d]],
    }: Handover,
) -> Vec<u8> {
    bytemuck::bytes_of(&[magic, ledger, doorbell, recorder, a, b, c, d]).to_vec()
}

fn kernel32() -> u64 {
    // SAFETY: the name is a constant.
    unsafe { GetModuleHandleW(w!("kernel32")) as u64 }
}

/// The address of `LoadLibraryW`. Until the system restarts, it is the same in every 64-bit process.
pub fn load_library() -> u64 {
    // SAFETY: kernel32 is always loaded, and the name is a constant.
    unsafe { GetProcAddress(kernel32() as _, s!("LoadLibraryW")) }
        .map_or(0, |function| function as usize as u64)
}

/// The same in any process, once that has loaded kernel32.
fn load_library_in(process: &Remote) -> Option<u64> {
    let (_, base) = process
        .modules()
        .into_iter()
        .find(|(name, _)| name == "kernel32.dll")?;
    match process.is_32_bit() {
        true => Mapped::at(process, base)?.export("LoadLibraryW"),
        false => (base == kernel32()).then(load_library),
    }
}

/// Why process `pid` cannot be worked on, and the fix.
pub fn refusal(pid: u32, error: &io::Error) -> String {
    let process = Remote::open(pid, remote::ASK);
    match error.kind() {
        _ if process
            .as_ref()
            .is_ok_and(|process| process.status().is_some())
            || super::process::process_of(pid).is_none() =>
        {
            format!("process {pid} has ended")
        }
        _ if process.as_ref().is_ok_and(program::is_protected) => {
            format!(
                "process {pid} is protected by Windows, and no tool may look inside it; watch its counters instead"
            )
        }
        io::ErrorKind::PermissionDenied if !*CAN_DEBUG => {
            format!("process {pid} is another user's or is elevated; run unbury as administrator")
        }
        io::ErrorKind::PermissionDenied => {
            format!(
                "access to process {pid} is denied even to an administrator; security software may be guarding it"
            )
        }
        io::ErrorKind::TimedOut => {
            format!(
                "process {pid} did not run unbury's thread; if it is paused in a debugger or hangs, let it go on first"
            )
        }
        _ => format!("cannot work on process {pid}: {}", cause(error)),
    }
}

pub fn open(pid: u32) -> Result<Remote, String> {
    Remote::open(pid, remote::CHANGE).map_err(|error| refusal(pid, &error))
}

/// The process's program, or why the agent cannot be put into it.
pub fn check_attachable(pid: u32) -> Result<Program, String> {
    let program = Program::of(&open(pid)?);
    match &program.obstacle {
        Some(spot) => Err(spot.message.clone()),
        None if is_ready(pid) => Ok(program),
        None => Err(format!(
            "process {pid} has not begun, or is no ordinary Windows program; let it start, or use `unbury run`"
        )),
    }
}

/// Whether a new process has come far enough to be attached to.
pub fn is_ready(pid: u32) -> bool {
    open(pid).map_or(true, |process| {
        load_library_in(&process).is_some() || Program::of(&process).obstacle.is_some()
    })
}

/// Starts the agent in a running process, with a ledger that `instruct` has filled in.
pub fn inject(
    pid: u32,
    agents: Agents,
    platform: Option<Platform>,
    instruct: &(dyn Fn(&Header) + Sync),
) -> Result<SharedLedger, String> {
    eject(pid)?;
    let (process, refused) = (open(pid)?, |error| refusal(pid, &error));
    let file = Agent::unpack(agents, platform, false).map_err(|error| error.to_string())?;
    if file.in_process(&process).is_none() {
        let load =
            load_library_in(&process).ok_or_else(|| refused(io::ErrorKind::NotFound.into()))?;
        process
            .call(load, bytemuck::cast_slice(&wide(&file.path)), PATIENCE)
            .map_err(refused)?;
    }
    let attach = file.in_process(&process).and_then(|agent| agent.export("unbury_attach")).ok_or_else(|| {
        format!(
            "process {pid} could not load {}; set LOCALAPPDATA to a folder that it may load libraries from",
            file.path.display()
        )
    })?;
    let shared = SharedLedger::create().map_err(refused)?;
    instruct(shared.ledger().header());
    match process
        .call(
            attach,
            &bytes_of(shared.handover(&process).map_err(refused)?),
            PATIENCE,
        )
        .map_err(refused)?
    {
        1 => Ok(shared),
        _ => Err(format!(
            "the heap of process {pid} could not be hooked; another tool may have hooked it first, so restart the process without that"
        )),
    }
}

/// Stops the agent in a running process.
pub fn eject(pid: u32) -> Result<(), String> {
    let process = open(pid)?;
    let mut functions = agent::active(&process).filter_map(|agent| agent.export("unbury_detach"));
    functions
        .try_for_each(|detach| process.call(detach, &[0], PATIENCE).map(drop))
        .map_err(|error| refusal(pid, &error))
}

/// An enabled program starts with its recorder here, so no agent makes a ledger for itself.
pub fn adopt(_pid: u32) -> Option<SharedLedger> {
    None
}
