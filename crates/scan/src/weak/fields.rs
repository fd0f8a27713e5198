//! Decides which fields hold pointers.
//!
//! An ordinary integer can pass for most forms. What tells them apart is the field: one that holds
//! such pointers leads to the start of a block nearly every time, and one of integers does not.

use super::NEARLY_ALL;
use super::form::{ANY_PLACE, Field, Form};
use super::found::{Found, Tally, Values};
use crate::context::Context;
use recording::{Frame, ModuleId};
use rustc_hash::{FxHashMap, FxHashSet};

/// A field's hits count if chance would give as many less often than this.
const UNLIKELY: f64 = 1e-3;
/// Real pointers also hit blocks that are reached anyway, so chance is taken to hit no more often
/// than this.
const MOST_CHANCE: f64 = 0.5;
/// Small integers of half a word are everywhere, so they are taken to hit at least this often.
const NARROW_CHANCE: f64 = 0.2;
/// From this many hits on, a field that has one value every time is suspect: so has a constant.
const FEW_HITS: u64 = 3;

/// For each form, how often an integer hits a block by chance.
pub struct Chances([f64; Form::COUNT]);

/// A field in the blocks of one type. A constructor that is inlined makes several calls to the
/// allocator, in one module and for one size, so those two stand for the type.
#[derive(PartialEq, Eq, Hash)]
struct TypeField {
    module: Option<ModuleId>,
    size: u64,
    place: u16,
    form: Form,
}

impl Chances {
    /// Goes by the hits on blocks that are reached anyway, in a sample of so many blocks.
    pub fn measure(found: &Found, sampled_blocks: u64) -> Self {
        let chance = |hits: u64| (hits as f64 / sampled_blocks as f64).min(MOST_CHANCE);
        Chances(found.hits_on_reached.map(chance))
    }

    fn of(&self, form: Form) -> f64 {
        let measured = self.0[form as usize];
        if form.is_narrow_offset() {
            measured.max(NARROW_CHANCE)
        } else {
            measured
        }
    }
}

/// The fields whose values are pointers. One with too few values to tell goes by its type's.
pub fn with_pointers(
    tallies: &FxHashMap<Field, Tally>,
    chances: &Chances,
    context: &impl Context,
) -> FxHashSet<Field> {
    let proven = proven_types(tallies, chances, context);
    let mut fields = FxHashSet::default();
    for (field, tally) in tallies {
        let has_too_few_values = tally.hits < FEW_HITS && tally.misses == 0;
        let has_pointers = is_convincing(field.form, tally, chances)
            || (has_too_few_values && is_of_proven_type(field, tally, &proven, context));
        if has_pointers {
            fields.insert(*field);
        }
    }
    fields
}

/// Whether the values in a tally are pointers of this form.
fn is_convincing(form: Form, tally: &Tally, chances: &Chances) -> bool {
    let values = tally.hits + tally.misses;
    let nearly_all_hit = tally.hits as f64 >= NEARLY_ALL * values as f64;
    let is_beyond_chance = chances.of(form).powf(tally.hits as f64) < UNLIKELY;
    let may_be_constant =
        form.is_offset() && tally.values != Values::Various && tally.hits >= FEW_HITS;
    // Blocks that are always allocated together are always as far apart, so a real offset can be
    // constant too. But then they are close, and none fails to have its partner.
    let is_in_step = !form.is_narrow_offset() && tally.misses == 0 && !tally.reaches_far;
    nearly_all_hit && is_beyond_chance && (!may_be_constant || is_in_step)
}

/// The fields that convince when all blocks from one call are taken together. Those are of one
/// type, as a rule, whoever its callers are.
fn proven_types(
    tallies: &FxHashMap<Field, Tally>,
    chances: &Chances,
    context: &impl Context,
) -> FxHashSet<TypeField> {
    let mut by_call: FxHashMap<_, Tally> = FxHashMap::default();
    for (field, tally) in tallies {
        let Some(call) = call_site(field, context) else {
            continue;
        };
        let mut add_at = |place: u16| {
            let key = (call.module, call.offset, place, field.form);
            by_call.entry(key).or_default().add(*tally);
        };
        add_at(field.place);
        // A small block may be an array too.
        if field.place != ANY_PLACE {
            add_at(ANY_PLACE);
        }
    }
    let mut proven = FxHashSet::default();
    for ((module, _, place, form), tally) in by_call {
        if is_convincing(form, &tally, chances) {
            proven.insert(TypeField {
                module,
                size: tally.holder_size,
                place,
                form,
            });
        }
    }
    proven
}

fn is_of_proven_type(
    field: &Field,
    tally: &Tally,
    proven: &FxHashSet<TypeField>,
    context: &impl Context,
) -> bool {
    let Some(call) = call_site(field, context) else {
        return false;
    };
    let in_record = TypeField {
        module: call.module,
        size: tally.holder_size,
        place: field.place,
        form: field.form,
    };
    let in_array = TypeField {
        place: ANY_PLACE,
        ..in_record
    };
    proven.contains(&in_record) || proven.contains(&in_array)
}

/// The call that allocated the blocks which have this field.
fn call_site(field: &Field, context: &impl Context) -> Option<Frame> {
    context.call_site(field.group?.site()?)
}
