//! The files of a process that has another root folder or other mounts.
//!
//! A recording names such a file `/proc/PID/root/PATH`. Opening that would follow an absolute link
//! out of the root, and fails once the process has ended. [`reach`] does neither.

use super::files::{Identity, identity, locate, path_of};
use super::maps;
use super::process::{Status, has_ended};
use super::trace::live_thread;
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use super::namespace::agents_thread_name;

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;
/// How many roots are kept, and how many files of each. They keep their mounts in being.
const KEPT_ROOTS: usize = 64;
const KEPT_FILES: usize = 512;
/// Permissions, as one octal digit of a file's mode has them.
const SEARCH: u32 = 1;
const READ: u32 = 4;

static KEPT: Mutex<VecDeque<Arc<Root>>> = Mutex::new(VecDeque::new());

/// A process's root folder, with the mounts that it sees.
pub struct Root {
    pid: u32,
    user: u32,
    folder: File,
    /// Without it, the mounts below the folder would go with the namespace's last process.
    namespace: File,
    files: Mutex<HashMap<PathBuf, File>>,
}

/// Something in a root.
pub struct Found {
    /// It is not open for reading.
    pub handle: File,
    /// Its path in the root, without links.
    pub path: PathBuf,
    /// Whether the process's user could read it.
    is_open: bool,
}

/// Tells roots apart, by their folders and their mount namespaces.
type Key = [Option<Identity>; 2];

/// The key of the root of `process`, which is a name in `/proc`.
fn key_of(process: &str) -> Key {
    let folder = Path::new("/proc").join(process);
    ["root", "ns/mnt"].map(|link| identity(folder.join(link).metadata()))
}

/// The names and the `..` of a path, last first.
fn steps(path: &Path) -> Vec<OsString> {
    path.components()
        .rev()
        .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir))
        .map(|part| part.as_os_str().to_owned())
        .collect()
}

/// The process and the path in its root, if `path` leads through one.
fn split(path: &Path) -> Option<(u32, &Path)> {
    let mut parts = path.strip_prefix("/proc").ok()?.components();
    let pid = parts.next()?.as_os_str().to_str()?.parse().ok()?;
    Some((pid, parts.as_path().strip_prefix("root").ok()?))
}

impl Root {
    /// The root of a running process, whether or not it is unbury's too.
    pub fn open(pid: u32) -> Option<Root> {
        let thread = live_thread(pid);
        Some(Root {
            pid,
            user: Status::of(thread).user()?.effective,
            folder: locate(format!("/proc/{thread}/root")).ok()?,
            namespace: File::open(format!("/proc/{thread}/ns/mnt")).ok()?,
            files: Mutex::default(),
        })
    }

    fn key(&self) -> Key {
        [&self.folder, &self.namespace].map(|handle| identity(handle.metadata()))
    }

    /// The same if it is not unbury's.
    pub fn foreign(pid: u32) -> Option<Root> {
        let own = key_of("self");
        if key_of(&live_thread(pid).to_string()) == own {
            return None;
        }
        // The process may have changed its root meanwhile.
        Self::open(pid).filter(|root| root.key() != own)
    }

    /// The same, kept so that its files outlast the process. If that has ended, the one that was
    /// kept.
    pub fn kept(pid: u32) -> Option<Arc<Root>> {
        let mut kept = KEPT.lock().ok()?;
        let Some(new) = Self::foreign(pid) else {
            let old = kept.iter().rfind(|root| root.pid == pid)?;
            return has_ended(live_thread(pid)).then(|| old.clone());
        };
        // A server's workers go by its root, so that they have the same modules.
        let is_same = |old: &&Arc<Root>| {
            old.key() == new.key() && old.user == new.user && !has_ended(old.pid)
        };
        if let Some(old) = kept.iter().find(is_same) {
            return Some(old.clone());
        }
        if kept.len() == KEPT_ROOTS {
            kept.pop_front();
        }
        kept.push_back(Arc::new(new));
        kept.back().cloned()
    }

    /// How a recording names the file that is at `path` in this root.
    pub fn name(&self, path: &Path) -> PathBuf {
        Path::new(&format!("/proc/{}/root", self.pid)).join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The path in this root of one that the kernel shows here. For a `chroot` it shows the root's
    /// own too.
    pub fn inner(&self, shown: &Path) -> PathBuf {
        let own = path_of(&self.folder).read_link().unwrap_or_default();
        Path::new("/").join(shown.strip_prefix(own).unwrap_or(shown))
    }

    /// Whether the process's user has this `permission`. Its groups are not known, so what only a
    /// group may do is refused.
    fn allows(&self, handle: &File, permission: u32) -> bool {
        const OWNER: u32 = 0o100;
        const GROUP_AND_OTHERS: u32 = 0o011;
        if self.user == 0 {
            return true;
        }
        let Ok(file) = handle.metadata() else {
            return false;
        };
        let class = if file.uid() == self.user {
            OWNER
        } else {
            GROUP_AND_OTHERS
        };
        let wanted = permission * class;
        file.mode() & wanted == wanted
    }

    /// Looks `path` up as the process would. Each step is from a handle, so that no change of a
    /// link leads outside.
    pub fn find(&self, path: &Path) -> Option<Found> {
        let mut rest = steps(path);
        // The names and handles from the root down to where the search has come.
        let mut trail: Vec<(OsString, File)> = Vec::new();
        let mut links = 0;
        let mut is_open = true;
        while let Some(name) = rest.pop() {
            if name == ".." {
                trail.pop();
                continue;
            }
            let folder = trail.last().map_or(&self.folder, |(_, handle)| handle);
            is_open &= self.allows(folder, SEARCH);
            let place = path_of(folder).join(&name);
            let handle = File::options()
                .read(true)
                .custom_flags(libc::O_PATH | libc::O_NOFOLLOW)
                .open(&place)
                .ok()?;
            if !handle.metadata().ok()?.is_symlink() {
                trail.push((name, handle));
                continue;
            }
            links += 1;
            if links > MAX_LINKS {
                return None;
            }
            let target = place.read_link().ok()?;
            if target.is_absolute() {
                trail.clear();
            }
            rest.extend(steps(&target));
        }
        let names: PathBuf = trail.iter().map(|(name, _)| name).collect();
        let (_, handle) = trail.pop()?;
        Some(Found {
            is_open: is_open && self.allows(&handle, READ),
            handle,
            path: Path::new("/").join(names),
        })
    }

    /// Whether it has a `/proc` that shows the process. One of a namespace that it is not in would
    /// not.
    pub fn has_proc(&self) -> bool {
        let Some(found) = self.find("/proc".as_ref()) else {
            return false;
        };
        let status = Status::of(self.pid);
        let namespace = format!("/proc/{}/ns/pid", live_thread(self.pid));
        let shows_it = |id: &str| {
            let shown = path_of(&found.handle).join(id).join("ns/pid");
            identity(shown.metadata()) == identity(std::fs::metadata(&namespace))
        };
        let is_proc =
            fstatfs(&found.handle).is_ok_and(|system| system.filesystem_type() == PROC_SUPER_MAGIC);
        is_proc
            && status
                .get("NSpid")
                .is_none_or(|ids| ids.split('\t').any(shows_it))
    }

    /// A path that opens the regular file at `path`, also after that is gone.
    pub fn keep(&self, path: &Path) -> Option<PathBuf> {
        let mut files = self.files.lock().ok()?;
        let key = Path::new("/").join(path);
        if !files.contains_key(&key) && files.len() < KEPT_FILES {
            let found = self.find(path).filter(|found| self.may_read(found))?;
            files.insert(key.clone(), found.handle);
        }
        files.get(&key).map(path_of)
    }

    /// The process names the file, and root can read more than it can. So it must be open to the
    /// process, or mapped by it.
    fn may_read(&self, found: &Found) -> bool {
        let is_regular = found.handle.metadata().is_ok_and(|file| file.is_file());
        is_regular
            && (found.is_open || !nix::unistd::geteuid().is_root() || self.has_mapped(&found.path))
    }

    fn has_mapped(&self, path: &Path) -> bool {
        let areas = maps::read(self.pid).unwrap_or_default();
        areas.iter().any(|area| self.inner(area.path()) == path)
    }
}

/// A path that opens the file which a recording names `/proc/PID/root/PATH`.
pub fn reach(path: &Path) -> Option<PathBuf> {
    let (pid, inner) = split(path)?;
    let earlier: Vec<_> = {
        let kept = KEPT.lock().ok()?;
        let newest_first = kept.iter().rev();
        newest_first
            .filter(|root| root.pid == pid)
            .cloned()
            .collect()
    };
    earlier
        .iter()
        .find_map(|root| root.keep(inner))
        .or_else(|| Root::kept(pid)?.keep(inner))
}
