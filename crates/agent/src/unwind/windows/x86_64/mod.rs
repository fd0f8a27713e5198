//! A 64-bit process, in which every function that calls another has unwind data.

pub mod backtrace;
pub mod pdata;

use crate::os::Image;
use crate::unwind::rule::Rule;
use ledger::Header;

/// The rule for the instruction at `address` in `image`.
pub fn rule_in_image(image: Image, address: usize, _: &Header) -> Rule {
    pdata::rule(image, (address - image.bias()) as u32).unwrap_or(Rule::UNKNOWN)
}

/// Nothing but the rules is kept about an image.
pub fn forget_images() {}

/// A new tracking needs nothing.
pub fn begin() {}
