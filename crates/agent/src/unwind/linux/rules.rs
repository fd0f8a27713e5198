//! Where the rule for an instruction comes from.

use super::cfi;
use crate::os::Image;
use crate::os::linux::{arch, memory};
use crate::unwind::rule::Rule;
use ledger::Header;

/// The rule for the instruction at `address` in `image`.
pub fn rule_in_image(image: Image, address: usize, _: &Header) -> Rule {
    let rule = cfi::rule(image, address);
    // glibc and the programs that are built for it have unwind data.
    #[cfg(target_env = "musl")]
    let rule = rule.or_else(|| super::musl::infer_rule(image, address));
    rule.unwrap_or(Rule::UNKNOWN)
}

/// The rule for an instruction that has no unwind data.
pub fn rule_by_code(address: usize) -> Rule {
    let return_address = address.wrapping_add(1);
    match arch::SIGNAL_RETURN_CODE {
        Some(code) if memory::read(return_address) == Some(code) => cfi::signal_rule(),
        _ => Rule::UNKNOWN,
    }
}
