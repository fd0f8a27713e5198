//! Reads debug files for a session, which must know some functions and frames while it records.

use recording::{FrameData, PeImage};
use std::ops::Range;
use std::path::Path;

/// The debug files on this machine.
pub struct DebugFiles;

impl capture::Symbols for DebugFiles {
    fn is_named(&self, symbol: &str, name: &str) -> bool {
        symbols::is_named(symbol, name)
    }

    fn functions(
        &self,
        executable: &Path,
        is_wanted: &dyn Fn(&str) -> bool,
        with_static: bool,
    ) -> Vec<(String, Range<u32>)> {
        symbols::functions(executable, is_wanted, with_static)
    }

    fn frame_data(&self, path: &str, build_id: &[u8], image: &PeImage) -> Vec<FrameData> {
        symbols::frame_data(path, build_id, image)
    }
}
