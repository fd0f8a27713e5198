//! The functions that an executable defines.

use crate::os::Defined;

/// The agent hooks only ntdll here, so it has no use for them.
pub fn each_function(_: &std::path::Path, _: impl FnMut(Defined)) -> Option<()> {
    None
}
