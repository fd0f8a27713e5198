//! Windows modules, on any system. All addresses count from the start of the image.

mod image;
mod locate;
mod marks;
mod pdb;
mod program;

pub use image::{Header, Image};
pub use locate::find;
pub use pdb::{Pdb, has_lines};
