//! Reads recordings, and other tools' files as recordings.

mod input;
mod snapshots;

pub(crate) use input::open_inputs;
pub use input::{OpenOptions, open};
pub use snapshots::{Snapshots, open_snapshots};
