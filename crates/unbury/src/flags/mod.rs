//! The flags that several commands share, and the engine's options that they become.
//!
//! A doc comment on a flag is its help. Where that is too long for a line, it goes on in the next.

mod judging;
mod reading;
mod recording;
pub mod values;

pub use judging::{Judging, Reporting};
pub use reading::{Inputs, Reading};
pub use recording::{Recording, Sampling};
