//! The images of one process as time goes on, and its stacks as frames in them.

use super::{Image, Trace, of_pid};
use crate::limits::Excess;
use crate::origin;
use crate::stacks::Stacks;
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
    /// What each of the trace's stacks means with these images.
    stacks: FxHashMap<u32, Stack>,
}

impl<'a> Images<'a> {
    pub fn new(trace: &'a Trace, pid: u32) -> Self {
        let later = of_pid(&trace.images, pid, |image| image.pid);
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

    /// Loads the images up to `time`.
    pub fn advance(&mut self, time: u64) {
        while let [image, rest @ ..] = self.later
            && image.time <= time
        {
            self.load(image);
            self.later = rest;
        }
    }

    fn load(&mut self, image: &'a Image) {
        let covered = self
            .by_base
            .range(image.base..image.base.saturating_add(image.size));
        let replaced: Vec<u64> = covered
            .filter(|(_, old)| old.base != image.base || old.path != image.path)
            .map(|(base, _)| *base)
            .collect();
        for base in replaced {
            self.by_base.remove(&base);
            // The same addresses mean other code from here on.
            self.stacks.clear();
        }
        self.by_base.insert(image.base, image);
    }

    /// The path of the program.
    pub fn program(&self) -> Option<&'a str> {
        let mut paths = self.by_base.values().map(|image| image.path.as_str());
        paths.find(|path| origin::is_executable(path))
    }

    /// The module of a return address, which may lie just past its end.
    fn module(&self, address: u64, stacks: &mut Stacks) -> Option<ModuleId> {
        let (base, image) = self.by_base.range(..address).next_back()?;
        if address - base > image.size {
            return None;
        }
        let builds = self.trace.builds.get(&(image.pid, image.base));
        let build = builds
            .into_iter()
            .flatten()
            .min_by_key(|build| build.time.abs_diff(image.time));
        let module = Module {
            path: image.path.as_bytes().into(),
            build_id: build.map(|build| build.id.to_vec()).unwrap_or_default(),
            bias: image.base,
            first_tick: 0,
            origin: origin::by_path(&image.path),
        };
        let pe_image = PeImage {
            size: image.size as u32,
            timestamp: image.timestamp,
            pdb: build.map(|build| build.pdb.clone()),
        };
        Some(stacks.module(module, Some(pe_image)))
    }

    /// `raw` is an address, or a place among the trace's named frames.
    fn frame(&self, raw: u64, stacks: &mut Stacks) -> FrameId {
        let Some((address, name)) = self.trace.named_frames.get(raw as usize) else {
            let module = self.module(raw, stacks);
            return stacks.returning_to(raw, module);
        };
        // Where xperf had no symbols, unbury may find some through the module.
        let function = name.split_once('!').map(|(_, function)| function);
        let is_nameless = function.is_none_or(|name| name.starts_with("0x") || name == "?");
        let module = if is_nameless {
            self.module(*address, stacks)
        } else {
            None
        };
        let names_its_image = function.is_some() && !name.starts_with(['?', '"']);
        if module.is_none() && names_its_image {
            return stacks.named(&name.replace("!?", &format!("!{address:#x}")));
        }
        stacks.returning_to(*address, module)
    }

    /// `raw` is a place among the trace's distinct stacks.
    pub fn stack(&mut self, raw: Option<u32>, stacks: &mut Stacks) -> Result<Stack, Excess> {
        let Some(raw) = raw else {
            return Ok(Stack::Truncated);
        };
        if let Some(known) = self.stacks.get(&raw) {
            return Ok(*known);
        }
        let raw_frames = self.trace.walks.frames(raw).iter();
        let frames: Vec<_> = raw_frames.map(|frame| self.frame(*frame, stacks)).collect();
        let is_whole = (1..KEPT_FRAMES).contains(&frames.len());
        let end = if is_whole {
            Stack::Start
        } else {
            Stack::Truncated
        };
        let stack = stacks.stack(&frames, end)?;
        self.stacks.insert(raw, stack);
        Ok(stack)
    }
}
