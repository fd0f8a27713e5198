//! The table of blocks.

use super::heap::{Memory, read};
use crate::{Block, Blocks, Error, OneThread};
use recording::SiteId;

#[test]
fn a_block_comes_back_as_its_source_gave_it() {
    let bare = Block::new(0x1001, 0);
    let first = Block {
        site: Some(SiteId(0)),
        born: Some(0),
        ..Block::new(0x2000, 8190)
    };
    let last = Block {
        site: Some(SiteId((1 << 26) - 2)),
        born: Some((1 << 25) - 2),
        weight: 7,
        ..Block::new(0x8000, 1 << 33)
    };
    let blocks = read(&Memory::with([]), [last, bare, first]);
    assert_eq!(Vec::from_iter(blocks.iter()), [bare, first, last]);
}

#[test]
fn a_site_that_does_not_fit_is_refused() {
    let mut source = vec![Block {
        site: Some(SiteId(u32::MAX)),
        ..Block::new(0x1000, 8)
    }];
    let result = Blocks::read(&Memory::with([]), &mut source, &OneThread);
    assert_eq!(result.err(), Some(Error::TooManySites));
}

#[test]
fn of_blocks_that_overlap_the_one_with_a_tick_is_kept() {
    let tracked = Block {
        born: Some(0),
        ..Block::new(0x1000, 20)
    };
    let bare = Block::new(0x1000, 24);
    for source in [[tracked, bare], [bare, tracked]] {
        let blocks = read(&Memory::with([]), source);
        assert_eq!(Vec::from_iter(blocks.iter()), [tracked]);
    }
}
