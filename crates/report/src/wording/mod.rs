//! The sentences for what the analysis gives as data. Every format takes them from here.

mod caveats;
mod evidence;
pub(crate) mod facts;
mod holders;
mod memory;
mod names;
mod notes;
pub(crate) mod places;
pub(crate) mod rates;
mod titles;

pub use notes::note;

pub(crate) use evidence::why;
pub(crate) use holders::{held_by, path};
pub(crate) use memory::fragmentation;
pub(crate) use names::{counter, kind, noun, verdict, who, who_within};
pub(crate) use titles::title;
