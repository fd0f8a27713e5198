//! The files that a process has mapped as code, each opened while it is mapped.
//!
//! A path says little: a library may be deleted once it is loaded, be in a `memfd`, or be replaced by
//! an upgrade. So each file is held by a handle, through which its symbols are read.

use super::container::{Root, identity, path_of};
use super::maps::{self, Area};
use super::process::{executable, locate};
use super::trace::live_thread;
use crate::facts::{Build, Library};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, elf};
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};

/// What the kernel adds to the name of a file that has none any more.
const DELETED: &[u8] = b" (deleted)";
/// How many of a process's libraries are remembered once they are unloaded.
const MOST_UNLOADED: usize = 64;
/// How many files are held after their processes are done with them.
const MOST_LASTING: usize = 256;

/// Every file that is held, so that processes share them.
static OPEN: Mutex<Vec<Weak<Mapped>>> = Mutex::new(Vec::new());
/// Those that a report may yet need.
static LASTING: Mutex<Vec<Arc<Mapped>>> = Mutex::new(Vec::new());

/// An ELF file that a process has mapped.
pub struct Mapped {
    handle: File,
    build: Build,
    /// What the list of mappings calls it.
    shown: PathBuf,
    /// Its addresses, as the file has them.
    addresses: Range<u64>,
    build_id: Vec<u8>,
    /// The path that the recording has for it, once it has one.
    recorded: OnceLock<PathBuf>,
}

/// A file at its place in one process.
#[derive(Clone)]
struct Entry {
    file: Arc<Mapped>,
    start: u64,
    /// Whether it has been looked at for allocators, or need not be.
    is_examined: bool,
    is_c_library: bool,
}

/// The files that a process has mapped as code.
#[derive(Clone, Default)]
pub struct Libraries {
    loaded: Vec<Entry>,
    /// Oldest first.
    unloaded: Vec<Entry>,
}

fn shown(area: &Area) -> &Path {
    Path::new(OsStr::from_bytes(
        area.name.strip_suffix(DELETED).unwrap_or(&area.name),
    ))
}

/// The links of a process's descriptors that have this text.
fn descriptors_named(pid: u32, name: &OsStr) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(format!("/proc/{pid}/fd"))
        .into_iter()
        .flatten()
        .flatten();
    entries
        .map(|entry| entry.path())
        .filter(|link| link.read_link().is_ok_and(|target| target == name))
        .collect()
}

/// A handle for the file of a mapping.
fn reach(thread: u32, area: &Area) -> Option<File> {
    let handle = |path: &Path| Some(locate(path).ok()?.0);
    let if_same = |path: PathBuf| {
        handle(&path).filter(|file| file.metadata().is_ok_and(|file| file.ino() == area.inode))
    };
    // This is always right, and only root may follow it.
    let exact = handle(
        format!(
            "/proc/{thread}/map_files/{:x}-{:x}",
            area.range.start, area.range.end
        )
        .as_ref(),
    );
    let by_name = || match Root::foreign(thread) {
        _ if area.name.ends_with(DELETED) => None,
        Some(root) => root
            .find(&root.inner(shown(area)))
            .map(|found| found.handle),
        None => handle(shown(area)),
    };
    let by_descriptor = || {
        descriptors_named(thread, OsStr::from_bytes(&area.name))
            .into_iter()
            .find_map(if_same)
    };
    exact
        .or_else(by_name)
        .or_else(|| if_same(executable(thread)))
        .or_else(by_descriptor)
}

/// A file's addresses and its build id.
fn read_headers(handle: &File) -> Option<(Range<u64>, Vec<u8>)> {
    let data = &ReadCache::new(File::open(path_of(handle)).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, data).ok()?;
    let loaded = || {
        segments
            .iter()
            .filter(|segment| segment.p_type(endian) == elf::PT_LOAD)
    };
    let start = loaded().next()?.p_vaddr(endian) & !(super::memory::page_size() - 1);
    let end = loaded()
        .map(|segment| {
            segment
                .p_vaddr(endian)
                .saturating_add(segment.p_memsz(endian))
        })
        .max()?;
    let notes = segments
        .iter()
        .filter_map(|segment| segment.notes(endian, data).ok()?);
    let mut notes = notes.flat_map(|notes| notes.map_while(Result::ok));
    let id = notes.find(|note| {
        note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID
    });
    Some((
        start..end.max(start),
        id.map(|note| note.desc().to_vec()).unwrap_or_default(),
    ))
}

impl Mapped {
    fn open(thread: u32, area: &Area) -> Option<Arc<Self>> {
        let handle = reach(thread, area)?;
        // Opening anything else may wait, or act.
        let facts = handle.metadata().ok().filter(|facts| facts.is_file())?;
        let build = (facts.dev(), facts.ino(), facts.mtime(), facts.mtime_nsec());
        let mut open = OPEN.lock().ok()?;
        open.retain(|file| file.strong_count() > 0);
        if let Some(known) = open
            .iter()
            .filter_map(Weak::upgrade)
            .find(|file| file.build == build)
        {
            return Some(known);
        }
        // The recorder needs descriptors for much else.
        let (limit, _) =
            nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE).ok()?;
        (open.len() < limit as usize / 2).then_some(())?;
        let (addresses, build_id) = read_headers(&handle)?;
        let file = Mapped {
            handle,
            build,
            shown: shown(area).into(),
            addresses,
            build_id,
            recorded: OnceLock::new(),
        };
        let file = Arc::new(file);
        open.push(Arc::downgrade(&file));
        Some(file)
    }

    /// Whether it may be held when no process has it mapped. That must not keep a disk from being unmounted.
    fn may_last(&self) -> bool {
        static STAYING: LazyLock<Vec<u64>> = LazyLock::new(|| {
            let folders = ["/".into(), ".".into(), std::env::temp_dir()];
            folders
                .iter()
                .filter_map(|folder| Some(folder.metadata().ok()?.dev()))
                .collect()
        });
        self.handle
            .metadata()
            .is_ok_and(|facts| facts.nlink() == 0 || STAYING.contains(&facts.dev()))
    }

    fn is_at(&self, path: &Path) -> bool {
        identity(path.metadata()) == Some((self.build.0, self.build.1))
    }

    /// Its path, if the one that the loader had is not. `root` is the process's, if that is not unbury's.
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

impl Entry {
    fn span(&self) -> Range<u64> {
        self.start
            ..self
                .start
                .saturating_add(self.file.addresses.end - self.file.addresses.start)
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let is_last = Arc::strong_count(&self.file) == 1;
        if is_last
            && self.file.recorded.get().is_some()
            && self.file.may_last()
            && let Ok(mut lasting) = LASTING.lock()
            && lasting.len() < MOST_LASTING
        {
            lasting.push(self.file.clone());
        }
    }
}

impl Libraries {
    fn refresh(&mut self, pid: u32) {
        let thread = live_thread(pid);
        // A process that has ended has none, and its last stacks are yet to be named.
        let Some(areas) = maps::read(thread).ok().filter(|areas| !areas.is_empty()) else {
            return;
        };
        let own = identity(executable(thread).metadata());
        let (mut earlier, mut end) = (std::mem::take(&mut self.loaded), 0);
        for (index, area) in areas.iter().enumerate() {
            let mut rest = areas[index..]
                .iter()
                .take_while(|next| next.inode == area.inode || next.inode == 0);
            let is_module = area.offset == 0 && area.is_file() && !area.shared && !area.is_agent();
            if !is_module
                || area.range.start < end
                || !rest.any(|next| next.executable && next.inode == area.inode)
            {
                continue;
            }
            let is_it = |entry: &Entry| {
                entry.start == area.range.start
                    && (entry.file.build.1 == area.inode || entry.file.shown == shown(area))
            };
            let new = || {
                let file = Mapped::open(thread, area)?;
                // The executable has been searched already, and the loader's allocator is its own.
                let is_examined = own == Some((file.build.0, file.build.1)) || area.is_loader();
                Some(Entry {
                    file,
                    start: area.range.start,
                    is_examined,
                    is_c_library: area.is_libc(),
                })
            };
            let Some(entry) = earlier
                .iter()
                .position(is_it)
                .map(|place| earlier.swap_remove(place))
                .or_else(new)
            else {
                continue;
            };
            end = entry.span().end;
            self.loaded.push(entry);
        }
        self.unloaded
            .extend(earlier.into_iter().filter(|entry| entry.file.may_last()));
        self.unloaded
            .drain(..self.unloaded.len().saturating_sub(MOST_UNLOADED));
    }

    /// The libraries that may have allocators to hook, each once. `libc` is the first C library, if that is known.
    pub fn take_new(&mut self, pid: u32, libc: Option<u64>) -> Vec<Library> {
        self.refresh(pid);
        // Libraries are mapped from the top down, so the first is the highest.
        let libc =
            libc.or_else(|| Some(self.loaded.iter().rfind(|entry| entry.is_c_library)?.start));
        let mut new = Vec::new();
        for entry in &mut self.loaded {
            let is_hooked = libc.is_some_and(|libc| entry.span().contains(&libc));
            if !std::mem::replace(&mut entry.is_examined, true) && !is_hooked {
                new.push(Library {
                    span: entry.span(),
                    bias: entry.start.wrapping_sub(entry.file.addresses.start),
                    build: entry.file.build,
                    path: path_of(&entry.file.handle),
                    is_c_library: entry.is_c_library,
                });
            }
        }
        new
    }

    /// The file of a module that a stack has run through.
    pub(super) fn file_of(&mut self, pid: u32, module: &ledger::Module) -> Option<Arc<Mapped>> {
        let id: Vec<u8> = module.build_id_bytes().collect();
        let find = |libraries: &Libraries| {
            let is_it = |entry: &&Entry| {
                entry.span().contains(&module.span.get().start)
                    && entry.file.build_id.starts_with(&id)
            };
            Some(
                libraries
                    .loaded
                    .iter()
                    .chain(libraries.unloaded.iter().rev())
                    .find(is_it)?
                    .file
                    .clone(),
            )
        };
        find(self).or_else(|| {
            self.refresh(pid);
            find(self)
        })
    }

    /// The name of the library at `address`.
    pub fn name_at(&self, address: u64) -> Option<String> {
        let entry = self
            .loaded
            .iter()
            .chain(self.unloaded.iter().rev())
            .find(|entry| entry.span().contains(&address))?;
        Some(entry.file.shown.file_name()?.to_string_lossy().into())
    }
}

/// Paths that open the files which a recording names `path`, and which are no longer there. This unbury may
/// hold them, or with `ask_others`, one that is still recording.
pub fn kept_files(path: &Path, ask_others: bool) -> Vec<PathBuf> {
    let open = OPEN.lock().map(|open| open.clone()).unwrap_or_default();
    let named = open
        .iter()
        .filter_map(Weak::upgrade)
        .filter(|file| file.recorded.get().is_some_and(|own| own == path));
    let mut files: Vec<_> = named
        .filter(|file| !file.is_at(path))
        .map(|file| path_of(&file.handle))
        .collect();
    if files.is_empty() && ask_others {
        let name = [path.as_os_str().as_bytes(), DELETED].concat();
        let recorders = super::process::process_ids().filter_map(super::socket::recorder_of);
        let recorders = std::collections::BTreeSet::from_iter(recorders);
        files.extend(
            recorders
                .into_iter()
                .flat_map(|recorder| descriptors_named(recorder, OsStr::from_bytes(&name))),
        );
    }
    files
}
