//! The counters that perfmon shows, from the same source. It has every process, and takes no rights.

use super::handle::narrow;
use crate::facts::Listed;
use std::collections::BTreeMap;
use windows_sys::Wdk::System::SystemInformation::{
    NtQuerySystemInformation, SystemProcessInformation,
};
use windows_sys::Win32::Foundation::STATUS_INFO_LENGTH_MISMATCH;
use windows_sys::Win32::System::WindowsProgramming::SYSTEM_PROCESS_INFORMATION;

const FIRST_WORDS: usize = 1 << 16;
/// Where `Reserved1` has the time of the process's start.
const START_TIME: std::ops::Range<usize> = 24..32;

/// All processes at one moment.
pub struct Census(BTreeMap<u32, (Listed, [Option<u64>; 5])>);

/// The system's list, or nothing.
fn list() -> Vec<u64> {
    let (mut words, mut needed) = (vec![0u64; FIRST_WORDS], 0);
    loop {
        let (out, len) = (words.as_mut_ptr().cast(), words.len() as u32 * 8);
        // SAFETY: the call is told the buffer's size.
        match unsafe { NtQuerySystemInformation(SystemProcessInformation, out, len, &mut needed) } {
            0 => return words,
            STATUS_INFO_LENGTH_MISMATCH => {
                words.resize(words.len().max(needed as usize / 8) * 2, 0)
            }
            _ => return Vec::new(),
        }
    }
}

fn read(entry: SYSTEM_PROCESS_INFORMATION) -> (Listed, [Option<u64>; 5]) {
    let name = match usize::from(entry.ImageName.Length) / 2 {
        0 => String::new(),
        // SAFETY: the name is in the same buffer as the entry.
        len => narrow(&Vec::from_iter((0..len).map(|index| unsafe {
            entry.ImageName.Buffer.add(index).read_unaligned()
        }))),
    };
    let started = entry.Reserved1[START_TIME]
        .try_into()
        .map_or(0, u64::from_le_bytes);
    // The first two are the same on Windows, and Wine has only one.
    let private = entry.PrivatePageCount.max(entry.PagefileUsage);
    let values = [
        private,
        entry.VirtualSize,
        entry.WorkingSetSize,
        entry.HandleCount as usize,
        entry.NumberOfThreads as usize,
    ];
    // No running process has none of any of them, so zero means that the system does not count it.
    (
        Listed {
            pid: entry.UniqueProcessId as u32,
            started,
            name,
        },
        values.map(|value| (value > 0).then_some(value as u64)),
    )
}

impl Census {
    /// Looks at the system as it is at this moment.
    pub fn take() -> Self {
        let words = list();
        let entry = |offset: usize| {
            let place = words
                .as_ptr()
                .wrapping_byte_add(offset)
                .cast::<SYSTEM_PROCESS_INFORMATION>();
            // SAFETY: the system has put an entry at the start, and at each distance that it gives.
            (!words.is_empty()).then(|| (offset, unsafe { place.read_unaligned() }))
        };
        let entries = std::iter::successors(entry(0), |(offset, last)| {
            (last.NextEntryOffset != 0).then(|| entry(offset + last.NextEntryOffset as usize))?
        });
        // A scan's copy has no threads, and process zero stands for idle time.
        let running = entries
            .map(|(_, entry)| entry)
            .filter(|entry| entry.NumberOfThreads > 0 && !entry.UniqueProcessId.is_null());
        Census(
            running
                .map(read)
                .map(|process| (process.0.pid, process))
                .collect(),
        )
    }

    /// Every process but this one.
    pub fn processes(&self) -> impl Iterator<Item = Listed> {
        self.0
            .values()
            .map(|(listed, _)| listed.clone())
            .filter(|listed| listed.pid != std::process::id())
    }

    /// A process's values, in the order of [`recording::Counter`]. `None` if it has ended.
    pub fn counters(&self, pid: u32) -> Option<[Option<u64>; 5]> {
        self.0.get(&pid).map(|(_, values)| *values)
    }
}
