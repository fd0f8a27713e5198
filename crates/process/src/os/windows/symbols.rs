//! The functions that an executable defines.

use crate::facts::Defined;
use std::ops::Range;
use std::path::Path;

/// Passes on those that are `listed`: they are in a PDB as a rule, which is not this crate's to
/// read.
pub fn each_function(
    _: &Path,
    listed: impl FnOnce() -> Vec<(String, Range<u32>)>,
    mut visit: impl FnMut(Defined),
) -> Option<()> {
    for (name, code) in listed() {
        visit(Defined {
            name: &name,
            address: code.start.into(),
            len: code.len() as u64,
            is_global: true,
        });
    }
    Some(())
}
