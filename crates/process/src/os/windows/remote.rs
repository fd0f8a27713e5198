//! An open process: its memory, its handles, and threads that unbury starts in it.

use super::handle::{self, check, own, wide};
use super::{toolhelp, wow64};
use std::io;
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use std::time::Duration;
use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::{
    DUPLICATE_SAME_ACCESS, DuplicateHandle, GetLastError, HANDLE,
};
use windows_sys::Win32::Security::*;
use windows_sys::Win32::System::Diagnostics::Debug::{ReadProcessMemory, WriteProcessMemory};
use windows_sys::Win32::System::Memory::*;
use windows_sys::Win32::System::Threading::*;

/// The rights to ask about a process, to read it, and to put the agent into it.
pub const ASK: u32 = PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE;
pub const READ: u32 = ASK | PROCESS_QUERY_INFORMATION | PROCESS_VM_READ;
pub const CHANGE: u32 =
    READ | PROCESS_VM_WRITE | PROCESS_VM_OPERATION | PROCESS_CREATE_THREAD | PROCESS_DUP_HANDLE;

/// Offsets in a process's 64-bit environment block. A 32-bit one has half of each.
pub const IMAGE_BASE: u64 = 0x10;
const LOADER_DATA: u64 = 0x18;
pub const PARAMETERS: u64 = 0x20;

/// Whether `SeDebugPrivilege` is on. It is turned on only when it is needed, because a child would
/// inherit that.
pub static CAN_DEBUG: LazyLock<bool> = LazyLock::new(|| {
    let mut wanted = TOKEN_PRIVILEGES {
        PrivilegeCount: 1,
        ..Default::default()
    };
    wanted.Privileges[0].Attributes = SE_PRIVILEGE_ENABLED;
    let mut token = null_mut();
    // SAFETY: each call gets valid buffers, and the token is this function's own.
    unsafe {
        OpenProcessToken(GetCurrentProcess(), TOKEN_ADJUST_PRIVILEGES, &mut token);
        own(token).is_ok_and(|token| {
            LookupPrivilegeValueW(null(), wide("SeDebugPrivilege").as_ptr(), &mut wanted.Privileges[0].Luid) != 0
                && AdjustTokenPrivileges(token.as_raw_handle(), 0, &wanted, 0, null_mut(), null_mut()) != 0
                // It also succeeds when the account lacks the privilege.
                && GetLastError() == 0
        })
    }
});

pub struct Remote {
    pub pid: u32,
    pub handle: OwnedHandle,
    /// The bytes of one of its pointers.
    pub word_len: u64,
}

impl Remote {
    pub fn new(pid: u32, handle: OwnedHandle) -> Self {
        let mut is_32_bit = 0;
        // SAFETY: the call fills in the flag.
        unsafe { IsWow64Process(handle.as_raw_handle(), &mut is_32_bit) };
        Remote {
            pid,
            handle,
            word_len: if is_32_bit == 0 { 8 } else { 4 },
        }
    }

    pub fn is_32_bit(&self) -> bool {
        self.word_len == 4
    }

    pub fn open(pid: u32, access: u32) -> io::Result<Self> {
        // SAFETY: the call returns a new handle or an error.
        let open = || unsafe { own(OpenProcess(access, 0, pid)) };
        let again = |error: io::Error| match error.kind() {
            io::ErrorKind::PermissionDenied if *CAN_DEBUG => open(),
            _ => Err(error),
        };
        Ok(Remote::new(pid, open().or_else(again)?))
    }

    pub fn raw(&self) -> HANDLE {
        self.handle.as_raw_handle()
    }

    /// Its status, once it has ended.
    pub fn status(&self) -> Option<u32> {
        let mut status = 0;
        // SAFETY: the call fills in the status.
        let ask = || unsafe { GetExitCodeProcess(self.raw(), &mut status) };
        handle::wait(&self.handle, Duration::ZERO)
            .then(ask)
            .map(|_| status)
    }

    /// Fills all of `bytes`, or says that it could not.
    pub fn read_into(&self, address: u64, bytes: &mut [u8]) -> bool {
        // SAFETY: the call writes at most that many bytes.
        unsafe {
            ReadProcessMemory(
                self.raw(),
                address as _,
                bytes.as_mut_ptr().cast(),
                bytes.len(),
                null_mut(),
            ) != 0
        }
    }

    pub fn read(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.read_into(address, &mut bytes).then_some(bytes)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        Some(u64::from_le_bytes(*self.read(address, 8)?.first_chunk()?))
    }

    /// A word of the process's own width.
    pub fn pointer(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read_into(address, &mut bytes[..self.word_len as usize])
            .then(|| u64::from_le_bytes(bytes))
    }

    /// The address of the loader's data, which is zero until the process has begun.
    pub fn loader_data(&self) -> Option<u64> {
        match self.is_32_bit() {
            true => self.pointer(wow64::environment(self)? + LOADER_DATA / 2),
            false => self.environment_word(LOADER_DATA),
        }
    }

    /// The name, in lower case, and the base of each of its modules that has its own width.
    pub fn modules(&self) -> Vec<(String, u64)> {
        if self.is_32_bit() {
            wow64::modules(self)
        } else {
            toolhelp::modules(self.pid)
        }
    }

    /// The word at this offset in its 64-bit environment block.
    pub fn environment_word(&self, offset: u64) -> Option<u64> {
        self.word(self.environment()? + offset)
    }

    /// The address of that block.
    pub fn environment(&self) -> Option<u64> {
        let mut basic = [0u64; 6];
        // SAFETY: the buffer has the size of `PROCESS_BASIC_INFORMATION`.
        let status = unsafe {
            NtQueryInformationProcess(
                self.raw(),
                ProcessBasicInformation,
                basic.as_mut_ptr().cast(),
                48,
                null_mut(),
            )
        };
        (status == 0).then_some(basic[1])
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        // SAFETY: only the other process's memory changes.
        check(unsafe {
            WriteProcessMemory(
                self.raw(),
                address as _,
                bytes.as_ptr().cast(),
                bytes.len(),
                null_mut(),
            )
        })
    }

    /// Changes the protection of pages, and returns the one that they had.
    pub fn protect(&self, address: u64, len: usize, protection: u32) -> io::Result<u32> {
        let mut before = 0;
        // SAFETY: only the other process's memory changes.
        check(unsafe { VirtualProtectEx(self.raw(), address as _, len, protection, &mut before) })
            .map(|()| before)
    }

    /// Writes to pages that are read-only, and leaves them so.
    pub fn overwrite(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let before = self.protect(address, bytes.len(), PAGE_READWRITE)?;
        self.write(address, bytes)
            .and(self.protect(address, bytes.len(), before).map(drop))
    }

    /// New pages at `address`, or with zero, anywhere.
    pub fn allocate(&self, address: u64, len: usize) -> io::Result<u64> {
        // SAFETY: reserving fails where there is something already.
        let start = unsafe {
            VirtualAllocEx(
                self.raw(),
                address as _,
                len,
                MEM_RESERVE | MEM_COMMIT,
                PAGE_READWRITE,
            )
        };
        check((!start.is_null()).into()).map(|()| start as u64)
    }

    /// A copy of `bytes` in new pages.
    pub fn put(&self, bytes: &[u8]) -> io::Result<u64> {
        let start = self.allocate(0, bytes.len())?;
        self.write(start, bytes).map(|()| start)
    }

    pub fn free(&self, start: u64) {
        // SAFETY: only the other process's memory changes.
        unsafe { VirtualFreeEx(self.raw(), start as _, 0, MEM_RELEASE) };
    }

    /// The runs of like pages from `address` up.
    pub fn runs(
        &self,
        address: u64,
    ) -> impl Iterator<Item = (Range<u64>, MEMORY_BASIC_INFORMATION)> + '_ {
        let query = |address: u64| {
            let mut info = MEMORY_BASIC_INFORMATION::default();
            // SAFETY: the call only fills in the buffer, whose size it is told.
            let len =
                unsafe { VirtualQueryEx(self.raw(), address as _, &mut info, size_of_val(&info)) };
            let start = info.BaseAddress as u64;
            (len != 0 && info.RegionSize != 0)
                .then(|| (start..start + info.RegionSize as u64, info))
        };
        // Above a 32-bit process's addresses lies only the system's own 64-bit code.
        let is_own = |(range, _): &(Range<u64>, _)| !self.is_32_bit() || range.start >> 32 == 0;
        std::iter::successors(query(address), move |(range, _)| query(range.end)).take_while(is_own)
    }

    /// Gives the process its own handle, with these rights, to the object of one of unbury's.
    pub fn share(&self, handle: HANDLE, access: u32) -> io::Result<u64> {
        let mut theirs = null_mut();
        // SAFETY: the handle stays unbury's, and the call fills in the new one.
        check(unsafe {
            DuplicateHandle(
                GetCurrentProcess(),
                handle,
                self.raw(),
                &mut theirs,
                access,
                0,
                0,
            )
        })?;
        Ok(theirs as u64)
    }

    /// A copy of one of the process's handles, with no more rights than the process has.
    pub fn take_copy(&self, handle: u64) -> io::Result<OwnedHandle> {
        let mut ours = null_mut();
        // SAFETY: the handle stays the process's, and the call fills in a new one.
        unsafe {
            let here = GetCurrentProcess();
            check(DuplicateHandle(
                self.raw(),
                handle as _,
                here,
                &mut ours,
                0,
                0,
                DUPLICATE_SAME_ACCESS,
            ))?;
            own(ours)
        }
    }

    /// Starts a thread at `function`, and returns it and its id.
    pub fn start_thread(&self, function: u64, argument: u64) -> io::Result<(OwnedHandle, u32)> {
        let mut id = 0;
        // SAFETY: the address is never called in this process, and the call returns a new handle.
        unsafe {
            let start = std::mem::transmute::<u64, LPTHREAD_START_ROUTINE>(function);
            Ok((
                own(CreateRemoteThread(
                    self.raw(),
                    null(),
                    0,
                    start,
                    argument as _,
                    0,
                    &mut id,
                ))?,
                id,
            ))
        }
    }

    /// Runs `function` on a new thread, with a copy of `argument`, and returns the thread's status.
    pub fn call(&self, function: u64, argument: &[u8], patience: Duration) -> io::Result<u32> {
        let copy = self.put(argument)?;
        let (thread, _) = self
            .start_thread(function, copy)
            .inspect_err(|_| self.free(copy))?;
        // The copy stays, because the thread may yet run.
        handle::wait(&thread, patience)
            .then_some(())
            .ok_or(io::ErrorKind::TimedOut)?;
        self.free(copy);
        let mut status = 0;
        // SAFETY: the call fills in the status.
        check(unsafe { GetExitCodeThread(thread.as_raw_handle(), &mut status) }).map(|()| status)
    }
}
