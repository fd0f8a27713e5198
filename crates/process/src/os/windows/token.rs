//! A process's token, which says whose it is and what it may do.

use super::handle::{check, own, wide};
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use windows_sys::Win32::Foundation::{ERROR_SUCCESS, GetLastError, HANDLE};
use windows_sys::Win32::Security::*;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

/// This process's token, with these rights.
pub fn of_this_process(access: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the call only returns a constant.
    open(unsafe { GetCurrentProcess() }, access)
}

/// Turns `SeDebugPrivilege` on for this process, and says whether that worked.
pub fn enable_debugging() -> bool {
    let Ok(token) = of_this_process(TOKEN_ADJUST_PRIVILEGES) else {
        return false;
    };
    let mut wanted = TOKEN_PRIVILEGES {
        PrivilegeCount: 1,
        ..Default::default()
    };
    let privilege = &mut wanted.Privileges[0];
    privilege.Attributes = SE_PRIVILEGE_ENABLED;
    let name = wide("SeDebugPrivilege");
    // SAFETY: the name ends in a NUL, and the call fills in the id.
    if unsafe { LookupPrivilegeValueW(null(), name.as_ptr(), &mut privilege.Luid) } == 0 {
        return false;
    }
    let token = token.as_raw_handle();
    // SAFETY: the token is open, and nothing is asked for in return.
    let adjusted = unsafe { AdjustTokenPrivileges(token, 0, &wanted, 0, null_mut(), null_mut()) };
    // That also succeeds when the account lacks the privilege, and only the last error tells.
    // SAFETY: the call only reads this thread's own state.
    adjusted != 0 && unsafe { GetLastError() } == ERROR_SUCCESS
}

/// Whether a process is a packaged app or has a restricted token, or may be for all that is known.
pub fn is_sandboxed(process: &OwnedHandle) -> bool {
    let Ok(token) = open(process.as_raw_handle(), TOKEN_QUERY) else {
        return true;
    };
    let token = token.as_raw_handle();
    let mut is_container = 0u32;
    let out = (&raw mut is_container).cast();
    let len = size_of_val(&is_container) as u32;
    // SAFETY: the token is open, and the first call is told the size of its buffer.
    unsafe {
        GetTokenInformation(token, TokenIsAppContainer, out, len, &mut 0);
        is_container != 0 || IsTokenRestricted(token) != 0
    }
}

fn open(process: HANDLE, access: u32) -> io::Result<OwnedHandle> {
    let mut token = null_mut();
    // SAFETY: the call fills in a new handle.
    unsafe {
        check(OpenProcessToken(process, access, &mut token))?;
        own(token)
    }
}
