//! The hooks on descriptors and threads.
//!
//! The real function runs outside the agent, because it may block, allocate or be cancelled.

use super::super::real::{self, forward};
use super::super::start::start;
use super::super::{arch, memory};
use crate::cpu::Caller;
use crate::os::PAGE;
use crate::resources::{made, released};
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;
use ledger::Resource::{Handle, Thread};

type W = usize;

fn real<const F: W>(arguments: [W; 4]) -> W {
    start();
    // SAFETY: hooks pass on the arguments that the program gave to this same function.
    unsafe { forward::<F, 4>(arguments) }
}

fn note(caller: Caller, descriptor: i32) {
    if let Ok(descriptor) = descriptor.try_into() {
        made(caller, Handle, descriptor, 0);
    }
}

fn forget(descriptor: i32) {
    if let Ok(descriptor) = descriptor.try_into() {
        released(Handle, descriptor);
    }
}

pub extern "C" fn opened<const F: W>(a: W, b: W, c: W, d: W, caller: Caller) -> W {
    let descriptor = real::<F>([a, b, c, d]);
    note(caller, descriptor as i32);
    descriptor
}

/// For a function that stores two descriptors through its argument number `AT`.
fn pair<const F: W, const AT: W>(arguments: [W; 4], caller: Caller) -> W {
    let status = real::<F>(arguments);
    if status as i32 == 0 {
        // SAFETY: the function has just stored them there.
        unsafe { (arguments[AT] as *const [i32; 2]).read_unaligned() }
            .into_iter()
            .for_each(|end| note(caller, end));
    }
    status
}

pub extern "C" fn piped<const F: W>(ends: W, flags: W, _: W, _: W, caller: Caller) -> W {
    pair::<F, 0>([ends, flags, 0, 0], caller)
}

pub extern "C" fn paired<const F: W>(a: W, b: W, c: W, ends: W, caller: Caller) -> W {
    pair::<F, 3>([a, b, c, ends], caller)
}

pub extern "C" fn controlled<const F: W>(
    file: W,
    command: W,
    argument: W,
    _: W,
    caller: Caller,
) -> W {
    let result = real::<F>([file, command, argument, 0]);
    if matches!(command as i32, libc::F_DUPFD | libc::F_DUPFD_CLOEXEC) {
        note(caller, result as i32);
    }
    result
}

pub extern "C" fn closed<const F: W>(descriptor: W) -> W {
    forget(descriptor as i32);
    real::<F>([descriptor, 0, 0, 0])
}

/// The descriptor of a `FILE`, or with `FOLDER`, of a `DIR`. Asking `fileno` may change `errno`.
///
/// # Safety
/// `stream` must be null or open.
unsafe fn descriptor_of<const FOLDER: bool>(stream: W) -> i32 {
    // SAFETY: the caller vouches for the stream, and `errno` is this thread's.
    unsafe {
        let errno = *libc::__errno_location();
        let descriptor = match stream {
            0 => -1,
            _ if FOLDER => libc::dirfd(stream as _),
            _ => libc::fileno(stream as _),
        };
        *libc::__errno_location() = errno;
        descriptor
    }
}

fn stream_opened<const F: W, const FOLDER: bool>(a: W, b: W, caller: Caller) -> W {
    let stream = real::<F>([a, b, 0, 0]);
    // SAFETY: the function returns null or an open stream.
    note(caller, unsafe { descriptor_of::<FOLDER>(stream) });
    stream
}

fn stream_closed<const F: W, const FOLDER: bool>(stream: W) -> W {
    // SAFETY: the real function is about to read the same.
    forget(unsafe { descriptor_of::<FOLDER>(stream) });
    real::<F>([stream, 0, 0, 0])
}

pub extern "C" fn file_opened<const F: W>(a: W, b: W, _: W, _: W, caller: Caller) -> W {
    stream_opened::<F, false>(a, b, caller)
}

pub extern "C" fn folder_opened<const F: W>(name: W, _: W, _: W, _: W, caller: Caller) -> W {
    stream_opened::<F, true>(name, 0, caller)
}

pub extern "C" fn file_closed<const F: W>(stream: W) -> W {
    stream_closed::<F, false>(stream)
}

pub extern "C" fn folder_closed<const F: W>(stream: W) -> W {
    stream_closed::<F, true>(stream)
}

/// The size of the stack of a thread with these attributes, and whether it must be joined.
///
/// # Safety
/// `attributes` must be null or initialised.
unsafe fn stack_of(attributes: W) -> Option<(W, bool)> {
    let [initialise, state_of, size_of] = real::THREAD_ATTRIBUTES
        .each_ref()
        .map(|function| function.load(Relaxed));
    let (mut usual, mut state, mut size) = (MaybeUninit::<libc::pthread_attr_t>::zeroed(), 0, 0);
    let (is_usual, usual) = (attributes == 0, usual.as_mut_ptr() as W);
    let attributes = if is_usual { usual } else { attributes };
    (initialise != 0 && state_of != 0 && size_of != 0).then_some(())?;
    // SAFETY: each call only fills in its last argument.
    unsafe {
        if is_usual {
            real::call(initialise, [usual]);
        }
        real::call(state_of, [attributes, &raw mut state as W]);
        real::call(size_of, [attributes, &raw mut size as W]);
    }
    Some((size, state == libc::PTHREAD_CREATE_JOINABLE))
}

/// The page of a thread's pointer, which is how a scan knows it.
fn key(thread: W) -> u64 {
    (thread.wrapping_add(arch::descriptor_len()) / PAGE) as u64
}

pub extern "C" fn thread_created<const F: W>(
    result: W,
    attributes: W,
    c: W,
    d: W,
    caller: Caller,
) -> W {
    // SAFETY: the real function is about to read the same attributes.
    let (size, is_joinable) = unsafe { stack_of(attributes) }.unwrap_or_default();
    crate::os::make_room(size..=size);
    let status = real::<F>([result, attributes, c, d]);
    // The new thread may have freed the place of its id by now.
    if is_joinable
        && status as i32 == 0
        && let Some(thread) = memory::read(result).filter(|thread| arch::is_thread(*thread))
    {
        made(caller, Thread, key(thread), size as u64);
    }
    status
}

pub extern "C" fn thread_joined<const F: W>(thread: W, b: W, c: W, d: W) -> W {
    let status = real::<F>([thread, b, c, d]);
    if status as i32 == 0 {
        released(Thread, key(thread));
    }
    status
}

pub extern "C" fn thread_detached<const F: W>(thread: W) -> W {
    released(Thread, key(thread));
    real::<F>([thread, 0, 0, 0])
}
