//! What all processes of a recording share: modules, frames, stacks and their names.

use crate::Process;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Add, AddAssign, Sub};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            /// The place in its list.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// A place in [`Recording::modules`].
    ModuleId
    /// A place in [`Recording::frames`].
    FrameId
    /// A place in [`Recording::nodes`].
    NodeId
    /// A place in [`Process::sites`].
    SiteId
}

/// Everything that is known about one or more processes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recording {
    /// The machine that the processes ran on, if that is known.
    pub host: Option<String>,
    /// Executables and libraries.
    pub modules: Vec<Module>,
    /// What more is known of those that are Windows images.
    pub pe_images: BTreeMap<ModuleId, PeImage>,
    /// For Rust modules without source files, the crates that they have from a registry.
    pub packages: BTreeMap<ModuleId, BTreeSet<String>>,
    /// Code addresses.
    pub frames: Vec<Frame>,
    /// The tree of all stacks.
    pub nodes: Vec<Node>,
    /// The frames that were resolved, each innermost inlined function first. An empty list means
    /// that the module has no name for it.
    pub symbols: BTreeMap<FrameId, Vec<Symbol>>,
    /// The text of the source lines that a report shows, by file and line.
    pub source_lines: BTreeMap<(String, u32), String>,
    /// Where such text was redacted, its [mark](Recording::mark_of).
    pub line_marks: BTreeMap<(String, u32), u16>,
    /// The processes.
    pub processes: Vec<Process>,
    /// How many more descendants there were, each brief and with nothing to report.
    pub unlisted: u64,
    /// What could not be seen.
    pub blind_spots: Vec<BlindSpot>,
}

/// An executable or a library.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

/// The facts by which a symbol store files a Windows image and its PDB.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PeImage {
    /// Its size in memory.
    pub size: u32,
    /// The time stamp in its header, if the source has it.
    pub timestamp: Option<u32>,
    /// The path of its PDB, as the linker wrote it.
    pub pdb: Option<String>,
}

/// Whose code a module is, which decides whether it can be blamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// A language's runtime, the loader or the allocator.
    Runtime,
    /// Other code that the user did not build: the system's, and what a package manager installed.
    System,
    /// Anything else.
    Program,
}

/// An address inside an instruction. For a call, that is the return address minus one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Node {
    /// The innermost frame.
    pub frame: FrameId,
    /// The rest. A node here always has a smaller id.
    pub callers: Stack,
}

/// One function at a frame's address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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

/// Something that unbury could not see.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlindSpot {
    /// A stable name for scripts.
    pub code: String,
    /// The cause and the fix.
    pub message: String,
    /// Whether it is too large for "no leaks" to mean anything.
    pub severe: bool,
}

/// Blocks and their bytes. Arithmetic saturates, because the figures come from files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    /// The sum of the sizes that were asked for.
    pub bytes: u64,
    /// The number of blocks.
    pub blocks: u64,
}

impl Recording {
    /// What tells a source line from the others in its function, whatever its spacing. It has only
    /// 12 bits, so that it cannot confirm a guess at the text.
    pub fn mark_of(line: &str) -> u16 {
        (crc32fast::hash(String::from_iter(line.split_whitespace()).as_bytes()) & 0xfff) as u16
    }

    /// The frames of `stack`, innermost first.
    pub fn frames_of(&self, stack: Stack) -> impl Iterator<Item = FrameId> + Clone + '_ {
        self.nodes_of(stack).map(|node| node.frame)
    }

    /// What lies beyond the outermost frame of `stack`.
    pub fn end_of(&self, stack: Stack) -> Stack {
        self.nodes_of(stack)
            .last()
            .map_or(stack, |node| node.callers)
    }

    fn nodes_of(&self, stack: Stack) -> impl Iterator<Item = &Node> + Clone {
        let node = |stack| {
            if let Stack::Node(id) = stack {
                Some(&self.nodes[id.index()])
            } else {
                None
            }
        };
        std::iter::successors(node(stack), move |inner| node(inner.callers))
    }

    /// The process that the user named, as the last program that it ran.
    pub fn main_process(&self) -> Option<&Process> {
        self.processes
            .iter()
            .rfind(|process| process.parent.is_none())
    }

    /// The module of a frame.
    pub fn module_of(&self, frame: FrameId) -> Option<&Module> {
        self.frames[frame.index()]
            .module
            .map(|module| &self.modules[module.index()])
    }
}

impl Module {
    /// The last part of its path.
    pub fn name(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(
            self.path
                .rsplit(|byte| b"/\\".contains(byte))
                .next()
                .unwrap_or_default(),
        )
    }
}

/// The folders in which package and version managers keep what they install.
const PACKAGE_FOLDERS: [&str; 17] = [
    "/site-packages/",
    "/dist-packages/",
    "/node_modules/",
    "/gems/",
    "/site_perl/",
    "/vcpkg_installed/",
    "/.conan2/",
    "/.rustup/",
    "/.pyenv/",
    "/.rbenv/",
    "/.nvm/",
    "/.sdkman/",
    "/uv/python/",
    "/hostedtoolcache/",
    "/linuxbrew/",
    "/nix/store/",
    "/snap/",
];

impl Origin {
    /// Whether a package or version manager put the file at `path` there.
    pub fn is_in_a_package(path: &str) -> bool {
        let path = path.replace('\\', "/");
        PACKAGE_FOLDERS.iter().any(|folder| path.contains(folder))
    }

    /// Whose code the Windows library at `path` is. `windows` is that system's own folder.
    pub fn of_windows_library(path: &str, windows: &str) -> Self {
        const RUNTIMES: [&str; 14] = [
            "ntdll.",
            "kernel32.",
            "kernelbase.",
            "ucrtbase",
            "msvcr",
            "msvcp",
            "vcruntime",
            "libstdc++",
            "libc++",
            "libgcc_s",
            "libwinpthread",
            "verifier.",
            "wow64",
            "unbury-agent",
        ];
        let (path, windows) = (path.to_lowercase(), windows.to_lowercase());
        let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
        match path.strip_prefix(windows.trim_end_matches('\\')) {
            _ if !name.ends_with(".exe")
                && RUNTIMES.iter().any(|runtime| name.starts_with(runtime)) =>
            {
                Origin::Runtime
            }
            _ if Origin::is_in_a_package(&path) => Origin::System,
            _ if name.ends_with(".exe") => Origin::Program,
            Some(rest) if rest.starts_with('\\') && !rest.starts_with("\\temp\\") => Origin::System,
            _ => Origin::Program,
        }
    }
}

impl BlindSpot {
    /// A blind spot that rules out the verdict "clean".
    pub fn severe(code: &str, message: impl Into<String>) -> Self {
        BlindSpot {
            code: code.into(),
            message: message.into(),
            severe: true,
        }
    }

    /// A blind spot that is only worth a note.
    pub fn minor(code: &str, message: impl Into<String>) -> Self {
        BlindSpot {
            severe: false,
            ..Self::severe(code, message)
        }
    }
}

impl Amount {
    /// One block.
    pub fn block(bytes: u64) -> Self {
        Amount { bytes, blocks: 1 }
    }

    /// Whether there is nothing.
    pub fn is_zero(self) -> bool {
        self == Amount::default()
    }
}

impl Add for Amount {
    type Output = Amount;

    #[inline]
    fn add(self, other: Amount) -> Amount {
        Amount {
            bytes: self.bytes.saturating_add(other.bytes),
            blocks: self.blocks.saturating_add(other.blocks),
        }
    }
}

impl Sub for Amount {
    type Output = Amount;

    #[inline]
    fn sub(self, other: Amount) -> Amount {
        Amount {
            bytes: self.bytes.saturating_sub(other.bytes),
            blocks: self.blocks.saturating_sub(other.blocks),
        }
    }
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, other: Amount) {
        *self = *self + other;
    }
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Amount>>(amounts: I) -> Amount {
        amounts.fold(Amount::default(), Add::add)
    }
}
