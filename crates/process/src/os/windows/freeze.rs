//! A process's memory, held still for a scan: in place, or as a copy-on-write clone so that the
//! pause is short.

use super::limits;
use super::memory::ProcessMemory;
use super::remote::{CHANGE, Remote};
use super::stop::{Hold, Stopped, Thread};
use crate::error::FreezeError;
use std::mem::transmute;
use std::os::windows::io::BorrowedHandle;
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Diagnostics::ProcessSnapshotting::{
    HPSS, PSS_CAPTURE_VA_CLONE, PSS_QUERY_VA_CLONE_INFORMATION,
};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, PROCESS_CREATE_PROCESS};
use windows_sys::core::{s, w};

/// `PssCaptureSnapshot`, `PssQuerySnapshot` and `PssFreeSnapshot`, which Wine lacks.
#[derive(Clone, Copy)]
struct Snapshots {
    capture: unsafe extern "system" fn(HANDLE, u32, u32, &mut HPSS) -> u32,
    query: unsafe extern "system" fn(HPSS, i32, &mut HANDLE, u32) -> u32,
    free: unsafe extern "system" fn(HANDLE, HPSS) -> u32,
}

impl Snapshots {
    #[allow(
        clippy::missing_transmute_annotations,
        reason = "the fields have the types"
    )]
    fn find() -> Option<Self> {
        // SAFETY: the names are constants, and these are the functions' types.
        unsafe {
            let find = |name| GetProcAddress(GetModuleHandleW(w!("kernel32")), name);
            Some(Snapshots {
                capture: transmute(find(s!("PssCaptureSnapshot"))?),
                query: transmute(find(s!("PssQuerySnapshot"))?),
                free: transmute(find(s!("PssFreeSnapshot"))?),
            })
        }
    }
}

pub fn can_copy() -> bool {
    Snapshots::find().is_some()
}

/// Keeps a clone alive. It has no threads, and ends with its last handle.
struct Snapshot(Snapshots, HPSS);

impl Drop for Snapshot {
    fn drop(&mut self) {
        // SAFETY: this process took the snapshot, and nothing uses it again.
        unsafe { (self.0.free)(GetCurrentProcess(), self.1) };
    }
}

/// What can be found out before the pause: the means to clone a process, or why there are none.
pub struct Copier(Result<(Snapshots, Remote), &'static str>);

impl Copier {
    /// Finds out whether process `pid` can be copied.
    pub fn prepare(pid: u32, _is_child: bool) -> Self {
        let means = || {
            let snapshots = Snapshots::find().ok_or("this system cannot copy a process")?;
            // A clone is charged for all of its pages at once.
            if limits::limit(pid)
                .zip(limits::private_bytes(pid))
                .is_some_and(|(limit, used)| limit.available / 2 < used)
            {
                return Err("there was too little memory to spare for a copy");
            }
            let process = Remote::open(pid, CHANGE | PROCESS_CREATE_PROCESS);
            Ok((snapshots, process.map_err(|_| "it may not be copied")?))
        };
        Copier(means())
    }

    fn copy(self) -> Result<(Snapshot, Remote), &'static str> {
        const FAILED: &str = "it could not be copied";
        let ((snapshots, process), mut handle, mut clone) =
            (self.0?, std::ptr::null_mut(), std::ptr::null_mut());
        // SAFETY: each call fills in one handle. The clone's is the snapshot's own, so it is duplicated.
        unsafe {
            ((snapshots.capture)(process.raw(), PSS_CAPTURE_VA_CLONE, 0, &mut handle) == 0)
                .then_some(())
                .ok_or(FAILED)?;
            let snapshot = Snapshot(snapshots, handle);
            ((snapshots.query)(handle, PSS_QUERY_VA_CLONE_INFORMATION, &mut clone, 8) == 0)
                .then_some(())
                .ok_or(FAILED)?;
            let handle = BorrowedHandle::borrow_raw(clone)
                .try_clone_to_owned()
                .map_err(|_| FAILED)?;
            Ok((snapshot, Remote { handle, ..process }))
        }
    }
}

/// A process whose memory does not change while this lasts.
pub struct Frozen {
    pub(super) threads: Vec<Thread>,
    /// Its memory, or that of its copy.
    pub memory: ProcessMemory,
    /// Why the process is paused although a copy was wanted.
    pub in_place_because: Option<&'static str>,
    /// What keeps the memory still.
    keeper: Result<Snapshot, Hold>,
}

impl Frozen {
    /// With a `copier` that works, the threads go on when this returns.
    pub fn new(
        Stopped {
            process,
            threads,
            hold,
        }: Stopped,
        copier: Option<Copier>,
    ) -> Result<Self, FreezeError> {
        let (copy, in_place_because) = match copier.map(Copier::copy).transpose() {
            Ok(copy) => (copy.filter(|_| hold.lasts()), None),
            Err(why) => (None, Some(why)),
        };
        let (keeper, source) = match copy {
            Some((snapshot, clone)) => {
                drop(hold);
                (Ok(snapshot), clone)
            }
            None => (Err(hold), process),
        };
        Ok(Frozen {
            threads,
            memory: ProcessMemory::of(source),
            in_place_because,
            keeper,
        })
    }

    /// Whether all that was read so far is of one moment.
    pub fn check_valid(&self) -> Result<(), FreezeError> {
        match &self.keeper {
            _ if self.memory.process.status().is_some() || self.memory.areas.is_empty() => {
                Err(FreezeError::Ended)
            }
            Err(hold) if !hold.lasts() => Err(FreezeError::Stalled),
            _ => Ok(()),
        }
    }
}
