//! Decides which frames are worth how much work, and turns what is found into entries.

use crate::container::is_contained;
use crate::detail::Detail;
use crate::opened::{Opened, Subject, Waiting};
use crate::search::{Downloads, Reach, Sources};
use crate::source::Provenance;
use crate::{missing, packages, parallel, source};
use recording::{BlindSpot, Entry, FrameId, ModuleId, Origin, Recording, Symbol};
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
    /// How far to search for a module's files.
    fn reach(self, origin: Origin) -> Reach {
        match (self, origin) {
            (Effort::Cheap | Effort::Normal, Origin::Runtime) => Reach::Binary,
            (Effort::Cheap, _) => Reach::Local,
            _ => Reach::Remote,
        }
    }

    /// The size of the largest file to read lines from.
    fn budget(self, origin: Origin) -> u64 {
        match self.reach(origin) {
            Reach::Binary => 0,
            Reach::Local => CHEAP_DEBUG_FILE,
            Reach::Remote => u64::MAX,
        }
    }
}

/// How a frame was last tried.
#[derive(Clone, Copy)]
struct Attempt {
    effort: Effort,
    /// How far its module had been searched for by then.
    reach: Option<Reach>,
}

/// One module's part of a request.
struct Job {
    module: Option<ModuleId>,
    opened: Opened,
    /// Each frame after its offset, since readers take sorted addresses.
    frames: BTreeSet<(u64, FrameId)>,
    /// What is at each of the frames.
    found: Vec<Vec<Symbol>>,
}

/// What the jobs of one request share.
struct Request<'a> {
    recording: &'a Recording,
    sources: &'a Arc<Sources>,
    attempts: &'a HashMap<FrameId, Attempt>,
    effort: Effort,
    waiting: Waiting,
}

impl Job {
    fn run(&mut self, request: &Request) {
        let Request {
            recording,
            sources,
            effort,
            waiting,
            ..
        } = *request;
        let subject = self.module.map(|id| Subject::of(recording, id));
        if let Some(subject) = subject {
            let reach = effort.reach(subject.module.origin);
            self.opened.search(sources, subject, reach, waiting);
        }
        // A frame is worth another try with more effort, or with files from further away.
        let reach = self.opened.reach;
        self.frames.retain(|(_, id)| {
            let last = request.attempts.get(id);
            last.is_none_or(|last| last.effort < effort || last.reach < reach)
        });
        let addresses: Vec<u64> = self.frames.iter().map(|(address, _)| *address).collect();
        let Some(Subject { module, .. }) = subject.filter(|_| !addresses.is_empty()) else {
            self.found = vec![Vec::new(); addresses.len()];
            return;
        };
        // A live view opens the files themselves, which then stay readable if the program's are
        // replaced.
        let memo = sources
            .memo
            .as_deref()
            .filter(|_| waiting == Waiting::ForServers);
        let budget = effort.budget(module.origin);
        self.found = self
            .opened
            .describe(memo, &module.build_id, &addresses, budget);
    }

    /// The crates of a Rust module whose functions have no source files to tell whose they are.
    fn packages(&self, recording: &Recording) -> Option<Entry> {
        let module = self
            .module
            .filter(|id| !recording.packages.contains_key(id))?;
        let binary = self.opened.reader.files.binary.as_ref()?;
        let needs_them = self.found.iter().flatten().any(packages::is_bare_rust);
        needs_them.then(|| Entry::Packages(module, packages::read(binary)))
    }
}

/// Resolves frames of one recording.
pub struct Resolver {
    sources: Arc<Sources>,
    modules: HashMap<ModuleId, Opened>,
    attempts: HashMap<FrameId, Attempt>,
    /// The source files that debug files named, and what named them. Only these are read: a path
    /// that a recording names could be anything.
    source_files: HashMap<String, Provenance>,
}

impl Resolver {
    /// `sources` are searched for binaries and debug files, besides the usual places.
    pub fn new(sources: Sources) -> Self {
        Resolver {
            sources: Arc::new(sources),
            modules: HashMap::new(),
            attempts: HashMap::new(),
            source_files: HashMap::new(),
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
        self.resolve_with(recording, frames, effort, Waiting::ForServers)
    }

    /// The same without waiting for any server. Downloads go on meanwhile, for a later call.
    pub fn resolve_at_once(
        &mut self,
        recording: &Recording,
        frames: impl IntoIterator<Item = FrameId>,
        effort: Effort,
    ) -> Vec<Entry> {
        self.resolve_with(recording, frames, effort, Waiting::ForDisks)
    }

    fn resolve_with(
        &mut self,
        recording: &Recording,
        frames: impl IntoIterator<Item = FrameId>,
        effort: Effort,
        waiting: Waiting,
    ) -> Vec<Entry> {
        let mut jobs = self.plan(recording, frames);
        let request = Request {
            recording,
            sources: &self.sources,
            attempts: &self.attempts,
            effort,
            waiting,
        };
        parallel::for_each(&mut jobs, |job| job.run(&request));

        let mut entries = Vec::new();
        for job in jobs {
            entries.extend(job.packages(recording));
            self.note_source_files(&job.found, job.opened.reader.files.provenance());
            let reach = job.opened.reach;
            for ((_, id), symbols) in job.frames.into_iter().zip(job.found) {
                self.attempts.insert(id, Attempt { effort, reach });
                let stored = recording.symbols.get(&id);
                if stored.is_none_or(|stored| Detail::of(stored) < Detail::of(&symbols)) {
                    entries.push(Entry::Symbols(id, symbols));
                }
            }
            if let Some(module) = job.module {
                self.modules.insert(module, job.opened);
            }
        }
        entries
    }

    /// A job for each module that has frames to look up. It takes what is open of the module.
    fn plan(
        &mut self,
        recording: &Recording,
        frames: impl IntoIterator<Item = FrameId>,
    ) -> Vec<Job> {
        let mut by_module: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for id in frames {
            if !self.is_settled(recording, id) {
                let frame = recording.frames[id.index()];
                by_module
                    .entry(frame.module)
                    .or_default()
                    .insert((frame.offset, id));
            }
        }
        let mut jobs = Vec::new();
        for (module, frames) in by_module {
            let opened = module
                .and_then(|id| self.modules.remove(&id))
                .unwrap_or_default();
            jobs.push(Job {
                module,
                opened,
                frames,
                found: Vec::new(),
            });
        }
        jobs
    }

    /// Whether what the recording says of a frame is to stay.
    fn is_settled(&self, recording: &Recording, frame: FrameId) -> bool {
        let Some(stored) = recording.symbols.get(&frame) else {
            return false;
        };
        let Some(module) = recording.frames[frame.index()].module else {
            return true;
        };
        if Detail::of(stored) == Detail::Lines {
            return true;
        }
        // Without an identity, a file that a later run finds may be another build.
        let is_from_an_earlier_run = !self.attempts.contains_key(&frame);
        is_from_an_earlier_run && !Subject::of(recording, module).has_identity()
    }

    fn note_source_files(&mut self, found: &[Vec<Symbol>], provenance: Provenance) {
        for file in found
            .iter()
            .flatten()
            .filter_map(|symbol| symbol.file.clone())
        {
            self.source_files.insert(file, provenance);
        }
    }

    /// An entry with the text of a frame's source line, if the recording lacks it, the frame's
    /// debug file names that source file, and it has not changed since the build.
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
            self.confirm_source_file(recording, frame, file);
        }
        let text = source::line(file, line, *self.source_files.get(file)?)?;
        Some(Entry::SourceLine(file.into(), line, text))
    }

    /// Asks a frame's debug file for its source files, when only the recording has named `file`.
    fn confirm_source_file(&mut self, recording: &Recording, frame: FrameId, file: &str) {
        let frame = recording.frames[frame.index()];
        let Some(id) = frame.module else {
            return;
        };
        let subject = Subject::of(recording, id);
        let module = subject.module;
        let may_exist = source::file(file).is_some() || is_contained(module);
        if !may_exist {
            return;
        }
        // A line of text is not worth a download.
        let reach = Effort::Cheap.reach(module.origin);
        let budget = Effort::Normal.budget(module.origin);
        let opened = self.modules.entry(id).or_default();
        opened.search(&self.sources, subject, reach, Waiting::ForServers);
        let memo = self.sources.memo.as_deref();
        let found = opened.describe(memo, &module.build_id, &[frame.offset], budget);
        let provenance = opened.reader.files.provenance();
        self.note_source_files(&found, provenance);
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
