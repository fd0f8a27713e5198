//! A stopped thread's registers on 64-bit Arm.

mod instructions;
mod interrupted;
mod saved;
mod sleeping;
pub mod switching;

pub use interrupted::{Returned, SAVED_REGISTERS, before_release};
pub use saved::{SCRATCH, Saved};
pub use sleeping::{awaits_restart, begin_afresh};

use super::glibc::CONTENDED_LOCK;
use super::stop::Thread;
use super::trace::{Position, Progress};
use interrupted::Call;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

pub const ELF_MACHINE: object::elf::Machine = object::elf::EM_AARCH64;
/// `mov x8, #139; svc #0`, as the kernel's own library has it for signal handlers to return to.
pub const SIGRETURN: &[u8] = b"\x68\x11\x80\xd2\x01\0\0\xd4";
/// How much of the stack a return takes away.
pub const RETURN_LEN: u64 = 0;
/// `svc #0; ret`.
pub const SYSTEM_CALL_CODE: &[u8] = b"\x01\0\0\xd4\xc0\x03\x5f\xd6";
/// The length of the instruction that makes a system call.
pub const CALL_LEN: u64 = 4;

/// The sets of registers besides the general ones.
const VECTORS: usize = 2;
const THREAD_POINTER: usize = 0x401;
const SYSTEM_CALL: usize = 0x404;
/// In that last set, this says that the thread is in no system call.
const NO_CALL: i32 = -1;
/// The length of the 32 vectors, with which their set begins.
const VECTOR_BYTES: usize = 512;
/// The registers that have a system call's number and a function's return address.
const CALL_NUMBER: usize = 8;
const LINK: usize = 30;

fn transfer(request: libc::c_uint, id: Pid, set: usize, bytes: &mut [u8]) -> nix::Result<usize> {
    let mut place = libc::iovec {
        iov_base: bytes.as_mut_ptr().cast(),
        iov_len: bytes.len(),
    };
    // SAFETY: both requests take a buffer and its length, which they may shorten.
    Errno::result(unsafe { libc::ptrace(request as _, id.as_raw(), set, &raw mut place) })?;
    Ok(place.iov_len)
}

/// The first `N` bytes of a set of registers.
fn read_set<const N: usize>(id: Pid, set: usize) -> nix::Result<[u8; N]> {
    let mut bytes = [0; N];
    transfer(libc::PTRACE_GETREGSET, id, set, &mut bytes)?;
    Ok(bytes)
}

fn write_set(id: Pid, set: usize, bytes: &[u8]) -> nix::Result<()> {
    transfer(libc::PTRACE_SETREGSET, id, set, &mut bytes.to_vec())?;
    Ok(())
}

fn thread_pointer(id: Pid) -> nix::Result<u64> {
    read_set(id, THREAD_POINTER).map(u64::from_ne_bytes)
}

/// Sets which system call the kernel takes the thread to be in.
fn set_system_call(id: Pid, number: i32) -> nix::Result<()> {
    write_set(id, SYSTEM_CALL, &number.to_ne_bytes())
}

pub fn set_address(id: Pid, address: u64) -> nix::Result<()> {
    let mut r = ptrace::getregs(id)?;
    r.pc = address;
    ptrace::setregs(id, r)
}

/// Has a thread that is entering a system call make this one instead, and then go on at `address`.
pub fn replace_call(id: Pid, number: libc::c_long, address: u64) -> nix::Result<()> {
    set_address(id, address)?;
    set_system_call(id, number as i32)
}

/// A thread's roots.
pub fn inspect(id: Pid) -> nix::Result<Thread> {
    let r = ptrace::getregs(id)?;
    let mut values = r.regs.to_vec();
    // At a system call the vector registers hold only leftovers.
    if Call::of(id, &r).is_none() {
        let vectors = read_set::<VECTOR_BYTES>(id, VECTORS)?;
        let (words, _) = vectors.as_chunks();
        values.extend(words.iter().copied().map(u64::from_ne_bytes));
    }
    Ok(Thread {
        id: id.as_raw() as u32,
        stack_pointer: r.sp,
        thread_pointer: thread_pointer(id)?,
        values,
    })
}

/// Whether `call` is one that the allocator and the loader do not make. One that will be restarted
/// looks like one that is about to be made, so only its number tells.
#[allow(non_upper_case_globals)]
fn is_wait(call: Call, r: &libc::user_regs_struct) -> bool {
    use libc::*;
    let Call { number, is_next } = call;
    match number {
        SYS_futex => match r.regs[1] as c_int & FUTEX_CMD_MASK {
            // This is how glibc waits for a lock, and it may hold another meanwhile.
            FUTEX_WAIT => is_next && r.regs[2] as u32 != CONTENDED_LOCK,
            operation => is_next && operation == FUTEX_WAIT_BITSET,
        },
        SYS_ppoll | SYS_pselect6 | SYS_epoll_pwait | SYS_accept | SYS_accept4 | SYS_recvfrom
        | SYS_recvmsg | SYS_sendto | SYS_sendmsg | SYS_wait4 | SYS_waitid | SYS_rt_sigtimedwait => {
            true
        }
        SYS_read | SYS_readv | SYS_write | SYS_writev | SYS_connect | SYS_recvmmsg
        | SYS_nanosleep | SYS_clock_nanosleep | SYS_restart_syscall | SYS_rt_sigsuspend
        | SYS_epoll_pwait2 | SYS_flock | SYS_fcntl | SYS_ioctl | SYS_splice | SYS_msgrcv
        | SYS_semop | SYS_semtimedop | SYS_mq_timedreceive | SYS_io_getevents
        | SYS_io_uring_enter => is_next,
        _ => false,
    }
}

pub fn position(id: Pid) -> nix::Result<Position> {
    let r = ptrace::getregs(id)?;
    let is_waiting = Call::of(id, &r).is_some_and(|call| is_wait(call, &r));
    Ok(Position {
        address: r.pc,
        stack_pointer: r.sp,
        thread_pointer: thread_pointer(id)?,
        is_waiting,
        awaited: None,
    })
}

/// The address of the word that says where `errno` is, from the code of `__errno_location`.
pub fn errno_slot(function: u64, code: &[u8]) -> Option<u64> {
    /// An `adrp` and its load are within so many bytes of the function's start.
    const WITHIN: usize = 24;
    let mut words = instructions::all(code.get(..WITHIN)?).zip((function..).step_by(4));
    let (adrp, address) = words.find(|(word, _)| instructions::is_adrp(*word))?;
    let (load, _) = words.find(|(word, _)| instructions::is_load_after(*word, adrp))?;
    Some(instructions::loaded_address(address, adrp, load))
}

/// What a stop at a system call means, for a thread that will return to the signal `frame`.
pub fn system_call(id: Pid, frame: u64) -> nix::Result<Progress> {
    let r = ptrace::getregs(id)?;
    let number = i32::from_ne_bytes(read_set(id, SYSTEM_CALL)?);
    // During the stop, this register says whether the call is over.
    let is_entering = r.regs[7] == 0;
    if is_entering && i64::from(number) == libc::SYS_rt_sigreturn && r.sp == frame {
        return Ok(Progress::Returned);
    }
    if is_entering || number == NO_CALL {
        return Ok(Progress::Other);
    }
    Ok(Progress::Result(r.regs[0] as i64))
}
