//! Turns code addresses into functions, files and lines.
//!
//! A [`Resolver`] opens a module only when it is asked about one of its frames. It finds the files
//! that describe that exact build (`locate`), and asks DWARF first and the symbol `table` second.
//! An address that neither covers stays nameless: the nearest name would be a wrong one.

#![forbid(unsafe_code)]

mod demangle;
mod locate;
mod source;
mod table;

use locate::Files;
use object::Object;
use recording::{Entry, FrameId, ModuleId, Origin, Recording, Symbol};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A debug file up to this size is read even when nobody is waiting for its lines.
const CHEAP_DEBUG_FILE: u64 = 16 << 20;

/// How much work a frame is worth. Names come from symbol tables, which are always cheap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// Lines from small debug files, outside the runtime.
    Cheap,
    /// Lines outside the runtime, whose frames a report folds away.
    Normal,
    /// All lines.
    Full,
}

struct Opened {
    files: Files,
    /// `None` until it is needed.
    dwarf: Option<Option<addr2line::Loader>>,
}

/// Resolves frames of one recording.
#[derive(Default)]
pub struct Resolver {
    folders: Vec<PathBuf>,
    modules: HashMap<ModuleId, Opened>,
    tried: HashMap<FrameId, Effort>,
    /// The source files that debug files named, and when their module was built. Only these are
    /// read: a path that a recording names could be anything.
    sources: HashMap<String, Option<SystemTime>>,
}

impl Resolver {
    /// `folders` are searched for binaries and debug files, besides the usual places.
    pub fn new(folders: Vec<PathBuf>) -> Self {
        Resolver { folders, modules: HashMap::new(), tried: HashMap::new(), sources: HashMap::new() }
    }

    /// Entries for those of `frames` about which there is something new to say.
    pub fn resolve(
        &mut self,
        recording: &Recording,
        frames: impl IntoIterator<Item = FrameId>,
        effort: Effort,
    ) -> Vec<Entry> {
        let mut by_module: BTreeMap<Option<ModuleId>, BTreeSet<(u64, FrameId)>> = BTreeMap::new();
        for id in frames {
            let (frame, stored) = (recording.frames[id.index()], recording.symbols.get(&id));
            // Without a build id, a file that is found later may be another build.
            let settled = stored.is_some_and(|stored| {
                detail(stored) == 2 || recording.module_of(id).is_none_or(|module| module.build_id.is_empty())
            });
            if !settled && self.tried.get(&id).is_none_or(|tried| *tried < effort) {
                self.tried.insert(id, effort);
                by_module.entry(frame.module).or_default().insert((frame.offset, id));
            }
        }
        let mut entries = Vec::new();
        for (module, frames) in by_module {
            let addresses: Vec<u64> = frames.iter().map(|(address, _)| *address).collect();
            let found = match module {
                Some(module) => self.describe(recording, module, &addresses, effort),
                None => vec![Vec::new(); addresses.len()],
            };
            let is_news = |((_, id), symbols): &(_, Vec<Symbol>)| {
                recording.symbols.get(id).is_none_or(|stored| detail(stored) < detail(symbols))
            };
            entries.extend(
                frames
                    .into_iter()
                    .zip(found)
                    .filter(is_news)
                    .map(|((_, id), symbols)| Entry::Symbols(id, symbols)),
            );
        }
        entries
    }

    fn describe(
        &mut self,
        recording: &Recording,
        id: ModuleId,
        addresses: &[u64],
        effort: Effort,
    ) -> Vec<Vec<Symbol>> {
        let module = &recording.modules[id.index()];
        let opened = self
            .modules
            .entry(id)
            .or_insert_with(|| Opened { files: Files::find(module, &self.folders), dwarf: None });
        let Opened { files, dwarf } = opened;
        let wants_lines = match effort {
            Effort::Full => true,
            _ if module.origin == Origin::Runtime => false,
            Effort::Normal => true,
            Effort::Cheap => files
                .dwarf
                .as_ref()
                .and_then(|path| path.metadata().ok())
                .is_some_and(|file| file.len() <= CHEAP_DEBUG_FILE),
        };
        if wants_lines && dwarf.is_none() {
            *dwarf = Some(
                files
                    .dwarf
                    .as_ref()
                    .and_then(|path| addr2line::Loader::new_with_sup(path, files.supplement.as_ref()).ok()),
            );
        }
        let dwarf = dwarf.as_ref().and_then(Option::as_ref);
        let describe = |(address, linker_name): (&u64, Option<String>)| {
            combine(dwarf.map(|dwarf| inlined_chain(dwarf, *address)).unwrap_or_default(), linker_name)
        };
        let found: Vec<_> = addresses.iter().zip(table::names(files, addresses)).map(describe).collect();
        self.sources
            .extend(found.iter().flatten().filter_map(|symbol| Some((symbol.file.clone()?, files.built))));
        found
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
        if recording.source_lines.contains_key(&(file.into(), line)) || !Path::new(file).is_file() {
            return None;
        }
        if !self.sources.contains_key(file) {
            let frame = recording.frames[frame.index()];
            self.describe(recording, frame.module?, &[frame.offset], Effort::Normal);
        }
        let text = source::line(file.as_ref(), line, *self.sources.get(file)?)?;
        Some(Entry::SourceLine(file.into(), line, text))
    }
}

/// What a binary's frames can be resolved to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Available {
    /// Functions, files and lines.
    Lines,
    /// Functions.
    Names,
    /// Exported functions.
    Exports,
}

/// What there is for the binary at `path`, in it or in the usual places.
pub fn available(path: &Path) -> Available {
    let read = |object: &locate::Parsed| {
        let has_names = object.symbol_table().is_some() || object.section_by_name(".gnu_debugdata").is_some();
        Some((object.build_id().ok()?.unwrap_or_default().to_vec(), has_names))
    };
    let (build_id, has_names) = locate::with_object(path, read).unwrap_or_default();
    match Files::at(path.into(), &build_id, &[]) {
        Files { dwarf: Some(_), .. } => Available::Lines,
        files if has_names || files.debug.is_some() => Available::Names,
        _ => Available::Exports,
    }
}

/// Two with lines, one with a name only, and zero with neither.
fn detail(symbols: &[Symbol]) -> u8 {
    if symbols.iter().any(|symbol| symbol.line.is_some()) { 2 } else { u8::from(!symbols.is_empty()) }
}

fn inlined_chain(dwarf: &addr2line::Loader, address: u64) -> Vec<Symbol> {
    let Ok(mut frames) = dwarf.find_frames(address) else { return Vec::new() };
    let symbols = std::iter::from_fn(|| {
        let frame = frames.next().ok()??;
        let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        let (file, line) = frame.location.map_or((None, None), |at| (at.file.map(str::to_owned), at.line));
        Some(Symbol { file, line, ..name.map(|name| demangle::symbol(&name)).unwrap_or_default() })
    });
    symbols.collect()
}

/// DWARF gives only the bare name of a function that has no linkage, and the table has it whole.
fn combine(mut chain: Vec<Symbol>, linker_name: Option<String>) -> Vec<Symbol> {
    let Some(linked) = linker_name.as_deref().map(demangle::symbol) else { return chain };
    match chain.last_mut() {
        None => chain.push(linked),
        Some(outer) if outer.name.is_none() || (outer.mangled.is_none() && linked.mangled.is_some()) => {
            (outer.name, outer.mangled) = (linked.name, linked.mangled);
        }
        Some(_) => {}
    }
    chain
}
