//! Puts the agent into a running process, and takes its hooks out again.

use super::agent::{self, Agent};
use super::handle::wide;
use super::pe::Mapped;
use super::program;
use super::remote::{self, CAN_DEBUG, Remote};
use super::shared::SharedLedger;
use crate::agents::{Agents, Platform};
use crate::error::{AttachError, DetachError, Refusal, cause};
use crate::program::Program;
use ledger::{Handover, Header};
use std::io;
use std::time::Duration;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::core::{s, w};

/// How long a thread of unbury's may wait for the process's loader.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// A handover as the agent reads it.
pub fn bytes_of(handover: Handover) -> Vec<u8> {
    let Handover {
        magic,
        ledger,
        doorbell,
        recorder,
        changed,
    } = handover;
    let words = [
        [magic, ledger, doorbell, recorder].as_slice(),
        changed.as_flattened(),
    ]
    .concat();
    bytemuck::cast_slice(&words).to_vec()
}

fn kernel32() -> u64 {
    // SAFETY: the name is a constant.
    unsafe { GetModuleHandleW(w!("kernel32")) as u64 }
}

/// The address of `LoadLibraryW`. Until the system restarts, it is the same in every 64-bit
/// process.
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
    if process.is_32_bit() {
        return Mapped::at(process, base)?.export("LoadLibraryW");
    }
    (base == kernel32()).then(load_library)
}

/// Why a call that works on process `pid` failed with this `error`.
pub fn refusal(pid: u32, error: &io::Error) -> Refusal {
    let process = Remote::open(pid, remote::ASK).ok();
    let has_exited = process
        .as_ref()
        .is_some_and(|process| process.status().is_some());
    if has_exited || super::process::process_of(pid).is_none() {
        return Refusal::Exited { pid };
    }
    if process.as_ref().is_some_and(program::is_protected) {
        return Refusal::Protected { pid };
    }
    match error.kind() {
        io::ErrorKind::PermissionDenied if *CAN_DEBUG => Refusal::Guarded { pid },
        io::ErrorKind::PermissionDenied => Refusal::NeedsAdministrator { pid },
        io::ErrorKind::TimedOut => Refusal::Unresponsive { pid },
        _ => Refusal::CallFailed {
            pid,
            cause: cause(error),
        },
    }
}

/// Opens a process with the rights to change it.
pub fn open(pid: u32) -> Result<Remote, Refusal> {
    Remote::open(pid, remote::CHANGE).map_err(|error| refusal(pid, &error))
}

/// The process's program, or why the agent cannot be put into it. The process is not touched.
pub fn check_attachable(pid: u32) -> Result<Program, AttachError> {
    let program = Program::of(&open(pid)?);
    if let Some(spot) = program.obstacle {
        return Err(Refusal::Obstacle(spot).into());
    }
    if !is_ready(pid) {
        return Err(Refusal::NotBegun { pid }.into());
    }
    Ok(program)
}

/// Whether a new process has come far enough to be attached to, or to be refused.
pub fn is_ready(pid: u32) -> bool {
    let Ok(process) = open(pid) else {
        return true;
    };
    load_library_in(&process).is_some() || Program::of(&process).obstacle.is_some()
}

/// Has the process load the agent's `file`.
fn load(process: &Remote, file: &Agent) -> io::Result<()> {
    let load_library = load_library_in(process).ok_or(io::ErrorKind::NotFound)?;
    process.call(
        load_library,
        bytemuck::cast_slice(&wide(&file.path)),
        PATIENCE,
    )?;
    Ok(())
}

/// Starts the agent in a running process, with a ledger that `instruct` has filled in.
pub fn inject(
    pid: u32,
    agents: Agents,
    platform: Option<Platform>,
    instruct: &(dyn Fn(&Header) + Sync),
) -> Result<SharedLedger, AttachError> {
    let refused = |error| refusal(pid, &error);
    // An agent whose recorder was killed may still be at work.
    stop_agents(pid)?;
    let process = open(pid)?;
    let file = Agent::unpack(agents, platform, false).map_err(unpacking_refusal)?;
    if file.in_process(&process).is_none() {
        load(&process, &file).map_err(refused)?;
    }
    let loaded = file.in_process(&process);
    let Some(attach) = loaded.and_then(|agent| agent.export("unbury_attach")) else {
        let path = file.path.clone();
        return Err(Refusal::DllNotLoaded { pid, path }.into());
    };
    let shared = SharedLedger::create().map_err(refused)?;
    instruct(shared.ledger().header());
    let handover = bytes_of(shared.handover(&process).map_err(refused)?);
    let is_hooked = process.call(attach, &handover, PATIENCE).map_err(refused)? == 1;
    if !is_hooked {
        return Err(Refusal::HeapNotHooked { pid }.into());
    }
    Ok(shared)
}

fn unpacking_refusal(error: io::Error) -> Refusal {
    match error.downcast() {
        Ok(missing) => Refusal::MissingAgent(missing),
        Err(error) => Refusal::Failed(error),
    }
}

/// Stops the agent in a running process.
pub fn eject(pid: u32) -> Result<(), DetachError> {
    Ok(stop_agents(pid)?)
}

fn stop_agents(pid: u32) -> Result<(), Refusal> {
    let process = open(pid)?;
    for agent in agent::active(&process) {
        if let Some(detach) = agent.export("unbury_detach") {
            let called = process.call(detach, &[0], PATIENCE);
            called.map_err(|error| refusal(pid, &error))?;
        }
    }
    Ok(())
}

/// An enabled program starts with its recorder here, so no agent makes a ledger for itself.
pub fn adopt(_pid: u32) -> Option<SharedLedger> {
    None
}
