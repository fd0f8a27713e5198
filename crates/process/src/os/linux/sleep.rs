//! What can be learned of a thread that sleeps in a system call, without waking it.

use super::peek;
use super::process::stat_field;
use super::shared::now;
use ledger::interrupted::{Buffer, Kind};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::ClockId;
use nix::unistd::Pid;
use std::collections::HashMap;
use std::fs::File;

/// The field of `/proc/PID/stat` that says on which processor a thread last ran.
const PROCESSOR: usize = 39;

/// A thread's system call, as it was just before a stop.
#[derive(Clone, Copy)]
pub struct Sleep {
    pub number: u64,
    pub arguments: [u64; 6],
    /// A time that is not before the call began to wait.
    pub began: u64,
    /// The room that `recvmsg` has for control messages.
    pub control_len: u64,
    /// How often the thread had gone to sleep.
    switches: Option<u64>,
}

/// The scheduler's account of a thread. A kernel before 6.15 may be built without it.
struct Account(String);

impl Account {
    fn of(folder: &str) -> Self {
        Account(std::fs::read_to_string(format!("/proc/{folder}/sched")).unwrap_or_default())
    }

    /// A time has six decimals of a millisecond, so without its point it is in nanoseconds.
    fn get(&self, name: &str) -> Option<u64> {
        let value = self
            .0
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim_start().strip_prefix(':'))?;
        value.trim().replace('.', "").parse().ok()
    }

    fn switches(&self) -> Option<u64> {
        self.get("nr_voluntary_switches")
    }

    /// When it last ran, by its processor's clock. That is zero once it is moved to another.
    fn last_ran(&self) -> Option<u64> {
        self.get("se.exec_start").filter(|time| *time != 0)
    }
}

/// Translates the scheduler's clocks. Each processor has its own, which stands still during
/// interrupts and while a hypervisor has taken the processor away. So a span by it is never too
/// long.
#[derive(Default)]
pub struct Clocks(HashMap<usize, Option<Reading>>);

/// The same moment by two clocks.
#[derive(Clone, Copy)]
struct Reading {
    scheduler: u64,
    monotonic: u64,
}

impl Clocks {
    /// The only way to read a processor's clock is to run there.
    fn read(processor: usize) -> Option<Reading> {
        let this_thread = Pid::from_raw(0);
        let allowed = sched_getaffinity(this_thread).ok()?;
        if !allowed.is_set(processor).ok()? {
            return None;
        }
        let mut only = CpuSet::new();
        only.set(processor).ok()?;
        sched_setaffinity(this_thread, &only).ok()?;
        // Asking for its processor time brings a thread's account up to date.
        let _ = ClockId::CLOCK_THREAD_CPUTIME_ID.now();
        let scheduler = Account::of("thread-self").last_ran();
        let monotonic = now();
        let _ = sched_setaffinity(this_thread, &allowed);
        Some(Reading {
            scheduler: scheduler?,
            monotonic,
        })
    }

    /// A time on the monotonic clock that is not before the thread last ran.
    fn last_ran(&mut self, thread: u32, account: &Account) -> Option<u64> {
        let time = account.last_ran()?;
        let processor = stat_field(thread, PROCESSOR)?.parse().ok()?;
        let known = self.0.entry(processor);
        let reading = (*known.or_insert_with(|| Self::read(processor)))?;
        let since = reading.scheduler.checked_sub(time)?;
        reading.monotonic.checked_sub(since)
    }
}

/// The number and the arguments of the call that a thread is in, unless it is running.
fn current_call(thread: u32) -> Option<(u64, [u64; 6])> {
    let text = std::fs::read_to_string(format!("/proc/{thread}/syscall")).ok()?;
    let mut words = text.split_whitespace();
    let number = words.next()?.parse().ok()?;
    let arguments: Vec<u64> = words
        .map_while(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok())
        .collect();
    Some((number, *arguments.first_chunk()?))
}

/// How much a stop would disturb a thread, as a key to sort by.
pub fn disturbance(thread: u32) -> impl Ord {
    let call = current_call(thread);
    let needs_finishing = call.is_some_and(|(number, _)| Kind::of(number).is_some());
    let is_running = call.is_none();
    (needs_finishing, is_running)
}

fn control_len(thread: u32, message: u64) -> Option<u64> {
    let memory = File::open(format!("/proc/{thread}/mem")).ok()?;
    let place = message.wrapping_add(std::mem::offset_of!(libc::msghdr, msg_controllen) as u64);
    peek::word(&memory, place)
}

impl Sleep {
    /// `None` if the thread is running.
    pub fn observe(thread: u32, clocks: &mut Clocks) -> Option<Self> {
        let (number, arguments) = current_call(thread)?;
        let mut sleep = Sleep {
            number,
            arguments,
            began: now(),
            control_len: 0,
            switches: None,
        };
        let Some(kind) = Kind::of(number) else {
            return Some(sleep);
        };
        if let Kind::Transfer {
            is_sending: false,
            buffer: Buffer::Message,
            ..
        } = kind
        {
            sleep.control_len = control_len(thread, arguments[1]).unwrap_or(0);
        }
        let account = Account::of(&thread.to_string());
        // The account is of a sleep only if the thread did not wake up while that was read.
        if current_call(thread) == Some((number, arguments)) {
            sleep.switches = account.switches();
            sleep.began = clocks.last_ran(thread, &account).unwrap_or_else(now);
        }
        Some(sleep)
    }

    /// Whether it is this very sleep that a stop has ended, and no later one. The stop counts as
    /// one switch.
    pub fn lasted_until_stop(&self, thread: u32) -> bool {
        self.switches
            .is_some_and(|before| Account::of(&thread.to_string()).switches() == Some(before + 1))
    }
}
