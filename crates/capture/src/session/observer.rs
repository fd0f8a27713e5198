//! The caller's part in a session that is recording.

use recording::{Process, Writer};

/// Is told how the recording is going, and judges it as it grows. A session itself judges nothing.
pub trait Observer: Sync {
    /// Whether a process's memory is growing, which makes it worth knowing what holds its blocks.
    ///
    /// The session asks whenever it could afford to scan a running process, and scans if the answer
    /// is yes. The longer an answer takes, the longer it waits before it asks again. It also asks
    /// before the scan at exit, which otherwise only looks for lost blocks. It never asks unless
    /// [`Options::scan_live`](crate::Options::scan_live) is set.
    fn shows_growth(&self, process: &Process) -> bool;

    /// Slow work is under way, or with `None`, has ended.
    fn busy(&self, activity: Option<&str>);

    /// The process is about to end. If it has a mount namespace of its own, so do its files.
    fn exiting(&self, _writer: &mut Writer) {}

    /// The program has ended, and the recording goes on with this process and maybe others.
    fn waiting(&self, _name: &str, _pid: u32) {}

    /// Called many times a second.
    fn recorded(&self, _writer: &mut Writer) {}
}
