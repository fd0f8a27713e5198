//! Adds modules, frames and stacks to a recording, each once.

use crate::text::hex;
use crate::{add, limits};
use recording::*;
use rustc_hash::FxHashMap;

/// Windows' own libraries that programs often allocate through. A frame that another tool named
/// has no path to tell them by.
const SYSTEM: &str = "advapi32 apphelp bcrypt bcryptprimitives cfgmgr32 clbcatq combase comctl32 comdlg32 crypt32 \
    d2d1 d3d9 d3d11 d3d12 dbghelp dnsapi dwrite dxgi gdi32 gdi32full gdiplus imm32 iphlpapi msctf mswsock msxml3 \
    msxml6 ncrypt netapi32 odbc32 ole32 oleaut32 propsys rpcrt4 schannel sechost secur32 setupapi shcore shell32 \
    shlwapi sspicli urlmon user32 userenv uxtheme win32u windows_storage winhttp wininet winmm ws2_32";

/// Whose code the module at a Windows path is.
pub fn origin(path: &str) -> Origin {
    let lower = path.to_lowercase();
    let inside = lower.strip_prefix("\\??\\").unwrap_or(&lower);
    let inside = match inside.strip_prefix("\\device\\") {
        Some(volume) => volume.trim_start_matches(|c| c != '\\'),
        None => inside.split_once(':').map_or(inside, |(_, inside)| inside),
    };
    let folders = ["\\winnt", "\\systemroot"];
    Origin::of_windows_library(
        inside,
        folders
            .iter()
            .find(|one| inside.starts_with(**one))
            .unwrap_or(&"\\windows"),
    )
}

/// Whose code a module is that has only a name, maybe without its extension.
fn origin_by_name(name: &str) -> Origin {
    let lower = name.to_lowercase();
    let stem = lower.trim_end_matches(".dll");
    match SYSTEM.split(' ').any(|system| system == stem) {
        true => Origin::System,
        false
            if ["libc.so", "ld-linux"]
                .iter()
                .any(|runtime| stem.starts_with(runtime)) =>
        {
            Origin::Runtime
        }
        false => origin(&if stem.ends_with(".exe") {
            lower
        } else {
            format!("{stem}.dll")
        }),
    }
}

#[derive(Default)]
pub struct Stacks {
    pub recording: Recording,
    modules: FxHashMap<(Vec<u8>, Vec<u8>, u64), ModuleId>,
    frames: FxHashMap<Frame, FrameId>,
    named: FxHashMap<String, FrameId>,
    nodes: FxHashMap<Node, NodeId>,
}

impl Stacks {
    pub fn add(&mut self, entry: Entry) {
        add(&mut self.recording, entry);
    }

    pub fn module(&mut self, module: Module, image: Option<PeImage>) -> ModuleId {
        let next = ModuleId(self.recording.modules.len() as u32);
        let id = *self
            .modules
            .entry((module.path.clone(), module.build_id.clone(), module.bias))
            .or_insert(next);
        if id == next {
            self.add(Entry::Module(module));
            image
                .into_iter()
                .for_each(|image| self.add(Entry::PeImage(id, image)));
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
        let frame = Frame {
            module,
            offset: address.saturating_sub(1).saturating_sub(bias),
        };
        self.frames.get(&frame).copied().unwrap_or_else(|| {
            let id = self.new_frame(frame);
            self.frames.insert(frame, id);
            id
        })
    }

    /// The frame that is written `module!function+offset (file, line)`, with the last two optional.
    pub fn named(&mut self, text: &str) -> FrameId {
        if let Some(frame) = self.named.get(text) {
            return *frame;
        }
        let (module, rest) = text.split_once('!').unwrap_or(("", text));
        let (function, distance, source) = split_function(rest);
        let origin = origin_by_name(module);
        let module = Module {
            path: module.into(),
            build_id: Vec::new(),
            bias: 0,
            first_tick: 0,
            origin,
        };
        let module = Some(self.module(module, None));
        let frame = self.new_frame(Frame {
            module,
            offset: Frame::IN_FUNCTION | distance,
        });
        let (file, line) = source.unzip();
        let symbol = Symbol {
            mangled: None,
            name: Some(function.into()),
            file: file.map(Into::into),
            line,
        };
        self.add(Entry::Symbols(frame, vec![symbol]));
        self.named.insert(text.into(), frame);
        frame
    }

    /// The stack of these frames, innermost first.
    pub fn stack(&mut self, frames: &[FrameId], end: Stack) -> Result<Stack, String> {
        limits::FRAMES.check(self.recording.nodes.len() + frames.len())?;
        Ok(frames.iter().rev().fold(end, |callers, frame| {
            let (node, nodes) = (
                Node {
                    frame: *frame,
                    callers,
                },
                &mut self.recording.nodes,
            );
            Stack::Node(*self.nodes.entry(node).or_insert_with(|| {
                nodes.push(node);
                NodeId(nodes.len() as u32 - 1)
            }))
        }))
    }
}

/// A function, the distance from its start, and a file and line. Names and paths may both have
/// spaces, brackets, commas and plus signs.
fn split_function(text: &str) -> (&str, u64, Option<(&str, u32)>) {
    let with_offset = text.match_indices('+').find_map(|(plus, _)| {
        let rest = &text[plus + 1..];
        let (distance, rest) =
            rest.split_at(rest.bytes().take_while(u8::is_ascii_alphanumeric).count());
        let (function, distance) = (&text[..plus], hex(distance.as_bytes())?);
        match rest.trim_start().split_at_checked(1) {
            None if rest.is_empty() => Some((function, distance, None)),
            Some(("(", source)) => {
                let source = source
                    .strip_suffix(')')
                    .and_then(|source| source.rsplit_once(','));
                Some((
                    function,
                    distance,
                    source.and_then(|(file, line)| Some((file, line.trim().parse().ok()?))),
                ))
            }
            // What UMDH could not name is `???+0 : ADDRESS`, and only the address tells such frames apart.
            Some((":", address)) if function.starts_with('?') => Some((address.trim(), 0, None)),
            Some((":", _)) => Some((function, distance, None)),
            _ => None,
        }
    });
    with_offset.unwrap_or((text, 0, None))
}

/// Whether a file's name is that of a Windows image.
pub fn is_windows_name(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, end)| end.eq_ignore_ascii_case("exe") || end.eq_ignore_ascii_case("dll"))
}
