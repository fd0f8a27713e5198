//! An analysis as text, JSON, a page or an export, and a recording in the formats of UMDH and
//! valgrind.
//!
//! Every report is a function from one [`Report`] to a writer, and decides nothing about leaks.
//! The analysis is data: all its sentences are in [`wording`], and [`redact()`] changes the data.
//! Names, paths and source lines come from programs and files, so each format keeps them as text.
//!
//! ```
//! use unbury_report::{Report, json};
//!
//! let recording = recording::Recording::default();
//! let analysis = analysis::analyse(&recording);
//! let report = Report { recording: &recording, analysis: &analysis, all: false };
//! let mut bytes = Vec::new();
//! json::write(report, &mut bytes)?;
//! assert!(String::from_utf8(bytes)?.contains(r#""verdict": "inconclusive""#));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

pub mod export;
pub mod html;
pub mod json;
mod known;
mod redact;
mod report;
mod safe;
pub mod text;
pub mod umdh;
pub mod units;
pub mod valgrind;
pub mod wording;

pub use redact::{redact, redact_entry};
pub use report::Report;
pub use safe::{printable, shortened};
