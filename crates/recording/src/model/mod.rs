//! What is known of one or more processes, in memory.
//!
//! A [`Recording`] has the code that its processes share, and the processes. A [`Process`] has a
//! [`Profile`] of its heap and of each resource, and a profile has the call sites, their
//! [`Timeline`] and the [`Scan`]s. Nothing here decides how a file looks, so fields can be added.

mod amount;
mod blind_spot;
mod code;
mod counters;
mod event;
mod ids;
mod memory;
mod origin;
mod process;
mod profile;
mod recording;
mod rows;
mod scan;
mod timeline;

pub use amount::{Amount, Totals};
pub use blind_spot::BlindSpot;
pub use code::{Frame, FrameData, Module, Node, PeImage, Stack, Symbol};
pub use counters::{Counter, Sample, Series, Span};
pub use event::{Change, Event};
pub use ids::{FrameId, ModuleId, NodeId, SiteId};
pub use memory::{Breakdown, Filling, Limit, Usage};
pub use origin::Origin;
pub use process::{End, HeapOrigin, Identity, Process, Role, Source};
pub use profile::{Profile, Resource, Site};
pub use recording::Recording;
pub use rows::{Row, Rows};
pub use scan::{Classes, Holder, Holding, Loss, Object, Reached, Scan};
pub use timeline::{Tick, Timeline};
