//! Chooses the memory in which to search for unusual forms of pointer.
//!
//! Addresses are quick to rule out, so they are looked for nearly everywhere. Offsets are not, as
//! every small integer may be one, so they are looked for in the first blocks of each site. Where
//! this sample finds pointers of either kind, the search goes on through the rest of that site.

use super::form::Field;
use super::found::Hit;
use crate::block::Group;
use crate::blocks::Blocks;
use crate::roots::Roots;
use crate::target::Target;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// The search for offsets begins with this much of each block.
const BLOCK_SAMPLE: u64 = 4 << 10;
/// The search for offsets begins with this much of each site.
const SITE_SAMPLE: u64 = 32 << 10;
/// With more blocks than this, the search for addresses begins with a sample of the small ones too.
const MANY_BLOCKS: usize = 1 << 19;
/// That sample has this much of each site.
const ADDRESS_SAMPLE: u64 = 256 << 10;
/// A smaller block counts as this much, or a sample could take any number of them.
const LEAST_BLOCK_COST: u64 = 8;

/// Memory to search, and the kinds of form to look for there.
pub struct Piece {
    pub range: Range<u64>,
    /// The block that it is in, unless it is a root.
    pub holder: Option<u32>,
    pub with_addresses: bool,
    pub with_offsets: bool,
}

pub struct Sample {
    pub pieces: Vec<Piece>,
    /// How many blocks are searched for offsets.
    pub blocks: u64,
}

/// The groups, and with `None` the roots, that seem to have pointers of each kind.
#[derive(Default)]
pub struct Leads {
    addresses: FxHashSet<Option<Group>>,
    offsets: FxHashSet<Option<Group>>,
}

/// A block or a range of roots, and what the sample takes of it.
struct Region {
    range: Range<u64>,
    holder: Option<u32>,
    group: Option<Group>,
    /// Whether the sample looks for addresses, in all of it.
    samples_addresses: bool,
    /// Whether the sample looks for offsets, in its start.
    samples_offsets: bool,
}

/// What to search first.
pub fn choose(memory: &impl Target, blocks: &Blocks, roots: &Roots) -> Sample {
    let mut pieces = Vec::new();
    let mut sampled = 0;
    visit_regions(memory, blocks, roots, |region| {
        sampled += u64::from(region.samples_offsets);
        let offsets = region.range.start..region.end_of_sampled_offsets();
        region.add_pieces(region.samples_addresses, offsets, &mut pieces);
    });
    Sample {
        pieces,
        blocks: sampled,
    }
}

/// What the sample left out of the groups that have `leads`.
pub fn rest(memory: &impl Target, blocks: &Blocks, roots: &Roots, leads: &Leads) -> Vec<Piece> {
    let mut pieces = Vec::new();
    visit_regions(memory, blocks, roots, |region| {
        let with_addresses = !region.samples_addresses && leads.addresses.contains(&region.group);
        let offsets = if leads.offsets.contains(&region.group) {
            region.end_of_sampled_offsets()..region.range.end
        } else {
            0..0
        };
        region.add_pieces(with_addresses, offsets, &mut pieces);
    });
    pieces
}

/// Passes on the blocks and then the roots, each in the order of their addresses.
fn visit_regions(
    memory: &impl Target,
    blocks: &Blocks,
    roots: &Roots,
    mut visit: impl FnMut(Region),
) {
    let is_small_heap = blocks.len() <= MANY_BLOCKS;
    let mut spent_by_group: Vec<u64> = Vec::new();
    for (block, index) in blocks.iter().zip(0..) {
        let group = block.group();
        if spent_by_group.len() <= group.index() {
            spent_by_group.resize(group.index() + 1, 0);
        }
        let spent = spent_by_group[group.index()];
        spent_by_group[group.index()] += block.size.clamp(LEAST_BLOCK_COST, BLOCK_SAMPLE);
        let is_large = block.size >= BLOCK_SAMPLE;
        visit(Region {
            range: block.range(),
            holder: Some(index),
            group: Some(group),
            samples_addresses: is_small_heap || is_large || spent < ADDRESS_SAMPLE,
            samples_offsets: spent < SITE_SAMPLE,
        });
    }
    for range in roots.ranges.iter() {
        for written in memory.written_in(range.clone()) {
            visit(Region {
                range: written,
                holder: None,
                group: None,
                samples_addresses: true,
                samples_offsets: false,
            });
        }
    }
}

impl Region {
    #[inline]
    fn end_of_sampled_offsets(&self) -> u64 {
        if self.samples_offsets {
            self.range.end.min(self.range.start + BLOCK_SAMPLE)
        } else {
            self.range.start
        }
    }

    /// Adds the pieces that search the part `offsets` for offsets, and all of it for addresses if
    /// `with_addresses`.
    #[inline]
    fn add_pieces(&self, with_addresses: bool, offsets: Range<u64>, pieces: &mut Vec<Piece>) {
        let one_piece_does_both = with_addresses && offsets == self.range;
        if !one_piece_does_both && !offsets.is_empty() {
            pieces.push(Piece {
                range: offsets,
                holder: self.holder,
                with_addresses: false,
                with_offsets: true,
            });
        }
        if with_addresses {
            pieces.push(Piece {
                range: self.range.clone(),
                holder: self.holder,
                with_addresses: true,
                with_offsets: one_piece_does_both,
            });
        }
    }
}

impl Leads {
    /// The groups that have any of these `fields` of pointers, or a hit that is beyond chance.
    pub fn new(blocks: &Blocks, fields: &FxHashSet<Field>, hits: &[Hit]) -> Self {
        let mut leads = Leads::default();
        for field in fields {
            if field.form.is_offset() {
                leads.offsets.insert(field.group);
            } else {
                leads.addresses.insert(field.group);
            }
        }
        for hit in hits.iter().filter(|hit| hit.field.is_none()) {
            let group = hit.holder.map(|holder| blocks.get(holder).group());
            leads.addresses.insert(group);
        }
        leads
    }

    pub fn is_empty(&self) -> bool {
        self.addresses.is_empty() && self.offsets.is_empty()
    }
}
