//! The model that every source becomes, and its file.
//!
//! A [`Recording`] is built by applying [`Entry`] values in order, and the file is just those
//! entries in compressed, checksummed chunks. So a source can write as it goes, and whatever prefix
//! of the file survives is a valid recording. Applying an entry checks every id in it, so code that
//! holds a recording may index it freely.
//!
//! A recording holds totals per allocation site over time, not events: see [`Timeline`]. It holds
//! no passwords or tokens: see [`secrets`]. Its file, and every other, is written through [`output`].

#![forbid(unsafe_code)]

mod counters;
mod entry;
pub mod file;
mod model;
pub mod output;
mod process;
mod resources;
mod scan;
pub mod secrets;
mod timeline;
mod writer;

pub use counters::{Counter, Sample, Series, Span};
pub use entry::{Entry, Invalid, Update};
pub use model::*;
pub use process::*;
pub use resources::*;
pub use scan::*;
pub use timeline::{Row, Rows, Tick, Timeline};
pub use writer::{Filter, Writer};
