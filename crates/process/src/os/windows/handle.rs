//! Handles, strings and errors, as Rust has them.

use std::ffi::OsStr;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::time::Duration;
use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE, WAIT_OBJECT_0};
use windows_sys::Win32::System::Threading::{OpenThread, WaitForSingleObject};

/// The most units that a path can have, with its NUL.
const LONGEST_PATH: usize = 1 << 15;

/// Takes the result of a call that makes a handle.
///
/// # Safety
/// Nothing else may close it.
pub unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and the caller gives it up.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Takes the result of a call that returns zero when it fails.
pub fn check(result: i32) -> io::Result<()> {
    if result == 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// Opens a thread of any process, with these rights.
pub fn open_thread(id: u32, access: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the call returns a new handle or an error.
    unsafe { own(OpenThread(access, 0, id)) }
}

/// Whether the object is signalled within `timeout`.
pub fn wait(handle: &OwnedHandle, timeout: Duration) -> bool {
    // The largest value of all would mean for ever.
    let milliseconds = timeout.as_micros().div_ceil(1000).min(i32::MAX as u128) as u32;
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(handle.as_raw_handle(), milliseconds) == WAIT_OBJECT_0 }
}

/// With a NUL at the end.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// Up to the first NUL.
pub fn narrow(units: &[u16]) -> String {
    String::from_utf16_lossy(units.split(|unit| *unit == 0).next().unwrap_or_default())
}

/// The units of a string that was read as bytes.
pub fn units(bytes: &[u8]) -> Vec<u16> {
    let (pairs, _) = bytes.as_chunks();
    pairs.iter().copied().map(u16::from_le_bytes).collect()
}

/// The units before the NUL.
///
/// # Safety
/// `start` must be a string that ends in one, and that lasts while the result is used.
pub unsafe fn until_nul<'a>(start: *const u16) -> &'a [u16] {
    let mut len = 0;
    // SAFETY: the caller vouches for everything up to the NUL.
    unsafe {
        while *start.add(len) != 0 {
            len += 1;
        }
        std::slice::from_raw_parts(start, len)
    }
}

/// The string that `fill` puts in a buffer of the length that it is given. It returns the string's
/// length, or zero if it fails, or the length that it needs.
pub fn string_from(fill: impl FnOnce(*mut u16, u32) -> u32) -> Option<String> {
    let mut buffer = vec![0; LONGEST_PATH];
    let len = fill(buffer.as_mut_ptr(), buffer.len() as u32) as usize;
    let is_filled = len != 0 && len < buffer.len();
    is_filled.then(|| narrow(&buffer))
}
