//! An open process: its memory, its handles, and threads that unbury starts in it.

use super::handle::{self, check, own};
use super::{token, toolhelp, wow64};
use std::io;
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use std::time::Duration;
use windows_sys::Wdk::System::Threading::{
    NtQueryInformationProcess, PROCESSINFOCLASS, ProcessBasicInformation,
};
use windows_sys::Win32::Foundation::{DUPLICATE_SAME_ACCESS, DuplicateHandle, HANDLE};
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
pub static CAN_DEBUG: LazyLock<bool> = LazyLock::new(token::enable_debugging);

/// Pages that are alike: their addresses, and their state.
type Run = (Range<u64>, MEMORY_BASIC_INFORMATION);

/// Another process, or a clone of one.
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
        let handle = match open() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && *CAN_DEBUG => open(),
            first_try => first_try,
        };
        Ok(Remote::new(pid, handle?))
    }

    pub fn raw(&self) -> HANDLE {
        self.handle.as_raw_handle()
    }

    /// Its status, once it has ended.
    pub fn status(&self) -> Option<u32> {
        let has_ended = handle::wait(&self.handle, Duration::ZERO);
        if !has_ended {
            return None;
        }
        let mut status = 0;
        // SAFETY: the call fills in the status.
        unsafe { GetExitCodeProcess(self.raw(), &mut status) };
        Some(status)
    }

    /// Fills all of `bytes`, or says that it could not.
    pub fn read_into(&self, address: u64, bytes: &mut [u8]) -> bool {
        let len = bytes.len();
        let out = bytes.as_mut_ptr().cast();
        // SAFETY: the call writes at most `len` bytes.
        unsafe { ReadProcessMemory(self.raw(), address as _, out, len, null_mut()) != 0 }
    }

    pub fn read(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.read_into(address, &mut bytes).then_some(bytes)
    }

    /// The eight bytes at `address`, whatever the process's width.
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
        if self.is_32_bit() {
            self.pointer(wow64::environment(self)? + LOADER_DATA / 2)
        } else {
            self.environment_word(LOADER_DATA)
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
        // The words of a `PROCESS_BASIC_INFORMATION`.
        let mut basic = [0u64; 6];
        self.query(ProcessBasicInformation, &mut basic)?;
        let [_exit_status, environment, ..] = basic;
        Some(environment)
    }

    /// Has the kernel fill `words` with its information of this `class`. `None` if it refuses.
    pub fn query(&self, class: PROCESSINFOCLASS, words: &mut [u64]) -> Option<()> {
        let len = size_of_val(words) as u32;
        let out = words.as_mut_ptr().cast();
        // SAFETY: the call is told the buffer's size.
        let status = unsafe { NtQueryInformationProcess(self.raw(), class, out, len, null_mut()) };
        (status == 0).then_some(())
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let len = bytes.len();
        let source = bytes.as_ptr().cast();
        // SAFETY: only the other process's memory changes.
        check(unsafe { WriteProcessMemory(self.raw(), address as _, source, len, null_mut()) })
    }

    /// Changes the protection of pages, and returns the one that they had.
    pub fn protect(&self, address: u64, len: usize, protection: u32) -> io::Result<u32> {
        let mut before = 0;
        // SAFETY: only the other process's memory changes.
        check(unsafe { VirtualProtectEx(self.raw(), address as _, len, protection, &mut before) })?;
        Ok(before)
    }

    /// Writes to pages that are read-only, and leaves them so.
    pub fn overwrite(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let before = self.protect(address, bytes.len(), PAGE_READWRITE)?;
        let written = self.write(address, bytes);
        let restored = self.protect(address, bytes.len(), before);
        written?;
        restored?;
        Ok(())
    }

    /// New pages at `address`, or with zero, anywhere.
    pub fn allocate(&self, address: u64, len: usize) -> io::Result<u64> {
        let kind = MEM_RESERVE | MEM_COMMIT;
        // SAFETY: reserving fails where there is something already.
        let start = unsafe { VirtualAllocEx(self.raw(), address as _, len, kind, PAGE_READWRITE) };
        if start.is_null() {
            return Err(io::Error::last_os_error());
        }
        Ok(start as u64)
    }

    /// A copy of `bytes` in new pages.
    pub fn put(&self, bytes: &[u8]) -> io::Result<u64> {
        let start = self.allocate(0, bytes.len())?;
        self.write(start, bytes)?;
        Ok(start)
    }

    pub fn free(&self, start: u64) {
        // SAFETY: only the other process's memory changes.
        unsafe { VirtualFreeEx(self.raw(), start as _, 0, MEM_RELEASE) };
    }

    /// The runs of like pages from `address` up.
    pub fn runs(&self, address: u64) -> impl Iterator<Item = Run> + '_ {
        let first = self.run_at(address);
        let runs = std::iter::successors(first, |(range, _)| self.run_at(range.end));
        // Above a 32-bit process's addresses lies only the system's own 64-bit code.
        runs.take_while(|(range, _)| !self.is_32_bit() || range.start <= u32::MAX.into())
    }

    fn run_at(&self, address: u64) -> Option<Run> {
        let mut pages = MEMORY_BASIC_INFORMATION::default();
        let size = size_of_val(&pages);
        // SAFETY: the call only fills in the buffer, whose size it is told.
        let filled = unsafe { VirtualQueryEx(self.raw(), address as _, &mut pages, size) };
        if filled == 0 || pages.RegionSize == 0 {
            return None;
        }
        let start = pages.BaseAddress as u64;
        Some((start..start + pages.RegionSize as u64, pages))
    }

    /// Gives the process its own handle, with these rights, to the object of one of unbury's.
    pub fn share(&self, handle: HANDLE, access: u32) -> io::Result<u64> {
        let mut theirs = null_mut();
        // SAFETY: the handle stays unbury's, and the call fills in the new one.
        check(unsafe {
            let here = GetCurrentProcess();
            DuplicateHandle(here, handle, self.raw(), &mut theirs, access, 0, 0)
        })?;
        Ok(theirs as u64)
    }

    /// A copy of one of the process's handles, with no more rights than the process has.
    pub fn take_copy(&self, handle: u64) -> io::Result<OwnedHandle> {
        let theirs = handle as HANDLE;
        let mut ours = null_mut();
        let options = DUPLICATE_SAME_ACCESS;
        // SAFETY: the handle stays the process's, and the call fills in a new one.
        unsafe {
            let here = GetCurrentProcess();
            let copied = DuplicateHandle(self.raw(), theirs, here, &mut ours, 0, 0, options);
            check(copied)?;
            own(ours)
        }
    }

    /// Starts a thread at `function`, and returns it and its id.
    pub fn start_thread(&self, function: u64, argument: u64) -> io::Result<(OwnedHandle, u32)> {
        let mut id = 0;
        // SAFETY: the address is never called in this process, and the call returns a new handle.
        let thread = unsafe {
            let start = std::mem::transmute::<u64, LPTHREAD_START_ROUTINE>(function);
            let made = CreateRemoteThread(self.raw(), null(), 0, start, argument as _, 0, &mut id);
            own(made)?
        };
        Ok((thread, id))
    }

    /// Runs `function` on a new thread, with a copy of `argument`, and returns the thread's status.
    pub fn call(&self, function: u64, argument: &[u8], patience: Duration) -> io::Result<u32> {
        let copy = self.put(argument)?;
        let started = self.start_thread(function, copy);
        let (thread, _) = started.inspect_err(|_| self.free(copy))?;
        if !handle::wait(&thread, patience) {
            // The copy stays, because the thread may yet run.
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.free(copy);
        let mut status = 0;
        // SAFETY: the call fills in the status.
        check(unsafe { GetExitCodeThread(thread.as_raw_handle(), &mut status) })?;
        Ok(status)
    }
}
