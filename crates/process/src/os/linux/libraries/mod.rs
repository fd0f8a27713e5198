//! The files that a process has mapped as code, each opened while it is mapped.
//!
//! A path says little: a library may be deleted once it is loaded, be in a `memfd`, or be replaced
//! by an upgrade. So each file is held by a handle, through which its symbols are read.

mod handle;
mod mapped;

pub use mapped::kept_files;

use super::files::{Identity, identity, path_of};
use super::maps::{self, Area};
use super::process::executable;
use super::trace::live_thread;
use crate::facts::Library;
use mapped::Mapped;
use std::ops::Range;
use std::sync::Arc;

/// How many of a process's libraries are remembered once they are unloaded.
const MOST_UNLOADED: usize = 64;

/// A file at its place in one process.
#[derive(Clone)]
struct Entry {
    file: Arc<Mapped>,
    start: u64,
    /// Whether it has been looked at for allocators, or need not be.
    is_examined: bool,
    is_c_library: bool,
}

impl Entry {
    /// The module that begins at `area`, in a process that runs this `program`.
    fn open(thread: u32, area: &Area, program: Option<Identity>) -> Option<Self> {
        let file = Mapped::open(thread, area)?;
        // The executable has been searched already, and the loader's allocator is its own.
        let is_examined = program == Some(file.identity()) || area.is_loader();
        Some(Entry {
            file,
            start: area.range.start,
            is_examined,
            is_c_library: area.is_libc(),
        })
    }

    fn begins_at(&self, area: &Area) -> bool {
        let (_, inode) = self.file.identity();
        self.start == area.range.start
            && (inode == area.inode || self.file.shown == handle::shown(area))
    }

    fn span(&self) -> Range<u64> {
        let len = self.file.addresses.end - self.file.addresses.start;
        self.start..self.start.saturating_add(len)
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let is_last = Arc::strong_count(&self.file) == 1;
        if is_last {
            self.file.outlast_processes();
        }
    }
}

/// Whether the first of these mappings is the start of a file, of which it or a later one is code.
fn begins_module(areas: &[Area]) -> bool {
    let first = &areas[0];
    let begins_file = first.offset == 0 && first.is_file() && !first.shared && !first.is_agent();
    // Anonymous memory may lie between a file's pieces.
    let mut pieces = areas
        .iter()
        .take_while(|next| next.inode == first.inode || next.inode == 0);
    begins_file && pieces.any(|next| next.executable && next.inode == first.inode)
}

/// The files that a process has mapped as code.
#[derive(Clone, Default)]
pub struct Libraries {
    loaded: Vec<Entry>,
    /// Oldest first.
    unloaded: Vec<Entry>,
}

impl Libraries {
    fn refresh(&mut self, pid: u32) {
        let thread = live_thread(pid);
        // A process that has ended has none, and its last stacks are yet to be named.
        let Some(areas) = maps::read(thread).ok().filter(|areas| !areas.is_empty()) else {
            return;
        };
        let program = identity(executable(thread).metadata());
        let mut earlier = std::mem::take(&mut self.loaded);
        let mut last_end = 0;
        for (index, area) in areas.iter().enumerate() {
            if area.range.start < last_end || !begins_module(&areas[index..]) {
                continue;
            }
            let entry = match earlier.iter().position(|entry| entry.begins_at(area)) {
                Some(place) => Some(earlier.swap_remove(place)),
                None => Entry::open(thread, area, program),
            };
            if let Some(entry) = entry {
                last_end = entry.span().end;
                self.loaded.push(entry);
            }
        }
        self.unloaded
            .extend(earlier.into_iter().filter(|entry| entry.file.may_last()));
        let surplus = self.unloaded.len().saturating_sub(MOST_UNLOADED);
        self.unloaded.drain(..surplus);
    }

    /// The libraries that may have allocators to hook, each once. `libc` is the first C library, if
    /// that is known.
    pub fn take_new(&mut self, pid: u32, libc: Option<u64>) -> Vec<Library> {
        self.refresh(pid);
        // Libraries are mapped from the top down, so the first is the highest.
        let highest = self.loaded.iter().rfind(|entry| entry.is_c_library);
        let libc = libc.or(highest.map(|entry| entry.start));
        let mut new = Vec::new();
        for entry in self.loaded.iter_mut().filter(|entry| !entry.is_examined) {
            entry.is_examined = true;
            let is_hooked = libc.is_some_and(|libc| entry.span().contains(&libc));
            if !is_hooked {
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

    /// The libraries that are or were at `address`, the latest first.
    fn at(&self, address: u64) -> impl Iterator<Item = &Entry> {
        let all = self.loaded.iter().chain(self.unloaded.iter().rev());
        all.filter(move |entry| entry.span().contains(&address))
    }

    fn find(&self, module: &ledger::Module) -> Option<Arc<Mapped>> {
        let id: Vec<u8> = module.build_id_bytes().collect();
        let mut entries = self.at(module.span.get().start);
        let entry = entries.find(|entry| entry.file.build_id.starts_with(&id))?;
        Some(entry.file.clone())
    }

    /// The file of a module that a stack has run through.
    pub(super) fn file_of(&mut self, pid: u32, module: &ledger::Module) -> Option<Arc<Mapped>> {
        if let Some(file) = self.find(module) {
            return Some(file);
        }
        self.refresh(pid);
        self.find(module)
    }

    /// The name of the library at `address`.
    pub fn name_at(&self, address: u64) -> Option<String> {
        let entry = self.at(address).next()?;
        Some(entry.file.shown.file_name()?.to_string_lossy().into())
    }
}
