//! What a search for unusual forms of pointer finds.

use super::form::{Field, Form};
use rustc_hash::FxHashMap;

/// A value that may be a pointer to a block that nothing else reaches.
pub struct Hit {
    /// The block that has it, unless that is a root.
    pub holder: Option<u32>,
    pub target: u32,
    /// The field that must vouch for it, unless it is beyond chance.
    pub field: Option<Field>,
}

/// What the values of a field led to.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// How many led to the start of a block.
    pub hits: u64,
    /// How many led to some other place where a block could be.
    pub misses: u64,
    /// The values that hit.
    pub values: Values,
    /// Whether any hit was far from its holder.
    pub reaches_far: bool,
    /// The size of the largest block in which a value hit.
    pub holder_size: u64,
}

/// Enough about a set of values to tell whether they are all the same.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Values {
    #[default]
    None,
    Always(u64),
    Various,
}

/// A word that points below a thread's stack pointer.
pub struct IntoDeadStack {
    /// Where the word is.
    pub place: u64,
    pub value: u64,
}

#[derive(Default)]
pub struct Found {
    pub hits: Vec<Hit>,
    pub tallies: FxHashMap<Field, Tally>,
    /// How often each form led to a block that is reached anyway, which shows what chance does.
    pub hits_on_reached: [u64; Form::COUNT],
    pub into_dead_stack: Vec<IntoDeadStack>,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, other: Tally) {
        self.hits += other.hits;
        self.misses += other.misses;
        self.reaches_far |= other.reaches_far;
        self.holder_size = self.holder_size.max(other.holder_size);
        if self.values == Values::None {
            self.values = other.values;
        } else if other.values != Values::None && other.values != self.values {
            self.values = Values::Various;
        }
    }
}

impl Found {
    #[inline]
    pub fn tally(&mut self, field: Field) -> &mut Tally {
        self.tallies.entry(field).or_default()
    }

    pub fn add(&mut self, other: Found) {
        self.hits.extend(other.hits);
        for (field, tally) in other.tallies {
            self.tally(field).add(tally);
        }
        for (count, more) in self.hits_on_reached.iter_mut().zip(other.hits_on_reached) {
            *count += more;
        }
        self.into_dead_stack.extend(other.into_dead_stack);
    }
}
