//! The model that every source becomes, and apart from it the file that stores it.
//!
//! A [`Recording`] has processes. Each has a [`Profile`] of its heap blocks, and one of each other
//! [`Resource`]. A profile holds totals per call site over time, not events: see [`Timeline`].
//!
//! A recording is built by applying [`Entry`] values in order, and its [`file`](mod@file) is just
//! those entries in compressed, checksummed chunks. So a source can write as it goes, through a
//! [`Writer`], and whatever prefix of the file survives is a valid recording. Applying an entry
//! checks every id in it, so code that holds a recording may index it freely.
//!
//! Each module uses only those before it:
//!
//! | module | job |
//! |---|---|
//! | `model` | the types in memory, which are free to change |
//! | [`secrets`] | masks passwords and tokens, so that no recording holds any |
//! | `entry` | the steps that build a recording |
//! | `stored` | the frozen form that an entry has in a file |
//! | [`file`](mod@file) | the header and the chunks |
//! | [`output`] | writes any of unbury's files without harm to an older one |
//! | `writer` | builds a recording in memory and in its file at once |

#![forbid(unsafe_code)]

mod entry;
pub mod file;
mod model;
pub mod output;
pub mod secrets;
mod stored;
mod writer;

pub use entry::{Entry, Invalid, ResourceUpdate, Update};
pub use model::*;
pub use writer::{Filter, Writer};
