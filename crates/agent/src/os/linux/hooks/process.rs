//! The hooks on the ways in which a program ends or becomes another.

use super::super::arch::{enter_with_list, syscall};
use super::super::environment::{self, Strings};
use super::super::real::forward;
use super::super::start::{own_tracker, start};
use super::super::{exit, mailbox, memory};
use super::id;
use crate::tracker::Tracker;
use core::ffi::CStr;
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

/// Runs `real` with an environment that loads the agent, if the recorder wants to follow.
///
/// `prefix` and `name` together name the new program. The recorder looks at it, because preloading
/// into the wrong kind of program would make that program fail.
fn follow(prefix: &[u8], name: W, variables: W, real: impl FnOnce(W) -> W) -> W {
    start();
    let Some(tracker) = own_tracker().filter(|_| memory::is_readable(name)) else { return real(variables) };
    // SAFETY: the program passed a C string and an environment.
    let (name, room) =
        unsafe { (CStr::from_ptr(name as *const _), environment::room_for(variables as Strings)) };
    let buffer = memory::map(room);
    let text = &tracker.header().mailbox.text;
    let read = || {
        let buffer = buffer.filter(|_| text.iter().next().is_some())?;
        // SAFETY: the buffer is fresh and zeroed, and is unmapped only after its last use.
        unsafe {
            environment::reveal(
                variables as Strings,
                text.iter(),
                core::slice::from_raw_parts_mut(buffer as *mut u8, room),
            )
        }
    };
    let prepare = || text.set(prefix.iter().chain(name.to_bytes()).copied());
    let revealed = mailbox::ask(tracker.header(), Request::Exec, prepare, read).flatten();
    let result = real(revealed.map_or(variables, |revealed| revealed as W));
    failed(tracker, buffer, room);
    result
}

fn failed(tracker: &Tracker, buffer: Option<W>, room: W) {
    mailbox::ask(tracker.header(), Request::ExecFailed, || (), || ());
    if let Some(buffer) = buffer {
        // SAFETY: the buffer was mapped for the failed call alone.
        unsafe { syscall(libc::SYS_munmap, [buffer, room]) };
    }
}

/// The start of a path that names what descriptor `file` refers to.
fn descriptor_path(file: i32, buffer: &mut [u8; 32]) -> &[u8] {
    let digits =
        (0..=file.max(1).ilog10()).rev().map(|power| b'0' + (file.max(0) / 10i32.pow(power) % 10) as u8);
    let path = b"/proc/self/fd/".iter().copied().chain(digits).chain(*b"/");
    let len = buffer.iter_mut().zip(path).map(|(slot, byte)| *slot = byte).count();
    &buffer[..len]
}

pub extern "C" fn executed<const F: W>(name: W, arguments: W, variables: W) -> W {
    // A name without a slash is searched for by `execvpe`, and is in this folder for `execve`.
    // SAFETY: the name's first byte was just found readable.
    let relative = F == id::execve && memory::is_readable(name) && unsafe { *(name as *const u8) } != b'/';
    // SAFETY: these are the program's arguments, and its environment or a superset of it.
    follow(if relative { b"./" } else { b"" }, name, variables, |variables| unsafe {
        forward::<F, 3>([name, arguments, variables])
    })
}

pub extern "C" fn executed_file<const F: W>(file: W, arguments: W, variables: W) -> W {
    // SAFETY: as for `executed`.
    let real = |variables| unsafe { forward::<F, 3>([file, arguments, variables]) };
    follow(descriptor_path(file as i32, &mut [0; 32]), c"".as_ptr() as W, variables, real)
}

pub extern "C" fn executed_at<const F: W>(folder: W, name: W, arguments: W, variables: W, flags: W) -> W {
    let mut buffer = [0; 32];
    let prefix = match folder as i32 {
        // SAFETY: the name's first byte was just found readable.
        _ if memory::is_readable(name) && unsafe { *(name as *const u8) } == b'/' => b"",
        libc::AT_FDCWD => b"./".as_slice(),
        folder => descriptor_path(folder, &mut buffer),
    };
    // SAFETY: as for `executed`.
    follow(prefix, name, variables, |variables| unsafe {
        forward::<F, 5>([folder, name, arguments, variables, flags])
    })
}

// The C library builds the remaining forms on its internal `execve`, which no hook sees.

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
