//! Random heaps, classified by the scan and by brute force.

use super::heap::{BASE, Heap, MIDDLE, Memory, SIZE, registers, set_of, slot, with_own_sites};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use recording::{Amount, Holder, Holding, Scan};

/// A pointer to a block, either to its start or into it.
#[derive(Clone, Copy, Debug)]
struct Pointer {
    block: usize,
    is_interior: bool,
}

/// A heap as nothing but its pointers.
#[derive(Debug)]
struct Model {
    /// The pointers in each block.
    blocks: Vec<Vec<Pointer>>,
    roots: Vec<Pointer>,
}

impl Pointer {
    fn address(self) -> u64 {
        slot(self.block) + if self.is_interior { MIDDLE } else { 0 }
    }
}

impl Model {
    fn build(&self) -> Heap {
        let mut memory = Memory::with([]);
        memory.written = set_of(BASE..BASE + 4096);
        for (block, pointers) in self.blocks.iter().enumerate() {
            let places = (slot(block)..).step_by(8);
            for (place, pointer) in places.zip(pointers) {
                memory.cells.insert(place, pointer.address());
            }
        }
        let blocks = with_own_sites((0..self.blocks.len()).map(slot));
        let roots = registers(self.roots.iter().map(|pointer| pointer.address()));
        Heap::new(memory, blocks, roots)
    }

    /// For each block, whether the pointers in `from` lead to it.
    fn reached(&self, from: &[Pointer], through_interior: bool) -> Vec<bool> {
        let mut is_reached = vec![false; self.blocks.len()];
        let mut pending = from.to_vec();
        while let Some(pointer) = pending.pop() {
            let counts = through_interior || !pointer.is_interior;
            if counts && !is_reached[pointer.block] {
                is_reached[pointer.block] = true;
                pending.extend(&self.blocks[pointer.block]);
            }
        }
        is_reached
    }

    fn holds(&self, holder: usize, held: usize) -> bool {
        let start = Pointer {
            block: holder,
            is_interior: false,
        };
        self.reached(&[start], true)[held]
    }

    /// A lost block leads if it holds all lost blocks that hold it, and is the first of them.
    fn leads(&self, block: usize, lost: &[usize]) -> bool {
        let mut holders = lost.iter().filter(|other| self.holds(**other, block));
        holders.all(|holder| self.holds(block, *holder) && block <= *holder)
    }

    /// Whether what the scan names as the holder has a pointer to the block.
    fn confirms(&self, holding: &Holding, holdings: &[Holding]) -> bool {
        let pointers = match holding.holder {
            Holder::Blocks(index) => &self.blocks[holdings[index as usize].object.site.index()],
            _ => &self.roots,
        };
        let block = holding.object.site.index();
        pointers.iter().any(|pointer| pointer.block == block)
    }
}

/// Up to two pointers among `len` blocks.
fn pointers(len: usize) -> impl Strategy<Value = Vec<Pointer>> {
    let parts = (0..len, prop::bool::weighted(0.25));
    let pointer = parts.prop_map(|(block, is_interior)| Pointer { block, is_interior });
    prop::collection::vec(pointer, 0..3)
}

fn models() -> impl Strategy<Value = Model> {
    (1..24usize)
        .prop_flat_map(|len| (prop::collection::vec(pointers(len), len), pointers(len)))
        .prop_map(|(blocks, roots)| Model { blocks, roots })
}

fn config() -> Config {
    Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

fn count(marks: &[bool]) -> u64 {
    marks.iter().filter(|mark| **mark).count() as u64
}

fn assert_agrees(model: &Model, scan: &Scan) {
    let definite = model.reached(&model.roots, false);
    let any = model.reached(&model.roots, true);
    let classes = &scan.classes;
    assert_eq!(classes.still_reachable.blocks, count(&definite));
    assert_eq!(classes.possibly_lost.blocks, count(&any) - count(&definite));

    let lost: Vec<usize> = (0..any.len()).filter(|block| !any[*block]).collect();
    let in_lost_classes = classes.definitely_lost + classes.indirectly_lost;
    assert_eq!(in_lost_classes.blocks, lost.len() as u64);
    let in_losses: usize = scan.losses.iter().map(|loss| 1 + loss.held.len()).sum();
    assert_eq!(in_losses, lost.len());

    let leaders = lost.iter().filter(|block| model.leads(**block, &lost));
    let leaders = leaders.count() as u64;
    let direct: Amount = scan.losses.iter().map(|loss| loss.direct).sum();
    assert_eq!(direct.blocks, leaders);
    assert_eq!(direct.bytes, leaders * SIZE);
    assert!(classes.definitely_lost.blocks >= leaders);

    assert_eq!(scan.holdings.len() as u64, count(&any));
    for holding in &scan.holdings {
        assert!(model.confirms(holding, &scan.holdings));
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn classes_match_brute_force(model in models()) {
        assert_agrees(&model, &model.build().scan_with_holders());
    }
}
