//! Other tools' files as recordings. `docs/importing.md` describes what each reader takes.
//!
//! [`Input::open`] recognises a file by its first bytes, and [`read`] streams one or more of a kind
//! into a recording. `perfmon` gives counters, and `umdh` lists of live blocks. `etl` and `dumper`
//! both collect a `trace`, which is replayed in order of time. Whatever a file lacks, or had to be
//! assumed, is a blind spot of the recording.
//!
//! Only `text` knows of encodings. The readers of text formats get lines of UTF-8 from it.
//!
//! ```
//! use unbury_import::{Input, Kind, Options};
//!
//! let log = "64 bytes + 1C at 2E9FA20 by BackTrace18D0\n\t776CDD82\n";
//! let input = Input::open("before.log", log.as_bytes())?;
//! assert_eq!(input.kind, Some(Kind::UmdhLog));
//! let imported = unbury_import::read(vec![input], &Options::default())?;
//! assert_eq!(imported.overheads, [0x1c]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod dumper;
mod error;
mod etl;
mod input;
mod kind;
mod limits;
mod origin;
mod perfmon;
mod readers;
mod stacks;
#[cfg(test)]
mod tests;
mod text;
mod trace;
mod umdh;

pub use error::Error;
pub use input::Input;
pub use kind::Kind;
pub use readers::{Imported, Options, read};
pub use text::read_text;
