//! Whose a file is.

use super::handle::{check, wide};
use super::token;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{GetNamedSecurityInfoW, SE_FILE_OBJECT};
use windows_sys::Win32::Security::{
    EqualSid, GetTokenInformation, IsWellKnownSid, OWNER_SECURITY_INFORMATION, PSID, TOKEN_QUERY,
    TokenUser, WinBuiltinAdministratorsSid, WinLocalSystemSid,
};

/// Fills `buffer` with a `TOKEN_USER`, and returns its first field, which points into the rest.
fn this_user(buffer: &mut [PSID; 32]) -> io::Result<PSID> {
    let token = token::of_this_process(TOKEN_QUERY)?;
    let size = size_of_val(buffer) as u32;
    let out = buffer.as_mut_ptr().cast();
    // SAFETY: the call writes at most `size` bytes.
    check(unsafe { GetTokenInformation(token.as_raw_handle(), TokenUser, out, size, &mut 0) })?;
    Ok(buffer[0])
}

/// Whether a file belongs to this user, the administrators or the system.
pub fn is_own_file(path: &Path) -> io::Result<bool> {
    let mut buffer = [null_mut(); 32];
    let user = this_user(&mut buffer)?;
    let name = wide(path);
    let mut owner = null_mut();
    let mut descriptor = null_mut();
    // SAFETY: the name ends in a NUL. `user` points into `buffer`, and `owner` into the descriptor,
    // which is freed last.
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
        // Some file systems keep no owners.
        let is_own = owner.is_null()
            || EqualSid(owner, user) != 0
            || IsWellKnownSid(owner, WinBuiltinAdministratorsSid) != 0
            || IsWellKnownSid(owner, WinLocalSystemSid) != 0;
        LocalFree(descriptor);
        Ok(is_own)
    }
}
