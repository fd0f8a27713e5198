//! Finds which blocks of a heap are lost, and what holds the rest, by a conservative mark.
//!
//! The scan knows no operating system and makes no system call. Its caller brings
//!
//! - a [`Target`]: memory that is not changing, with its written regions and its modules;
//! - a [`BlockSource`], which lists the live blocks. A block needs only an address and a size;
//! - the [`Roots`]: globals, and the threads' stacks and registers;
//! - a [`Host`], which lends threads and large tables;
//! - a [`Context`], which gives the sites and frames that the results refer to.
//!
//! [`Blocks::read`] sorts the blocks. [`classify()`] streams their contents once into a [`Graph`]
//! of pointers, and then works on the graph: `mark` finds what the roots reach, `weak` looks again
//! for pointers in unusual forms, `losses` groups the rest under the blocks that hold them, and
//! `holders` finds the paths to what is reached. The four classes are valgrind's.
//!
//! # Example
//!
//! A register points to the first of three blocks, and that to the second. The third is lost.
//!
//! ```
//! use rangemap::RangeSet;
//! use recording::SiteId;
//! use scan::{Block, Blocks, Context, OneThread, Options, Roots, Target};
//! # use unbury_scan as scan;
//!
//! /// One page, all zero but for a pointer at its start.
//! struct Page(RangeSet<u64>);
//!
//! impl Target for Page {
//!     fn read(&self, address: u64, cells: &mut [u64]) {
//!         for (cell, at) in cells.iter_mut().zip((address..).step_by(8)) {
//!             *cell = if at == 0x1000 { 0x1100 } else { 0 };
//!         }
//!     }
//!
//!     fn written(&self) -> &RangeSet<u64> {
//!         &self.0
//!     }
//! }
//!
//! /// Reports all blocks under one site.
//! struct OneSite;
//!
//! impl Context for OneSite {
//!     fn site_for_size(&mut self, _size: u64) -> SiteId {
//!         SiteId(0)
//!     }
//! }
//!
//! let target = Page(RangeSet::from_iter([0x1000..0x2000]));
//! let mut source = vec![Block::new(0x1000, 16), Block::new(0x1100, 32), Block::new(0x1200, 64)];
//! let blocks = Blocks::read(&target, &mut source, &OneThread)?;
//! let roots = Roots { values: vec![(0, 0x1000)], ..Roots::default() };
//!
//! let options = Options::default();
//! let found = scan::classify(&target, &blocks, &roots, options, &OneThread, &mut OneSite)?;
//! assert_eq!(found.scan.classes.still_reachable.bytes, 48);
//! assert_eq!(found.scan.classes.definitely_lost.bytes, 64);
//! # Ok::<(), scan::Error>(())
//! ```

#![forbid(unsafe_code)]

mod block;
mod blocks;
mod breakdown;
mod classify;
mod context;
mod error;
mod graph;
mod holders;
mod host;
mod interior;
mod large_roots;
mod losses;
mod mappings;
mod mark;
pub mod ranges;
mod reader;
mod roots;
mod source;
mod target;
#[cfg(test)]
mod tests;
mod totals;
mod weak;

pub use block::Block;
pub use blocks::Blocks;
pub use breakdown::{Uses, split};
pub use classify::{BYTES_PER_BLOCK, Classified, Options, classify};
pub use context::Context;
pub use error::Error;
pub use graph::{Edge, Graph};
pub use host::{Host, OneThread};
pub use reader::Reader;
pub use roots::{InFlight, Roots};
pub use source::BlockSource;
pub use target::{ADDRESS, Target};
