//! unbury's own console.

use std::os::windows::process::CommandExt;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use windows_sys::Win32::Foundation::{CloseHandle, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Console::*;
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, DETACHED_PROCESS};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Notes an event of the console, and returns whether the process may go on after it. Unless `ALL`,
/// it may only after the first.
extern "system" fn note<const ALL: bool>(event: u32) -> i32 {
    let again = INTERRUPTED.swap(true, Relaxed);
    // When the console closes, the process ends as this returns, or after a few seconds.
    if event >= CTRL_CLOSE_EVENT {
        std::thread::sleep(std::time::Duration::MAX);
    }
    (ALL || !again).into()
}

/// Makes Ctrl-C and a closed console only set a flag, so that unbury can let go tidily. A second
/// one ends it at once.
pub fn catch_interrupts() {
    // SAFETY: the handler touches only an atomic.
    unsafe { SetConsoleCtrlHandler(Some(note::<false>), 1) };
}

/// Makes every Ctrl-C only set the flag. That takes a handler, as a child would inherit "ignore".
pub(super) fn catch_all_interrupts() {
    // SAFETY: the handler touches only an atomic.
    unsafe { SetConsoleCtrlHandler(Some(note::<true>), 1) };
}

/// Whether one of those came.
pub fn interrupted() -> bool {
    INTERRUPTED.load(Relaxed)
}

/// Makes the console understand escape sequences, and says whether it does.
pub fn prepare_terminal() -> bool {
    // A terminal that is no console, as under MSYS, has always understood them.
    anstyle_query::windows::enable_ansi_colors() == Some(true) || std::env::var_os("TERM").is_some()
}

pub(super) fn let_children_inherit_streams(inherit: bool) {
    for stream in [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE] {
        // SAFETY: only a flag of the handle changes.
        unsafe { SetHandleInformation(GetStdHandle(stream), HANDLE_FLAG_INHERIT, inherit.into()) };
    }
}

/// Makes `command` fit to outlive this process and its console.
pub fn in_background(command: &mut Command) -> &mut Command {
    // Else whoever reads this process's output would wait for the other's end too.
    let_children_inherit_streams(false);
    command.creation_flags(DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP)
}

/// Closes stderr, which tells whoever reads it that all is well.
pub fn leave_terminal() {
    // SAFETY: Rust asks for the handle at each write, and takes a missing one for a sink.
    unsafe {
        let stderr = GetStdHandle(STD_ERROR_HANDLE);
        SetStdHandle(STD_ERROR_HANDLE, std::ptr::null_mut());
        CloseHandle(stderr);
    }
}

/// Closes the window that the system opened for this process, if it did.
pub(super) fn close_own_console() {
    // SAFETY: the list has room for one id, and Rust takes a missing console for a sink.
    unsafe {
        if GetConsoleProcessList(&mut 0, 1) == 1 {
            FreeConsole();
        }
    }
}
