//! The hooks on descriptors and threads.
//!
//! The real function runs outside the agent, because it may block, allocate or be cancelled.

use super::start::forward_started;
use crate::hooks::allocation::ensure_started;
use crate::lifecycle::make_room;
use crate::os::PAGE;
use crate::os::linux::{arch, memory, thread_attributes, threads};
use crate::tracking::resources;
use crate::unwind::Caller;
use ledger::Resource::{Handle, Thread};

/// A negative descriptor is a call that failed.
fn note(caller: Caller, descriptor: i32) {
    if let Ok(descriptor) = descriptor.try_into() {
        resources::made(caller, Handle, descriptor, 0);
    }
}

fn forget(descriptor: i32) {
    if let Ok(descriptor) = descriptor.try_into() {
        ensure_started();
        resources::released(Handle, descriptor);
    }
}

/// For a function that returns a new descriptor.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn opened<const F: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the caller vouches for the call.
    let descriptor = unsafe { forward_started::<F, 4>([a, b, c, d]) };
    note(caller, descriptor as i32);
    descriptor
}

/// For a function that stores two descriptors at `ends`, which is one of its `arguments`.
///
/// # Safety
/// It must be the program's own call of function `F`.
unsafe fn open_pair<const F: usize>(arguments: [usize; 4], ends: usize, caller: Caller) -> usize {
    // SAFETY: the caller vouches for the call.
    let status = unsafe { forward_started::<F, 4>(arguments) };
    if status as i32 == 0 {
        // SAFETY: the function has just stored them there.
        let descriptors = unsafe { (ends as *const [i32; 2]).read_unaligned() };
        for descriptor in descriptors {
            note(caller, descriptor);
        }
    }
    status
}

/// `pipe`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn piped<const F: usize>(
    ends: usize,
    flags: usize,
    _: usize,
    _: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the caller vouches for the call.
    unsafe { open_pair::<F>([ends, flags, 0, 0], ends, caller) }
}

/// `socketpair`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn paired<const F: usize>(
    domain: usize,
    kind: usize,
    protocol: usize,
    ends: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the caller vouches for the call.
    unsafe { open_pair::<F>([domain, kind, protocol, ends], ends, caller) }
}

/// `fcntl`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn controlled<const F: usize>(
    file: usize,
    command: usize,
    argument: usize,
    _: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the caller vouches for the call.
    let result = unsafe { forward_started::<F, 4>([file, command, argument, 0]) };
    if matches!(command as i32, libc::F_DUPFD | libc::F_DUPFD_CLOEXEC) {
        note(caller, result as i32);
    }
    result
}

/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn closed<const F: usize>(descriptor: usize) -> usize {
    forget(descriptor as i32);
    // SAFETY: the caller vouches for the call.
    unsafe { forward_started::<F, 1>([descriptor]) }
}

/// What the C library wraps a descriptor in.
#[derive(Clone, Copy)]
enum Stream {
    /// A `FILE`.
    File(usize),
    /// A `DIR`.
    Folder(usize),
}

impl Stream {
    /// Its descriptor, or minus one.
    ///
    /// # Safety
    /// It must be null or open.
    unsafe fn descriptor(self) -> i32 {
        // SAFETY: the caller vouches for the stream, and `errno` is this thread's.
        unsafe {
            // Asking may change it.
            let errno = *libc::__errno_location();
            let descriptor = match self {
                Stream::File(0) | Stream::Folder(0) => -1,
                Stream::File(file) => libc::fileno(file as _),
                Stream::Folder(folder) => libc::dirfd(folder as _),
            };
            *libc::__errno_location() = errno;
            descriptor
        }
    }
}

/// `fopen` and `tmpfile`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn file_opened<const F: usize>(
    name: usize,
    mode: usize,
    _: usize,
    _: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the caller vouches for the call.
    let file = unsafe { forward_started::<F, 2>([name, mode]) };
    // SAFETY: the function returns null or an open stream.
    note(caller, unsafe { Stream::File(file).descriptor() });
    file
}

/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn folder_opened<const F: usize>(
    name: usize,
    _: usize,
    _: usize,
    _: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the caller vouches for the call.
    let folder = unsafe { forward_started::<F, 1>([name]) };
    // SAFETY: the function returns null or an open stream.
    note(caller, unsafe { Stream::Folder(folder).descriptor() });
    folder
}

/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn file_closed<const F: usize>(file: usize) -> usize {
    // SAFETY: the real function is about to read the same.
    forget(unsafe { Stream::File(file).descriptor() });
    // SAFETY: the caller vouches for the call.
    unsafe { forward_started::<F, 1>([file]) }
}

/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn folder_closed<const F: usize>(folder: usize) -> usize {
    // SAFETY: the real function is about to read the same.
    forget(unsafe { Stream::Folder(folder).descriptor() });
    // SAFETY: the caller vouches for the call.
    unsafe { forward_started::<F, 1>([folder]) }
}

/// The page of a thread's pointer, which is how a scan knows it.
fn key(thread: usize) -> u64 {
    (thread.wrapping_add(arch::descriptor_len()) / PAGE) as u64
}

/// `pthread_create`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn thread_created<const F: usize>(
    result: usize,
    attributes: usize,
    function: usize,
    argument: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the real function is about to read the same attributes.
    let wanted = unsafe { thread_attributes::read(attributes) }.unwrap_or_default();
    make_room(wanted.stack_size..=wanted.stack_size);
    // SAFETY: the caller vouches for the call.
    let status = unsafe { forward_started::<F, 4>([result, attributes, function, argument]) };
    // The new thread may have freed the place of its id by now.
    if wanted.is_joinable
        && status as i32 == 0
        && let Some(thread) = memory::read(result)
        && threads::is_descriptor(thread)
    {
        resources::made(caller, Thread, key(thread), wanted.stack_size as u64);
    }
    status
}

/// `pthread_join`, and its forms with a timeout.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn thread_joined<const F: usize>(
    thread: usize,
    b: usize,
    c: usize,
    d: usize,
) -> usize {
    // SAFETY: the caller vouches for the call.
    let status = unsafe { forward_started::<F, 4>([thread, b, c, d]) };
    if status as i32 == 0 {
        resources::released(Thread, key(thread));
    }
    status
}

/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn thread_detached<const F: usize>(thread: usize) -> usize {
    ensure_started();
    resources::released(Thread, key(thread));
    // SAFETY: the caller vouches for the call.
    unsafe { forward_started::<F, 1>([thread]) }
}
