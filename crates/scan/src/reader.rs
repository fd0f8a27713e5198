//! Reads a process's memory, less the pages that it never wrote.

use crate::target::Target;
use std::ops::Range;

/// How much is read at once: little enough to stay in the processor's cache.
const WINDOW: u64 = 256 << 10;

/// Reads ranges that come in rising order in few large pieces, since each read may be slow.
pub struct Reader<'a, M> {
    memory: &'a M,
    /// Nothing from here on will be asked for.
    end: u64,
    window: Range<u64>,
    words: Vec<u64>,
    /// A word has `1 << shift` bytes.
    shift: u32,
}

impl<'a, M: Target> Reader<'a, M> {
    /// One for any ranges, which reads words.
    pub fn new(memory: &'a M) -> Self {
        Self::below(memory, u64::MAX)
    }

    /// One for ranges that stop at `end` or before.
    pub fn below(memory: &'a M, end: u64) -> Self {
        Self::of_units(memory, end, memory.word_len())
    }

    /// The same for units of `len` bytes, which are either words or cells.
    pub fn of_units(memory: &'a M, end: u64, len: u64) -> Self {
        Reader {
            memory,
            end: end & !(len - 1),
            window: 0..0,
            words: Vec::new(),
            shift: len.ilog2(),
        }
    }

    /// Passes on the aligned words of `range`, skipping pages that were never written.
    #[inline]
    pub fn visit(&mut self, range: Range<u64>, mut visit: impl FnMut(u64, &[u64])) {
        let (odd, shift) = ((1 << self.shift) - 1, self.shift);
        let (mut at, end) = (range.start.saturating_add(odd) & !odd, range.end & !odd);
        while at < end {
            if !self.window.contains(&at) {
                let rest = at..end;
                let Some(written) = self.memory.written().overlapping(&rest).next() else {
                    return;
                };
                at = at.max(written.start);
                self.window = at..written.end.min(at + WINDOW).min(self.end);
                self.words
                    .resize((self.window.end - at) as usize >> shift, 0);
                match shift {
                    3 => self.memory.read(at, &mut self.words),
                    _ => self.memory.read_words(at, &mut self.words),
                }
            }
            let stop = end.min(self.window.end);
            let [first, last] =
                [at, stop].map(|address| (address - self.window.start) as usize >> shift);
            visit(at, &self.words[first..last]);
            at = stop;
        }
    }
}
