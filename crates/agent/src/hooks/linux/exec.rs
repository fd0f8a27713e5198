//! The hooks on the ways in which a process becomes another program.

use super::arch::enter_with_list;
use super::real::forward;
use super::start::start;
use super::table::id;
use crate::cpu::trampoline;
use crate::lifecycle::linux::exec::{Exec, follow};
use crate::os::Image;
use crate::os::linux::arch::syscall;
use crate::os::linux::environment::{self, Strings};
use crate::os::linux::{code, memory, procfs};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What makes a name without a slash mean the file in this folder.
const THIS_FOLDER: &[u8] = b"./";
/// Room for `/proc/self/fd/NUMBER/`.
type PathBuffer = [u8; 32];

/// Set once the C library's `execve` jumps to the agent. Every other form leads there too, also
/// from `posix_spawn`, `system` and `popen`, where no export is in the way.
static IS_PATCHED: AtomicBool = AtomicBool::new(false);

/// Puts a jump to [`own_execve`] in the place of the C library's `execve`.
///
/// # Safety
/// There must be no other thread.
pub unsafe fn patch_execve(libc: Image) {
    let patch = || {
        let function = libc.lookup(c"execve")?;
        let len = libc.symbol(c"execve")?.st_size as usize;
        let jump = trampoline::replacement(function, own_execve as *const () as usize)?;
        if jump.len() > len {
            return None;
        }
        // SAFETY: no other thread runs, and the new function does all that the old one did.
        unsafe { code::write(function, &jump) }
    };
    IS_PATCHED.store(patch().is_some(), Relaxed);
}

fn is_missing(name: usize) -> bool {
    if procfs::IS_FORBIDDEN.load(Relaxed) {
        return false;
    }
    // SAFETY: the kernel only reads the name.
    let status = unsafe { syscall(libc::SYS_faccessat, [libc::AT_FDCWD as usize, name, 0]) };
    status == -libc::ENOENT as isize
}

/// # Safety
/// It must be the program's own call.
unsafe extern "C" fn own_execve(name: usize, arguments: usize, variables: usize) -> i32 {
    // SAFETY: these are the program's arguments, and its environment or a superset of it.
    let real =
        |variables| unsafe { syscall(libc::SYS_execve, [name, arguments, variables]) as usize };
    // A search along `PATH` fails in most folders, and the recorder need not hear of those.
    let error = if is_missing(name) {
        real(variables)
    } else {
        let exec = Exec {
            prefix: relative_prefix(name),
            name,
            arguments,
            variables,
        };
        // SAFETY: the caller vouches for the call.
        unsafe { follow(start(), exec, real) }
    };
    // SAFETY: `errno` is this thread's, or in a `vfork` child, that of the one which waits for it.
    unsafe { *libc::__errno_location() = -(error as i32) };
    -1
}

/// The first byte of a name of the program's, if it is there to be read. Finding that out takes a
/// system call, which a process that is no longer tracked may have forbidden itself.
fn first_byte(name: usize) -> Option<u8> {
    if start().is_none() || !memory::is_readable(name) {
        return None;
    }
    // SAFETY: the byte was just found readable.
    Some(unsafe { *(name as *const u8) })
}

fn relative_prefix(name: usize) -> &'static [u8] {
    match first_byte(name) {
        None | Some(b'/') => b"",
        Some(_) => THIS_FOLDER,
    }
}

/// The start of a path that names what descriptor `file` refers to.
fn descriptor_path(file: i32, buffer: &mut PathBuffer) -> &[u8] {
    let digits = procfs::digits(file.max(0) as u32);
    let path = b"/proc/self/fd/".iter().copied().chain(digits).chain(*b"/");
    let mut len = 0;
    for (slot, byte) in buffer.iter_mut().zip(path) {
        *slot = byte;
        len += 1;
    }
    buffer.get(..len).unwrap_or_default()
}

/// With `searches`, a name without a slash is looked for along `PATH`.
///
/// # Safety
/// It must be the program's own call of function `F`.
#[inline(always)]
unsafe fn execute<const F: usize>(
    name: usize,
    arguments: usize,
    variables: usize,
    searches: bool,
) -> usize {
    start();
    // SAFETY: these are the program's arguments, and its environment or a superset of it.
    let real = |variables| unsafe { forward::<F, 3>([name, arguments, variables]) };
    if IS_PATCHED.load(Relaxed) {
        return real(variables);
    }
    let prefix = if searches { b"" } else { relative_prefix(name) };
    let exec = Exec {
        prefix,
        name,
        arguments,
        variables,
    };
    // SAFETY: the caller vouches for the call.
    unsafe { follow(start(), exec, real) }
}

/// `execve`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn executed<const F: usize>(
    name: usize,
    arguments: usize,
    variables: usize,
) -> usize {
    // SAFETY: the caller vouches for the call.
    unsafe { execute::<F>(name, arguments, variables, false) }
}

/// `execvpe`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn searched_and_executed<const F: usize>(
    name: usize,
    arguments: usize,
    variables: usize,
) -> usize {
    // SAFETY: the caller vouches for the call.
    unsafe { execute::<F>(name, arguments, variables, true) }
}

/// `fexecve`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn executed_file<const F: usize>(
    file: usize,
    arguments: usize,
    variables: usize,
) -> usize {
    let mut buffer = [0; _];
    let exec = Exec {
        prefix: descriptor_path(file as i32, &mut buffer),
        name: c"".as_ptr() as usize,
        arguments,
        variables,
    };
    // SAFETY: the caller vouches for the call.
    unsafe {
        let real = |variables| forward::<F, 3>([file, arguments, variables]);
        follow(start(), exec, real)
    }
}

/// `execveat`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn executed_at<const F: usize>(
    folder: usize,
    name: usize,
    arguments: usize,
    variables: usize,
    flags: usize,
) -> usize {
    let mut buffer = [0; _];
    let prefix = if first_byte(name) == Some(b'/') {
        b""
    } else if folder as i32 == libc::AT_FDCWD {
        THIS_FOLDER
    } else {
        descriptor_path(folder as i32, &mut buffer)
    };
    let exec = Exec {
        prefix,
        name,
        arguments,
        variables,
    };
    // SAFETY: the caller vouches for the call.
    unsafe {
        let real = |variables| forward::<F, 5>([folder, name, arguments, variables, flags]);
        follow(start(), exec, real)
    }
}

// The C library builds the remaining forms on its internal `execve`, which no export replaces.

/// # Safety
/// It must be the program's own call.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
unsafe extern "C" fn execv(name: usize, arguments: usize) -> usize {
    // SAFETY: the caller vouches for the call.
    unsafe { executed::<{ id::execve }>(name, arguments, environment::current() as usize) }
}

/// # Safety
/// It must be the program's own call.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
unsafe extern "C" fn execvp(name: usize, arguments: usize) -> usize {
    // SAFETY: the caller vouches for the call.
    unsafe {
        searched_and_executed::<{ id::execvpe }>(name, arguments, environment::current() as usize)
    }
}

/// `execle`, once the entry has made an array of its arguments.
///
/// # Safety
/// It must be the program's own call.
unsafe extern "C" fn listed_with_variables(name: usize, arguments: Strings) -> usize {
    // SAFETY: it takes the environment right after the null that ends the arguments.
    let variables = unsafe { *arguments.add(environment::strings(arguments).count() + 1) };
    // SAFETY: the caller vouches for the call.
    unsafe { executed::<{ id::execve }>(name, arguments as usize, variables as usize) }
}

/// # Safety
/// It must be the program's own call.
#[unsafe(naked)]
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
unsafe extern "C" fn execl() {
    enter_with_list!(execv)
}

/// # Safety
/// It must be the program's own call.
#[unsafe(naked)]
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
unsafe extern "C" fn execle() {
    enter_with_list!(listed_with_variables)
}

/// # Safety
/// It must be the program's own call.
#[unsafe(naked)]
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
unsafe extern "C" fn execlp() {
    enter_with_list!(execvp)
}
