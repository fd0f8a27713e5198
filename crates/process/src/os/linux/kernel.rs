//! The pointers that a program has only through the kernel, and that a scan would miss.
//!
//! They must be read while the threads are stopped: a connection that closes a moment later is in
//! the copy of the process, and no longer in its epoll set.

use super::{descriptors, maps, peek, procfs};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;
use scan::{ADDRESS, InFlight};
use std::fs::File;
use std::ops::Range;

/// Looking into a pipe lengthens the pause, so no more than this many are.
const MOST_PIPES: usize = 128;
/// No ring of io_uring is larger.
const LARGEST_RING: u64 = 8 << 20;
/// What the kernel calls such a ring, as a descriptor and as a mapping.
const RING: &str = "anon_inode:[io_uring]";

/// What is to be read. Finding that out takes time for each descriptor, and needs no pause.
#[derive(Default)]
pub struct Sources {
    epolls: Vec<i32>,
    rings: Vec<i32>,
    /// The ends of the pipes that lead from the process to itself.
    pipes: Vec<i32>,
    /// Memory that a copy of the process will lack.
    pub pages: Vec<Range<u64>>,
}

/// What a process has only through the kernel.
#[derive(Default)]
pub struct Held {
    pub pointers: Vec<u64>,
    pub in_flight: InFlight,
}

/// The numbers that come after `name` in each line, in this `radix`.
fn numbers<'a>(text: &'a str, name: &'a str, radix: u32) -> impl Iterator<Item = u64> + 'a {
    text.lines().filter_map(move |line| {
        let rest = line.split_once(name)?.1.trim_start();
        let digits = rest
            .split(|letter: char| !letter.is_ascii_hexdigit())
            .next()?;
        u64::from_str_radix(digits, radix).ok()
    })
}

fn description(thread: u32, descriptor: i32) -> String {
    procfs::text(format!("/proc/{thread}/fdinfo/{descriptor}")).unwrap_or_default()
}

fn words_in(memory: &File, range: &Range<u64>) -> Option<Vec<u64>> {
    let len = (range.end - range.start).min(LARGEST_RING);
    peek::words(memory, range.start, len as usize / 8)
}

impl Sources {
    pub fn list(thread: u32) -> Self {
        let mut sources = Sources::default();
        let mut pipes = FxHashMap::<String, Vec<i32>>::default();
        for entry in procfs::entries(format!("/proc/{thread}/fd")) {
            let Some(descriptor) = procfs::number_of(&entry) else {
                continue;
            };
            let target = entry.path().read_link().unwrap_or_default();
            match target.to_str().unwrap_or_default() {
                "anon_inode:[eventpoll]" => sources.epolls.push(descriptor),
                RING => sources.rings.push(descriptor),
                name if name.starts_with("pipe:") => {
                    pipes.entry(name.into()).or_default().push(descriptor)
                }
                _ => {}
            }
        }
        sources.pipes = pipes
            .into_values()
            .filter(|ends| ends.len() > 1)
            .take(MOST_PIPES)
            .flatten()
            .collect();
        sources
    }

    /// `thread` is any that is alive.
    pub fn read(&self, thread: u32) -> Held {
        let mut held = Held::default();
        for epoll in &self.epolls {
            let set = description(thread, *epoll);
            // A server may keep a connection's generation above its address.
            held.pointers
                .extend(numbers(&set, " data:", 16).map(|data| data & ADDRESS));
        }
        // A timer's line has its signal, a slash and its value.
        let timers = procfs::text(format!("/proc/{thread}/timers")).unwrap_or_default();
        for line in timers.lines().filter(|line| line.starts_with("signal:")) {
            held.pointers.extend(numbers(line, "/", 16));
        }
        for ring in &self.rings {
            let ring = description(thread, *ring);
            // Those of registered buffers.
            held.pointers.extend(numbers(&ring, ": 0x", 16));
            count_requests(&ring, &mut held.in_flight);
        }
        for end in &self.pipes {
            let waiting = descriptors::peek(Pid::from_raw(thread as i32), *end).unwrap_or_default();
            // A pointer may start at any byte of a message.
            let words = waiting.windows(8).filter_map(<[u8]>::first_chunk);
            held.pointers.extend(words.copied().map(u64::from_ne_bytes));
        }
        if !self.pages.is_empty() || held.in_flight.count > 0 {
            self.read_memory(thread, &mut held);
        }
        held.pointers.retain(|pointer| *pointer != 0);
        held
    }

    fn read_memory(&self, thread: u32, held: &mut Held) {
        let Ok(memory) = File::open(format!("/proc/{thread}/mem")) else {
            return;
        };
        for page in &self.pages {
            held.pointers
                .extend(words_in(&memory, page).unwrap_or_default());
        }
        if held.in_flight.count == 0 {
            return;
        }
        let areas = maps::read(thread).unwrap_or_default();
        for ring in areas.iter().filter(|area| area.name == RING.as_bytes()) {
            match words_in(&memory, &ring.range) {
                Some(words) => held
                    .in_flight
                    .recent
                    .extend(words.into_iter().filter(|word| *word != 0)),
                None => held.in_flight.has_older = true,
            }
        }
    }
}

/// Adds the requests that one io_uring has taken and not yet seen the end of. The kernel does not
/// list them.
fn count_requests(description: &str, in_flight: &mut InFlight) {
    let submitted = numbers(description, "SqTail:", 10).next().unwrap_or(0) as u32;
    let consumed = numbers(description, "CqHead:", 10).next().unwrap_or(0) as u32;
    // Both counts wrap around.
    let outstanding = (submitted.wrapping_sub(consumed) as i32).max(0) as u64;
    // A request that completes many times makes that difference too small. It waits in this list.
    let waiting = description.matches(" op=").count() as u64;
    let count = waiting.max(outstanding);
    let slots = numbers(description, "SqMask:\t0x", 16).next().unwrap_or(0) + 1;
    let has_reused_slots = u64::from(submitted) > slots;
    in_flight.count += count;
    in_flight.has_older |= count > 0 && has_reused_slots;
}
