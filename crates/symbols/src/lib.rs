//! Turns code addresses into functions, files and lines.
//!
//! A [`Resolver`] opens a module only when it is asked about one of its frames. It finds the files
//! that describe that exact build (`locate`, `pe`), near the module or in the user's [`Sources`]
//! (`search`). A `reader` asks the PDB or DWARF first, and symbol tables and exports second. An
//! address that none covers stays nameless: the nearest name would be a wrong one. Modules are read
//! in `parallel`, and a `memo` on disk keeps what large files said.

#![forbid(unsafe_code)]

mod available;
mod container;
mod demangle;
mod locate;
mod memo;
mod missing;
mod opened;
mod os;
mod packages;
mod parallel;
mod pe;
mod reader;
mod search;
mod source;
mod table;

pub use available::{Available, available, available_in};
pub use container::{Opener, is_contained};
pub use demangle::is_named;
pub use pe::{frame_data, functions};
pub use search::{Download, Downloads, NoSuchFolder, Sources};

use opened::Opened;
use recording::{BlindSpot, Entry, FrameId, ModuleId, Origin, Recording, Symbol};
use search::Reach;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

/// A debug file up to this size is read even when nobody is waiting for its lines.
const CHEAP_DEBUG_FILE: u64 = 16 << 20;

/// How much work a frame is worth. Names come from symbol tables, which are always cheap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// Lines from small debug files on this machine, outside the runtime.
    Cheap,
    /// Lines outside the runtime, whose frames a report folds away.
    Normal,
    /// All lines.
    Full,
}

impl Effort {
    /// How far to search for a module's files, and the largest to read lines from.
    fn limits(self, origin: Origin) -> (Reach, u64) {
        match (self, origin) {
            (Effort::Cheap | Effort::Normal, Origin::Runtime) => (Reach::Binary, 0),
            (Effort::Cheap, _) => (Reach::Local, CHEAP_DEBUG_FILE),
            _ => (Reach::Remote, u64::MAX),
        }
    }
}

/// One module's part of a request.
struct Job {
    module: Option<ModuleId>,
    opened: Opened,
    frames: BTreeSet<(u64, FrameId)>,
    /// What is at each of the frames.
    found: Vec<Vec<Symbol>>,
}

/// Resolves frames of one recording. The default one uses the sources that the environment names.
#[derive(Default)]
pub struct Resolver {
    sources: Arc<Sources>,
    modules: HashMap<ModuleId, Opened>,
    /// With what effort each frame was tried, and how far its module had been searched for by then.
    tried: HashMap<FrameId, (Effort, Option<Reach>)>,
    /// The source files that debug files named, and what named them. Only these are
    /// read: a path that a recording names could be anything.
    source_files: HashMap<String, source::Witness>,
}

impl Resolver {
    /// `sources` are searched for binaries and debug files, besides the usual places.
    pub fn new(sources: Sources) -> Self {
        let (modules, tried, source_files) = Default::default();
        Resolver {
            sources: Arc::new(sources),
            modules,
            tried,
            source_files,
        }
    }

    /// What is being downloaded.
    pub fn downloads(&self) -> Downloads {
        self.sources.client.downloads.clone()
    }

    /// Entries for those of `frames` about which there is something new to say.
    pub fn resolve(
        &mut self,
        recording: &Recording,
        frames: impl IntoIterator<Item = FrameId>,
        effort: Effort,
    ) -> Vec<Entry> {
        self.news(recording, frames, effort, true)
    }

    /// The same without waiting for any server. Downloads go on meanwhile, for a later call.
    pub fn resolve_at_once(
        &mut self,
        recording: &Recording,
        frames: impl IntoIterator<Item = FrameId>,
        effort: Effort,
    ) -> Vec<Entry> {
        self.news(recording, frames, effort, false)
    }

    fn is_settled(&self, recording: &Recording, frame: FrameId) -> bool {
        let Some(stored) = recording.symbols.get(&frame) else {
            return false;
        };
        let Some(module) = recording.frames[frame.index()].module else {
            return true;
        };
        let has_identity = !recording.modules[module.index()].build_id.is_empty()
            || recording
                .pe_images
                .get(&module)
                .is_some_and(|image| image.timestamp.unwrap_or(0) != 0);
        // Without an identity, a file that a later run finds may be another build.
        detail(stored) == 2 || !has_identity && !self.tried.contains_key(&frame)
    }

    fn news(
        &mut self,
        recording: &Recording,
        frames: impl IntoIterator<Item = FrameId>,
        effort: Effort,
        waits: bool,
    ) -> Vec<Entry> {
        let mut by_module: BTreeMap<Option<ModuleId>, BTreeSet<(u64, FrameId)>> = BTreeMap::new();
        for id in frames
            .into_iter()
            .filter(|id| !self.is_settled(recording, *id))
        {
            let frame = recording.frames[id.index()];
            by_module
                .entry(frame.module)
                .or_default()
                .insert((frame.offset, id));
        }
        let job = |(module, frames): (Option<ModuleId>, _)| {
            let opened = module
                .and_then(|module| self.modules.remove(&module))
                .unwrap_or_default();
            Job {
                module,
                opened,
                frames,
                found: Vec::new(),
            }
        };
        let (mut jobs, mut entries) = (Vec::from_iter(by_module.into_iter().map(job)), Vec::new());
        let (sources, tried) = (&self.sources, &self.tried);
        // A live view opens the files themselves, which then stay readable if the program's are replaced.
        let memo = sources.memo.as_deref().filter(|_| waits);
        parallel::for_each(
            &mut jobs,
            |Job {
                 module,
                 opened,
                 frames,
                 found,
             }| {
                let subject =
                    module.map(|id| (&recording.modules[id.index()], recording.pe_images.get(&id)));
                if let Some(subject) = subject {
                    opened.search(sources, subject, effort.limits(subject.0.origin).0, waits);
                }
                frames.retain(|(_, id)| {
                    tried
                        .get(id)
                        .is_none_or(|tried| tried.0 < effort || tried.1 < opened.reach)
                });
                let addresses = Vec::from_iter(frames.iter().map(|(address, _)| *address));
                *found = match subject.filter(|_| !addresses.is_empty()) {
                    Some((module, _)) => opened.describe(
                        memo,
                        &module.build_id,
                        &addresses,
                        effort.limits(module.origin).1,
                    ),
                    None => vec![Vec::new(); addresses.len()],
                };
            },
        );
        for Job {
            module,
            opened,
            frames,
            found,
        } in jobs
        {
            self.tried
                .extend(frames.iter().map(|(_, id)| (*id, (effort, opened.reach))));
            self.note_source_files(&found, opened.reader.files.witness());
            let is_unknown = |id: &ModuleId| !recording.packages.contains_key(id);
            if let Some((id, binary)) = module
                .filter(is_unknown)
                .zip(opened.reader.files.binary.as_ref())
                && found.iter().flatten().any(packages::is_bare_rust)
            {
                entries.push(Entry::Packages(id, packages::read(binary)));
            }
            self.modules.extend(module.map(|module| (module, opened)));
            let is_news = |((_, id), symbols): &(_, Vec<Symbol>)| {
                recording
                    .symbols
                    .get(id)
                    .is_none_or(|stored| detail(stored) < detail(symbols))
            };
            let news = frames.into_iter().zip(found).filter(is_news);
            entries.extend(news.map(|((_, id), symbols)| Entry::Symbols(id, symbols)));
        }
        entries
    }

    fn note_source_files(&mut self, found: &[Vec<Symbol>], witness: source::Witness) {
        let files = found
            .iter()
            .flatten()
            .filter_map(|symbol| symbol.file.clone());
        self.source_files.extend(files.map(|file| (file, witness)));
    }

    /// An entry with the text of a frame's source line, if the recording lacks it, the frame's debug
    /// file names that source file, and it has not changed since the build.
    pub fn source_line(
        &mut self,
        recording: &Recording,
        frame: FrameId,
        file: &str,
        line: u32,
    ) -> Option<Entry> {
        if recording.source_lines.contains_key(&(file.into(), line)) {
            return None;
        }
        if !self.source_files.contains_key(file) {
            let frame = recording.frames[frame.index()];
            let id = frame.module.filter(|id| {
                source::file(file).is_some() || is_contained(&recording.modules[id.index()])
            })?;
            let (module, opened) = (
                &recording.modules[id.index()],
                self.modules.entry(id).or_default(),
            );
            // A line of text is not worth a download.
            let (reach, budget) = (
                Effort::Cheap.limits(module.origin).0,
                Effort::Normal.limits(module.origin).1,
            );
            opened.search(
                &self.sources,
                (module, recording.pe_images.get(&id)),
                reach,
                true,
            );
            let found = opened.describe(
                self.sources.memo.as_deref(),
                &module.build_id,
                &[frame.offset],
                budget,
            );
            let witness = opened.reader.files.witness();
            self.note_source_files(&found, witness);
        }
        let text = source::line(file, line, *self.source_files.get(file)?)?;
        Some(Entry::SourceLine(file.into(), line, text))
    }

    /// Says which modules of these resolved frames lack symbols, why, and how to get them.
    pub fn missing(
        &self,
        recording: &Recording,
        frames: impl IntoIterator<Item = FrameId>,
    ) -> Vec<BlindSpot> {
        missing::blind_spots(recording, &self.modules, frames)
    }
}

/// Two with lines, one with a name only, and zero with neither.
fn detail(symbols: &[Symbol]) -> u8 {
    if symbols.iter().any(|symbol| symbol.line.is_some()) {
        2
    } else {
        u8::from(!symbols.is_empty())
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Runs a parser that may panic on a damaged file, which must cost names and not the report.
fn guarded<T>(parse: impl FnOnce() -> Option<T>) -> Option<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(parse)).ok()?
}
