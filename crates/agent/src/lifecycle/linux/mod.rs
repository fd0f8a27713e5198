//! The life of a Linux process.
//!
//! - Its ledger: `ledger_file` maps one, `service` makes one, and `next_ledger` asks for one.
//! - Its children: `fork` and `exec` follow them, `preload` has them load the agent, and `births`
//!   counts those that are on their way.
//! - Its end: `exit` has it scanned, as `signals` and `dying` do before a signal kills it.
//! - What makes the agent `stop` early: `limits`, and a `sandbox`.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod arch;
mod births;
mod dying;
pub mod exec;
pub mod exit;
pub mod fork;
pub mod ledger_file;
pub mod limits;
mod next_ledger;
pub mod preload;
pub mod sandbox;
pub mod service;
pub mod signals;
pub mod stop;
