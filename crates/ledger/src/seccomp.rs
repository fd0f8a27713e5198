//! Whether a seccomp filter would kill a process for the system calls that the agent makes in it.

use libc::*;

/// How a filter knows this processor.
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;
#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;

/// A call's name, its number, and typical values of the arguments that filters look at.
pub type Call = (&'static str, c_long, [c_int; 4]);

/// What an attach calls to bring the agent and a ledger in.
pub const INJECTING: &[Call] = &[(
    "memfd_create",
    SYS_memfd_create,
    [1, (MFD_CLOEXEC | MFD_ALLOW_SEALING) as c_int, 0, 0],
)];

/// What the agent calls before an `exec` that it follows.
pub const FOLLOWING: &[Call] = &[("faccessat", SYS_faccessat, [AT_FDCWD, 1, F_OK, 0])];

/// What it takes to put a jump at the start of a function.
#[rustfmt::skip]
pub const PATCHING: &[Call] = &[
    ("mmap", SYS_mmap, [1, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE]),
    ("mprotect", SYS_mprotect, [1, 1, PROT_READ | PROT_WRITE | PROT_EXEC, 0]),
    ("mprotect", SYS_mprotect, [1, 1, PROT_READ | PROT_EXEC, 0]),
];

/// What it takes to catch a fatal signal, and then to die of it.
#[rustfmt::skip]
pub const CATCHING: &[Call] = &[
    ("rt_sigaction", SYS_rt_sigaction, [SIGTERM, 1, 1, 8]),
    ("rt_sigreturn", SYS_rt_sigreturn, [0; 4]),
    ("rt_tgsigqueueinfo", SYS_rt_tgsigqueueinfo, [1, 1, SIGSEGV, 1]),
    ("tgkill", SYS_tgkill, [1, 1, SIGTERM, 0]),
    ("getpid", SYS_getpid, [0; 4]),
    ("gettid", SYS_gettid, [0; 4]),
];

/// What it takes to load the agent, to open a ledger and to name the libraries.
#[rustfmt::skip]
pub const LOADING: &[Call] = &[
    ("openat", SYS_openat, [AT_FDCWD, 1, O_RDONLY | O_CLOEXEC, 0]),
    ("read", SYS_read, [3, 1, 1, 0]),
    ("fstat", SYS_fstat, [3, 1, 0, 0]),
    ("newfstatat", SYS_newfstatat, [3, 1, 1, AT_EMPTY_PATH]),
    ("lseek", SYS_lseek, [3, 0, SEEK_END, 0]),
    ("close", SYS_close, [3, 0, 0, 0]),
    ("mmap", SYS_mmap, [1, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE]),
    ("mmap", SYS_mmap, [1, 1, PROT_NONE, MAP_SHARED | MAP_NORESERVE]),
    ("clock_gettime", SYS_clock_gettime, [CLOCK_MONOTONIC, 1, 0, 0]),
    ("madvise", SYS_madvise, [1, 1, MADV_WIPEONFORK, 0]),
    ("brk", SYS_brk, [0; 4]),
    ("getcwd", SYS_getcwd, [1, 1, 0, 0]),
];

/// What the agent calls while it tracks.
#[rustfmt::skip]
const TRACKING: &[Call] = &[
    ("mmap", SYS_mmap, [0, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE]),
    ("mremap", SYS_mremap, [1, 1, 1, 0]),
    ("munmap", SYS_munmap, [1, 1, 0, 0]),
    ("mprotect", SYS_mprotect, [1, 1, PROT_READ | PROT_WRITE, 0]),
    ("madvise", SYS_madvise, [1, 1, MADV_DONTDUMP, 0]),
    ("madvise", SYS_madvise, [1, 1, MADV_NOHUGEPAGE, 0]),
    ("getpid", SYS_getpid, [0; 4]),
    ("gettid", SYS_gettid, [0; 4]),
    ("tgkill", SYS_tgkill, [1, 1, 0, 0]),
    ("futex", SYS_futex, [1, FUTEX_WAKE, 1, 0]),
    ("ppoll", SYS_ppoll, [0, 0, 1, 0]),
    ("readlinkat", SYS_readlinkat, [AT_FDCWD, 1, 1, 1]),
    ("rt_sigprocmask", SYS_rt_sigprocmask, [-1, 1, 0, 8]),
];

/// What it takes to finish a call that a stop cut short.
#[rustfmt::skip]
pub const RESUMING: &[Call] = &[
    ("clock_gettime", SYS_clock_gettime, [CLOCK_MONOTONIC, 1, 0, 0]),
    ("fstat", SYS_fstat, [3, 1, 0, 0]),
    ("fcntl", SYS_fcntl, [3, F_GETFL, 0, 0]),
    ("getsockopt", SYS_getsockopt, [3, SOL_SOCKET, SO_TYPE, 1]),
    ("ioctl", SYS_ioctl, [3, FIONREAD as c_int, 1, 0]),
    ("ioctl", SYS_ioctl, [3, TCGETS as c_int, 1, 0]),
    ("read", SYS_read, [3, 1, 1, 0]),
    ("write", SYS_write, [3, 1, 1, 0]),
    ("sendto", SYS_sendto, [3, 1, 1, MSG_DONTWAIT | MSG_NOSIGNAL]),
    ("recvfrom", SYS_recvfrom, [3, 1, 1, MSG_DONTWAIT]),
    ("ppoll", SYS_ppoll, [1, 1, 1, 1]),
    ("rt_sigaction", SYS_rt_sigaction, [SIGINT, 0, 1, 8]),
    ("rt_sigprocmask", SYS_rt_sigprocmask, [SIG_SETMASK, 1, 0, 8]),
    #[cfg(target_arch = "aarch64")]
    ("rt_sigreturn", SYS_rt_sigreturn, [0; 4]),
];

/// How the kernel goes on with a sleep that a stop has interrupted.
pub const RESTART: Call = ("restart_syscall", SYS_restart_syscall, [0; 4]);

/// What a filter, which is a classic BPF program, answers. `data` is a `seccomp_data`.
fn evaluate(filter: &[sock_filter], data: &[u32; 16]) -> Option<u32> {
    // The accumulator and the index register.
    let mut a = 0u32;
    let mut x = 0;
    let mut memory = [0; BPF_MEMWORDS as usize];
    let mut next = 0;
    loop {
        let &sock_filter { code, jt, jf, k } = filter.get(next)?;
        let code = u32::from(code);
        let class = code & 7;
        let mode = code & 0xe0;
        let operation = code & 0xf0;
        let operand = if code & BPF_X == 0 { k } else { x };
        let load = || match mode {
            BPF_ABS => data.get(k as usize / 4).copied(),
            BPF_MEM => memory.get(k as usize).copied(),
            BPF_LEN => Some(size_of_val(data) as u32),
            _ => Some(k),
        };
        next += 1;
        match (class, operation) {
            (BPF_LD, _) => a = load()?,
            (BPF_LDX, _) => x = load()?,
            (BPF_ST, _) => *memory.get_mut(k as usize)? = a,
            (BPF_STX, _) => *memory.get_mut(k as usize)? = x,
            (BPF_ALU, BPF_ADD) => a = a.wrapping_add(operand),
            (BPF_ALU, BPF_SUB) => a = a.wrapping_sub(operand),
            (BPF_ALU, BPF_MUL) => a = a.wrapping_mul(operand),
            (BPF_ALU, BPF_DIV) => a = a.checked_div(operand)?,
            (BPF_ALU, BPF_AND) => a &= operand,
            (BPF_ALU, BPF_OR) => a |= operand,
            (BPF_ALU, BPF_XOR) => a ^= operand,
            (BPF_ALU, BPF_LSH) => a = a.wrapping_shl(operand),
            (BPF_ALU, BPF_RSH) => a = a.wrapping_shr(operand),
            (BPF_ALU, BPF_NEG) => a = a.wrapping_neg(),
            (BPF_JMP, BPF_JA) => next += k as usize,
            (BPF_JMP, BPF_JEQ) => next += usize::from(if a == operand { jt } else { jf }),
            (BPF_JMP, BPF_JGT) => next += usize::from(if a > operand { jt } else { jf }),
            (BPF_JMP, BPF_JGE) => next += usize::from(if a >= operand { jt } else { jf }),
            (BPF_JMP, BPF_JSET) => next += usize::from(if a & operand != 0 { jt } else { jf }),
            (BPF_RET, 0) => return Some(k),
            (BPF_RET, _) => return Some(a),
            (BPF_MISC, 0) => x = a,
            (BPF_MISC, _) => a = x,
            _ => return None,
        }
    }
}

/// What a filter does about a call.
fn action(filter: &[sock_filter], (_, number, arguments): &Call) -> Option<u32> {
    let mut data = [0; 16];
    data[0] = *number as u32;
    data[1] = AUDIT_ARCH;
    // The instruction's address comes next, and then the arguments. Each has two words.
    for (low_word, value) in data[4..].iter_mut().step_by(2).zip(arguments) {
        *low_word = *value as u32;
    }
    evaluate(filter, &data).map(|answer| answer & SECCOMP_RET_ACTION_FULL)
}

/// Whether a filter lets a call through, and does not even make it fail.
pub fn allows(filter: &[sock_filter], call: &Call) -> bool {
    matches!(
        action(filter, call),
        Some(SECCOMP_RET_ALLOW | SECCOMP_RET_LOG)
    )
}

/// Whether a filter leaves the agent all that it takes to catch a fatal signal.
pub fn allows_catching(filter: &[sock_filter]) -> bool {
    CATCHING.iter().all(|call| allows(filter, call))
}

/// The first of the calls for which a filter kills or raises `SIGSYS`.
pub fn fatal_call(filter: &[sock_filter], calls: &[Call]) -> Option<&'static str> {
    const FATAL: [u32; 3] = [
        SECCOMP_RET_KILL_PROCESS,
        SECCOMP_RET_KILL_THREAD,
        SECCOMP_RET_TRAP,
    ];
    let is_fatal = |call: &&Call| action(filter, call).is_none_or(|action| FATAL.contains(&action));
    calls.iter().find(is_fatal).map(|(name, ..)| *name)
}

/// The same for the calls of tracking. The agent unlocks its memory only once the process locks all
/// of its own.
pub fn fatal_in_tracking(filter: &[sock_filter], locks_memory: bool) -> Option<&'static str> {
    let may_lock =
        locks_memory || allows(filter, &("mlockall", SYS_mlockall, [MCL_CURRENT, 0, 0, 0]));
    let unlocking =
        || fatal_call(filter, &[("munlock", SYS_munlock, [1, 1, 0, 0])]).filter(|_| may_lock);
    fatal_call(filter, TRACKING).or_else(unlocking)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_judged_by_its_action_and_the_arguments() {
        let step = |code: u32, k: u32, jt, jf| sock_filter {
            code: code as u16,
            jt,
            jf,
            k,
        };
        let against_mapping = |protection: c_int, action| {
            let filter = [
                step(BPF_LD | BPF_ABS, 4, 0, 0),
                step(BPF_JMP | BPF_JEQ, AUDIT_ARCH, 0, 6),
                step(BPF_LD | BPF_ABS, 0, 0, 0),
                step(BPF_JMP | BPF_JEQ, SYS_mmap as u32, 0, 3),
                step(BPF_LD | BPF_ABS, 32, 0, 0),
                step(BPF_ALU | BPF_AND, protection as u32, 0, 0),
                step(BPF_JMP | BPF_JEQ, protection as u32, 1, 0),
                step(BPF_RET, SECCOMP_RET_ALLOW, 0, 0),
                step(BPF_RET, action, 0, 0),
            ];
            fatal_call(&filter, LOADING)
        };
        assert_eq!(against_mapping(PROT_EXEC, SECCOMP_RET_TRAP), Some("mmap"));
        assert_eq!(against_mapping(PROT_EXEC, SECCOMP_RET_ERRNO | 1), None);
        assert_eq!(
            against_mapping(PROT_EXEC | PROT_WRITE, SECCOMP_RET_KILL_PROCESS),
            None
        );
    }
}
