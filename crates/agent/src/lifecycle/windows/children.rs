//! Tells the recorder of each child, while that is still suspended.

use super::inside::inside_agent;
use crate::mailbox::windows::ask;
use core::sync::atomic::Ordering::Relaxed;
use ledger::Request;
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Threading::{GetProcessId, GetThreadId};

/// `has_begun` says that it is too late to load the agent into the child.
///
/// # Safety
/// The handles must be those of a new process and of its first thread.
pub unsafe fn announce(process: HANDLE, thread: HANDLE, has_begun: bool) {
    inside_agent(|header| {
        // SAFETY: the caller vouches for the handles.
        let process_id = unsafe { GetProcessId(process) };
        // SAFETY: as above.
        let thread_id = unsafe { GetThreadId(thread) };
        let ids = [process_id, thread_id]
            .into_iter()
            .flat_map(u32::to_le_bytes);
        let can_follow = !has_begun && process_id != 0 && header.follow.load(Relaxed) != 0;
        let is_told = can_follow && ask(header, Request::Spawned, || header.mailbox.text.set(ids));
        if !is_told {
            header.counts.unseen_children.fetch_add(1, Relaxed);
        }
    });
}
