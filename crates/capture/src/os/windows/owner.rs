//! Whose a file is.

use super::handle::{check, wide};
use std::io;
use std::path::Path;
use std::ptr::null_mut;
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{GetNamedSecurityInfoW, SE_FILE_OBJECT};
use windows_sys::Win32::Security::{
    CheckTokenMembership, IsWellKnownSid, OWNER_SECURITY_INFORMATION, WinBuiltinAdministratorsSid,
    WinLocalSystemSid,
};

/// Whether a file belongs to this user, a group of theirs, the administrators or the system.
pub fn is_own_file(path: &Path) -> io::Result<bool> {
    let (name, mut owner, mut descriptor, mut is_member) = (wide(path), null_mut(), null_mut(), 0);
    // SAFETY: the name ends in a NUL. `owner` points into the descriptor, which is freed last.
    unsafe {
        let error = GetNamedSecurityInfoW(
            name.as_ptr(),
            SE_FILE_OBJECT,
            OWNER_SECURITY_INFORMATION,
            &mut owner,
            null_mut(),
            null_mut(),
            null_mut(),
            &mut descriptor,
        );
        if error != 0 {
            return Err(io::Error::from_raw_os_error(error as i32));
        }
        let is_system = |known| IsWellKnownSid(owner, known) != 0;
        let is_own = match owner.is_null() {
            // The file system keeps no owners.
            true => Ok(true),
            false if is_system(WinBuiltinAdministratorsSid) || is_system(WinLocalSystemSid) => Ok(true),
            false => check(CheckTokenMembership(null_mut(), owner, &mut is_member)).map(|()| is_member != 0),
        };
        LocalFree(descriptor);
        is_own
    }
}
