//! The hooks on a process's end, and on the birth of its children.

use super::real::Function;
use crate::lifecycle::windows::{children, exit};
use crate::os::windows::image;
use windows_sys::core::{PCWSTR, w};

/// The handle that stands for the calling process.
pub const THIS_PROCESS: usize = usize::MAX;
const CREATE_SUSPENDED: usize = 1;
/// The libraries whose frames may lie between the program and the end of its process.
const EXIT_LIBRARIES: [PCWSTR; 6] = [
    w!("ntdll"),
    w!("kernel32"),
    w!("kernelbase"),
    w!("ucrtbase"),
    w!("ucrtbased"),
    w!("msvcrt"),
];

/// By now the program's destructors have run. Its other threads are still alive, and no library
/// has been told, so none has destroyed its heaps.
///
/// # Safety
/// It must be the program's own call.
pub unsafe extern "system" fn exit(status: usize) -> usize {
    exit::scan(status as u32, &EXIT_LIBRARIES.map(image::base_of));
    // SAFETY: the caller vouches for the call.
    unsafe { Function::Exit.call([status]) }
}

/// # Safety
/// It must be the program's own call.
pub unsafe extern "system" fn terminate(process: usize, status: usize) -> usize {
    // The program may be dying with the loader's lock held, so no library is looked up.
    if process == THIS_PROCESS {
        exit::scan(status as u32, &[]);
    }
    // SAFETY: the caller vouches for the call.
    unsafe { Function::Terminate.call([process, status]) }
}

/// `CreateProcess` makes every child suspended, and resumes it later unless it was asked not to.
///
/// # Safety
/// It must be the program's own call.
#[allow(clippy::too_many_arguments)]
pub unsafe extern "system" fn spawn(
    process: usize,
    thread: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    g: usize,
    thread_flags: usize,
    parameters: usize,
    j: usize,
    k: usize,
) -> i32 {
    let arguments = [
        process,
        thread,
        c,
        d,
        e,
        f,
        g,
        thread_flags,
        parameters,
        j,
        k,
    ];
    // SAFETY: the caller vouches for the call.
    let status = unsafe { Function::Spawn.call(arguments) } as i32;
    if status == 0 {
        // Without parameters the child is a copy of this process, and has begun already.
        let has_begun = thread_flags & CREATE_SUSPENDED == 0 || parameters == 0;
        // SAFETY: the call has just stored the two handles.
        unsafe { children::announce(*(process as *const _), *(thread as *const _), has_begun) };
    }
    status
}
