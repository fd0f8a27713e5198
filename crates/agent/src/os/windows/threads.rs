//! Ids, time and thread-local storage.

use super::arch::SLOTS;
use crate::cpu::{self, thread_word};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use windows_sys::Win32::Foundation::{
    CloseHandle, ERROR_INVALID_PARAMETER, GetLastError, SetLastError, WAIT_OBJECT_0,
};
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::Threading::*;

/// Offsets in a thread's environment block.
const OWN_ADDRESS: usize = 6 * cpu::WORD;
const PROCESS_ID: usize = 8 * cpu::WORD;
const THREAD_ID: usize = 9 * cpu::WORD;
const SLOT_COUNT: u32 = 64;
/// `EnvironmentPointer`, which only the OS/2 subsystem used.
const SPARE_WORD: usize = 7 * cpu::WORD;

/// The offset of the agent's word.
static WORD: AtomicUsize = AtomicUsize::new(0);

/// Finds a word for the agent in every thread's environment block. Only the first slots are in the
/// block itself. The others are on the heap, and are freed while the thread still calls hooks.
pub fn claim_word() -> usize {
    if WORD.load(Relaxed) == 0 {
        // SAFETY: the slot is the agent's own.
        let offset = unsafe {
            match TlsAlloc() {
                slot @ ..SLOT_COUNT => SLOTS + cpu::WORD * slot as usize,
                slot => {
                    TlsFree(slot);
                    SPARE_WORD
                }
            }
        };
        WORD.store(offset, Relaxed);
    }
    WORD.load(Relaxed)
}

/// The address of the calling thread's environment block.
pub fn environment() -> usize {
    // SAFETY: the offset is part of the block's public start.
    unsafe { thread_word(OWN_ADDRESS) }
}

/// Hooks run only once the word is claimed and was found zero in every thread.
#[inline(always)]
pub fn thread_local_word() -> usize {
    // SAFETY: the offset is within the block.
    unsafe { thread_word(WORD.load(Relaxed)) }
}

/// # Safety
/// The word must be claimed, and the value must be what its readers take it for.
pub unsafe fn set_thread_local_word(value: usize) {
    let word = (environment() + WORD.load(Relaxed)) as *mut usize;
    // SAFETY: the word is the agent's.
    unsafe { word.write_volatile(value) };
}

pub fn process_id() -> u32 {
    // SAFETY: `GetCurrentProcessId` reads the same word.
    unsafe { thread_word(PROCESS_ID) as u32 }
}

pub fn thread_id() -> u32 {
    // SAFETY: `GetCurrentThreadId` reads the same word.
    unsafe { thread_word(THREAD_ID) as u32 }
}

pub fn keeping_last_error<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: reading the last error has no effect.
    let error = unsafe { GetLastError() };
    let result = work();
    // SAFETY: this is the value that it had.
    unsafe { SetLastError(error) };
    result
}

pub fn thread_has_ended(process: u32, thread: u32) -> bool {
    // SAFETY: the handle is this function's own.
    keeping_last_error(|| unsafe {
        let handle = OpenThread(
            THREAD_SYNCHRONIZE | THREAD_QUERY_LIMITED_INFORMATION,
            0,
            thread,
        );
        if handle.is_null() {
            return GetLastError() == ERROR_INVALID_PARAMETER;
        }
        let ended = WaitForSingleObject(handle, 0) == WAIT_OBJECT_0
            || GetProcessIdOfThread(handle) != process;
        CloseHandle(handle);
        ended
    })
}

pub fn now() -> u64 {
    let mut count = 0;
    let mut frequency = 0;
    // SAFETY: each call fills in its argument, and neither can fail.
    unsafe {
        QueryPerformanceCounter(&mut count);
        QueryPerformanceFrequency(&mut frequency);
    }
    ledger::nanoseconds(count as u64, frequency as u64)
}

pub fn pause() {
    // SAFETY: sleeping changes no memory.
    unsafe { Sleep(1) };
}
