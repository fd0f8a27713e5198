//! On Linux the rules come from `.eh_frame`. musl has none, so there they also come from the code.

pub mod backtrace;
mod caller;
pub mod cfi;
#[cfg(all(target_arch = "x86_64", any(target_env = "musl", test)))]
mod epilogue;
#[cfg(target_env = "musl")]
mod musl;
mod rules;

pub use backtrace::system_backtrace;
pub use caller::Caller;
pub use rules::{rule_by_code, rule_in_image};

pub const IS_BELOW_RUNTIME: bool = false;
