//! Reads each word in every unusual form of pointer, and counts how often each field hits a block.

use super::form::{ANY_PLACE, Field, Form};
use super::found::{Found, Hit, IntoDeadStack, Tally, Values};
use super::marked::Marked;
use super::sample::Piece;
use crate::block::Block;
use crate::host::Host;
use crate::interior;
use crate::reader::Reader;
use crate::target::{ADDRESS, Target};
use std::ops::Range;

/// In a block up to this size, each place is a field of its own. A larger one counts as an array.
const LARGEST_RECORD: u64 = 512;
/// Programs keep tags in a pointer's three lowest bits too.
const LOW_TAG_BITS: u64 = 0b111;
/// No integer equals a block's address by chance from here up.
const BEYOND_CHANCE: u64 = 1 << 32;
/// A smaller offset stays within its own field, and stands for none in some libraries.
const LEAST_OFFSET: u64 = 8;
/// No allocator aligns its blocks to less, which rules out most integers without a look-up.
const LEAST_ALIGNMENT: u64 = 4;
/// Blocks that were allocated together are within so many of each other.
const NEIGHBOURS: u32 = 4;
/// A thread searches this many bytes at a time.
const JOB_BYTES: u64 = 4 << 20;

pub struct Search<'a, M> {
    memory: &'a M,
    heap: Marked<'a>,
    /// From the start of the first block to that of the last.
    starts: Range<u64>,
    /// The same for the blocks whose addresses fit in half a word.
    narrow_starts: Range<u64>,
    /// Where a whole pointer may lead: `starts`, and the last block if it can have an allowance.
    whole_pointers: Range<u64>,
    /// The stretches of dead stack that would matter, sorted.
    dead_stack: &'a [Range<u64>],
}

/// Where a value is kept.
#[derive(Clone, Copy)]
struct Place {
    address: u64,
    /// The block that it is in, after its index, unless it is in a root.
    holder: Option<(u32, Block)>,
}

impl Place {
    #[inline]
    fn holder_index(self) -> Option<u32> {
        self.holder.map(|(index, _)| index)
    }

    #[inline]
    fn holder_block(self) -> Option<Block> {
        self.holder.map(|(_, block)| block)
    }

    /// Another place in the same holder.
    #[inline]
    fn at(self, address: u64) -> Place {
        Place { address, ..self }
    }

    #[inline]
    fn field(self, form: Form) -> Field {
        let block = self.holder_block();
        let place = match block {
            Some(record) if record.size <= LARGEST_RECORD => (self.address - record.address) as u16,
            _ => ANY_PLACE,
        };
        Field {
            group: block.map(Block::group),
            place,
            form,
        }
    }
}

impl<'a, M: Target> Search<'a, M> {
    /// There must be a block.
    pub fn new(memory: &'a M, heap: Marked<'a>, dead_stack: &'a [Range<u64>]) -> Self {
        let narrow_blocks = if memory.word_len() == 8 {
            heap.blocks.before(1 << u32::BITS)
        } else {
            0
        };
        let count = heap.blocks.len() as u32;
        let starts = starts_of_first(heap, count);
        let last = heap.blocks.get(count - 1);
        let mut whole_pointers = starts.clone();
        if last.address >= BEYOND_CHANCE {
            whole_pointers.end = starts.end.max(last.range().end);
        }
        Search {
            memory,
            heap,
            starts,
            whole_pointers,
            narrow_starts: starts_of_first(heap, narrow_blocks),
            dead_stack,
        }
    }

    /// Adds what `pieces` have to `found`. They are in the order of their addresses.
    pub fn run(&self, pieces: &[Piece], host: &impl Host, found: &mut Found) {
        let mut jobs = Vec::new();
        let mut first = 0;
        let mut job_bytes = 0;
        let mut all_bytes = 0;
        for (index, piece) in pieces.iter().enumerate() {
            let bytes = piece.range.end - piece.range.start;
            job_bytes += bytes;
            all_bytes += bytes;
            if job_bytes >= JOB_BYTES || index + 1 == pieces.len() {
                jobs.push(&pieces[first..=index]);
                first = index + 1;
                job_bytes = 0;
            }
        }
        let work = |job: &&[Piece]| self.run_job(job);
        host.in_order(all_bytes, &jobs, work, |part| found.add(part));
    }

    fn run_job(&self, pieces: &[Piece]) -> Found {
        let end = pieces.iter().map(|piece| self.end_to_read(piece)).max();
        let mut reader = Reader::below(self.memory, end.unwrap_or(0));
        let mut found = Found::default();
        for piece in pieces {
            self.search_piece(piece, &mut reader, &mut found);
        }
        found
    }

    /// A pointer at an odd address may end in a last word that the piece has only part of.
    #[inline]
    fn end_to_read(&self, piece: &Piece) -> u64 {
        piece.range.end.saturating_add(self.memory.word_len() - 1)
    }

    #[inline]
    fn search_piece(&self, piece: &Piece, reader: &mut Reader<M>, found: &mut Found) {
        let word_len = self.memory.word_len();
        let blocks = self.heap.blocks;
        let holder = piece.holder.map(|index| (index, blocks.get(index)));
        let mut previous = 0;
        let mut next_address = None;
        let range = piece.range.start..self.end_to_read(piece);
        reader.visit(range, |start, words| {
            // The reader skips what was never written, and that is zero.
            if next_address != Some(start) {
                previous = 0;
            }
            let mut address = start;
            for &word in words {
                let place = Place { address, holder };
                let room = piece.range.end - address;
                if piece.with_addresses && previous != 0 {
                    self.look_between(place, [previous, word], room, found);
                }
                if piece.with_addresses && word != 0 {
                    self.look_for_tagged(place, word, found);
                    self.look_for_narrow(place, word, room, found);
                    self.look_into_dead_stack(place, word, found);
                }
                if piece.with_offsets && word != 0 {
                    self.look_for_offsets(place, word, room, found);
                }
                previous = word;
                address += word_len;
            }
            next_address = Some(address);
        });
    }

    /// Looks at the values that begin in the word before `place`, and end in the word there.
    /// Here and below, `room` is how many bytes the piece has from `place` on.
    #[inline]
    fn look_between(&self, place: Place, [previous, word]: [u64; 2], room: u64, found: &mut Found) {
        let word_len = self.memory.word_len();
        let word_mask = u64::MAX >> (64 - 8 * word_len);
        let both = (u128::from(word) << (8 * word_len)) | u128::from(previous);
        for skipped in 1..word_len.min(room + 1) {
            let pointer = (both >> (8 * skipped)) as u64 & word_mask;
            if self.whole_pointers.contains(&pointer) {
                let place = place.at(place.address - word_len + skipped);
                self.follow_whole(place, Form::Unaligned, pointer, found);
            }
        }
    }

    #[inline]
    fn look_for_tagged(&self, place: Place, word: u64, found: &mut Found) {
        let pointer = word & ADDRESS;
        if pointer != word && self.whole_pointers.contains(&pointer) {
            self.follow_whole(place, Form::Tagged, pointer, found);
        }
    }

    /// Counts a `pointer` that was found whole, if it leads into any block.
    fn follow_whole(&self, place: Place, form: Form, pointer: u64, found: &mut Found) {
        let Some((block, mut offset)) = self.heap.blocks.find(pointer) else {
            return;
        };
        if form == Form::Tagged {
            offset &= !LOW_TAG_BITS;
        }
        let is_hit = offset == 0 || self.has_allowance(pointer, block, offset);
        self.count(place, form, pointer, is_hit.then_some(block), found);
    }

    /// Whether a `pointer` so far into a block counts as one to its start, as an ordinary one
    /// would. V8 holds objects by tagged pointers to their second base class, for example.
    ///
    /// A value that may be an integer has no allowances, and so neither has any narrow form or
    /// offset. Each would be one more place for chance to hit, and take a read for every miss.
    fn has_allowance(&self, pointer: u64, block: u32, offset: u64) -> bool {
        // A hit on a block that is reached anyway is not worth the read.
        pointer >= BEYOND_CHANCE
            && self.heap.is_unreachable(block)
            && interior::is_as_good_as_start(self.memory, self.heap.blocks.get(block), offset)
    }

    #[inline]
    fn look_for_narrow(&self, place: Place, word: u64, room: u64, found: &mut Found) {
        // A whole word with an upper half of zero is an ordinary pointer.
        let is_ordinary = word <= u32::MAX.into() && room >= 8;
        if self.narrow_starts.is_empty() || is_ordinary {
            return;
        }
        for (place, half) in self.halves(place, word, room) {
            let pointer = u64::from(half);
            if self.narrow_starts.contains(&pointer) {
                let target = self.block_starting_at(pointer);
                self.count(place, Form::Narrow, pointer, target, found);
            }
        }
    }

    /// Notes a word of a root or of a reached block that may be a fiber's saved stack pointer.
    #[inline]
    fn look_into_dead_stack(&self, place: Place, word: u64, found: &mut Found) {
        let stretches = self.dead_stack;
        if stretches.first().is_none_or(|lowest| word < lowest.start) {
            return;
        }
        let next = stretches.partition_point(|stretch| stretch.end <= word);
        if stretches.get(next).is_none_or(|next| word < next.start) {
            return;
        }
        let holder = place.holder_index();
        if holder.is_none_or(|holder| !self.heap.is_unreachable(holder)) {
            found.into_dead_stack.push(IntoDeadStack {
                place: place.address,
                value: word,
            });
        }
    }

    fn look_for_offsets(&self, place: Place, word: u64, room: u64, found: &mut Found) {
        let word_len = self.memory.word_len();
        if room >= word_len {
            let offset = if word_len == 8 {
                word as i64
            } else {
                i64::from(word as i32)
            };
            self.follow_offset(place, offset, [Form::FromBlock, Form::FromField], found);
        }
        let is_ordinary_pointer = self.heap.blocks.find(word).is_some();
        if !is_ordinary_pointer {
            let forms = [Form::NarrowFromBlock, Form::NarrowFromField];
            for (place, half) in self.halves(place, word, room) {
                self.follow_offset(place, i64::from(half as i32), forms, found);
            }
        }
    }

    /// Tries `offset` from the holder's start and from the place itself, as these two forms.
    fn follow_offset(
        &self,
        place: Place,
        offset: i64,
        [from_block, from_field]: [Form; 2],
        found: &mut Found,
    ) {
        if offset.unsigned_abs() < LEAST_OFFSET {
            return;
        }
        // In a block's first field the two are the same.
        if let Some(holder) = place.holder_block()
            && holder.address != place.address
        {
            self.follow_from(holder.address, offset, place, from_block, found);
        }
        self.follow_from(place.address, offset, place, from_field, found);
    }

    #[inline]
    fn follow_from(&self, base: u64, offset: i64, place: Place, form: Form, found: &mut Found) {
        let address = base.wrapping_add_signed(offset);
        // An integer counts as a miss wherever it leads. What is far larger may be another kind of
        // pointer.
        let is_integer = offset.unsigned_abs() < BEYOND_CHANCE;
        if is_integer || self.starts.contains(&address) {
            let target = self.block_starting_at(address);
            let target = target.filter(|target| !self.is_length_of(*target, offset, place));
            self.count(place, form, offset as u64, target, found);
        }
    }

    /// A record often has the length of a buffer that was allocated right after it.
    fn is_length_of(&self, buffer: u32, value: i64, place: Place) -> bool {
        let buffer = self.heap.blocks.get(buffer);
        let Some(record) = place.holder_block() else {
            return false;
        };
        buffer.size == value as u64 && record.group() != buffer.group()
    }

    /// The halves of a word that lie within `room`, each at its place. A word of four bytes has
    /// none.
    fn halves(&self, place: Place, word: u64, room: u64) -> impl Iterator<Item = (Place, u32)> {
        let count = if self.memory.word_len() == 8 {
            (room / 4).min(2)
        } else {
            0
        };
        (0..count).map(move |half| {
            let value = (word >> (32 * half)) as u32;
            (place.at(place.address + 4 * half), value)
        })
    }

    fn block_starting_at(&self, address: u64) -> Option<u32> {
        if !address.is_multiple_of(LEAST_ALIGNMENT) {
            return None;
        }
        self.heap.blocks.starting_at(address)
    }

    /// Counts a value, which leads to a `target` or misses.
    fn count(&self, place: Place, form: Form, value: u64, target: Option<u32>, found: &mut Found) {
        let may_be_chance = form.is_offset() || value < BEYOND_CHANCE;
        let field = may_be_chance.then(|| place.field(form));
        let Some(target) = target else {
            if let Some(field) = field {
                found.tally(field).misses += 1;
            }
            return;
        };
        let holder = place.holder_index();
        if holder == Some(target) {
            return;
        }
        if let Some(field) = field {
            found.tally(field).add(Tally {
                hits: 1,
                misses: 0,
                values: Values::Always(value),
                reaches_far: holder.is_none_or(|holder| holder.abs_diff(target) > NEIGHBOURS),
                holder_size: place.holder_block().map_or(0, |block| block.size),
            });
        }
        if self.heap.is_unreachable(target) {
            found.hits.push(Hit {
                holder,
                target,
                field,
            });
        } else if may_be_chance {
            found.hits_on_reached[form as usize] += 1;
        }
    }
}

/// The addresses from the first block's start to that of the last of `count`, with any low tag.
fn starts_of_first(heap: Marked, count: u32) -> Range<u64> {
    let Some(last) = count.checked_sub(1) else {
        return 0..0;
    };
    let end = heap.blocks.get(last).address + LOW_TAG_BITS + 1;
    heap.blocks.get(0).address..end
}
