//! Names a block from before tracking began by the global that points to it.

use crate::context::Context;
use crate::roots::Roots;
use crate::target::Target;
use recording::Holder;
use std::collections::BTreeMap;

/// The globals are read so many words at a time, which is at most a page.
const WORDS_PER_READ: usize = 512;

/// For each address in an older block that a global points to, the address of that global.
#[derive(Default)]
pub struct GlobalsToOlder(BTreeMap<u64, u64>);

impl GlobalsToOlder {
    pub fn read(memory: &impl Target, roots: &Roots, context: &impl Context) -> Self {
        let word_len = memory.word_len();
        let mut globals = BTreeMap::new();
        for range in roots.ranges.iter() {
            let aligned = range.start.next_multiple_of(word_len)..range.end;
            for start in aligned.step_by(WORDS_PER_READ * word_len as usize) {
                if !context.in_module(start) {
                    continue;
                }
                let places = (start..).step_by(word_len as usize);
                for (place, word) in places.zip(memory.words::<WORDS_PER_READ>(start)) {
                    let leads_to_older =
                        word != 0 && roots.owners.get(&word) == Some(&Holder::OlderBlock);
                    // The last read of a range goes past its end.
                    if leads_to_older && roots.ranges.contains(&place) {
                        globals.insert(word, place);
                    }
                }
            }
        }
        GlobalsToOlder(globals)
    }

    /// The global that points to the start of the older block which has the address `inside`.
    pub fn holder_of(&self, inside: u64, memory: &impl Target) -> Option<u64> {
        let (&start, &global) = self.0.range(..=inside).next_back()?;
        let size = memory.block_size(start)?;
        (inside - start < size).then_some(global)
    }
}
