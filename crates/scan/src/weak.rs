//! Looks again before any block is called lost.
//!
//! A program may keep a pointer in a form that the mark does not follow (`forms`), on a stack that
//! seems dead, or in a request that the kernel is working on. A block that is held so is possibly lost.
//! Such evidence is weak, so it excuses a site only if it reaches nearly all of that site's unreachable
//! blocks: a real leak leaves most of its blocks without any, and stays lost whole.
//! Where blocks have no site, those of one size stand for one: see [`Group`].

use crate::block::Group;
use crate::blocks::Blocks;
use crate::context::Context;
use crate::forms::{ANY_PLACE, FORMS, Field, Form, Found, Hit, Piece, Search, Tally};
use crate::graph::Graph;
use crate::host::Host;
use crate::mark::Reach;
use crate::reader::Reader;
use crate::roots::Roots;
use crate::target::Target;
use recording::{Amount, Frame};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// "Nearly all", of a field's values and of a site's blocks.
const NEARLY_ALL: f64 = 0.9;
/// A field's hits count if chance would give as many less often than this.
const UNLIKELY: f64 = 1e-3;
/// Real pointers also hit blocks that are reached anyway, so chance is taken to hit no more often than this.
const MOST_CHANCE: f64 = 0.5;
/// Small integers of half a word are everywhere, so they are taken to hit at least this often.
const NARROW_CHANCE: f64 = 0.2;
/// From this many hits on, a field that has one value every time is suspect: so has a constant.
const FEW_HITS: u64 = 3;

/// The search for offsets begins with this much of each block, and of each site. It goes on where it finds any.
const BLOCK_SAMPLE: u64 = 4 << 10;
const SITE_SAMPLE: u64 = 32 << 10;
/// With more small blocks than this, the search for addresses begins with this much of each site too.
const MANY_BLOCKS: usize = 1 << 19;
const WIDE_SAMPLE: u64 = 256 << 10;
/// A thread searches this many bytes at a time.
const JOB_BYTES: u64 = 4 << 20;
/// Sites can depend on each other. After this many rounds of dropping some, none is excused.
const MOST_ROUNDS: usize = 16;

/// The sites, and with `None` the roots, that seem to have pointers in these kinds of forms.
#[derive(Default)]
struct Leads {
    addresses: FxHashSet<Option<Group>>,
    offsets: FxHashSet<Option<Group>>,
}

/// What to search: a sample, or with `leads`, the rest of what has any. Also counts the blocks of the sample.
fn pieces(
    memory: &impl Target,
    blocks: &Blocks,
    roots: &Roots,
    leads: Option<&Leads>,
) -> (Vec<Piece>, u64) {
    let (mut pieces, mut sampled, mut spent) = (Vec::new(), 0, Vec::new());
    // `has` is what the sample takes of the range: addresses in all of it, and offsets in its start.
    let mut add = |range: Range<u64>, holder, group, has_addresses: bool, has_offsets: bool| {
        let start = if has_offsets {
            range.start..range.end.min(range.start + BLOCK_SAMPLE)
        } else {
            range.start..range.start
        };
        let (with_addresses, offsets) = match leads {
            None => (has_addresses, start),
            Some(leads) => {
                let rest = if leads.offsets.contains(&group) {
                    start.end..range.end
                } else {
                    0..0
                };
                (!has_addresses && leads.addresses.contains(&group), rest)
            }
        };
        if with_addresses && offsets == range {
            return pieces.push(Piece {
                range,
                holder,
                with_addresses,
                with_offsets: true,
            });
        }
        if !offsets.is_empty() {
            pieces.push(Piece {
                range: offsets,
                holder,
                with_addresses: false,
                with_offsets: true,
            });
        }
        if with_addresses {
            pieces.push(Piece {
                range,
                holder,
                with_addresses,
                with_offsets: false,
            });
        }
    };
    for (block, index) in blocks.iter().zip(0..) {
        if spent.len() <= block.group().index() {
            spent.resize(block.group().index() + 1, 0);
        }
        let before = spent[block.group().index()];
        spent[block.group().index()] += block.size.clamp(8, BLOCK_SAMPLE);
        let has_addresses =
            blocks.len() <= MANY_BLOCKS || block.size >= BLOCK_SAMPLE || before < WIDE_SAMPLE;
        sampled += u64::from(before < SITE_SAMPLE);
        if has_addresses || leads.is_some() {
            add(
                block.range(),
                Some(index),
                Some(block.group()),
                has_addresses,
                before < SITE_SAMPLE,
            );
        }
    }
    for range in roots
        .ranges
        .iter()
        .flat_map(|range| memory.written_in(range.clone()))
    {
        add(range, None, None, true, false);
    }
    (pieces, sampled)
}

fn search<M: Target>(search: &Search<M>, pieces: &[Piece], host: &impl Host, found: &mut Found) {
    let len = |piece: &Piece| piece.range.end - piece.range.start;
    let (mut bytes, mut total) = (0, 0);
    let jobs = pieces.split_inclusive(|piece| {
        total += len(piece);
        bytes = if bytes >= JOB_BYTES {
            len(piece)
        } else {
            bytes + len(piece)
        };
        bytes >= JOB_BYTES
    });
    let jobs: Vec<_> = jobs.collect();
    host.in_order(total, &jobs, |job| search.run(job), |part| found.add(part));
}

/// Whether a field's values are pointers, if one of its form hits a block by `chance` so often.
fn is_convincing(form: Form, tally: &Tally, chance: f64) -> bool {
    let is_narrow = matches!(form, Form::NarrowFromBlock | Form::NarrowFromField);
    let chance = if is_narrow {
        chance.max(NARROW_CHANCE)
    } else {
        chance
    };
    // Blocks that are always allocated together are always as far apart. But then none fails to have its partner.
    let may_be_constant = form.is_offset() && tally.is_constant() && tally.hits >= FEW_HITS;
    let is_in_step = !is_narrow && tally.misses == 0 && !tally.reaches_far;
    tally.hits as f64 >= NEARLY_ALL * (tally.hits + tally.misses) as f64
        && chance.powf(tally.hits as f64) < UNLIKELY
        && (!may_be_constant || is_in_step)
}

/// The call that allocated the blocks which have this field.
fn call_site(field: &Field, context: &impl Context) -> Option<Frame> {
    context.call_site(field.group?.site()?)
}

/// The fields whose values are pointers. One with too few values to tell goes by others of its type.
fn convincing(
    tallies: &FxHashMap<Field, Tally>,
    chances: &[f64; FORMS],
    context: &impl Context,
) -> FxHashSet<Field> {
    let convinces = |form: Form, tally: &Tally| is_convincing(form, tally, chances[form as usize]);
    // The blocks that one call allocates are of one type, as a rule, whoever its callers are.
    let mut by_call: FxHashMap<_, Tally> = FxHashMap::default();
    for (field, tally) in tallies {
        if let Some(call) = call_site(field, context) {
            // A small block may be an array too.
            for place in [field.place]
                .into_iter()
                .chain((field.place != ANY_PLACE).then_some(ANY_PLACE))
            {
                by_call
                    .entry((call.module, call.offset, place, field.form))
                    .or_default()
                    .add(*tally);
            }
        }
    }
    // A constructor that is inlined makes several such calls, in one module and for one size.
    let proven = by_call
        .into_iter()
        .filter(|((.., form), tally)| convinces(*form, tally));
    let proven: FxHashSet<_> = proven
        .map(|((module, _, place, form), tally)| (module, tally.holder_size, place, form))
        .collect();
    let is_of_proven_type = |field: &Field, tally: &Tally| {
        let call = call_site(field, context);
        let has = |module, place| proven.contains(&(module, tally.holder_size, place, field.form));
        call.is_some_and(|call| has(call.module, field.place) || has(call.module, ANY_PLACE))
    };
    let has_pointers = |(field, tally): &(&Field, &Tally)| {
        let has_too_few = tally.hits < FEW_HITS && tally.misses == 0;
        convinces(field.form, tally) || has_too_few && is_of_proven_type(field, tally)
    };
    tallies
        .iter()
        .filter(has_pointers)
        .map(|(field, _)| *field)
        .collect()
}

/// The unreachable blocks that the words of `range` point to.
fn pointed_to(
    memory: &impl Target,
    blocks: &Blocks,
    reach: &[Reach],
    range: Range<u64>,
) -> Vec<u32> {
    let mut targets = Vec::new();
    Reader::below(memory, range.end).visit(range, |_, words| {
        targets.extend(unreachable(blocks, reach, words))
    });
    targets
}

fn unreachable<'a>(
    blocks: &'a Blocks,
    reach: &'a [Reach],
    words: &'a [u64],
) -> impl Iterator<Item = u32> + 'a {
    let targets = words.iter().filter_map(|word| Some(blocks.find(*word)?.0));
    targets.filter(|target| reach[*target as usize] == Reach::None)
}

/// The hits that count, and the blocks that the frames of suspended fibers hold.
fn evidence(
    memory: &impl Target,
    blocks: &Blocks,
    roots: &Roots,
    reach: &[Reach],
    host: &impl Host,
    context: &impl Context,
) -> (Vec<Hit>, Vec<u32>) {
    let matters =
        |range: &&Range<u64>| !pointed_to(memory, blocks, reach, (*range).clone()).is_empty();
    let mut dead_stack: Vec<_> = roots
        .below_stack_pointers
        .iter()
        .filter(matters)
        .cloned()
        .collect();
    dead_stack.sort_by_key(|range| range.start);
    let searcher = Search::new(memory, blocks, reach, &dead_stack);
    let (sample, sampled) = pieces(memory, blocks, roots, None);
    let mut found = Found::default();
    search(&searcher, &sample, host, &mut found);

    let chances: [f64; FORMS] = found
        .idle_hits
        .map(|hits| (hits as f64 / sampled as f64).min(MOST_CHANCE));
    let mut leads = Leads::default();
    let mut fields = convincing(&found.tallies, &chances, context);
    for field in &fields {
        if field.form.is_offset() {
            &mut leads.offsets
        } else {
            &mut leads.addresses
        }
        .insert(field.group);
    }
    let sure = found.hits.iter().filter(|hit| hit.field.is_none());
    leads
        .addresses
        .extend(sure.map(|hit| hit.holder.map(|holder| blocks.get(holder).group())));
    if !(leads.addresses.is_empty() && leads.offsets.is_empty()) {
        search(
            &searcher,
            &pieces(memory, blocks, roots, Some(&leads)).0,
            host,
            &mut found,
        );
        fields = convincing(&found.tallies, &chances, context);
    }
    found
        .hits
        .retain(|hit| hit.field.is_none_or(|field| fields.contains(&field)));

    let suspended = dead_stack.iter().flat_map(|range| {
        let saved = found
            .into_dead_stack
            .iter()
            .filter(|(_, value)| range.contains(value));
        let saved = saved.filter(|(place, value)| memory.is_saved_stack_pointer(*place, *value));
        let lowest = saved.map(|(_, value)| *value).min().unwrap_or(range.end);
        pointed_to(memory, blocks, reach, lowest..range.end)
    });
    let suspended = suspended.collect();
    (found.hits, suspended)
}

/// Hits for the blocks that requests in flight may hold. Each request holds at most one block of a site.
fn in_flight(
    blocks: &Blocks,
    roots: &Roots,
    reach: &[Reach],
    counts: &FxHashMap<Group, u64>,
) -> Vec<Hit> {
    let requests = &roots.in_flight;
    let count = |index: &u32| counts[&blocks.get(*index).group()];
    let recent =
        unreachable(blocks, reach, &requests.recent).filter(|index| count(index) <= requests.count);
    // Of older requests only the number is known. A site with about as many blocks is likely theirs.
    let all = (0..blocks.len() as u32).take_while(|_| requests.has_older);
    let older = all.filter(|index| {
        reach[*index as usize] == Reach::None
            && (requests.count.div_ceil(2)..=requests.count).contains(&count(index))
    });
    recent
        .chain(older)
        .map(|target| Hit {
            holder: None,
            target,
            field: None,
        })
        .collect()
}

/// The unreachable blocks that `sure` ones and the `hits` on `excused` sites lead to from what is reached.
fn closure(
    (blocks, graph, reach): (&Blocks, &Graph, &[Reach]),
    sure: &[u32],
    hits: &[Hit],
    excused: &FxHashSet<Group>,
) -> FxHashSet<u32> {
    let is_lost = |block: &u32| reach[*block as usize] == Reach::None;
    let (mut pending, mut from_lost) = (sure.to_vec(), FxHashMap::<u32, Vec<u32>>::default());
    for hit in hits
        .iter()
        .filter(|hit| excused.contains(&blocks.get(hit.target).group()))
    {
        match hit.holder.filter(is_lost) {
            Some(holder) => from_lost.entry(holder).or_default().push(hit.target),
            None => pending.push(hit.target),
        }
    }
    let mut held = FxHashSet::default();
    while let Some(block) = pending.pop() {
        if held.insert(block) {
            pending.extend(graph.edges(block).map(|edge| edge.target).filter(is_lost));
            pending.extend(from_lost.remove(&block).into_iter().flatten());
        }
    }
    held
}

fn by_group(blocks: &Blocks, indices: impl Iterator<Item = u32>) -> FxHashMap<Group, u64> {
    let mut counts = FxHashMap::default();
    indices.for_each(|index| *counts.entry(blocks.get(index).group()).or_default() += 1);
    counts
}

/// Marks the unreachable blocks that may be held all the same as possibly lost, and returns their sum.
pub fn excuse(
    memory: &impl Target,
    blocks: &Blocks,
    graph: &Graph,
    roots: &Roots,
    reach: &mut [Reach],
    host: &impl Host,
    context: &impl Context,
) -> Amount {
    if !reach.contains(&Reach::None) {
        return Amount::default();
    }
    let counts = by_group(
        blocks,
        (0..blocks.len() as u32).filter(|index| reach[*index as usize] == Reach::None),
    );
    let (mut hits, suspended) = evidence(memory, blocks, roots, reach, host, context);
    hits.extend(in_flight(blocks, roots, reach, &counts));
    let mut excused: FxHashSet<Group> = hits
        .iter()
        .map(|hit| blocks.get(hit.target).group())
        .collect();
    let mut held = FxHashSet::default();
    for round in 0..=MOST_ROUNDS {
        if round == MOST_ROUNDS {
            excused.clear();
        }
        held = closure((blocks, graph, reach), &suspended, &hits, &excused);
        // What a lost block of another site holds in this way is a part of that loss, and no sign of a second.
        let is_part_of_a_loss = |hit: &&Hit| {
            let is_lost =
                |block: u32| reach[block as usize] == Reach::None && !held.contains(&block);
            let is_other =
                |holder: u32| blocks.get(holder).group() != blocks.get(hit.target).group();
            is_lost(hit.target)
                && hit
                    .holder
                    .is_some_and(|holder| is_lost(holder) && is_other(holder))
        };
        let parts: FxHashSet<u32> = hits
            .iter()
            .filter(is_part_of_a_loss)
            .map(|hit| hit.target)
            .collect();
        let explained = by_group(blocks, held.iter().chain(&parts).copied());
        let before = excused.len();
        excused.retain(|group| {
            explained
                .get(group)
                .is_some_and(|count| *count as f64 >= NEARLY_ALL * counts[group] as f64)
        });
        if excused.len() == before {
            break;
        }
    }
    held.iter()
        .for_each(|block| reach[*block as usize] = Reach::Possible);
    held.into_iter()
        .map(|block| blocks.get(block).amount())
        .sum()
}
