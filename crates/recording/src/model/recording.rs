//! The whole of a recording.

use super::{
    BlindSpot, Frame, FrameId, Module, ModuleId, Node, NodeId, Origin, PeImage, Process, Stack,
    Symbol,
};
use std::collections::{BTreeMap, BTreeSet};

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

impl Recording {
    /// What tells a source line from the others in its function, whatever its spacing. It has only
    /// 12 bits, so that it cannot confirm a guess at the text.
    pub fn mark_of(line: &str) -> u16 {
        let without_spaces = String::from_iter(line.split_whitespace());
        (crc32fast::hash(without_spaces.as_bytes()) & 0xfff) as u16
    }

    /// The frames of `stack`, innermost first.
    pub fn frames_of(&self, stack: Stack) -> impl Iterator<Item = FrameId> + Clone + '_ {
        self.nodes_of(stack).map(|id| self.nodes[id.index()].frame)
    }

    /// What lies beyond the outermost frame of `stack`.
    pub fn end_of(&self, stack: Stack) -> Stack {
        self.nodes_of(stack)
            .last()
            .map_or(stack, |id| self.nodes[id.index()].callers)
    }

    /// The nodes of `stack`, innermost first.
    pub fn nodes_of(&self, stack: Stack) -> impl Iterator<Item = NodeId> + Clone + '_ {
        let caller = |inner: &NodeId| self.nodes[inner.index()].callers.node();
        std::iter::successors(stack.node(), caller)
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

    /// Whose code the module of a frame is. Generated code has no module.
    pub fn origin_of(&self, frame: FrameId) -> Option<Origin> {
        self.module_of(frame).map(|module| module.origin)
    }
}
