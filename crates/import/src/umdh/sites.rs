//! The stacks of one process by their ids, and lists of their live blocks.

use super::record::Id;
use crate::limits::{self, Excess};
use crate::stacks::Stacks;
use crate::text;
use recording::{
    Amount, End, Entry, FrameId, Identity, ModuleId, Origin, Recording, Row, Site, SiteId, Source,
    Stack, Tick, Update,
};
use rustc_hash::FxHashMap;

/// Windows keeps at most this many frames of a stack.
const KEPT_FRAMES: usize = 32;

/// What was live at one moment.
pub struct Snapshot {
    /// In nanoseconds since the first.
    pub time: u64,
    /// By site. It lacks those that only later snapshots have.
    pub live: Vec<Amount>,
}

#[derive(Default)]
pub struct Sites {
    pub stacks: Stacks,
    ids: FxHashMap<Box<[u8]>, SiteId>,
    /// The same by their keys, which is faster.
    keys: FxHashMap<u64, SiteId>,
    sites: Vec<Site>,
    heaps: FxHashMap<String, u32>,
    /// The site whose frames are being read, and those so far.
    open: Option<SiteId>,
    frames: Vec<FrameId>,
}

impl Sites {
    /// The index of the heap that has this handle, or of the one that the file does not name.
    pub fn heap(&mut self, handle: Option<u64>) -> u32 {
        let name = handle.map(|handle| format!("heap {handle:#x}"));
        let next = self.heaps.len() as u32;
        *self.heaps.entry(name.unwrap_or_default()).or_insert(next)
    }

    /// The site of a record. The frames that follow are its stack, unless it has one.
    #[inline]
    pub fn open(&mut self, id: Id, heap: u32) -> Result<SiteId, Excess> {
        self.end_stack()?;
        let site = match id.key.and_then(|key| self.keys.get(&key)) {
            Some(site) => *site,
            None => self.by_text(id, heap)?,
        };
        self.open = Some(site);
        Ok(site)
    }

    #[cold]
    fn by_text(&mut self, id: Id, heap: u32) -> Result<SiteId, Excess> {
        let site = *self.ids.entry(id.text.into()).or_insert_with(|| {
            let stack = Stack::Truncated;
            self.sites.push(Site { stack, heap });
            SiteId(self.sites.len() as u32 - 1)
        });
        if let Some(key) = id.key {
            self.keys.insert(key, site);
        }
        limits::STACKS.check(self.sites.len())?;
        Ok(site)
    }

    /// Adds a line to the open stack if it is a frame, and else ends the stack.
    pub fn frame(
        &mut self,
        line: &[u8],
        module_at: impl Fn(u64) -> Option<ModuleId>,
    ) -> Result<(), Excess> {
        let lacks_stack = |site: SiteId| self.sites[site.index()].stack == Stack::Truncated;
        if !self.open.is_some_and(lacks_stack) {
            return Ok(());
        }
        let frame = match text::hex(line) {
            Some(address) => self.stacks.returning_to(address, module_at(address)),
            None if line.contains(&b'!') => self.stacks.named(&String::from_utf8_lossy(line)),
            None => return self.end_stack(),
        };
        self.frames.push(frame);
        limits::DEPTH.check(self.frames.len())
    }

    #[inline]
    pub fn end_stack(&mut self) -> Result<(), Excess> {
        if let Some(site) = self.open.take()
            && !self.frames.is_empty()
        {
            let may_have_more = self.frames.len() == KEPT_FRAMES;
            let end = if may_have_more {
                Stack::Truncated
            } else {
                Stack::Start
            };
            self.sites[site.index()].stack = self.stacks.stack(&self.frames, end)?;
            self.frames.clear();
        }
        Ok(())
    }

    /// The program's name, from the outermost frame that is not the system's.
    fn program(&self) -> Option<String> {
        let recording = &self.stacks.recording;
        let own = self.sites.iter().find_map(|site| {
            let frames = recording.frames_of(site.stack);
            let modules = frames.filter_map(|frame| recording.module_of(frame));
            modules
                .filter(|module| module.origin == Origin::Program)
                .last()
        });
        Some(own?.name().into_owned())
    }

    /// The `snapshots` are in order of time.
    pub fn finish(
        mut self,
        mut identity: Identity,
        source: Source,
        snapshots: &[Snapshot],
    ) -> Recording {
        if identity.command.is_empty() {
            identity.command.extend(self.program());
        }
        self.stacks.add(Entry::Process(identity));
        let mut update = |update| self.stacks.add(Entry::Update(0, update));

        let mut heaps: Vec<_> = self.heaps.into_iter().collect();
        heaps.sort_by_key(|(_, index)| *index);
        for (name, _) in heaps {
            update(Update::Heap(name));
        }
        let site_count = self.sites.len() as u32;
        let ids = self
            .ids
            .iter()
            .map(|(id, site)| (*site, String::from_utf8_lossy(id).into()));
        update(Update::Source(source));
        update(Update::Sites(self.sites));
        update(Update::BacktraceIds(ids.collect()));
        let mut before: &[Amount] = &[];
        for (number, snapshot) in (0..).zip(snapshots) {
            update(Update::Tick(tick(number, before, snapshot, site_count)));
            before = &snapshot.live;
        }
        update(Update::End(End::Running));
        self.stacks.recording
    }
}

/// What changed since the live blocks of `before`.
fn tick(number: u32, before: &[Amount], snapshot: &Snapshot, site_count: u32) -> Tick {
    let mut rows = Vec::new();
    for site in (0..site_count).map(SiteId) {
        let old = before.get(site.index()).copied().unwrap_or_default();
        let new = snapshot.live.get(site.index()).copied().unwrap_or_default();
        if old != new {
            // Amounts stop at zero, so one of the two differences is nothing.
            rows.push(Row {
                site,
                born: number,
                allocated: new - old,
                freed: old - new,
            });
        }
    }
    Tick::new(number, snapshot.time, &mut rows)
}
