//! The little that the agent reads from `/proc`. It takes a descriptor for a moment, so it is for
//! rare occasions.

use super::arch::{page_size, syscall};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use libc::{AT_FDCWD, O_CLOEXEC, O_RDONLY, SYS_close, SYS_openat, SYS_read};

/// Set once a seccomp filter may kill the process for a call about a file, or another that loading
/// the agent takes.
pub static IS_FORBIDDEN: AtomicBool = AtomicBool::new(false);

/// Enough for a path here, and for the fields that are wanted of a file.
type Buffer = [u8; 48];

/// The decimal digits of a number.
pub fn digits(number: u32) -> impl Iterator<Item = u8> {
    (0..=number.max(1).ilog10())
        .rev()
        .map(move |power| b'0' + (number / 10u32.pow(power) % 10) as u8)
}

/// The start of the file at `path`. The `buffer` holds the path at first, to save stack.
fn read(path: impl Iterator<Item = u8>, buffer: &mut Buffer) -> Option<&[u8]> {
    if IS_FORBIDDEN.load(Relaxed) {
        return None;
    }
    for (slot, byte) in buffer.iter_mut().zip(path.chain([0])) {
        *slot = byte;
    }
    let start = buffer.as_mut_ptr() as usize;
    let flags = (O_RDONLY | O_CLOEXEC) as usize;
    // SAFETY: the path is a C string.
    let file = unsafe { syscall(SYS_openat, [AT_FDCWD as usize, start, flags]) };
    let file = usize::try_from(file).ok()?;
    // SAFETY: the read stays within the buffer.
    let len = unsafe { syscall(SYS_read, [file, start, size_of::<Buffer>()]) };
    // SAFETY: the descriptor is this function's own.
    unsafe { syscall(SYS_close, [file]) };
    buffer.get(..usize::try_from(len).ok()?)
}

/// The letter for a process's state.
pub fn state(process: u32) -> Option<u8> {
    let mut buffer = [0; _];
    let path = b"/proc/".iter().copied().chain(digits(process));
    let line = read(path.chain(*b"/stat"), &mut buffer)?;
    // It follows the name, which is in brackets and may hold any byte, and a space.
    let name_end = line.iter().rposition(|byte| *byte == b')')?;
    line.get(name_end + 2).copied()
}

/// How many bytes this process has mapped.
pub fn mapped_bytes() -> Option<usize> {
    let mut buffer = [0; _];
    let line = read(b"/proc/self/statm".iter().copied(), &mut buffer)?;
    let first_field = line.split(|byte| *byte == b' ').next()?;
    let pages: usize = str::from_utf8(first_field).ok()?.parse().ok()?;
    pages.checked_mul(page_size())
}
