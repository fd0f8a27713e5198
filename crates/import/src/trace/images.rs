//! The images of one process as time goes on, and its stacks as frames in them.

use super::{Image, Trace};
use crate::stacks::{self, Stacks};
use recording::{FrameId, Module, ModuleId, PeImage, Stack};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// ETW keeps at most this many frames.
const KEPT_FRAMES: usize = 192;

pub struct Images<'a> {
    trace: &'a Trace,
    /// Those that are not loaded yet, in order.
    later: &'a [Image],
    by_base: BTreeMap<u64, &'a Image>,
    stacks: FxHashMap<u32, Stack>,
}

impl<'a> Images<'a> {
    pub fn new(trace: &'a Trace, pid: u32) -> Self {
        let images = &trace.images[trace.images.partition_point(|image| image.pid < pid)..];
        let later = &images[..images.partition_point(|image| image.pid == pid)];
        // Until a load says otherwise, a place has the first image that was ever seen there.
        let by_base = later
            .iter()
            .rev()
            .map(|image| (image.base, image))
            .collect();
        Images {
            trace,
            later,
            by_base,
            stacks: FxHashMap::default(),
        }
    }

    pub fn advance(&mut self, time: u64) {
        while let Some((image, rest)) = self
            .later
            .split_first()
            .filter(|(image, _)| image.time <= time)
        {
            let covered = self
                .by_base
                .range(image.base..image.base.saturating_add(image.size));
            let stale: Vec<u64> = covered
                .filter(|(_, old)| (old.base, &old.path) != (image.base, &image.path))
                .map(|(base, _)| *base)
                .collect();
            if !stale.is_empty() {
                self.stacks.clear();
            }
            stale.iter().for_each(|base| _ = self.by_base.remove(base));
            self.by_base.insert(image.base, image);
            self.later = rest;
        }
    }

    /// The path of the program.
    pub fn program(&self) -> Option<&'a str> {
        self.by_base
            .values()
            .map(|image| image.path.as_str())
            .find(|path| path.to_lowercase().ends_with(".exe"))
    }

    fn module(&self, address: u64, stacks: &mut Stacks) -> Option<ModuleId> {
        let (_, image) = self
            .by_base
            .range(..address)
            .next_back()
            .filter(|(base, image)| address - *base <= image.size)?;
        let builds = self
            .trace
            .builds
            .get(&(image.pid, image.base))
            .into_iter()
            .flatten();
        let build = builds.min_by_key(|(time, ..)| time.abs_diff(image.time));
        let module = Module {
            path: image.path.as_bytes().into(),
            build_id: build.map(|(_, id, _)| id.to_vec()).unwrap_or_default(),
            bias: image.base,
            first_tick: 0,
            origin: stacks::origin(&image.path),
        };
        let pdb = build.map(|(.., pdb)| pdb.clone());
        Some(stacks.module(
            module,
            Some(PeImage {
                size: image.size as u32,
                timestamp: image.timestamp,
                pdb,
            }),
        ))
    }

    fn frame(&self, raw: u64, stacks: &mut Stacks) -> FrameId {
        let (address, name) = self
            .trace
            .named
            .get(raw as usize)
            .map_or((raw, ""), |(address, name)| (*address, name));
        let is_bare = name
            .split_once('!')
            .is_none_or(|(_, function)| function.starts_with("0x") || function == "?");
        match is_bare.then(|| self.module(address, stacks)).flatten() {
            None if name.contains('!') && !name.starts_with(['?', '"']) => {
                stacks.named(&name.replace("!?", &format!("!{address:#x}")))
            }
            module => stacks.returning_to(address, module),
        }
    }

    pub fn stack(&mut self, raw: Option<u32>, stacks: &mut Stacks) -> Result<Stack, String> {
        let Some(raw) = raw else {
            return Ok(Stack::Truncated);
        };
        if let Some(stack) = self.stacks.get(&raw) {
            return Ok(*stack);
        }
        let frames: Vec<_> = self
            .trace
            .walks
            .frames(raw)
            .iter()
            .map(|raw| self.frame(*raw, stacks))
            .collect();
        let stack = stacks.stack(
            &frames,
            if (1..KEPT_FRAMES).contains(&frames.len()) {
                Stack::Start
            } else {
                Stack::Truncated
            },
        )?;
        Ok(*self.stacks.entry(raw).or_insert(stack))
    }
}
