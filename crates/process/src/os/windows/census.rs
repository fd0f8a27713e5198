//! The counters that perfmon shows, from the same source. It has every process, and takes no
//! rights.

use super::handle::narrow;
use crate::facts::Listed;
use std::collections::BTreeMap;
use windows_sys::Wdk::System::SystemInformation::{
    NtQuerySystemInformation, SystemProcessInformation,
};
use windows_sys::Win32::Foundation::STATUS_INFO_LENGTH_MISMATCH;
use windows_sys::Win32::System::WindowsProgramming::SYSTEM_PROCESS_INFORMATION;

/// The first buffer for the list has so many words, which is enough for most machines.
const FIRST_WORDS: usize = 1 << 16;
/// Where `Reserved1` has the time of the process's start.
const START_TIME: std::ops::Range<usize> = 24..32;

/// A process's values, in the order of [`recording::Counter`].
type Counters = [Option<u64>; 5];

/// All processes at one moment.
pub struct Census(BTreeMap<u32, Counted>);

struct Counted {
    listed: Listed,
    counters: Counters,
}

impl Census {
    /// Looks at the system as it is at this moment.
    pub fn take() -> Self {
        let mut processes = BTreeMap::new();
        let Some(list) = system_list() else {
            return Census(processes);
        };
        let mut place = list.as_ptr().cast::<SYSTEM_PROCESS_INFORMATION>();
        loop {
            // SAFETY: the system has put an entry at the start, and at each distance that it gives.
            let entry = unsafe { place.read_unaligned() };
            // A scan's copy has no threads, and process zero stands for idle time.
            if entry.NumberOfThreads > 0 && !entry.UniqueProcessId.is_null() {
                // SAFETY: the entry is from `list`, which lasts until this function returns.
                let listed = unsafe { describe(&entry) };
                let counters = counters(&entry);
                processes.insert(listed.pid, Counted { listed, counters });
            }
            if entry.NextEntryOffset == 0 {
                return Census(processes);
            }
            place = place.wrapping_byte_add(entry.NextEntryOffset as usize);
        }
    }

    /// Every process but this one.
    pub fn processes(&self) -> impl Iterator<Item = Listed> {
        let all = self.0.values().map(|process| process.listed.clone());
        all.filter(|listed| listed.pid != std::process::id())
    }

    /// A process's values, in the order of [`recording::Counter`]. `None` if it has ended.
    pub fn counters(&self, pid: u32) -> Option<[Option<u64>; 5]> {
        self.0.get(&pid).map(|process| process.counters)
    }
}

/// The system's list of processes, in words so that it is aligned.
fn system_list() -> Option<Vec<u64>> {
    let mut words = vec![0u64; FIRST_WORDS];
    loop {
        let len = size_of_val(&words[..]) as u32;
        let out = words.as_mut_ptr().cast();
        let mut needed = 0;
        // SAFETY: the call is told the buffer's size.
        match unsafe { NtQuerySystemInformation(SystemProcessInformation, out, len, &mut needed) } {
            0 => return Some(words),
            STATUS_INFO_LENGTH_MISMATCH => {
                // The list may grow before the next try.
                let needed_words = needed as usize / size_of::<u64>();
                words.resize(2 * words.len().max(needed_words), 0);
            }
            _ => return None,
        }
    }
}

/// # Safety
/// The list that `entry` is from must still be there, since that has its name.
unsafe fn describe(entry: &SYSTEM_PROCESS_INFORMATION) -> Listed {
    let mut name = Vec::new();
    for index in 0..usize::from(entry.ImageName.Length) / size_of::<u16>() {
        // SAFETY: the name has that length, and the caller vouches for its memory.
        name.push(unsafe { entry.ImageName.Buffer.add(index).read_unaligned() });
    }
    let started = entry.Reserved1[START_TIME].try_into();
    Listed {
        pid: entry.UniqueProcessId as u32,
        started: started.map_or(0, u64::from_le_bytes),
        name: narrow(&name),
    }
}

fn counters(entry: &SYSTEM_PROCESS_INFORMATION) -> Counters {
    // These two are the same on Windows, and Wine has only one.
    let private = entry.PrivatePageCount.max(entry.PagefileUsage);
    let values = [
        private,
        entry.VirtualSize,
        entry.WorkingSetSize,
        entry.HandleCount as usize,
        entry.NumberOfThreads as usize,
    ];
    // No running process has none of any of them, so zero means that the system does not count it.
    values.map(|value| (value > 0).then_some(value as u64))
}
