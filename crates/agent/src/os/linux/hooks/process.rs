//! The hooks on the ways in which a program ends or becomes another.

use super::super::arch::{enter_with_list, syscall};
use super::super::c_library::{self, SPAWN_STACK};
use super::super::environment::{self, Strings};
use super::super::family::{self, Files};
use super::super::image::Image;
use super::super::real::forward;
use super::super::start::{own_tracker, start};
use super::super::{dying, exit, libraries, mailbox, memory, procfs};
use super::id;
use crate::call::Call;
use crate::cpu::trampoline;
use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use ledger::Request;

type W = usize;

pub extern "C" fn exited<const F: W>(status: W) {
    start();
    exit::scan(exited::<F> as *const () as W, status as i32);
    // SAFETY: this is the function that the program called.
    unsafe { forward::<F, 1>([status]) };
    // Unreachable, and so keeps the calls above from becoming jumps that drop this frame.
    crate::cpu::trap();
}

/// For the functions that end in the C library's own `_exit`. After an attach, that has no jump until now.
pub extern "C" fn will_exit<const F: W>(a: W, b: W) -> W {
    exit::patch_last_step();
    // SAFETY: this is the function that the program called.
    unsafe { forward::<F, 2>([a, b]) }
}

/// musl's loader calls no hook. But its `dlopen` does not care who calls it.
pub extern "C" fn loaded<const F: W>(name: W, flags: W) -> W {
    // SAFETY: as above.
    let library = unsafe { forward::<F, 2>([name, flags]) };
    libraries::after_loading();
    library
}

/// Set once the C library's `execve` jumps to the agent. Every other form leads there too, also from
/// `posix_spawn`, `system` and `popen`, where no export is in the way.
static IS_PATCHED: AtomicBool = AtomicBool::new(false);

/// Call it while there is one thread.
pub fn patch_execve(libc: Image) {
    extern "C" fn execve(name: W, arguments: W, variables: W) -> i32 {
        // SAFETY: these are the program's arguments, and its environment or a superset of it.
        let real =
            |variables| unsafe { syscall(libc::SYS_execve, [name, arguments, variables]) as W };
        // A search along `PATH` fails in most folders.
        // SAFETY: the kernel only reads the name.
        let look_up = || unsafe { syscall(libc::SYS_faccessat, [libc::AT_FDCWD as W, name, 0]) };
        let is_missing = !procfs::IS_FORBIDDEN.load(Relaxed) && look_up() == -libc::ENOENT as isize;
        let error = if is_missing {
            real(variables)
        } else {
            follow(relative_prefix(name), name, [arguments, variables], real)
        };
        // SAFETY: `errno` is this thread's, or in a `vfork` child, that of the one which waits for it.
        unsafe { *libc::__errno_location() = -(error as i32) };
        -1
    }
    let patch = || {
        let (function, len) = (
            libc.lookup(c"execve")?,
            libc.symbol(c"execve")?.st_size as W,
        );
        let jump = trampoline::replacement(function, execve as *const () as W)
            .filter(|jump| jump.len() <= len)?;
        // SAFETY: no other thread runs, and the new function does all that the old one did.
        unsafe { memory::write_code(function, &jump) }
    };
    IS_PATCHED.store(patch().is_some(), Relaxed);
}

/// Whether an argument of the program's is there to be read. That takes a system call, which a process that
/// is no longer tracked may have forbidden itself.
fn may_read(address: W) -> bool {
    start().is_some() && memory::is_readable(address)
}

/// What makes a name without a slash mean the file in this folder.
fn relative_prefix(name: W) -> &'static [u8] {
    // SAFETY: the name's first byte was just found readable.
    if may_read(name) && unsafe { *(name as *const u8) } != b'/' {
        b"./"
    } else {
        b""
    }
}

/// Runs `real` with an environment that loads the agent, if the recorder wants to follow.
///
/// `prefix` and `name` together name the new program. The recorder looks at it, because preloading
/// into the wrong kind of program would make that program fail.
fn follow(prefix: &[u8], name: W, [arguments, variables]: [W; 2], real: impl FnOnce(W) -> W) -> W {
    let is_valid = || {
        memory::is_readable(name)
            && [arguments, variables]
                .iter()
                .all(|list| *list == 0 || memory::is_readable(*list))
    };
    // Looking at the arguments takes system calls, so it comes second.
    let Some(tracker) = start().filter(|_| is_valid()) else {
        return real(variables);
    };
    let (header, is_child) = (tracker.header(), own_tracker().is_none());
    // SAFETY: the program passed a C string and an environment.
    let (name, room, is_taken, is_listing) = unsafe {
        let variables = variables as Strings;
        (
            CStr::from_ptr(name as *const _),
            environment::room_for(variables),
            environment::loads_an_agent(variables),
            environment::value_in(variables, ledger::LISTING_VARIABLE).is_some(),
        )
    };
    if is_taken || is_child && header.follow.load(Relaxed) == 0 {
        header
            .counts
            .unseen_children
            .fetch_add((is_child && !is_taken).into(), Relaxed);
        return real(variables);
    }
    if !is_child {
        dying::give_way();
        family::await_births(header);
    }
    let (buffer, len) = (memory::map(SPAWN_STACK + room), SPAWN_STACK + room);
    // A child's mapping outlives its `exec` in the parent, whose thread waits until then.
    let left = Call::current()
        .filter(|_| is_child)
        .map(|call| &call.thread.left_by_child);
    if let Some([start, old_len]) = left {
        unmap(start.replace(buffer.unwrap_or(0)), old_len.replace(len));
    }
    let read = |answer: &ledger::Text| {
        // SAFETY: the buffer is fresh and zeroed, and is unmapped only after its last use.
        unsafe {
            environment::reveal(
                variables as Strings,
                answer,
                core::slice::from_raw_parts_mut((buffer? + SPAWN_STACK) as *mut u8, room),
            )
        }
    };
    // SAFETY: the program passed an array of C strings.
    let words = unsafe { environment::strings(arguments as Strings) }.skip(1);
    let words = words.flat_map(|word| [0].iter().chain(word.to_bytes()));
    let ask_and_run = || {
        let (text, mut files) = (
            prefix.iter().chain(name.to_bytes()).chain(words).copied(),
            Files::default(),
        );
        let revealed = family::ask(header, (Request::Exec, text, is_listing), &mut files, read);
        let result = real(revealed.map_or(variables, |revealed| revealed as W));
        mailbox::ask(header, Request::ExecFailed, || (), || ());
        result
    };
    // SAFETY: nothing else uses the start of the buffer.
    let result = unsafe { c_library::on_spawn_stack(buffer.filter(|_| is_child), ask_and_run) };
    if left.is_none() {
        unmap(buffer.unwrap_or(0), len);
    }
    result
}

fn unmap(buffer: W, room: W) {
    if buffer != 0 {
        // SAFETY: the buffer was mapped for one call alone, which is over.
        unsafe { syscall(libc::SYS_munmap, [buffer, room]) };
    }
}

/// The start of a path that names what descriptor `file` refers to.
fn descriptor_path(file: i32, buffer: &mut [u8; 32]) -> &[u8] {
    let digits = procfs::digits(file.max(0) as u32);
    let path = b"/proc/self/fd/".iter().copied().chain(digits).chain(*b"/");
    let len = buffer
        .iter_mut()
        .zip(path)
        .map(|(slot, byte)| *slot = byte)
        .count();
    &buffer[..len]
}

pub extern "C" fn executed<const F: W>(name: W, arguments: W, variables: W) -> W {
    start();
    // SAFETY: these are the program's arguments, and its environment or a superset of it.
    let real = |variables| unsafe { forward::<F, 3>([name, arguments, variables]) };
    match IS_PATCHED.load(Relaxed) {
        true => real(variables),
        // `execvpe` searches for a name without a slash.
        false => follow(
            if F == id::execve {
                relative_prefix(name)
            } else {
                b""
            },
            name,
            [arguments, variables],
            real,
        ),
    }
}

pub extern "C" fn executed_file<const F: W>(file: W, arguments: W, variables: W) -> W {
    // SAFETY: as for `executed`.
    let real = |variables| unsafe { forward::<F, 3>([file, arguments, variables]) };
    follow(
        descriptor_path(file as i32, &mut [0; 32]),
        c"".as_ptr() as W,
        [arguments, variables],
        real,
    )
}

pub extern "C" fn executed_at<const F: W>(
    folder: W,
    name: W,
    arguments: W,
    variables: W,
    flags: W,
) -> W {
    let mut buffer = [0; 32];
    let prefix = match folder as i32 {
        // SAFETY: the name's first byte was just found readable.
        _ if may_read(name) && unsafe { *(name as *const u8) } == b'/' => b"",
        libc::AT_FDCWD => b"./".as_slice(),
        folder => descriptor_path(folder, &mut buffer),
    };
    // SAFETY: as for `executed`.
    follow(prefix, name, [arguments, variables], |variables| unsafe {
        forward::<F, 5>([folder, name, arguments, variables, flags])
    })
}

// The C library builds the remaining forms on its internal `execve`, which no export replaces.

#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "C" fn execv(name: W, arguments: W) -> W {
    executed::<{ id::execve }>(name, arguments, environment::current() as W)
}

#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "C" fn execvp(name: W, arguments: W) -> W {
    executed::<{ id::execvpe }>(name, arguments, environment::current() as W)
}

extern "C" fn listed<const F: W, const WITH_VARIABLES: bool>(name: W, arguments: Strings) -> W {
    let variables = match WITH_VARIABLES {
        // SAFETY: `execle` takes the environment right after the null that ends the arguments.
        true => unsafe { *arguments.add(environment::strings(arguments).count() + 1) as W },
        false => environment::current() as W,
    };
    executed::<F>(name, arguments as W, variables)
}

#[unsafe(naked)]
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
unsafe extern "C" fn execl() {
    enter_with_list!(listed::<{ id::execve }, false>)
}

#[unsafe(naked)]
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
unsafe extern "C" fn execle() {
    enter_with_list!(listed::<{ id::execve }, true>)
}

#[unsafe(naked)]
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
unsafe extern "C" fn execlp() {
    enter_with_list!(listed::<{ id::execvpe }, false>)
}
