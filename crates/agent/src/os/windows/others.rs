//! Holds all other threads of the process still.
//!
//! The agent does this, and not the recorder, because the system does not resume the threads that a
//! killed process had suspended. While they are held, nothing may allocate or take a lock.

use super::arch::{Context, MAX_THREADS};
use super::ntdll::{NtGetNextThread, NtQueryInformationThread};
use super::{memory, threads};
use crate::cpu::WORD;
use core::ptr::null_mut;
use windows_sys::Win32::Foundation::{CloseHandle, HANDLE};
use windows_sys::Win32::System::Diagnostics::Debug::{GetThreadContext, SetThreadContext};
use windows_sys::Win32::System::Threading::*;

const ACCESS: u32 =
    THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_SET_CONTEXT | THREAD_QUERY_INFORMATION;

/// A suspended thread.
#[repr(transparent)]
pub struct Other(HANDLE);

impl Other {
    fn context(&self) -> Option<Context> {
        // Under Wine, a thread whose maker was suspended halfway has no block, and would never
        // answer.
        self.environment()?;
        let mut context = Context::control();
        // SAFETY: the call fills in the aligned buffer.
        (unsafe { GetThreadContext(self.0, &mut context.0) } != 0).then_some(context)
    }

    /// The instruction that it will run next.
    pub fn address(&self) -> Option<usize> {
        Some(self.context()?.address())
    }

    /// # Safety
    /// The code at `address` must do what the thread was about to.
    pub unsafe fn move_to(&self, address: usize) -> Option<()> {
        let mut context = self.context()?;
        context.set_address(address);
        // SAFETY: the caller vouches for the address, and the other registers are unchanged.
        (unsafe { SetThreadContext(self.0, &context.0) } != 0).then_some(())
    }

    /// The address of its environment block.
    fn environment(&self) -> Option<usize> {
        // Five words and two numbers of four bytes.
        let mut basic = [0usize; 5 + 8 / WORD];
        let len = size_of_val(&basic) as u32;
        // SAFETY: the buffer has the size of `THREAD_BASIC_INFORMATION`.
        let status = unsafe {
            NtQueryInformationThread(self.0, 0, basic.as_mut_ptr().cast(), len, null_mut())
        };
        let [_exit_status, block, ..] = basic;
        (status == 0 && memory::is_readable(block)).then_some(block)
    }
}

/// The threads go on when this is dropped.
pub struct Others {
    list: *mut HANDLE,
    len: usize,
}

impl Others {
    /// The system lists threads oldest first, so one pass also meets those that start meanwhile.
    pub fn suspend() -> Option<Others> {
        let mut others = Others {
            list: memory::map(MAX_THREADS * WORD)? as *mut HANDLE,
            len: 0,
        };
        let mut thread = null_mut();
        // Whether the handle is still this function's to close, which it can once the next is
        // known.
        let mut must_close = false;
        loop {
            let previous = thread;
            // SAFETY: the previous handle is null or open.
            let status = unsafe {
                NtGetNextThread(GetCurrentProcess(), previous, ACCESS, 0, 0, &mut thread)
            };
            if must_close {
                // SAFETY: nothing else has the handle.
                unsafe { CloseHandle(previous) };
            }
            if status != 0 {
                // If not even this thread was listed, the listing has failed.
                return (!previous.is_null()).then_some(others);
            }
            let slot = others.list.wrapping_add(others.len);
            // SAFETY: the slot is within the list's pages.
            let has_room = others.len < MAX_THREADS
                && unsafe { memory::commit(slot as usize..slot as usize + WORD) };
            if !has_room {
                // SAFETY: nothing else has the handle.
                unsafe { CloseHandle(thread) };
                return None;
            }
            // A thread that is ending cannot be suspended, and runs no more code.
            // SAFETY: the handle is open, and the thread is resumed when the list is dropped.
            let is_suspended = unsafe {
                GetThreadId(thread) != threads::thread_id() && SuspendThread(thread) != u32::MAX
            };
            must_close = !is_suspended;
            if is_suspended {
                // SAFETY: the slot was just committed.
                unsafe { slot.write(thread) };
                others.len += 1;
                // Suspending only asks. This waits until the thread has stopped.
                Other(thread).context();
            }
        }
    }

    pub fn all(&self) -> &[Other] {
        // SAFETY: that many handles were written, and `Other` is one.
        unsafe { core::slice::from_raw_parts(self.list.cast(), self.len) }
    }

    /// The word at this offset in each thread's environment block, the calling thread's too.
    pub fn words(&self, offset: usize) -> impl Iterator<Item = *mut usize> {
        let blocks = self
            .all()
            .iter()
            .filter_map(Other::environment)
            .chain([threads::environment()]);
        blocks.map(move |block| (block + offset) as *mut usize)
    }
}

impl Drop for Others {
    fn drop(&mut self) {
        // SAFETY: each thread was suspended once, and nothing uses the handles or the list again.
        unsafe {
            for Other(thread) in self.all() {
                ResumeThread(*thread);
                CloseHandle(*thread);
            }
            memory::free(self.list as usize);
        }
    }
}
