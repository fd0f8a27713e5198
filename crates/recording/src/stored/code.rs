//! Modules, frames, stacks and their names, as a file has them.

use crate::model::{self, FrameId, ModuleId, NodeId};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Module<'a> {
    #[serde(serialize_with = "super::as_bytes")]
    path: &'a [u8],
    #[serde(serialize_with = "super::as_bytes")]
    build_id: &'a [u8],
    bias: u64,
    first_tick: u32,
    origin: Origin,
}

impl<'a> From<&'a model::Module> for Module<'a> {
    fn from(module: &'a model::Module) -> Self {
        Self {
            path: &module.path,
            build_id: &module.build_id,
            bias: module.bias,
            first_tick: module.first_tick,
            origin: Origin::from(&module.origin),
        }
    }
}

impl From<Module<'_>> for model::Module {
    fn from(stored: Module) -> Self {
        Self {
            path: stored.path.to_vec(),
            build_id: stored.build_id.to_vec(),
            bias: stored.bias,
            first_tick: stored.first_tick,
            origin: stored.origin.into(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Origin {
    Runtime,
    System,
    Program,
}

impl From<&model::Origin> for Origin {
    fn from(origin: &model::Origin) -> Self {
        match origin {
            model::Origin::Runtime => Self::Runtime,
            model::Origin::System => Self::System,
            model::Origin::Program => Self::Program,
        }
    }
}

impl From<Origin> for model::Origin {
    fn from(stored: Origin) -> Self {
        match stored {
            Origin::Runtime => Self::Runtime,
            Origin::System => Self::System,
            Origin::Program => Self::Program,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct PeImage<'a> {
    size: u32,
    timestamp: Option<u32>,
    #[serde(borrow)]
    pdb: Option<&'a str>,
}

impl<'a> From<&'a model::PeImage> for PeImage<'a> {
    fn from(image: &'a model::PeImage) -> Self {
        Self {
            size: image.size,
            timestamp: image.timestamp,
            pdb: image.pdb.as_deref(),
        }
    }
}

impl From<PeImage<'_>> for model::PeImage {
    fn from(stored: PeImage) -> Self {
        Self {
            size: stored.size,
            timestamp: stored.timestamp,
            pdb: stored.pdb.map(String::from),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Frame {
    module: Option<u32>,
    offset: u64,
}

impl From<&model::Frame> for Frame {
    fn from(frame: &model::Frame) -> Self {
        Self {
            module: frame.module.map(|id| id.0),
            offset: frame.offset,
        }
    }
}

impl From<Frame> for model::Frame {
    fn from(stored: Frame) -> Self {
        Self {
            module: stored.module.map(ModuleId),
            offset: stored.offset,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Stack {
    Node(u32),
    Start,
    Truncated,
    Broken,
    Unsure,
}

impl From<&model::Stack> for Stack {
    fn from(stack: &model::Stack) -> Self {
        match stack {
            model::Stack::Node(node) => Self::Node(node.0),
            model::Stack::Start => Self::Start,
            model::Stack::Truncated => Self::Truncated,
            model::Stack::Broken => Self::Broken,
            model::Stack::Unsure => Self::Unsure,
        }
    }
}

impl From<Stack> for model::Stack {
    fn from(stored: Stack) -> Self {
        match stored {
            Stack::Node(node) => Self::Node(NodeId(node)),
            Stack::Start => Self::Start,
            Stack::Truncated => Self::Truncated,
            Stack::Broken => Self::Broken,
            Stack::Unsure => Self::Unsure,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Node {
    frame: u32,
    callers: Stack,
}

impl From<&model::Node> for Node {
    fn from(node: &model::Node) -> Self {
        Self {
            frame: node.frame.0,
            callers: Stack::from(&node.callers),
        }
    }
}

impl From<Node> for model::Node {
    fn from(stored: Node) -> Self {
        Self {
            frame: FrameId(stored.frame),
            callers: stored.callers.into(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Symbol<'a> {
    #[serde(borrow)]
    mangled: Option<&'a str>,
    name: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
}

impl<'a> From<&'a model::Symbol> for Symbol<'a> {
    fn from(symbol: &'a model::Symbol) -> Self {
        Self {
            mangled: symbol.mangled.as_deref(),
            name: symbol.name.as_deref(),
            file: symbol.file.as_deref(),
            line: symbol.line,
        }
    }
}

impl From<Symbol<'_>> for model::Symbol {
    fn from(stored: Symbol) -> Self {
        Self {
            mangled: stored.mangled.map(String::from),
            name: stored.name.map(String::from),
            file: stored.file.map(String::from),
            line: stored.line,
        }
    }
}
