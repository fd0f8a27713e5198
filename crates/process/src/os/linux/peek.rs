//! Small reads of another process's memory through its `/proc/PID/mem`. Each is whole or fails.

use std::fs::File;
use std::os::unix::fs::FileExt;

/// Lengths come from the process. No true table or library that is read here is larger.
const LONGEST: u64 = 64 << 20;

pub fn bytes(memory: &File, address: u64, len: u64) -> Option<Vec<u8>> {
    if len > LONGEST {
        return None;
    }
    let mut bytes = vec![0; len as usize];
    memory.read_exact_at(&mut bytes, address).ok()?;
    Some(bytes)
}

pub fn words(memory: &File, address: u64, count: usize) -> Option<Vec<u64>> {
    let bytes = bytes(memory, address, count as u64 * 8)?;
    let (words, _) = bytes.as_chunks();
    Some(words.iter().copied().map(u64::from_ne_bytes).collect())
}

pub fn word(memory: &File, address: u64) -> Option<u64> {
    words(memory, address, 1)?.pop()
}

pub fn half_word(memory: &File, address: u64) -> Option<u32> {
    let bytes = bytes(memory, address, 4)?;
    Some(u32::from_ne_bytes(bytes.try_into().ok()?))
}
