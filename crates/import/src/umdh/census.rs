//! The stacks of one process by their ids, and lists of their live blocks.

use super::id::Id;
use crate::stacks::Stacks;
use crate::{limits, text};
use recording::*;
use rustc_hash::FxHashMap;

/// Windows keeps at most this many frames of a stack.
const KEPT_FRAMES: usize = 32;

/// One list: when it was made, in nanoseconds, and the live blocks of each site.
pub type List = (u64, Vec<Amount>);

#[derive(Default)]
pub struct Census {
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

impl Census {
    pub fn heap(&mut self, name: String) -> u32 {
        let next = self.heaps.len() as u32;
        *self.heaps.entry(name).or_insert(next)
    }

    /// The site of a record. The frames that follow are its stack, unless it has one.
    #[inline]
    pub fn record(&mut self, id: Id, heap: u32) -> Result<SiteId, String> {
        self.end_stack()?;
        let site = match id.key.and_then(|key| self.keys.get(&key)) {
            Some(site) => *site,
            None => self.by_text(id, heap)?,
        };
        self.open = Some(site);
        Ok(site)
    }

    #[cold]
    fn by_text(&mut self, id: Id, heap: u32) -> Result<SiteId, String> {
        let site = *self.ids.entry(id.text.into()).or_insert_with(|| {
            self.sites.push(Site {
                stack: Stack::Truncated,
                heap,
            });
            SiteId(self.sites.len() as u32 - 1)
        });
        self.keys.extend(id.key.map(|key| (key, site)));
        limits::STACKS.check(self.sites.len()).map(|()| site)
    }

    /// Adds a line to the open stack if it is a frame, and else ends the stack.
    pub fn frame(
        &mut self,
        line: &[u8],
        module_at: impl Fn(u64) -> Option<ModuleId>,
    ) -> Result<(), String> {
        if self
            .open
            .is_none_or(|site| self.sites[site.index()].stack != Stack::Truncated)
        {
            return Ok(());
        }
        let frame = match text::hex(line) {
            Some(address) => self.stacks.returning_to(address, module_at(address)),
            None if line.contains(&b'!') => self.stacks.named(&text::decode(line)),
            None => return self.end_stack(),
        };
        self.frames.push(frame);
        limits::DEPTH.check(self.frames.len())
    }

    #[inline]
    pub fn end_stack(&mut self) -> Result<(), String> {
        if let Some(site) = self.open.take().filter(|_| !self.frames.is_empty()) {
            let end = if self.frames.len() == KEPT_FRAMES {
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
        let modules = |site: &Site| {
            recording
                .frames_of(site.stack)
                .filter_map(|frame| recording.module_of(frame))
        };
        let own = self.sites.iter().find_map(|site| {
            modules(site)
                .filter(|module| module.origin == Origin::Program)
                .last()
        });
        Some(own?.name().into_owned())
    }

    /// The `lists` are in order of time.
    pub fn finish(mut self, mut identity: Identity, source: Source, lists: &[List]) -> Recording {
        if identity.command.is_empty() {
            identity.command.extend(self.program());
        }
        let mut heaps: Vec<_> = self.heaps.into_iter().collect();
        heaps.sort_by_key(|(_, index)| *index);
        let ids = self
            .ids
            .iter()
            .map(|(id, site)| (*site, text::decode(id).into_owned()))
            .collect();
        let (none, sites) = (Amount::default(), self.sites.len() as u32);
        let ticks = lists.iter().zip(0u32..).map(|((time, live), number)| {
            let before = number
                .checked_sub(1)
                .map_or(&[][..], |before| &lists[before as usize].1);
            let rows = (0..sites).map(SiteId).filter_map(|site| {
                let [old, new] =
                    [before, live].map(|list| list.get(site.index()).copied().unwrap_or(none));
                (old != new).then_some(Row {
                    site,
                    born: number,
                    allocated: new - old,
                    freed: old - new,
                })
            });
            Update::Tick(Tick::new(number, *time, &mut rows.collect::<Vec<_>>()))
        });
        self.stacks.add(Entry::Process(identity));
        (heaps.into_iter().map(|(name, _)| Update::Heap(name)))
            .chain([
                Update::Source(source),
                Update::Sites(self.sites),
                Update::BacktraceIds(ids),
            ])
            .chain(ticks)
            .chain([Update::End(End::Running)])
            .for_each(|update| self.stacks.add(Entry::Update(0, update)));
        self.stacks.recording
    }
}
