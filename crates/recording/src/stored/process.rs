//! What is known of a process as a whole, as a file has it.

use super::code::Stack;
use super::convert_all;
use crate::model::{self, FrameId};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Identity<'a> {
    pid: u32,
    #[serde(borrow)]
    command: Vec<&'a str>,
    began: u64,
    is_shell: bool,
    attached: bool,
}

impl<'a> From<&'a model::Identity> for Identity<'a> {
    fn from(identity: &'a model::Identity) -> Self {
        Self {
            pid: identity.pid,
            command: identity.command.iter().map(String::as_str).collect(),
            began: identity.began,
            is_shell: identity.is_shell,
            attached: identity.attached,
        }
    }
}

impl From<Identity<'_>> for model::Identity {
    fn from(stored: Identity) -> Self {
        Self {
            pid: stored.pid,
            command: convert_all(stored.command),
            began: stored.began,
            is_shell: stored.is_shell,
            attached: stored.attached,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Source {
    Agent,
    Counters,
    Snapshots,
    Comparison { counted: bool },
    Trace,
}

impl From<&model::Source> for Source {
    fn from(source: &model::Source) -> Self {
        match source {
            model::Source::Agent => Self::Agent,
            model::Source::Counters => Self::Counters,
            model::Source::Snapshots => Self::Snapshots,
            model::Source::Comparison { counted } => Self::Comparison { counted: *counted },
            model::Source::Trace => Self::Trace,
        }
    }
}

impl From<Source> for model::Source {
    fn from(stored: Source) -> Self {
        match stored {
            Source::Agent => Self::Agent,
            Source::Counters => Self::Counters,
            Source::Snapshots => Self::Snapshots,
            Source::Comparison { counted } => Self::Comparison { counted },
            Source::Trace => Self::Trace,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Role {
    is_fork: bool,
    is_systems: bool,
}

impl From<&model::Role> for Role {
    fn from(role: &model::Role) -> Self {
        Self {
            is_fork: role.is_fork,
            is_systems: role.is_systems,
        }
    }
}

impl From<Role> for model::Role {
    fn from(stored: Role) -> Self {
        Self {
            is_fork: stored.is_fork,
            is_systems: stored.is_systems,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum HeapOrigin {
    Created(Stack),
    Global(u32),
}

impl From<&model::HeapOrigin> for HeapOrigin {
    fn from(origin: &model::HeapOrigin) -> Self {
        match origin {
            model::HeapOrigin::Created(stack) => Self::Created(Stack::from(stack)),
            model::HeapOrigin::Global(frame) => Self::Global(frame.0),
        }
    }
}

impl From<HeapOrigin> for model::HeapOrigin {
    fn from(stored: HeapOrigin) -> Self {
        match stored {
            HeapOrigin::Created(stack) => Self::Created(stack.into()),
            HeapOrigin::Global(frame) => Self::Global(FrameId(frame)),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum End<'a> {
    Exited(i64),
    Signaled { number: i32, name: &'a str },
    Replaced,
    Running,
    Vanished,
}

impl<'a> From<&'a model::End> for End<'a> {
    fn from(end: &'a model::End) -> Self {
        match end {
            model::End::Exited(status) => Self::Exited(*status),
            model::End::Signaled { number, name } => Self::Signaled {
                number: *number,
                name,
            },
            model::End::Replaced => Self::Replaced,
            model::End::Running => Self::Running,
            model::End::Vanished => Self::Vanished,
        }
    }
}

impl From<End<'_>> for model::End {
    fn from(stored: End) -> Self {
        match stored {
            End::Exited(status) => Self::Exited(status),
            End::Signaled { number, name } => Self::Signaled {
                number,
                name: name.to_owned(),
            },
            End::Replaced => Self::Replaced,
            End::Running => Self::Running,
            End::Vanished => Self::Vanished,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct BlindSpot<'a> {
    code: &'a str,
    message: &'a str,
    severe: bool,
}

impl<'a> From<&'a model::BlindSpot> for BlindSpot<'a> {
    fn from(spot: &'a model::BlindSpot) -> Self {
        Self {
            code: &spot.code,
            message: &spot.message,
            severe: spot.severe,
        }
    }
}

impl From<BlindSpot<'_>> for model::BlindSpot {
    fn from(stored: BlindSpot) -> Self {
        Self {
            code: stored.code.to_owned(),
            message: stored.message.to_owned(),
            severe: stored.severe,
        }
    }
}
