//! Tracks every later start of a program, which Windows calls an image and Linux a service.
//!
//! It takes root, or an administrator. [`enable`] installs a copy of the *calling* program as the
//! recorder, so it is only for one that takes the `unbury` program's commands.

use crate::agents::AGENTS;
use crate::error::Result;
use capture::{Rate, enabling};

pub use capture::enabling::{enabled, is_enabled};

/// The name by which the system knows a program or a service. The other functions take that.
pub fn image_name(given: &str) -> Result<String> {
    Ok(enabling::image_name(given)?)
}

/// Has later starts tracked. Returns what the user should do next.
pub fn enable(image: &str, rate: Rate) -> Result<String> {
    Ok(enabling::enable(image, AGENTS, rate)?)
}

/// Undoes [`enable`]. False if the image was not enabled.
pub fn disable(image: &str) -> Result<bool> {
    Ok(enabling::disable(image)?)
}
