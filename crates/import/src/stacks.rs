//! Adds modules, frames and stacks to a recording, each once.

use crate::limits::{self, Excess};
use crate::origin;
use crate::text::hex;
use recording::{
    Entry, Frame, FrameId, Module, ModuleId, Node, NodeId, PeImage, Recording, Stack, Symbol,
};
use rustc_hash::FxHashMap;

/// Applies an entry that a reader made.
pub fn add(recording: &mut Recording, entry: Entry) {
    recording
        .apply(entry)
        .expect("a reader adds only valid entries");
}

#[derive(Default)]
pub struct Stacks {
    pub recording: Recording,
    /// By path, build id and base address.
    modules: FxHashMap<(Vec<u8>, Vec<u8>, u64), ModuleId>,
    frames: FxHashMap<Frame, FrameId>,
    /// The frames that another tool named, by their text.
    named: FxHashMap<String, FrameId>,
    nodes: FxHashMap<Node, NodeId>,
}

impl Stacks {
    pub fn add(&mut self, entry: Entry) {
        add(&mut self.recording, entry);
    }

    pub fn module(&mut self, module: Module, image: Option<PeImage>) -> ModuleId {
        let key = (module.path.clone(), module.build_id.clone(), module.bias);
        if let Some(known) = self.modules.get(&key) {
            return *known;
        }
        let id = ModuleId(self.recording.modules.len() as u32);
        self.modules.insert(key, id);
        self.add(Entry::Module(module));
        if let Some(image) = image {
            self.add(Entry::PeImage(id, image));
        }
        id
    }

    fn new_frame(&mut self, frame: Frame) -> FrameId {
        self.recording.frames.push(frame);
        FrameId(self.recording.frames.len() as u32 - 1)
    }

    /// The frame of the call that returns to `address`.
    pub fn returning_to(&mut self, address: u64, module: Option<ModuleId>) -> FrameId {
        let bias = module.map_or(0, |module| self.recording.modules[module.index()].bias);
        // The byte before a return address is part of the call, and so of its line.
        let offset = address.saturating_sub(1).saturating_sub(bias);
        let frame = Frame { module, offset };
        if let Some(known) = self.frames.get(&frame) {
            return *known;
        }
        let id = self.new_frame(frame);
        self.frames.insert(frame, id);
        id
    }

    /// The frame that is written `module!function+offset (file, line)`, with the last two optional.
    pub fn named(&mut self, text: &str) -> FrameId {
        if let Some(known) = self.named.get(text) {
            return *known;
        }
        let (module, rest) = text.split_once('!').unwrap_or(("", text));
        let call = CallSite::parse(rest);
        let module = Module {
            path: module.into(),
            build_id: Vec::new(),
            bias: 0,
            first_tick: 0,
            origin: origin::by_name(module),
        };
        let module = Some(self.module(module, None));
        let offset = Frame::IN_FUNCTION | call.offset;
        let frame = self.new_frame(Frame { module, offset });
        let symbol = Symbol {
            mangled: None,
            name: Some(call.function.into()),
            file: call.source.map(|(file, _)| file.into()),
            line: call.source.map(|(_, line)| line),
        };
        self.add(Entry::Symbols(frame, vec![symbol]));
        self.named.insert(text.into(), frame);
        frame
    }

    /// The stack of these frames, innermost first. `end` is what lies beyond the outermost.
    pub fn stack(&mut self, frames: &[FrameId], end: Stack) -> Result<Stack, Excess> {
        let nodes = &mut self.recording.nodes;
        limits::FRAMES.check(nodes.len() + frames.len())?;
        let mut callers = end;
        for &frame in frames.iter().rev() {
            let node = Node { frame, callers };
            let id = self.nodes.entry(node).or_insert_with(|| {
                nodes.push(node);
                NodeId(nodes.len() as u32 - 1)
            });
            callers = Stack::Node(*id);
        }
        Ok(callers)
    }
}

/// `function+offset (file, line)`.
struct CallSite<'a> {
    function: &'a str,
    /// From the function's start.
    offset: u64,
    source: Option<(&'a str, u32)>,
}

impl<'a> CallSite<'a> {
    /// Names and paths may both have spaces, brackets, commas and plus signs, so each plus sign is
    /// tried as the start of the offset.
    fn parse(text: &'a str) -> Self {
        text.match_indices('+')
            .find_map(|(plus, _)| Self::with_offset(&text[..plus], &text[plus + 1..]))
            .unwrap_or(Self::bare(text))
    }

    fn bare(function: &'a str) -> Self {
        CallSite {
            function,
            offset: 0,
            source: None,
        }
    }

    fn with_offset(function: &'a str, rest: &'a str) -> Option<Self> {
        let digits = rest.bytes().take_while(u8::is_ascii_alphanumeric).count();
        let (offset, rest) = rest.split_at(digits);
        let offset = hex(offset.as_bytes())?;
        let source = match rest.trim_start().split_at_checked(1) {
            None if rest.is_empty() => None,
            Some(("(", source)) => file_and_line(source),
            // What UMDH could not name is `???+0 : ADDRESS`, and only the address tells such frames
            // apart.
            Some((":", address)) if function.starts_with('?') => {
                return Some(Self::bare(address.trim()));
            }
            Some((":", _)) => None,
            _ => return None,
        };
        Some(CallSite {
            function,
            offset,
            source,
        })
    }
}

/// The parts of `file, line)`.
fn file_and_line(text: &str) -> Option<(&str, u32)> {
    let (file, line) = text.strip_suffix(')')?.rsplit_once(',')?;
    Some((file, line.trim().parse().ok()?))
}
