//! The files that are held, which all of a session's processes share.

use super::handle::{self, descriptors_named, shown};
use crate::facts::Build;
use crate::os::linux::container::Root;
use crate::os::linux::files::{Identity, identity, path_of};
use crate::os::linux::maps::{Area, DELETED};
use crate::os::linux::memory::page_size;
use crate::os::linux::process::process_ids;
use crate::os::linux::socket::recorder_of;
use nix::sys::resource::{Resource, getrlimit};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, elf};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};

/// How many files are held after their processes are done with them.
const MOST_LASTING: usize = 256;

/// Every file that is held, so that processes share them.
static OPEN: Mutex<Vec<Weak<Mapped>>> = Mutex::new(Vec::new());
/// Those that a report may yet need.
static LASTING: Mutex<Vec<Arc<Mapped>>> = Mutex::new(Vec::new());

/// An ELF file that a process has mapped.
pub struct Mapped {
    pub(super) handle: File,
    pub(super) build: Build,
    /// What the list of mappings calls it.
    pub(super) shown: PathBuf,
    /// Its addresses, as the file has them.
    pub(super) addresses: Range<u64>,
    pub(super) build_id: Vec<u8>,
    /// The path that the recording has for it, once it has one.
    recorded: OnceLock<PathBuf>,
}

/// A file's addresses and its build id.
fn read_headers(handle: &File) -> Option<(Range<u64>, Vec<u8>)> {
    let data = &ReadCache::new(File::open(path_of(handle)).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, data).ok()?;
    let loaded = segments
        .iter()
        .filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
    let start = loaded.clone().next()?.p_vaddr(endian) & !(page_size() - 1);
    let end = loaded
        .map(|one| one.p_vaddr(endian).saturating_add(one.p_memsz(endian)))
        .max()?;
    let build_id = segments
        .iter()
        .filter_map(|segment| segment.notes(endian, data).ok()?)
        .flat_map(|notes| notes.map_while(Result::ok))
        .filter(|note| note.name() == elf::ELF_NOTE_GNU)
        .find(|note| note.n_type(endian) == elf::NT_GNU_BUILD_ID)
        .map(|note| note.desc().to_vec());
    Some((start..end.max(start), build_id.unwrap_or_default()))
}

impl Mapped {
    pub(super) fn open(thread: u32, area: &Area) -> Option<Arc<Self>> {
        let handle = handle::of(thread, area)?;
        // Opening anything else may wait, or act.
        let facts = handle.metadata().ok().filter(|facts| facts.is_file())?;
        let build = (facts.dev(), facts.ino(), facts.mtime(), facts.mtime_nsec());
        let mut open = OPEN.lock().ok()?;
        open.retain(|file| file.strong_count() > 0);
        let known = open
            .iter()
            .filter_map(Weak::upgrade)
            .find(|file| file.build == build);
        if known.is_some() {
            return known;
        }
        // The recorder needs descriptors for much else.
        let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
        if open.len() >= limit as usize / 2 {
            return None;
        }
        let (addresses, build_id) = read_headers(&handle)?;
        let file = Arc::new(Mapped {
            handle,
            build,
            shown: shown(area).into(),
            addresses,
            build_id,
            recorded: OnceLock::new(),
        });
        open.push(Arc::downgrade(&file));
        Some(file)
    }

    pub(super) fn identity(&self) -> Identity {
        let (device, inode, ..) = self.build;
        (device, inode)
    }

    /// Whether it may be held when no process has it mapped. That must not keep a disk from being
    /// unmounted.
    pub(super) fn may_last(&self) -> bool {
        static STAYING_DEVICES: LazyLock<Vec<u64>> = LazyLock::new(|| {
            let folders = ["/".into(), ".".into(), std::env::temp_dir()];
            folders
                .iter()
                .filter_map(|folder| Some(folder.metadata().ok()?.dev()))
                .collect()
        });
        let Ok(facts) = self.handle.metadata() else {
            return false;
        };
        let is_deleted = facts.nlink() == 0;
        is_deleted || STAYING_DEVICES.contains(&facts.dev())
    }

    /// Goes on holding a file that its last process is done with, if the recording names it.
    pub(super) fn outlast_processes(self: &Arc<Self>) {
        if self.recorded.get().is_some()
            && self.may_last()
            && let Ok(mut lasting) = LASTING.lock()
            && lasting.len() < MOST_LASTING
        {
            lasting.push(self.clone());
        }
    }

    fn is_at(&self, path: &Path) -> bool {
        identity(path.metadata()) == Some(self.identity())
    }

    /// Its path, if the one that the loader had is not. `root` is the process's, if that is not
    /// unbury's.
    pub fn true_path(&self, seen: &[u8], root: Option<&Root>) -> Option<PathBuf> {
        let seen = Path::new(OsStr::from_bytes(seen));
        // Such a path means another file in each process.
        let is_descriptor = seen.starts_with("/proc") || seen.starts_with("/dev/fd");
        match root {
            Some(root) => is_descriptor.then(|| root.inner(&self.shown)),
            None => (is_descriptor || !self.is_at(seen)).then(|| self.shown.clone()),
        }
    }

    /// Lets [`kept_files`] find it by the recording's path.
    pub fn keep_as(&self, path: &Path) {
        self.recorded.get_or_init(|| path.into());
    }
}

/// Paths that open the files which a recording names `path`, and which are no longer there. This
/// unbury may hold them, or with `ask_others`, one that is still recording.
pub fn kept_files(path: &Path, ask_others: bool) -> Vec<PathBuf> {
    let open = OPEN.lock().map(|open| open.clone()).unwrap_or_default();
    let own: Vec<_> = open
        .iter()
        .filter_map(Weak::upgrade)
        .filter(|file| file.recorded.get().is_some_and(|own| own == path))
        .filter(|file| !file.is_at(path))
        .map(|file| path_of(&file.handle))
        .collect();
    if !own.is_empty() || !ask_others {
        return own;
    }
    let name = [path.as_os_str().as_bytes(), DELETED].concat();
    let recorders: BTreeSet<u32> = process_ids().filter_map(recorder_of).collect();
    recorders
        .into_iter()
        .flat_map(|recorder| descriptors_named(recorder, OsStr::from_bytes(&name)))
        .collect()
}
