//! Finds the pointers that modules keep disguised, so that an overflow cannot forge them.
//!
//! `EncodePointer` and the C runtime's own function both rotate a pointer and mix in a secret.

use super::memory::ProcessMemory;
use super::pe::Mapped;
use crate::root_hints::RootHints;
use scan::{Blocks, Reader, Target};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use windows_sys::Win32::System::Memory::MEM_IMAGE;

#[derive(Clone, Copy)]
struct Key {
    /// What zero is encoded as.
    zero: u64,
    rotation: u32,
}

impl Key {
    /// The key that encodes zero and one as these.
    fn from_samples([zero, one]: [u64; 2]) -> Self {
        Key {
            zero,
            rotation: (zero ^ one).trailing_zeros(),
        }
    }

    /// The C runtime uses the security cookie of its module, which is at `base`.
    fn of_module(memory: &ProcessMemory, base: u64) -> Option<Self> {
        let cookie = Mapped::at(&memory.process, base)?.security_cookie()?;
        Some(Key {
            zero: cookie,
            rotation: cookie as u32,
        })
    }

    fn decode(self, word: u64, word_len: u64) -> u64 {
        let rotated = word ^ self.zero;
        if word_len == 4 {
            (rotated as u32).rotate_right(self.rotation).into()
        } else {
            rotated.rotate_right(self.rotation)
        }
    }
}

/// Each global that decodes to the start of a block, and that block.
pub fn pointers(memory: &ProcessMemory, hints: &RootHints) -> Vec<(u64, u64)> {
    let common_keys = common_keys(memory, hints);
    let mut found = Vec::new();
    for (image, kind) in memory.allocations() {
        if kind == MEM_IMAGE {
            let mut keys = common_keys.clone();
            keys.extend(Key::of_module(memory, image.start));
            search_image(memory, image, &keys, hints.blocks, &mut found);
        }
    }
    found
}

/// The keys that any module's globals may be encoded with.
fn common_keys(memory: &ProcessMemory, hints: &RootHints) -> Vec<Key> {
    let mut keys = Vec::new();
    for [zero, one] in &hints.layout.encodings {
        keys.push(Key::from_samples([zero.load(Relaxed), one.load(Relaxed)]));
    }
    // The shared runtime fills in other modules' tables of exit handlers, with its own cookie.
    for (name, base) in memory.process.modules() {
        if name.starts_with("ucrtbase") {
            keys.extend(Key::of_module(memory, base));
        }
    }
    keys
}

fn search_image(
    memory: &ProcessMemory,
    image: Range<u64>,
    keys: &[Key],
    blocks: &Blocks,
    found: &mut Vec<(u64, u64)>,
) {
    let word_len = memory.word_len();
    let mut reader = Reader::below(memory, image.end);
    reader.visit(image, |start, words| {
        let globals = (start..).step_by(word_len as usize);
        for (global, &word) in globals.zip(words) {
            if word == 0 {
                continue;
            }
            for key in keys {
                let plain = key.decode(word, word_len);
                if let Some((_, 0)) = blocks.find(plain) {
                    found.push((global, plain));
                }
            }
        }
    });
}
