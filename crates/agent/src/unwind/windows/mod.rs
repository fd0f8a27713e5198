//! On Windows the rules come from `.pdata`. A 32-bit process has none, so there they come from the
//! code.

#[cfg_attr(target_arch = "x86", path = "i686/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
pub mod arch;
mod caller;

pub use arch::backtrace::{SystemFrame, system_backtrace};
pub use arch::rule_in_image;
pub use caller::Caller;

use super::rule::Rule;

pub const IS_BELOW_RUNTIME: bool = true;

/// Code outside any image tells nothing.
pub fn rule_by_code(_address: usize) -> Rule {
    Rule::UNKNOWN
}
