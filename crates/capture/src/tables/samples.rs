//! Reads the agent's table of sampled blocks.

use super::Allocation;
use ledger::Tally;
use ledger::samples::{BUCKET_SAMPLES, BUCKETS, Measure};
use ledger::table::OWN;
use rustc_hash::FxHashSet;
use scan::Target;

const BUCKET_WORDS: usize = 3 * BUCKET_SAMPLES + 1;

/// The blocks in the table at `root`. Their addresses lose their `tags`.
pub fn read(memory: &impl Target, root: u64, tags: u64) -> Vec<Allocation> {
    let mut words = vec![0; if root == 0 { 0 } else { BUCKETS * BUCKET_WORDS }];
    memory.read(root, &mut words);
    let (mut blocks, mut seen) = (Vec::new(), FxHashSet::default());
    for first in words.as_chunks::<BUCKET_WORDS>().0 {
        // A scribbled chain could be a loop.
        let next = |[.., next]: &[u64; BUCKET_WORDS]| {
            (*next != 0 && seen.insert(*next)).then(|| {
                let mut bucket = [0; BUCKET_WORDS];
                memory.read(*next, &mut bucket);
                bucket
            })
        };
        for bucket in std::iter::successors(Some(*first), next) {
            let samples = bucket
                .as_chunks::<3>()
                .0
                .iter()
                .filter(|[address, ..]| (8..OWN.resources()).contains(&(address & !tags)));
            blocks.extend(samples.map(|&[address, key, measure]| {
                let ((stack, born), measure) = (Tally::split(key), Measure(measure));
                Allocation {
                    address: address & !tags,
                    size: measure.size(),
                    stack,
                    born,
                    weight: measure.weight(),
                }
            }));
        }
    }
    blocks
}
