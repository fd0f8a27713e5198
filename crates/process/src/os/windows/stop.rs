//! Has the agent hold all of a process's threads still, and reads their registers.

use super::handle::open_thread;
use super::registers::Registers;
use super::remote::Remote;
use super::shared::SharedLedger;
use super::{agent, inject, toolhelp, wow64};
use crate::error::FreezeError;
use ledger::Header;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};
use windows_sys::Wdk::System::Threading::{NtQueryInformationThread, ThreadBasicInformation};
use windows_sys::Win32::System::Threading::{THREAD_GET_CONTEXT, THREAD_QUERY_INFORMATION};

/// How long the agent may take to stop the threads.
const STOP_PATIENCE: Duration = Duration::from_secs(10);
/// How long it may take to let them go. That is less, because a dead process never answers.
const RELEASE_PATIENCE: Duration = Duration::from_secs(1);
/// How often its answer is looked for.
const STEP: Duration = Duration::from_millis(1);

/// A thread that is held still.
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
    /// The id of the thread that holds the others.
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
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.shared.ledger().header().mailbox.hold.store(0, Release);
        // The next hold must not take this one for its own.
        wait_until(RELEASE_PATIENCE, || !self.lasts());
    }
}

impl Stopped {
    /// The thread that is `exiting` holds the others, and has left its own context. Without one,
    /// unbury starts a thread for that.
    pub fn new(pid: u32, shared: &SharedLedger, exiting: Option<u32>) -> Result<Self, FreezeError> {
        let header = shared.ledger().header();
        let process = inject::open(pid).map_err(FreezeError::Refused)?;
        let holder = match exiting {
            Some(thread) => thread,
            None => start_holder(&process).map_err(|error| refused(pid, error))?,
        };
        let hold = Hold {
            shared: shared.clone(),
            holder,
        };
        header.mailbox.hold.store(holder, Release);
        wait_until(STOP_PATIENCE, || hold.lasts() || process.status().is_some());
        if !hold.lasts() {
            return Err(refused(pid, io::ErrorKind::TimedOut.into()));
        }

        let mut threads = Vec::new();
        for id in toolhelp::thread_ids(pid) {
            if exiting == Some(id) {
                threads.push(exiting_thread(header, id));
                continue;
            }
            // A thread that cannot be inspected keeps its whole stack as a root.
            let Some(mut thread) = inspect(&process, id) else {
                continue;
            };
            // The thread that unbury started has nothing of the program's.
            if id == holder {
                thread.stack_pointer = None;
                thread.values.clear();
            }
            threads.push(thread);
        }
        Ok(Stopped {
            process,
            threads,
            hold,
        })
    }
}

fn refused(pid: u32, error: io::Error) -> FreezeError {
    FreezeError::Refused(inject::refusal(pid, &error))
}

fn wait_until(patience: Duration, is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < patience {
        super::doorbell::sleep(0, STEP);
    }
}

/// Starts a thread in the agent, which will hold the others. Returns its id.
fn start_holder(process: &Remote) -> io::Result<u32> {
    let function = agent::active(process).find_map(|agent| agent.export("unbury_hold"));
    let function = function.ok_or(io::ErrorKind::NotFound)?;
    let (_, id) = process.start_thread(function, 0)?;
    Ok(id)
}

/// The thread that is exiting, as it has described itself in the ledger.
fn exiting_thread(header: &Header, id: u32) -> Thread {
    let exit = &header.exit;
    let values = exit.registers.iter().map(|register| register.load(Relaxed));
    Thread {
        id,
        stack_pointer: Some(exit.stack_pointer.load(Relaxed)),
        environment: exit.thread_pointer.load(Relaxed),
        values: values.collect(),
    }
}

fn inspect(process: &Remote, id: u32) -> Option<Thread> {
    let thread = open_thread(id, THREAD_GET_CONTEXT | THREAD_QUERY_INFORMATION).ok()?;
    let mut environment = environment_block(&thread)?;
    let registers = if process.is_32_bit() {
        environment = wow64::thread_environment(process, environment)?;
        Registers::of_32_bit(&thread)?
    } else {
        Registers::of_64_bit(&thread)?
    };
    Some(Thread {
        id,
        stack_pointer: Some(registers.stack_pointer),
        environment,
        values: registers.values,
    })
}

/// The address of the environment block that the system names for a thread.
fn environment_block(thread: &OwnedHandle) -> Option<u64> {
    // The words of a `THREAD_BASIC_INFORMATION`.
    let mut basic = [0u64; 6];
    let len = size_of_val(&basic) as u32;
    let out = basic.as_mut_ptr().cast();
    let thread = thread.as_raw_handle();
    // SAFETY: the call is told the buffer's size.
    let status =
        unsafe { NtQueryInformationThread(thread, ThreadBasicInformation, out, len, null_mut()) };
    let [_exit_status, block, ..] = basic;
    // Under Wine, a thread whose maker was suspended halfway has no block, and would never answer.
    (status == 0 && block != 0).then_some(block)
}
