//! Starts the program with the agent inside.

pub use super::agent::Agent;
use super::foreign::Foreign;
use super::handle::{check, own, until_nul, wide};
use super::remote::Remote;
use super::shared::SharedLedger;
use super::{arguments, enabling, imports, terminal};
use crate::os::LaunchError;
use crate::program::Program;
use recording::End;
use std::ffi::OsString;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null;
use windows_sys::Win32::System::Console::{
    GetStdHandle, STD_ERROR_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE,
};
use windows_sys::Win32::System::Diagnostics::Debug::DebugActiveProcessStop;
use windows_sys::Win32::System::Environment::GetCommandLineW;
use windows_sys::Win32::System::Threading::*;

/// A program that unbury has started.
pub struct Child(Foreign);

/// The program's command line: the end of unbury's own, untouched, since programs such as `cmd`
/// have their own rules for quotes.
fn command_line(program: &Program, count: usize) -> Vec<u16> {
    // SAFETY: the system keeps the string, which ends in a NUL, for the life of the process.
    let own = unsafe { until_nul(GetCommandLineW()) };
    let units = |text: String| text.encode_utf16().collect::<Vec<_>>();
    if program.path == program.binary {
        return [arguments::tail(own, count), &[0]].concat();
    }
    let start = units(format!(
        "\"{}\" /d /s /c \"\"{}\" ",
        program.binary.display(),
        program.path.display()
    ));
    [&start, arguments::tail(own, count - 1), &wide("\"")].concat()
}

/// The process and its first thread, which is suspended. It gets what unbury was given: handles,
/// console, environment, folder and the way to show its window.
fn create(program: &Program, mut line: Vec<u16>) -> io::Result<(Remote, OwnedHandle)> {
    let (mut startup, mut made) = (STARTUPINFOW::default(), PROCESS_INFORMATION::default());
    // Only for a debugger does Windows start the program itself, and not the launcher once more.
    let is_enabled = program
        .binary
        .file_name()
        .is_some_and(|name| enabling::is_enabled(&name.to_string_lossy()));
    let flags = CREATE_SUSPENDED
        | if is_enabled {
            DEBUG_ONLY_THIS_PROCESS
        } else {
            0
        };
    // SAFETY: the strings end in NULs, the structs are filled in by the system, and the handles are new.
    unsafe {
        GetStartupInfoW(&mut startup);
        (startup.cb, startup.lpReserved) = (size_of_val(&startup) as u32, std::ptr::null_mut());
        startup.dwFlags = startup.dwFlags & !STARTF_USEHOTKEY | STARTF_USESTDHANDLES;
        [startup.hStdInput, startup.hStdOutput, startup.hStdError] =
            [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE]
                .map(|stream| GetStdHandle(stream));
        terminal::let_children_inherit_streams(true);
        let (path, flags) = (
            wide(&program.binary),
            flags | GetPriorityClass(GetCurrentProcess()),
        );
        check(CreateProcessW(
            path.as_ptr(),
            line.as_mut_ptr(),
            null(),
            null(),
            1,
            flags,
            null(),
            null(),
            &startup,
            &mut made,
        ))?;
        if is_enabled {
            DebugActiveProcessStop(made.dwProcessId);
        }
        Ok((
            Remote::new(made.dwProcessId, own(made.hProcess)?),
            own(made.hThread)?,
        ))
    }
}

impl Child {
    /// `preload` is the agent and its ledger. A program that cannot take them is refused.
    pub fn spawn(
        program: &Program,
        command: &[OsString],
        preload: Option<(&Agent, &SharedLedger)>,
    ) -> Result<Self, LaunchError> {
        let refusal = |program: &Program| {
            program
                .obstacle
                .as_ref()
                .map(|spot| LaunchError::Refused(spot.message.clone()))
        };
        refusal(program).map_or(Ok(()), Err)?;
        // The console tells the program of Ctrl-C itself, and unbury must outlive it to report.
        terminal::catch_all_interrupts();
        let (process, thread) = create(program, command_line(program, command.len()))
            .map_err(|error| program.explain(&error))?;
        let failure = preload.and_then(|(agent, shared)| {
            // Only now is it known how wide a .NET program runs.
            let running = Program::of(&process).served_by(agent.agents);
            let prepare = || {
                let agent = Agent::unpack(agent.agents, running.platform, false)?;
                imports::preload(&process, &thread, &agent, shared.handover(&process)?)
            };
            refusal(&running).or_else(|| prepare().err().map(LaunchError::Setup))
        });
        // A launcher is a console program, and may stand for one that has windows.
        if program.has_windows()
            && std::env::current_exe().is_ok_and(|own| enabling::is_launcher(&own))
        {
            terminal::close_own_console();
        }
        // SAFETY: the process is unbury's own, and has not run an instruction.
        unsafe {
            match failure {
                Some(_) => _ = TerminateProcess(process.raw(), 1),
                None => _ = ResumeThread(thread.as_raw_handle()),
            }
        }
        failure.map_or(Ok(Child(Foreign(process))), Err)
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
    std::process::exit(if let End::Exited(status) = end {
        *status as i32
    } else {
        0
    })
}
