//! Windows modules, on any system. All addresses count from the start of the image.

mod frames;
mod functions;
mod image;
mod locate;
mod marks;
mod pdb;
mod program;

pub use frames::frame_data;
pub use functions::functions;
pub use image::{Header, Image};
pub use locate::{find_local, find_recorded};
pub use marks::plain;
pub use pdb::{Pdb, has_lines};
