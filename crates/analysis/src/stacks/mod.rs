//! Stacks as a person reads them, and the frame to blame.
//!
//! A frame becomes one [`Place`] for each function at its address. Its name (`names`), its source
//! file (`sources`) and its module say whose code it is. A [`Trace`] is the places of one stack
//! with one of them blamed, and the [`Blamer`] looks at all of a profile's stacks to pick that one.

mod blame;
mod built;
mod namer;
pub mod names;
mod place;
mod sources;
mod trace;

pub use blame::{Blamer, LeakCount};
pub use built::{has_built_module, is_built, is_in_runtime, runs_built_code};
pub use namer::Namer;
pub use place::{Culprit, Place, places, places_of};
pub use sources::source_mark;
pub use trace::Trace;
