//! Sites and what they did over time, as a file has them.

use super::code::Stack;
use crate::model::{self, SiteId};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Amount {
    bytes: u64,
    blocks: u64,
}

impl From<&model::Amount> for Amount {
    fn from(amount: &model::Amount) -> Self {
        Self {
            bytes: amount.bytes,
            blocks: amount.blocks,
        }
    }
}

impl From<Amount> for model::Amount {
    fn from(stored: Amount) -> Self {
        Self {
            bytes: stored.bytes,
            blocks: stored.blocks,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Resource {
    Mapping,
    Thread,
    Handle,
}

impl From<&model::Resource> for Resource {
    fn from(resource: &model::Resource) -> Self {
        match resource {
            model::Resource::Mapping => Self::Mapping,
            model::Resource::Thread => Self::Thread,
            model::Resource::Handle => Self::Handle,
        }
    }
}

impl From<Resource> for model::Resource {
    fn from(stored: Resource) -> Self {
        match stored {
            Resource::Mapping => Self::Mapping,
            Resource::Thread => Self::Thread,
            Resource::Handle => Self::Handle,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Site {
    stack: Stack,
    heap: u32,
}

impl From<&model::Site> for Site {
    fn from(site: &model::Site) -> Self {
        Self {
            stack: Stack::from(&site.stack),
            heap: site.heap,
        }
    }
}

impl From<Site> for model::Site {
    fn from(stored: Site) -> Self {
        Self {
            stack: stored.stack.into(),
            heap: stored.heap,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Tick<'a> {
    number: u32,
    end: u64,
    unknown_frees: Amount,
    private_bytes: Option<u64>,
    #[serde(serialize_with = "super::as_bytes")]
    packed: &'a [u8],
}

impl<'a> From<&'a model::Tick> for Tick<'a> {
    fn from(tick: &'a model::Tick) -> Self {
        Self {
            number: tick.number,
            end: tick.end,
            unknown_frees: Amount::from(&tick.unknown_frees),
            private_bytes: tick.private_bytes,
            packed: &tick.packed.0,
        }
    }
}

impl From<Tick<'_>> for model::Tick {
    fn from(stored: Tick) -> Self {
        Self {
            number: stored.number,
            end: stored.end,
            unknown_frees: stored.unknown_frees.into(),
            private_bytes: stored.private_bytes,
            packed: model::Rows(stored.packed.to_vec()),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Event {
    delay: u64,
    change: Change,
}

impl From<&model::Event> for Event {
    fn from(event: &model::Event) -> Self {
        Self {
            delay: event.delay,
            change: Change::from(&event.change),
        }
    }
}

impl From<Event> for model::Event {
    fn from(stored: Event) -> Self {
        Self {
            delay: stored.delay,
            change: stored.change.into(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    Allocated { site: u32, size: u64 },
    Freed { back: u32 },
}

impl From<&model::Change> for Change {
    fn from(change: &model::Change) -> Self {
        match change {
            model::Change::Allocated { site, size } => Self::Allocated {
                site: site.0,
                size: *size,
            },
            model::Change::Freed { back } => Self::Freed { back: *back },
        }
    }
}

impl From<Change> for model::Change {
    fn from(stored: Change) -> Self {
        match stored {
            Change::Allocated { site, size } => Self::Allocated {
                site: SiteId(site),
                size,
            },
            Change::Freed { back } => Self::Freed { back },
        }
    }
}
