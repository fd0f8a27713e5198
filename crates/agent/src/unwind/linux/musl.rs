//! musl has no unwind data, and neither have the smallest programs that are built for it.

use super::{cfi, epilogue};
use crate::os::Image;
use crate::os::linux::functions;
use crate::unwind::rule::Rule;
use core::sync::atomic::Ordering::Relaxed;

/// The rule for an instruction that the index of the unwind data does not know.
pub fn infer_rule(image: Image, address: usize) -> Option<Rule> {
    if let Some(rule) = rule_from_epilogue(image, address) {
        return Some(rule);
    }
    // A function that never returns has no epilogue.
    let has_index = image.segments(libc::PT_GNU_EH_FRAME).next().is_some();
    if has_index {
        return None;
    }
    cfi::unindexed_rule(image, address)
}

fn rule_from_epilogue(image: Image, address: usize) -> Option<Rule> {
    let is_libc = image.span().contains(&functions::EXIT.load(Relaxed));
    let (segment, _) = image
        .segments(libc::PT_LOAD)
        .find(|(range, _)| range.contains(&address))?;
    let code = image.bytes_from(segment.start)?;
    epilogue::infer(code, address - segment.start, is_libc)
}
