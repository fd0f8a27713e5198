//! Searches memory for pointers in unusual forms, and counts how often each form hits a block.
//!
//! An ordinary integer can pass for most of these. What tells them apart is the field: one that holds
//! such pointers leads to the start of a block nearly every time, and one that holds integers does not.

use crate::block::{Block, Group};
use crate::blocks::Blocks;
use crate::mark::Reach;
use crate::reader::Reader;
use crate::target::{ADDRESS, Target};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// In a block up to this size, each place is a field of its own. A larger one is taken for an array.
const LARGEST_RECORD: u64 = 512;
/// The place of an array's one field.
pub const ANY_PLACE: u16 = u16::MAX;
/// Programs keep tags in a pointer's three lowest bits too.
const LOW_TAGS: u64 = 8;
/// No integer equals a block's address by chance from here up.
const HIGH: u64 = 1 << 32;
/// A smaller offset stays within its own field, and stands for none in some libraries.
const LEAST_OFFSET: u64 = 8;
/// Blocks that were allocated together are within so many of each other.
const NEIGHBOURS: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// A whole pointer at an odd address, as in a packed record.
    Unaligned,
    /// One with a tag or a count in its highest bits.
    Tagged,
    /// Its lower half alone, as GLib keeps it when that is all there is.
    Narrow,
    /// The distance from the start of the block that has it, as in fontconfig, or from the field itself.
    FromBlock,
    FromField,
    /// The same in half a word.
    NarrowFromBlock,
    NarrowFromField,
}

pub const FORMS: usize = Form::NarrowFromField as usize + 1;

impl Form {
    pub fn is_offset(self) -> bool {
        self as usize >= Form::FromBlock as usize
    }
}

/// One place in all blocks of a group, or with no group in the roots, read in one form.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Field {
    pub group: Option<Group>,
    pub place: u16,
    pub form: Form,
}

/// What the values of a field led to.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// The start of a block, or else some other place where one could be.
    pub hits: u64,
    pub misses: u64,
    /// The lowest and the highest value that hit.
    values: Option<(u64, u64)>,
    /// Whether any hit was far from its holder.
    pub reaches_far: bool,
    /// The size of the largest block in which a value hit.
    pub holder_size: u64,
}

impl Tally {
    pub fn is_constant(&self) -> bool {
        self.values
            .is_none_or(|(lowest, highest)| lowest == highest)
    }

    #[inline]
    pub fn add(&mut self, other: Tally) {
        self.hits += other.hits;
        self.misses += other.misses;
        self.reaches_far |= other.reaches_far;
        self.holder_size = self.holder_size.max(other.holder_size);
        let all = self.values.into_iter().chain(other.values);
        self.values = all.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }
}

/// A value that may be a pointer to a block that nothing else reaches.
pub struct Hit {
    /// The block that has it, unless that is a root.
    pub holder: Option<u32>,
    pub target: u32,
    /// The field that must vouch for it, unless it is beyond chance.
    pub field: Option<Field>,
}

/// Memory to search.
pub struct Piece {
    pub range: Range<u64>,
    pub holder: Option<u32>,
    /// Addresses are quick to rule out, and offsets are not: every small integer may be one.
    pub with_addresses: bool,
    pub with_offsets: bool,
}

#[derive(Default)]
pub struct Found {
    pub hits: Vec<Hit>,
    pub tallies: FxHashMap<Field, Tally>,
    /// How often each form led to a block that is reached anyway, which shows what chance does.
    pub idle_hits: [u64; FORMS],
    /// The place and the value of each word that points below a thread's stack pointer.
    pub into_dead_stack: Vec<(u64, u64)>,
}

impl Found {
    pub fn add(&mut self, other: Found) {
        self.hits.extend(other.hits);
        other
            .tallies
            .into_iter()
            .for_each(|(field, tally)| self.tallies.entry(field).or_default().add(tally));
        self.idle_hits
            .iter_mut()
            .zip(other.idle_hits)
            .for_each(|(count, more)| *count += more);
        self.into_dead_stack.extend(other.into_dead_stack);
    }
}

pub struct Search<'a, M> {
    pub memory: &'a M,
    pub blocks: &'a Blocks,
    pub reach: &'a [Reach],
    /// From the first block to the last, and the same for those whose addresses fit in half a word.
    heap: Range<u64>,
    low_heap: Range<u64>,
    /// The stretches of dead stack that would matter, sorted.
    dead_stack: &'a [Range<u64>],
}

/// A place in a piece.
#[derive(Clone, Copy)]
struct Place {
    address: u64,
    holder: Option<(u32, Block)>,
}

impl Place {
    #[inline]
    fn field(self, form: Form) -> Field {
        let block = self.holder.map(|(_, block)| block);
        let record = block.filter(|block| block.size <= LARGEST_RECORD);
        let place = record.map_or(ANY_PLACE, |block| (self.address - block.address) as u16);
        Field {
            group: block.map(|block| block.group()),
            place,
            form,
        }
    }
}

impl<'a, M: Target> Search<'a, M> {
    /// There must be a block.
    pub fn new(
        memory: &'a M,
        blocks: &'a Blocks,
        reach: &'a [Reach],
        dead_stack: &'a [Range<u64>],
    ) -> Self {
        let start = blocks.get(0).address;
        let up_to = |count: u32| {
            start
                ..count
                    .checked_sub(1)
                    .map_or(start, |last| blocks.get(last).address + LOW_TAGS)
        };
        let low = if memory.word_len() == 8 {
            blocks.before(HIGH)
        } else {
            0
        };
        Search {
            memory,
            blocks,
            reach,
            heap: up_to(blocks.len() as u32),
            low_heap: up_to(low),
            dead_stack,
        }
    }

    /// `pieces` are in the order of their addresses.
    pub fn run(&self, pieces: &[Piece]) -> Found {
        let (mut found, len) = (Found::default(), self.memory.word_len());
        let end = pieces
            .iter()
            .map(|piece| piece.range.end)
            .max()
            .unwrap_or(0)
            .saturating_add(len - 1);
        let mut reader = Reader::below(self.memory, end);
        for piece in pieces {
            let holder = piece.holder.map(|index| (index, self.blocks.get(index)));
            let mut before = None;
            // A pointer at an odd address may end in a last word that the piece has only part of.
            reader.visit(
                piece.range.start..piece.range.end.saturating_add(len - 1),
                |start, words| {
                    for (address, word) in
                        (start..).step_by(len as usize).zip(words.iter().copied())
                    {
                        let place = Place { address, holder };
                        let previous = before
                            .replace((address, word))
                            .filter(|(at, _)| at + len == address);
                        let room = piece.range.end - address;
                        if let Some((_, previous)) =
                            previous.filter(|(_, previous)| *previous != 0 && piece.with_addresses)
                        {
                            self.look_between(place, [previous, word], room, &mut found);
                        }
                        if word != 0 && piece.with_addresses {
                            self.look_at_address(place, word, room, &mut found);
                        }
                        if word != 0 && piece.with_offsets {
                            self.look_at_offset(place, word, room, &mut found);
                        }
                    }
                },
            );
        }
        found
    }

    /// Looks at the words that begin in the one before `place`. `room` bytes from there are the piece's.
    #[inline]
    fn look_between(&self, place: Place, [previous, word]: [u64; 2], room: u64, found: &mut Found) {
        let len = self.memory.word_len();
        let both = u128::from(word) << (8 * len) | u128::from(previous);
        for skipped in 1..len.min(room + 1) {
            let value = (both >> (8 * skipped)) as u64 & u64::MAX >> (64 - 8 * len);
            if self.heap.contains(&value)
                && let Some(target) = self.blocks.find(value)
            {
                let place = Place {
                    address: place.address - len + skipped,
                    ..place
                };
                self.note(
                    place,
                    Form::Unaligned,
                    value,
                    Some(target).filter(|(_, offset)| *offset == 0),
                    found,
                );
            }
        }
    }

    /// The halves of a word that lie within `room` bytes, each at its place. A word of four bytes has none.
    fn halves(&self, place: Place, word: u64, room: u64) -> impl Iterator<Item = (Place, u32)> {
        let count = if self.memory.word_len() == 8 {
            (room / 4).min(2)
        } else {
            0
        };
        (0..count).map(move |half| {
            (
                Place {
                    address: place.address + 4 * half,
                    ..place
                },
                (word >> (32 * half)) as u32,
            )
        })
    }

    #[inline]
    fn look_at_address(&self, place: Place, word: u64, room: u64, found: &mut Found) {
        let untagged = word & ADDRESS;
        if untagged != word
            && self.heap.contains(&untagged)
            && let Some(target) = self.blocks.find(untagged)
        {
            self.note(
                place,
                Form::Tagged,
                untagged,
                Some(target).filter(|(_, offset)| *offset < LOW_TAGS),
                found,
            );
        }
        // With an upper half of zero, it is an ordinary pointer.
        if !self.low_heap.is_empty() && (word >= HIGH || room < 8) {
            for (place, half) in self
                .halves(place, word, room)
                .filter(|(_, half)| self.low_heap.contains(&(*half).into()))
            {
                self.note(
                    place,
                    Form::Narrow,
                    half.into(),
                    self.start_at(half.into()),
                    found,
                );
            }
        }
        if self
            .dead_stack
            .first()
            .is_some_and(|first| first.start <= word)
        {
            let below = self
                .dead_stack
                .get(self.dead_stack.partition_point(|range| range.end <= word));
            if below.is_some_and(|range| range.contains(&word)) && self.is_live(place) {
                found.into_dead_stack.push((place.address, word));
            }
        }
    }

    fn look_at_offset(&self, place: Place, word: u64, room: u64, found: &mut Found) {
        let len = self.memory.word_len();
        let whole = if len == 8 {
            word as i64
        } else {
            (word as i32).into()
        };
        if room >= len {
            self.follow(place, whole, [Form::FromBlock, Form::FromField], found);
        }
        if self.blocks.find(word).is_none() {
            for (place, half) in self.halves(place, word, room) {
                self.follow(
                    place,
                    (half as i32).into(),
                    [Form::NarrowFromBlock, Form::NarrowFromField],
                    found,
                );
            }
        }
    }

    /// Tries `offset` from the holder's start and from the place itself, as these two `forms`.
    fn follow(
        &self,
        place: Place,
        offset: i64,
        [from_block, from_field]: [Form; 2],
        found: &mut Found,
    ) {
        let start = place
            .holder
            .map(|(_, block)| block.address)
            .filter(|start| *start != place.address);
        let bases = [
            start.map(|start| (start, from_block)),
            Some((place.address, from_field)),
        ];
        for (base, form) in bases
            .into_iter()
            .flatten()
            .filter(|_| offset.unsigned_abs() >= LEAST_OFFSET)
        {
            let address = base.wrapping_add_signed(offset);
            // An integer counts as a miss wherever it leads. What is far larger may be another kind of pointer.
            if self.heap.contains(&address) || offset.unsigned_abs() < HIGH {
                // A record often has the length of a buffer that was allocated right after it.
                let is_length = |(target, _): &(u32, u64)| {
                    let block = self.blocks.get(*target);
                    block.size == offset as u64
                        && place
                            .holder
                            .is_some_and(|(_, own)| own.group() != block.group())
                };
                let target = self.start_at(address).filter(|target| !is_length(target));
                self.note(place, form, offset as u64, target, found);
            }
        }
    }

    fn start_at(&self, address: u64) -> Option<(u32, u64)> {
        address
            .is_multiple_of(4)
            .then(|| self.blocks.find(address))?
            .filter(|(_, offset)| *offset == 0)
    }

    fn is_live(&self, place: Place) -> bool {
        place
            .holder
            .is_none_or(|(index, _)| self.reach[index as usize] != Reach::None)
    }

    /// Counts a value, which leads to a `target` or misses.
    fn note(
        &self,
        place: Place,
        form: Form,
        value: u64,
        target: Option<(u32, u64)>,
        found: &mut Found,
    ) {
        let holder = place.holder.map(|(index, _)| index);
        let field = (form.is_offset() || value < HIGH).then(|| place.field(form));
        let Some((target, _)) = target else {
            field
                .into_iter()
                .for_each(|field| found.tallies.entry(field).or_default().misses += 1);
            return;
        };
        if holder == Some(target) {
            return;
        }
        if let Some(field) = field {
            let reaches_far = holder.is_none_or(|holder| holder.abs_diff(target) > NEIGHBOURS);
            let holder_size = place.holder.map_or(0, |(_, block)| block.size);
            let tally = Tally {
                hits: 1,
                misses: 0,
                values: Some((value, value)),
                reaches_far,
                holder_size,
            };
            found.tallies.entry(field).or_default().add(tally);
        }
        match self.reach[target as usize] {
            Reach::None => found.hits.push(Hit {
                holder,
                target,
                field,
            }),
            _ => found.idle_hits[form as usize] += u64::from(field.is_some()),
        }
    }
}
