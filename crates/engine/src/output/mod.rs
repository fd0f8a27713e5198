//! The files that results go to.
//!
//! A recording may take days, so its place is *reserved* before any work is done. A [`Guard`]
//! refuses a path that would replace an input, the program or another output, and makes an
//! [`Output`] of any other that can be written. Nothing changes there until that is written.

mod file;
mod guard;
mod names;
mod results;

pub use file::{Output, STDOUT, write_file};
pub use guard::Guard;
pub use names::{from_here, next_snapshot_name};
pub(crate) use names::{recording_name, usual_name};
pub use recording::output::{Access, is_same_file};
pub use results::{Named, Reports, Results};
