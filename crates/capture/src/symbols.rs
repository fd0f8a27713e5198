//! What a session must be told from debug files, which this crate does not read.

use recording::{FrameData, PeImage};
use std::ops::Range;
use std::path::Path;

/// Reads debug files for a session. A program is waiting for each answer, so none may need the
/// network.
pub trait Symbols: Send + Sync {
    /// Whether `symbol`, as a linker has it, is the function that a person calls `name`. That is
    /// how the functions of a [`Pool`](crate::Pool) are found.
    fn is_named(&self, symbol: &str, name: &str) -> bool;

    /// The functions of a Windows `executable` whose names are wanted, with their offsets in it.
    /// `with_static` asks for those too that only a slow search finds.
    fn functions(
        &self,
        executable: &Path,
        is_wanted: &dyn Fn(&str) -> bool,
        with_static: bool,
    ) -> Vec<(String, Range<u32>)>;

    /// What the PDB of the 32-bit Windows module at `path` says of its frames, in the order of
    /// their addresses. Nothing if there is no PDB.
    fn frame_data(&self, path: &str, build_id: &[u8], image: &PeImage) -> Vec<FrameData>;
}
