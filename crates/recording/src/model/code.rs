//! Code: modules, frames, stacks and their names. All processes of a recording share them.

use super::{FrameId, ModuleId, NodeId, Origin};

/// An executable or a library.
#[derive(Clone, Debug, PartialEq)]
pub struct Module {
    /// Its path where it ran, as that system's bytes.
    pub path: Vec<u8>,
    /// What identifies its build. Empty if it has none. For a Windows image, it is the 20 bytes of
    /// GUID and age in its CodeView record.
    pub build_id: Vec<u8>,
    /// What was added to the addresses in its file. A Windows image's count from its start.
    pub bias: u64,
    /// The tick in which it was first seen.
    pub first_tick: u32,
    /// Whose code it is.
    pub origin: Origin,
}

impl Module {
    /// The last part of its path.
    pub fn name(&self) -> std::borrow::Cow<'_, str> {
        let mut parts = self.path.rsplit(|byte| b"/\\".contains(byte));
        String::from_utf8_lossy(parts.next().unwrap_or_default())
    }
}

/// The facts by which a symbol store files a Windows image and its PDB.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PeImage {
    /// Its size in memory.
    pub size: u32,
    /// The time stamp in its header, if the source has it.
    pub timestamp: Option<u32>,
    /// The path of its PDB, as the linker wrote it.
    pub pdb: Option<String>,
}

/// An address inside an instruction. For a call, that is the return address minus one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// `None` for generated code.
    pub module: Option<ModuleId>,
    /// The address as the module's file has it, or the absolute one if there is no module.
    pub offset: u64,
}

impl Frame {
    /// Marks the offset of a frame that another tool named, which has a module and no address. The
    /// other bits are its distance from the start of its function.
    pub const IN_FUNCTION: u64 = 1 << 63;
}

/// A stack, or what lies beyond its outermost frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stack {
    /// A frame and its callers.
    Node(NodeId),
    /// The start of the thread.
    Start,
    /// More frames, which were not kept.
    Truncated,
    /// More frames, which could not be unwound.
    Broken,
    /// Unknown: some caller was guessed, so frames may be missing or wrong.
    Unsure,
}

impl Stack {
    /// Its innermost node, unless it has no frames.
    pub fn node(self) -> Option<NodeId> {
        match self {
            Stack::Node(id) => Some(id),
            _ => None,
        }
    }
}

/// What a PDB says of the frames in a stretch of 32-bit code. It is not stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrameData {
    /// The stretch, as offsets in the image. It may enclose later ones.
    pub code: std::ops::Range<u32>,
    /// Where its prologue ends.
    pub body: u32,
    /// Whether `size` counts from the frame pointer, and not from the stack pointer there.
    pub has_frame_pointer: bool,
    /// The distance to the end of the return address.
    pub size: u32,
    /// How far below that the caller's frame pointer is. Zero if it is still in the register.
    pub saved: u16,
}

/// One frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// The innermost frame.
    pub frame: FrameId,
    /// The rest. A node here always has a smaller id.
    pub callers: Stack,
}

/// One function at a frame's address.
// serde is for the cache of `unbury-symbols`, whose version must rise if a field is added here.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Symbol {
    /// The name as the linker has it, if that differs from `name`.
    pub mangled: Option<String>,
    /// The full, demangled name.
    pub name: Option<String>,
    /// The source file's path.
    pub file: Option<String>,
    /// The source line.
    pub line: Option<u32>,
}
