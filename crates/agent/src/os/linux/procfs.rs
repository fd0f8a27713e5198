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

/// The start of the file at `path`.
fn read(path: impl Iterator<Item = u8>, buffer: &mut Buffer) -> Option<&[u8]> {
    (!IS_FORBIDDEN.load(Relaxed)).then_some(())?;
    buffer
        .iter_mut()
        .zip(path.chain([0]))
        .for_each(|(slot, byte)| *slot = byte);
    let start = buffer.as_mut_ptr() as usize;
    // SAFETY: the path is a C string, the read stays within the buffer, and the descriptor is this
    // function's own.
    let len = unsafe {
        let file = syscall(
            SYS_openat,
            [AT_FDCWD as usize, start, (O_RDONLY | O_CLOEXEC) as usize],
        );
        let file = usize::try_from(file).ok()?;
        let len = syscall(SYS_read, [file, start, size_of::<Buffer>()]);
        syscall(SYS_close, [file]);
        len
    };
    buffer.get(..usize::try_from(len).ok()?)
}

/// The letter for a process's state.
pub fn state(process: u32) -> Option<u8> {
    let mut buffer = [0; _];
    let line = read(
        b"/proc/"
            .iter()
            .copied()
            .chain(digits(process))
            .chain(*b"/stat"),
        &mut buffer,
    )?;
    // It follows the name, which is in brackets and may hold any byte.
    line.get(line.iter().rposition(|byte| *byte == b')')? + 2)
        .copied()
}

/// How many bytes this process has mapped.
pub fn mapped_bytes() -> Option<usize> {
    let mut buffer = [0; _];
    let line = read(b"/proc/self/statm".iter().copied(), &mut buffer)?;
    let pages: usize = str::from_utf8(line.split(|byte| *byte == b' ').next()?)
        .ok()?
        .parse()
        .ok()?;
    pages.checked_mul(page_size())
}
