//! Has the agent hold all of a process's threads still, and reads their registers.

use super::handle::{self, own};
use super::remote::Remote;
use super::shared::SharedLedger;
use super::{agent, inject, toolhelp, wow64};
use crate::error::FreezeError;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};
use windows_sys::Wdk::System::Threading::{NtQueryInformationThread, ThreadBasicInformation};
use windows_sys::Win32::System::Diagnostics::Debug::{
    CONTEXT, CONTEXT_FULL_AMD64, GetThreadContext,
};
use windows_sys::Win32::System::Threading::{
    OpenThread, THREAD_GET_CONTEXT, THREAD_QUERY_INFORMATION,
};

/// How long the agent may take to stop the threads, and to let them go.
const PATIENCE: Duration = Duration::from_secs(10);
const STEP: Duration = Duration::from_millis(1);

pub struct Thread {
    pub id: u32,
    /// The lowest address of the stack that is in use. `None` for the thread that unbury started.
    pub stack_pointer: Option<u64>,
    /// The address of its environment block.
    pub environment: u64,
    /// The registers that may hold pointers.
    pub values: Vec<u64>,
}

/// The threads go on when this is dropped, or if unbury dies.
pub struct Hold {
    shared: SharedLedger,
    holder: u32,
}

/// A process whose threads the agent holds still.
pub struct Stopped {
    pub(super) process: Remote,
    pub(super) threads: Vec<Thread>,
    pub(super) hold: Hold,
}

impl Hold {
    pub fn lasts(&self) -> bool {
        self.shared.ledger().header().mailbox.held.load(Acquire) == self.holder
    }

    fn wait(&self, is_done: impl Fn() -> bool) -> bool {
        let start = Instant::now();
        while !is_done() && start.elapsed() < PATIENCE {
            super::doorbell::sleep(0, STEP);
        }
        is_done()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.shared.ledger().header().mailbox.hold.store(0, Release);
        let start = Instant::now();
        // The next hold must not take this one for its own. A dead process never answers.
        self.wait(|| !self.lasts() || start.elapsed() > PATIENCE / 10);
    }
}

/// The system needs this alignment, and `windows-sys` leaves it out.
#[derive(Default)]
#[repr(C, align(16))]
struct Context(CONTEXT);

/// A 64-bit thread's stack pointer, and its registers that may hold pointers.
fn registers(thread: &OwnedHandle) -> Option<(u64, Vec<u64>)> {
    let mut context = Context::default();
    context.0.ContextFlags = CONTEXT_FULL_AMD64;
    // SAFETY: the call fills in the aligned buffer. Both views of the vector registers are plain data.
    let vectors = unsafe {
        handle::check(GetThreadContext(thread.as_raw_handle(), &mut context.0)).ok()?;
        context.0.Anonymous.FltSave.XmmRegisters
    };
    let CONTEXT {
        Rax,
        Rcx,
        Rdx,
        Rbx,
        Rsp,
        Rbp,
        Rsi,
        Rdi,
        R8,
        R9,
        R10,
        R11,
        R12,
        R13,
        R14,
        R15,
        ..
    } = context.0;
    let general = [
        Rax, Rcx, Rdx, Rbx, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15,
    ];
    let vectors = vectors
        .iter()
        .flat_map(|vector| [vector.Low, vector.High as u64]);
    Some((Rsp, general.into_iter().chain(vectors).collect()))
}

fn inspect(process: &Remote, id: u32) -> Option<Thread> {
    let mut basic = [0u64; 6];
    // SAFETY: the handle is new, and the buffer has the size of `THREAD_BASIC_INFORMATION`.
    let thread = unsafe {
        let thread = own(OpenThread(
            THREAD_GET_CONTEXT | THREAD_QUERY_INFORMATION,
            0,
            id,
        ))
        .ok()?;
        let (raw, out) = (thread.as_raw_handle(), basic.as_mut_ptr().cast());
        (NtQueryInformationThread(raw, ThreadBasicInformation, out, 48, std::ptr::null_mut()) == 0)
            .then_some(thread)?
    };
    // Under Wine, a thread whose maker was suspended halfway has no block, and would never answer.
    let named = Some(basic[1]).filter(|block| *block != 0)?;
    let (environment, (stack_pointer, values)) = match process.is_32_bit() {
        true => (
            wow64::thread_environment(process, named)?,
            wow64::registers(&thread)?,
        ),
        false => (named, registers(&thread)?),
    };
    Some(Thread {
        id,
        stack_pointer: Some(stack_pointer),
        environment,
        values,
    })
}

impl Stopped {
    /// The thread that is `exiting` holds the others, and has left its own context. Without one,
    /// unbury starts a thread for that.
    pub fn new(pid: u32, shared: &SharedLedger, exiting: Option<u32>) -> Result<Self, FreezeError> {
        let header = shared.ledger().header();
        let process = inject::open(pid).map_err(FreezeError::Refused)?;
        let start = || {
            let function = agent::active(&process).find_map(|agent| agent.export("unbury_hold"));
            let started = process.start_thread(function.ok_or(std::io::ErrorKind::NotFound)?, 0)?;
            std::io::Result::Ok(started.1)
        };
        let holder = exiting
            .map_or_else(start, Ok)
            .map_err(|error| FreezeError::Refused(inject::refusal(pid, &error)))?;
        let hold = Hold {
            shared: shared.clone(),
            holder,
        };
        header.mailbox.hold.store(holder, Release);
        hold.wait(|| hold.lasts() || process.status().is_some());
        if !hold.lasts() {
            return Err(FreezeError::Refused(inject::refusal(
                pid,
                &std::io::ErrorKind::TimedOut.into(),
            )));
        }
        let exit = &header.exit;
        let thread = |id: u32| match exiting {
            _ if id != holder => inspect(&process, id),
            Some(_) => Some(Thread {
                id,
                stack_pointer: Some(exit.stack_pointer.load(Relaxed)),
                environment: exit.thread_pointer.load(Relaxed),
                values: exit
                    .registers
                    .iter()
                    .map(|register| register.load(Relaxed))
                    .collect(),
            }),
            None => Some(Thread {
                stack_pointer: None,
                values: Vec::new(),
                ..inspect(&process, id)?
            }),
        };
        // A thread that cannot be inspected keeps its whole stack as a root.
        Ok(Stopped {
            threads: toolhelp::thread_ids(pid)
                .into_iter()
                .filter_map(thread)
                .collect(),
            process,
            hold,
        })
    }
}
