//! The files of a process that has a root folder of its own. A recording names one
//! `/proc/PID/root/PATH`.

use std::path::{Path, PathBuf};

/// Gives a path that opens the file of such a name, if there is one and it may be read.
pub type Opener = fn(&Path) -> Option<PathBuf>;

#[derive(Clone, Copy)]
pub struct Container {
    pid: u32,
    opener: Opener,
}

impl Container {
    /// The container that `name` leads into, and the path there.
    pub fn of(name: &Path, opener: Opener) -> Option<(Self, PathBuf)> {
        let mut parts = name.strip_prefix("/proc").ok()?.components();
        let pid = parts.next()?.as_os_str().to_str()?.parse().ok()?;
        let inside = Path::new("/").join(parts.as_path().strip_prefix("root").ok()?);
        Some((Container { pid, opener }, inside))
    }

    /// A path that opens the file which is at `path` there.
    pub fn file(self, path: &Path) -> Option<PathBuf> {
        let root = PathBuf::from(format!("/proc/{}/root", self.pid));
        (self.opener)(&root.join(path.strip_prefix("/").unwrap_or(path)))
    }
}

impl PartialEq for Container {
    fn eq(&self, other: &Self) -> bool {
        self.pid == other.pid
    }
}

/// Whether a module is in a container, so that its files go when that does.
pub fn is_contained(module: &recording::Module) -> bool {
    Container::of(&crate::os::to_path(&module.path), |_| None).is_some()
}
