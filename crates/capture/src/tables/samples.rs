//! Reads the agent's table of sampled blocks: an array of buckets, each the start of a chain.

use super::Allocation;
use ledger::Tally;
use ledger::samples::{BUCKET_SAMPLES, BUCKETS, Measure};
use ledger::table::OWN;
use rustc_hash::FxHashSet;
use scan::Target;

/// A sample has its block's address, its tally's key and its measure.
const SAMPLE_WORDS: usize = 3;
/// After its samples, a bucket has the address of the next one, or zero.
const BUCKET_WORDS: usize = SAMPLE_WORDS * BUCKET_SAMPLES + 1;
/// A slot without a block has a smaller value than this in place of an address.
const LEAST_ADDRESS: u64 = 8;

/// The blocks in the table at `root`, which is zero if there is none. Their addresses lose their
/// `tags`.
pub fn read(memory: &impl Target, root: u64, tags: u64) -> Vec<Allocation> {
    if root == 0 {
        return Vec::new();
    }
    let mut words = vec![0; BUCKETS * BUCKET_WORDS];
    memory.read(root, &mut words);
    let (first_buckets, _) = words.as_chunks::<BUCKET_WORDS>();
    let mut blocks = Vec::new();
    let mut seen = FxHashSet::default();
    for mut bucket in first_buckets.iter().copied() {
        loop {
            let (samples, _) = bucket.as_chunks::<SAMPLE_WORDS>();
            blocks.extend(samples.iter().filter_map(|sample| block_of(*sample, tags)));
            let [.., next] = bucket;
            // A scribbled chain could be a loop.
            if next == 0 || !seen.insert(next) {
                break;
            }
            bucket = [0; BUCKET_WORDS];
            memory.read(next, &mut bucket);
        }
    }
    blocks
}

fn block_of([address, key, measure]: [u64; SAMPLE_WORDS], tags: u64) -> Option<Allocation> {
    let address = address & !tags;
    if !(LEAST_ADDRESS..OWN.resources()).contains(&address) {
        return None;
    }
    let (stack, born) = Tally::split(key);
    let measure = Measure(measure);
    Some(Allocation {
        address,
        size: measure.size(),
        stack,
        born,
        weight: measure.weight(),
    })
}
