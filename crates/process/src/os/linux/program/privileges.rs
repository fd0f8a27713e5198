//! Programs that run with more rights than whoever starts them.

use crate::os::linux::process::Status;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Whether the loader would refuse to preload into `path`, for a process with this `status`.
pub fn gains_privileges(path: &Path, status: &Status) -> bool {
    let Ok(file) = path.metadata() else {
        return false;
    };
    let user = status.user().unwrap_or_default();
    let group = status.group().unwrap_or_default();
    let sets_user = file.mode() & libc::S_ISUID != 0;
    let sets_group = file.mode() & libc::S_ISGID != 0;
    let next_user = if sets_user {
        file.uid()
    } else {
        user.effective
    };
    let next_group = if sets_group {
        file.gid()
    } else {
        group.effective
    };
    if next_user != user.real || next_group != group.real {
        return true;
    }
    // Root has every capability already.
    user.real != 0 && has_capabilities(path)
}

fn has_capabilities(path: &Path) -> bool {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else {
        return false;
    };
    let name = c"security.capability";
    // SAFETY: both names are C strings, and a size of zero only asks for the value's length.
    unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), std::ptr::null_mut(), 0) > 0 }
}
