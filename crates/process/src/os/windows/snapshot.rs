//! Copy-on-write clones of a process, which Windows makes and Wine does not.

use super::remote::Remote;
use std::mem::transmute;
use std::os::windows::io::BorrowedHandle;
use std::ptr::null_mut;
use windows_sys::Win32::Foundation::{ERROR_SUCCESS, HANDLE};
use windows_sys::Win32::System::Diagnostics::ProcessSnapshotting::{
    HPSS, PSS_CAPTURE_VA_CLONE, PSS_QUERY_VA_CLONE_INFORMATION,
};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Threading::GetCurrentProcess;
use windows_sys::core::{s, w};

type Unknown = unsafe extern "system" fn() -> isize;
type Capture = unsafe extern "system" fn(HANDLE, u32, u32, &mut HPSS) -> u32;
type Query = unsafe extern "system" fn(HPSS, i32, &mut HANDLE, u32) -> u32;
type Free = unsafe extern "system" fn(HANDLE, HPSS) -> u32;

/// The system's functions for snapshots. They are looked up at run time, since Wine lacks them.
#[derive(Clone, Copy)]
pub struct Snapshots {
    capture: Capture,
    query: Query,
    free: Free,
}

/// Keeps a clone alive. It has no threads, and ends with its last handle.
pub struct Snapshot {
    handle: HPSS,
    free: Free,
}

impl Snapshots {
    pub fn find() -> Option<Self> {
        // SAFETY: the names are constants, and these are the functions' types.
        unsafe {
            let library = GetModuleHandleW(w!("kernel32"));
            let capture = GetProcAddress(library, s!("PssCaptureSnapshot"))?;
            let query = GetProcAddress(library, s!("PssQuerySnapshot"))?;
            let free = GetProcAddress(library, s!("PssFreeSnapshot"))?;
            Some(Snapshots {
                capture: transmute::<Unknown, Capture>(capture),
                query: transmute::<Unknown, Query>(query),
                free: transmute::<Unknown, Free>(free),
            })
        }
    }

    /// Clones `process`. Returns what keeps the clone alive, and the clone.
    pub fn take(self, process: Remote) -> Option<(Snapshot, Remote)> {
        let mut handle = null_mut();
        // SAFETY: the call fills in one handle.
        let error = unsafe { (self.capture)(process.raw(), PSS_CAPTURE_VA_CLONE, 0, &mut handle) };
        if error != ERROR_SUCCESS {
            return None;
        }
        let snapshot = Snapshot {
            handle,
            free: self.free,
        };
        let mut clone = null_mut();
        let len = size_of::<HANDLE>() as u32;
        // SAFETY: the call fills in one handle.
        let error =
            unsafe { (self.query)(handle, PSS_QUERY_VA_CLONE_INFORMATION, &mut clone, len) };
        if error != ERROR_SUCCESS {
            return None;
        }
        // SAFETY: the handle is the snapshot's own, and so is open until it has been duplicated.
        let borrowed = unsafe { BorrowedHandle::borrow_raw(clone) };
        let handle = borrowed.try_clone_to_owned().ok()?;
        Some((snapshot, Remote { handle, ..process }))
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        // SAFETY: this process took the snapshot, and nothing uses it again.
        unsafe { (self.free)(GetCurrentProcess(), self.handle) };
    }
}
