//! The files of a process that has another root folder or other mounts.
//!
//! A recording names such a file `/proc/PID/root/PATH`. Opening that would follow an absolute link
//! out of the root, and fails once the process has ended. [`reach`] does neither.

use super::maps;
use super::process::{Status, locate};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use super::namespace::agents_thread_name;

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;
/// How many roots are kept, and how many files of each. They keep their mounts in being.
const KEPT_ROOTS: usize = 64;
const KEPT_FILES: usize = 512;

static KEPT: Mutex<VecDeque<Arc<Root>>> = Mutex::new(VecDeque::new());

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

/// The path by which what a handle stands for can be opened.
pub fn path_of(handle: &File) -> PathBuf {
    format!("/proc/self/fd/{}", handle.as_raw_fd()).into()
}

pub fn identity(file: std::io::Result<Metadata>) -> Option<(u64, u64)> {
    file.ok().map(|file| (file.dev(), file.ino()))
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
        let thread = super::trace::live_thread(pid);
        Some(Root {
            pid,
            user: Status::of(thread).ids("Uid")?[1],
            folder: locate(format!("/proc/{thread}/root").as_ref()).ok()?.0,
            namespace: File::open(format!("/proc/{thread}/ns/mnt")).ok()?,
            files: Mutex::default(),
        })
    }

    fn key(&self) -> [Option<(u64, u64)>; 2] {
        [&self.folder, &self.namespace].map(|handle| identity(handle.metadata()))
    }

    /// The same if it is not unbury's.
    pub fn foreign(pid: u32) -> Option<Root> {
        let key = |name: &str| {
            ["root", "ns/mnt"]
                .map(|link| identity(Path::new("/proc").join(name).join(link).metadata()))
        };
        let own = key("self");
        (key(&super::trace::live_thread(pid).to_string()) != own)
            .then(|| Self::open(pid))?
            .filter(|root| root.key() != own)
    }

    /// The same, kept so that its files outlast the process. If that has ended, the one that was kept.
    pub fn kept(pid: u32) -> Option<Arc<Root>> {
        let mut kept = KEPT.lock().ok()?;
        let Some(new) = Self::foreign(pid) else {
            let has_ended = || super::process::has_ended(super::trace::live_thread(pid));
            return kept
                .iter()
                .rfind(|root| root.pid == pid)
                .filter(|_| has_ended())
                .cloned();
        };
        // A server's workers go by its root, so that they have the same modules.
        let is_same = |old: &&Arc<Root>| {
            (old.key(), old.user) == (new.key(), new.user) && !super::process::has_ended(old.pid)
        };
        kept.iter().find(is_same).cloned().or_else(|| {
            if kept.len() == KEPT_ROOTS {
                kept.pop_front();
            }
            kept.push_back(Arc::new(new));
            kept.back().cloned()
        })
    }

    /// How a recording names the file that is at `path` in this root.
    pub fn name(&self, path: &Path) -> PathBuf {
        Path::new(&format!("/proc/{}/root", self.pid)).join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The path in this root of one that the kernel shows here. For a `chroot` it shows the root's own too.
    pub fn inner(&self, shown: &Path) -> PathBuf {
        let own = path_of(&self.folder).read_link().unwrap_or_default();
        Path::new("/").join(shown.strip_prefix(own).unwrap_or(shown))
    }

    /// Looks `path` up as the process would. Each step is from a handle, so that no change of a link
    /// leads outside.
    pub fn find(&self, path: &Path) -> Option<Found> {
        let parts = |path: &Path| {
            let is_step =
                |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
            Vec::from_iter(
                path.components()
                    .rev()
                    .filter(is_step)
                    .map(|part| part.as_os_str().to_owned()),
            )
        };
        // The user's groups are not known, so what only a group may do is refused.
        let allows = |handle: &File, access: u32| {
            let wanted = |file: &Metadata| {
                access
                    * if file.uid() == self.user {
                        0o100
                    } else {
                        0o011
                    }
            };
            self.user == 0
                || handle
                    .metadata()
                    .is_ok_and(|file| file.mode() & wanted(&file) == wanted(&file))
        };
        let (mut rest, mut trail) = (parts(path), Vec::<(OsString, File)>::new());
        let (mut links, mut is_open) = (0, true);
        while let Some(name) = rest.pop() {
            if name == ".." {
                trail.pop();
                continue;
            }
            let folder = trail.last().map_or(&self.folder, |(_, handle)| handle);
            is_open &= allows(folder, 1);
            let place = path_of(folder).join(&name);
            let handle = File::options()
                .read(true)
                .custom_flags(libc::O_PATH | libc::O_NOFOLLOW)
                .open(&place)
                .ok()?;
            if handle.metadata().ok()?.is_symlink() {
                links += 1;
                let target = place.read_link().ok().filter(|_| links <= MAX_LINKS)?;
                trail.truncate(if target.is_absolute() { 0 } else { trail.len() });
                rest.extend(parts(&target));
            } else {
                trail.push((name, handle));
            }
        }
        let path = Path::new("/").join(PathBuf::from_iter(trail.iter().map(|(name, _)| name)));
        let (_, handle) = trail.pop()?;
        Some(Found {
            is_open: is_open && allows(&handle, 4),
            handle,
            path,
        })
    }

    /// Whether it has a `/proc` that shows the process. One of a namespace that it is not in would not.
    pub fn has_proc(&self) -> bool {
        let Some(found) = self.find("/proc".as_ref()) else {
            return false;
        };
        let (status, own) = (
            Status::of(self.pid),
            format!("/proc/{}/ns/pid", super::trace::live_thread(self.pid)),
        );
        let is_there = |id: &str| {
            identity(path_of(&found.handle).join(id).join("ns/pid").metadata())
                == identity(std::fs::metadata(&own))
        };
        fstatfs(&found.handle).is_ok_and(|system| system.filesystem_type() == PROC_SUPER_MAGIC)
            && status
                .get("NSpid")
                .is_none_or(|ids| ids.split('\t').any(is_there))
    }

    /// A path that opens the regular file at `path`, also after that is gone. The process names the
    /// file, and root can read more than it can. So it must be open to the process, or mapped by it.
    pub fn keep(&self, path: &Path) -> Option<PathBuf> {
        let is_mapped = |found: &Found| {
            let is_it = |area: &maps::Area| {
                self.inner(Path::new(std::ffi::OsStr::from_bytes(&area.name))) == found.path
            };
            maps::read(self.pid).is_ok_and(|areas| areas.iter().any(is_it))
        };
        let is_allowed = |found: &Found| {
            found.handle.metadata().is_ok_and(|file| file.is_file())
                && (found.is_open || !nix::unistd::geteuid().is_root() || is_mapped(found))
        };
        let (mut files, key) = (self.files.lock().ok()?, Path::new("/").join(path));
        if !files.contains_key(&key) && files.len() < KEPT_FILES {
            files.insert(key.clone(), self.find(path).filter(is_allowed)?.handle);
        }
        files.get(&key).map(path_of)
    }
}

/// A path that opens the file which a recording names `/proc/PID/root/PATH`.
pub fn reach(path: &Path) -> Option<PathBuf> {
    let (pid, inner) = split(path)?;
    let earlier = Vec::from_iter(
        KEPT.lock()
            .ok()?
            .iter()
            .rev()
            .filter(|root| root.pid == pid)
            .cloned(),
    );
    earlier
        .iter()
        .find_map(|root| root.keep(inner))
        .or_else(|| Root::kept(pid)?.keep(inner))
}
