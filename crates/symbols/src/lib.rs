//! Turns code addresses into functions, files and lines.
//!
//! A [`Resolver`] opens a module only when it is asked about one of its frames. It finds the files
//! that describe that exact build (`locate` for ELF, `pe` for Windows), near the module or in the
//! user's [`Sources`] (`search`). A `reader` asks the PDB or DWARF first, and symbol tables and
//! exports second, and `demangle` spells the names. An address that none covers stays nameless: the
//! nearest name would be a wrong one. Modules are read in `parallel`, and a `memo` on disk keeps
//! what large files said.

#![forbid(unsafe_code)]

mod available;
mod container;
mod demangle;
mod detail;
mod files;
mod guard;
mod locate;
mod memo;
mod missing;
mod object_file;
mod opened;
mod os;
mod packages;
mod parallel;
mod pe;
mod reader;
mod resolver;
mod search;
mod source;
mod table;

pub use available::{Available, available_in};
pub use container::{Opener, is_contained};
pub use demangle::is_named;
pub use pe::{frame_data, functions};
pub use resolver::{Effort, Resolver};
pub use search::{Download, Downloads, NoSuchFolder, Sources};
