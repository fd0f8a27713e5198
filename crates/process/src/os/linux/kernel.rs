//! The pointers that a program has only through the kernel, and that a scan would miss.
//!
//! They must be read while the threads are stopped: a connection that closes a moment later is in
//! the copy of the process, and no longer in its epoll set.

use super::{descriptors, exports, maps};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;
use scan::{ADDRESS, InFlight};
use std::fs::File;
use std::ops::Range;

/// Looking into a pipe lengthens the pause, so no more than this many are.
const MOST_PIPES: usize = 128;
/// No ring of io_uring is larger.
const LARGEST_RING: u64 = 8 << 20;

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

fn text(thread: u32, name: &str) -> String {
    super::limits::read(format!("/proc/{thread}/{name}")).unwrap_or_default()
}

impl Sources {
    pub fn list(thread: u32) -> Self {
        let (mut sources, mut pipes) =
            (Sources::default(), FxHashMap::<String, Vec<i32>>::default());
        for entry in std::fs::read_dir(format!("/proc/{thread}/fd"))
            .into_iter()
            .flatten()
            .flatten()
        {
            let Some(descriptor) = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse().ok())
            else {
                continue;
            };
            match entry
                .path()
                .read_link()
                .unwrap_or_default()
                .to_str()
                .unwrap_or_default()
            {
                "anon_inode:[eventpoll]" => sources.epolls.push(descriptor),
                "anon_inode:[io_uring]" => sources.rings.push(descriptor),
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
        let describe = |descriptor: &i32| text(thread, &format!("fdinfo/{descriptor}"));
        let mut held = Held::default();
        for set in self.epolls.iter().map(describe) {
            // A server may keep a connection's generation above its address.
            held.pointers
                .extend(numbers(&set, " data:", 16).map(|data| data & ADDRESS));
        }
        // A timer's line has its signal, a slash and its value.
        let timers = text(thread, "timers");
        for line in timers.lines().filter(|line| line.starts_with("signal:")) {
            held.pointers.extend(numbers(line, "/", 16));
        }
        for ring in self.rings.iter().map(describe) {
            // Those of registered buffers.
            held.pointers.extend(numbers(&ring, ": 0x", 16));
            count_requests(&ring, &mut held.in_flight);
        }
        for bytes in self
            .pipes
            .iter()
            .filter_map(|end| descriptors::peek(Pid::from_raw(thread as i32), *end))
        {
            held.pointers.extend(
                bytes
                    .windows(8)
                    .filter_map(|word| Some(u64::from_ne_bytes(*word.first_chunk()?))),
            );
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
        let words = |range: &Range<u64>| {
            exports::words(
                &memory,
                range.start,
                (range.end - range.start).min(LARGEST_RING) as usize / 8,
            )
        };
        held.pointers
            .extend(self.pages.iter().filter_map(words).flatten());
        let areas = if held.in_flight.count > 0 {
            maps::read(thread).unwrap_or_default()
        } else {
            Vec::new()
        };
        for ring in areas
            .iter()
            .filter(|area| area.name == b"anon_inode:[io_uring]")
        {
            match words(&ring.range) {
                Some(words) => held
                    .in_flight
                    .recent
                    .extend(words.into_iter().filter(|word| *word != 0)),
                None => held.in_flight.has_older = true,
            }
        }
    }
}

/// Adds the requests that one io_uring has taken and not yet seen the end of. The kernel does not list them.
fn count_requests(description: &str, in_flight: &mut InFlight) {
    let number = |name| numbers(description, name, 10).next().unwrap_or(0) as u32;
    let (submitted, consumed) = (number("SqTail:"), number("CqHead:"));
    // A request that completes many times makes that difference too small. It waits in this list.
    let waiting = description.matches(" op=").count() as u64;
    let count = waiting.max((submitted.wrapping_sub(consumed) as i32).max(0) as u64);
    let slots = numbers(description, "SqMask:\t0x", 16).next().unwrap_or(0) + 1;
    in_flight.count += count;
    in_flight.has_older |= count > 0 && u64::from(submitted) > slots;
}
