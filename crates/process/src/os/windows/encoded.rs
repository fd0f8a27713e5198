//! Finds the pointers that modules keep disguised, so that an overflow cannot forge them.
//!
//! `EncodePointer` and the C runtime's own function both rotate a pointer and mix in a secret.

use super::memory::ProcessMemory;
use super::pe::Mapped;
use crate::knowledge::Knowledge;
use scan::Target;
use std::sync::atomic::Ordering::Relaxed;
use windows_sys::Win32::System::Memory::MEM_IMAGE;

const WINDOW: u64 = 1 << 20;

#[derive(Clone, Copy)]
struct Key {
    /// What zero is encoded as.
    zero: u64,
    rotation: u32,
}

impl Key {
    fn from_samples([zero, one]: [u64; 2]) -> Self {
        Key {
            zero,
            rotation: (zero ^ one).trailing_zeros(),
        }
    }

    /// The C runtime uses its module's security cookie.
    fn from_cookie(cookie: u64) -> Self {
        Key {
            zero: cookie,
            rotation: cookie as u32,
        }
    }

    fn decode(self, word: u64, word_len: u64) -> u64 {
        match word_len {
            4 => ((word ^ self.zero) as u32)
                .rotate_right(self.rotation)
                .into(),
            _ => (word ^ self.zero).rotate_right(self.rotation),
        }
    }
}

/// Each global that decodes to the start of a block, and that block.
pub fn pointers(memory: &ProcessMemory, known: &Knowledge) -> Vec<(u64, u64)> {
    let cookie = |base| {
        Mapped::at(&memory.process, base)?
            .security_cookie()
            .map(Key::from_cookie)
    };
    let system = known
        .layout
        .encodings
        .iter()
        .map(|pair| Key::from_samples(pair.each_ref().map(|word| word.load(Relaxed))));
    // The shared runtime fills in other modules' tables of exit handlers, with its own cookie.
    let runtimes = memory
        .process
        .modules()
        .into_iter()
        .filter(|(name, _)| name.starts_with("ucrtbase"));
    let common: Vec<Key> = system
        .chain(runtimes.filter_map(|(_, base)| cookie(base)))
        .collect();
    let (mut found, mut words, len) = (Vec::new(), Vec::new(), memory.word_len());
    for (image, _) in memory.allocations().filter(|(_, kind)| *kind == MEM_IMAGE) {
        let keys: Vec<Key> = common.iter().copied().chain(cookie(image.start)).collect();
        for data in memory.written().overlapping(&image) {
            let end = data.end.min(image.end);
            for start in (data.start.max(image.start)..end).step_by(WINDOW as usize) {
                words.resize((end - start).min(WINDOW) as usize / len as usize, 0);
                memory.read_words(start, &mut words);
                for (at, word) in (start..)
                    .step_by(len as usize)
                    .zip(&words)
                    .filter(|(_, word)| **word != 0)
                {
                    let starts = keys
                        .iter()
                        .map(|key| key.decode(*word, len))
                        .filter(|plain| matches!(known.blocks.find(*plain), Some((_, 0))));
                    found.extend(starts.map(|block| (at, block)));
                }
            }
        }
    }
    found
}
