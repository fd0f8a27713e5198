//! Restartable sequences: stretches of code that must begin again if anything else has run.
//!
//! The kernel sees to that as a thread returns from a stop. But a borrowed thread returns to other
//! code first, and the kernel then forgets the sequence. So the recorder aborts it beforehand.

use super::{arch, peek};
use nix::unistd::Pid;
use std::fs::File;

/// From Linux 5.13.
const PTRACE_GET_RSEQ_CONFIGURATION: super::trace::Request = 0x420f;
/// Where a thread's `struct rseq` has the address of the current sequence's description.
const CURRENT_SEQUENCE: u64 = 8;

/// The address of a thread's `struct rseq`, if it has registered one.
fn registration(thread: Pid) -> Option<u64> {
    let mut configuration = [0u64; 3];
    let len = size_of_val(&configuration);
    // SAFETY: the request writes at most `len` bytes.
    let result = unsafe {
        libc::ptrace(
            PTRACE_GET_RSEQ_CONFIGURATION,
            thread.as_raw(),
            len,
            &raw mut configuration,
        )
    };
    let [address, ..] = configuration;
    (result > 0 && address != 0).then_some(address)
}

/// Where a stopped thread must go on, if it is inside a sequence.
fn abort_address(thread: Pid, memory: &File) -> Option<u64> {
    let sequence = peek::word(memory, registration(thread)?.wrapping_add(CURRENT_SEQUENCE))?;
    let [_version_and_flags, start, len, abort] =
        peek::words(memory, sequence, 4)?.try_into().ok()?;
    let address = arch::position(thread).ok()?.address;
    (address.wrapping_sub(start) < len).then_some(abort)
}

/// Moves a stopped thread out of the sequence that it is in, as a preemption would.
pub fn abort(thread: Pid, memory: &File) -> nix::Result<()> {
    match abort_address(thread, memory) {
        Some(address) => arch::set_address(thread, address),
        None => Ok(()),
    }
}
