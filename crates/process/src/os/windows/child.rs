//! Starts the program with the agent inside.

pub use super::agent::Agent;
use super::foreign::Foreign;
use super::handle::{check, own, wide};
use super::remote::Remote;
use super::shared::SharedLedger;
use super::{command, enabling, imports, terminal};
use crate::os::LaunchError;
use crate::program::Program;
use recording::End;
use std::ffi::OsString;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use windows_sys::Win32::System::Console::{
    GetStdHandle, STD_ERROR_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE,
};
use windows_sys::Win32::System::Diagnostics::Debug::DebugActiveProcessStop;
use windows_sys::Win32::System::Threading::*;

/// A program that unbury has started.
pub struct Child(Foreign);

impl Child {
    /// `preload` is the agent and its ledger. A program that cannot take them is refused.
    pub fn spawn(
        program: &Program,
        command: &[OsString],
        preload: Option<(&Agent, &SharedLedger)>,
    ) -> Result<Self, LaunchError> {
        refuse_obstacle(program)?;
        let line = command::line(program, command)?;
        // The console tells the program of Ctrl-C itself, and unbury must outlive it to report.
        terminal::catch_all_interrupts();
        let (process, thread) = create(program, line).map_err(|error| program.explain(&error))?;
        let prepared = match preload {
            Some((agent, shared)) => preload_agent(&process, &thread, agent, shared),
            None => Ok(()),
        };
        // A launcher is a console program, and may stand for one that has windows.
        if program.has_windows() && is_this_a_launcher() {
            terminal::close_own_console();
        }
        if let Err(error) = prepared {
            // SAFETY: the process is unbury's own, and has not run an instruction.
            unsafe { TerminateProcess(process.raw(), 1) };
            return Err(error);
        }
        // SAFETY: the handle is open, and its thread is in another process.
        unsafe { ResumeThread(thread.as_raw_handle()) };
        Ok(Child(Foreign(process)))
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.0.0.pid
    }

    /// How it ended, if it has.
    pub fn poll(&mut self) -> Option<End> {
        self.0.poll(None)
    }

    /// Whether it had children that the agent knows nothing of. Here every one passes a hook.
    pub fn had_children(&self) -> bool {
        false
    }
}

/// Ends this process as another ended.
pub fn end_like(end: &End) -> ! {
    let status = match end {
        End::Exited(status) => *status as i32,
        _ => 0,
    };
    std::process::exit(status)
}

fn refuse_obstacle(program: &Program) -> Result<(), LaunchError> {
    match &program.obstacle {
        Some(obstacle) => Err(LaunchError::Refused(obstacle.message.clone())),
        None => Ok(()),
    }
}

fn is_this_a_launcher() -> bool {
    std::env::current_exe().is_ok_and(|own| enabling::is_launcher(&own))
}

/// Has a process that has not begun load the agent for its own width.
fn preload_agent(
    process: &Remote,
    thread: &OwnedHandle,
    agent: &Agent,
    shared: &SharedLedger,
) -> Result<(), LaunchError> {
    // How wide a .NET program runs is known only once it has a process.
    let running = Program::of(process).served_by(agent.agents);
    refuse_obstacle(&running)?;
    let agent = Agent::unpack(agent.agents, running.platform, false).map_err(LaunchError::Setup)?;
    let handover = shared.handover(process).map_err(LaunchError::Setup)?;
    imports::preload(process, thread, &agent, handover).map_err(LaunchError::Setup)
}

/// The process and its first thread, which is suspended. It gets what unbury was given: handles,
/// console, environment, folder, priority and the way to show its window.
fn create(program: &Program, mut line: Vec<u16>) -> io::Result<(Remote, OwnedHandle)> {
    let name = program.binary.file_name();
    let is_enabled = name.is_some_and(|name| enabling::is_enabled(&name.to_string_lossy()));
    // SAFETY: the calls only tell of this process.
    let priority = unsafe { GetPriorityClass(GetCurrentProcess()) };
    let mut flags = CREATE_SUSPENDED | priority;
    // Only for a debugger does Windows start the program itself, and not the launcher once more.
    if is_enabled {
        flags |= DEBUG_ONLY_THIS_PROCESS;
    }
    let startup = startup_like_own();
    terminal::let_children_inherit_streams(true);
    let inherits_handles = true;
    let path = wide(&program.binary);
    let mut made = PROCESS_INFORMATION::default();
    // SAFETY: the strings end in NULs, and the system fills in `made`.
    check(unsafe {
        CreateProcessW(
            path.as_ptr(),
            line.as_mut_ptr(),
            null(),
            null(),
            inherits_handles.into(),
            flags,
            null(),
            null(),
            &startup,
            &mut made,
        )
    })?;
    if is_enabled {
        // SAFETY: the call takes only an id.
        unsafe { DebugActiveProcessStop(made.dwProcessId) };
    }
    // SAFETY: the handle is new.
    let process = unsafe { own(made.hProcess) }?;
    // SAFETY: the handle is new.
    let thread = unsafe { own(made.hThread) }?;
    Ok((Remote::new(made.dwProcessId, process), thread))
}

/// How this process was asked to start, with its standard streams.
fn startup_like_own() -> STARTUPINFOW {
    let mut startup = STARTUPINFOW::default();
    // SAFETY: the first call fills in the struct, and the others only return handles.
    unsafe {
        GetStartupInfoW(&mut startup);
        startup.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
        startup.hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE);
        startup.hStdError = GetStdHandle(STD_ERROR_HANDLE);
    }
    startup.cb = size_of_val(&startup) as u32;
    startup.lpReserved = null_mut();
    // With this flag, the field for the input would stand for a hot key.
    startup.dwFlags &= !STARTF_USEHOTKEY;
    startup.dwFlags |= STARTF_USESTDHANDLES;
    startup
}
