//! Has the program that a process becomes load the agent too.

use super::next_ledger::{self, Files, Question};
use super::{births, preload};
use crate::mailbox::linux::{self as mailbox, death};
use crate::os::linux::c_library::{self, SPAWN_STACK};
use crate::os::linux::environment::{self, Strings};
use crate::os::linux::memory;
use crate::tracking::linux::own_tracker;
use crate::tracking::{Call, Tracker};
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{LISTING_VARIABLE, Request, Text};

/// What the program has passed to an `exec`.
#[derive(Clone, Copy)]
pub struct Exec<'a> {
    /// With `name` after it, the path of the new program.
    pub prefix: &'a [u8],
    pub name: usize,
    pub arguments: usize,
    pub variables: usize,
}

impl Exec<'_> {
    /// A program may pass a bad address, and must then get the kernel's error.
    fn is_readable(self) -> bool {
        let is_list = |list: usize| list == 0 || memory::is_readable(list);
        memory::is_readable(self.name) && is_list(self.arguments) && is_list(self.variables)
    }
}

/// Runs `real` with an environment that loads the agent, if the recorder wants to follow.
///
/// The recorder looks at the new program, because preloading into the wrong kind would make that
/// program fail.
///
/// # Safety
/// Each address of `exec` that can be read must be what `execve` takes in its place.
pub unsafe fn follow(
    tracker: Option<&Tracker>,
    exec: Exec,
    real: impl FnOnce(usize) -> usize,
) -> usize {
    // Looking at the arguments takes system calls, so it comes second.
    let Some(tracker) = tracker.filter(|_| exec.is_readable()) else {
        return real(exec.variables);
    };
    let header = tracker.header();
    let is_vfork_child = own_tracker().is_none();
    let variables = exec.variables as Strings;
    // SAFETY: the caller vouches for the name.
    let name = unsafe { CStr::from_ptr(exec.name as *const _) };
    // SAFETY: the caller vouches for the environment.
    let room = unsafe { preload::room_for(variables) };
    // SAFETY: as above.
    let has_other_agent = unsafe { preload::loads_an_agent(variables) };
    // SAFETY: as above.
    let is_listing = unsafe { environment::value_in(variables, LISTING_VARIABLE) }.is_some();
    if has_other_agent {
        return real(exec.variables);
    }
    if is_vfork_child && header.follow.load(Relaxed) == 0 {
        header.counts.unseen_children.fetch_add(1, Relaxed);
        return real(exec.variables);
    }
    if !is_vfork_child {
        death::give_way();
        births::await_all(header);
    }

    // A stack to work on, and then the new environment.
    let buffer_len = SPAWN_STACK + room;
    let buffer = memory::map(buffer_len);
    // A child's mapping outlives its `exec` in the parent, whose thread waits until then.
    let parents_thread = Call::current()
        .filter(|_| is_vfork_child)
        .map(|call| call.thread);
    if let Some(thread) = parents_thread {
        let [start, len] = &thread.left_by_child;
        let earlier = start.replace(buffer.unwrap_or(0));
        let earlier_len = len.replace(buffer_len);
        if earlier != 0 {
            // SAFETY: it was mapped for one call alone, which is over.
            unsafe { memory::unmap(earlier..earlier + earlier_len) };
        }
    }
    let add_agent = |answer: &Text| {
        let start = (buffer? + SPAWN_STACK) as *mut u8;
        // SAFETY: the buffer is fresh and zeroed, and is unmapped only after its last use.
        unsafe {
            preload::reveal(
                variables,
                answer,
                core::slice::from_raw_parts_mut(start, room),
            )
        }
    };
    // SAFETY: the caller vouches for the array of C strings.
    let words = unsafe { environment::strings(exec.arguments as Strings) }.skip(1);
    let words = words.flat_map(|word| [0].iter().chain(word.to_bytes()));
    let ask_and_run = || {
        let text = exec
            .prefix
            .iter()
            .chain(name.to_bytes())
            .chain(words)
            .copied();
        let question = Question {
            request: Request::Exec,
            text,
            is_listing,
        };
        // The new program inherits these, so they stay open across the call.
        let mut files = Files::default();
        let with_agent = next_ledger::ask(header, question, &mut files, add_agent);
        let result = real(with_agent.unwrap_or(variables) as usize);
        mailbox::tell(header, Request::ExecFailed);
        result
    };
    let stack = buffer.filter(|_| is_vfork_child);
    // SAFETY: nothing else uses the start of the buffer.
    let result = unsafe { c_library::on_spawn_stack(stack, ask_and_run) };
    if let Some(buffer) = buffer
        && parents_thread.is_none()
    {
        // SAFETY: it was mapped for this call alone.
        unsafe { memory::unmap(buffer..buffer + buffer_len) };
    }
    result
}
