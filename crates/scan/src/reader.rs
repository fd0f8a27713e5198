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
    /// The addresses that `words` has.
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

    /// Passes on the aligned words of `range` in runs, each after its address. Pages that were
    /// never written are skipped.
    #[inline]
    pub fn visit(&mut self, range: Range<u64>, mut visit: impl FnMut(u64, &[u64])) {
        let within_word = (1 << self.shift) - 1;
        let end = range.end & !within_word;
        let mut address = range.start.saturating_add(within_word) & !within_word;
        while address < end {
            if !self.window.contains(&address) {
                if !self.move_window(address..end) {
                    return;
                }
                address = self.window.start;
            }
            let run_end = end.min(self.window.end);
            let run = self.index_of(address)..self.index_of(run_end);
            visit(address, &self.words[run]);
            address = run_end;
        }
    }

    /// Reads from the first written address of `range` on. Returns whether there is one.
    fn move_window(&mut self, range: Range<u64>) -> bool {
        let Some(written) = self.memory.written().overlapping(&range).next() else {
            return false;
        };
        let start = range.start.max(written.start);
        // It goes on past the range, since the next ones are likely to follow closely.
        let end = written.end.min(start + WINDOW).min(self.end);
        self.window = start..end;
        self.words.resize(self.index_of(end), 0);
        let reads_cells = 1 << self.shift == size_of::<u64>();
        if reads_cells {
            self.memory.read(start, &mut self.words);
        } else {
            self.memory.read_words(start, &mut self.words);
        }
        true
    }

    #[inline]
    fn index_of(&self, address: u64) -> usize {
        (address - self.window.start) as usize >> self.shift
    }
}
