//! What tracking has only on Windows: a process there has many heaps.

pub mod heaps;
mod slot;

pub use slot::tracker_slot;
