//! The system's counters and the parts of a process's memory, as a file has them.

use super::convert_all;
use super::profile::Resource;
use crate::model::{self, SiteId};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Counter {
    PrivateBytes,
    VirtualBytes,
    WorkingSet,
    Handles,
    Threads,
}

impl From<&model::Counter> for Counter {
    fn from(counter: &model::Counter) -> Self {
        match counter {
            model::Counter::PrivateBytes => Self::PrivateBytes,
            model::Counter::VirtualBytes => Self::VirtualBytes,
            model::Counter::WorkingSet => Self::WorkingSet,
            model::Counter::Handles => Self::Handles,
            model::Counter::Threads => Self::Threads,
        }
    }
}

impl From<Counter> for model::Counter {
    fn from(stored: Counter) -> Self {
        match stored {
            Counter::PrivateBytes => Self::PrivateBytes,
            Counter::VirtualBytes => Self::VirtualBytes,
            Counter::WorkingSet => Self::WorkingSet,
            Counter::Handles => Self::Handles,
            Counter::Threads => Self::Threads,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Sample {
    time: u64,
    values: [Option<u64>; 5],
}

impl From<&model::Sample> for Sample {
    fn from(sample: &model::Sample) -> Self {
        Self {
            time: sample.time,
            values: sample.values,
        }
    }
}

impl From<Sample> for model::Sample {
    fn from(stored: Sample) -> Self {
        Self {
            time: stored.time,
            values: stored.values,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Span {
    start: u64,
    end: u64,
    samples: u64,
    first: u64,
    last: u64,
    low: u64,
    high: u64,
}

impl From<&model::Span> for Span {
    fn from(span: &model::Span) -> Self {
        Self {
            start: span.start,
            end: span.end,
            samples: span.samples,
            first: span.first,
            last: span.last,
            low: span.low,
            high: span.high,
        }
    }
}

impl From<Span> for model::Span {
    fn from(stored: Span) -> Self {
        Self {
            start: stored.start,
            end: stored.end,
            samples: stored.samples,
            first: stored.first,
            last: stored.last,
            low: stored.low,
            high: stored.high,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Limit {
    is_cgroup: bool,
    total: u64,
    available: u64,
}

impl From<&model::Limit> for Limit {
    fn from(limit: &model::Limit) -> Self {
        Self {
            is_cgroup: limit.is_cgroup,
            total: limit.total,
            available: limit.available,
        }
    }
}

impl From<Limit> for model::Limit {
    fn from(stored: Limit) -> Self {
        Self {
            is_cgroup: stored.is_cgroup,
            total: stored.total,
            available: stored.available,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Breakdown {
    time: u64,
    heap: u64,
    blocks: u64,
    allocator: u64,
    has_unknown_blocks: bool,
    mappings: u64,
    stacks: u64,
    agent: u64,
    other: u64,
}

impl From<&model::Breakdown> for Breakdown {
    fn from(breakdown: &model::Breakdown) -> Self {
        Self {
            time: breakdown.time,
            heap: breakdown.heap,
            blocks: breakdown.blocks,
            allocator: breakdown.allocator,
            has_unknown_blocks: breakdown.has_unknown_blocks,
            mappings: breakdown.mappings,
            stacks: breakdown.stacks,
            agent: breakdown.agent,
            other: breakdown.other,
        }
    }
}

impl From<Breakdown> for model::Breakdown {
    fn from(stored: Breakdown) -> Self {
        Self {
            time: stored.time,
            heap: stored.heap,
            blocks: stored.blocks,
            allocator: stored.allocator,
            has_unknown_blocks: stored.has_unknown_blocks,
            mappings: stored.mappings,
            stacks: stored.stacks,
            agent: stored.agent,
            other: stored.other,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Usage {
    parts: Breakdown,
    fillings: Vec<Filling>,
}

impl From<&model::Usage> for Usage {
    fn from(usage: &model::Usage) -> Self {
        Self {
            parts: Breakdown::from(&usage.parts),
            fillings: convert_all(&usage.fillings),
        }
    }
}

impl From<Usage> for model::Usage {
    fn from(stored: Usage) -> Self {
        Self {
            parts: stored.parts.into(),
            fillings: convert_all(stored.fillings),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Filling {
    resource: Option<Resource>,
    site: u32,
    size: u64,
    used: u64,
}

impl From<&model::Filling> for Filling {
    fn from(filling: &model::Filling) -> Self {
        Self {
            resource: filling.resource.as_ref().map(Resource::from),
            site: filling.site.0,
            size: filling.size,
            used: filling.used,
        }
    }
}

impl From<Filling> for model::Filling {
    fn from(stored: Filling) -> Self {
        Self {
            resource: stored.resource.map(Into::into),
            site: SiteId(stored.site),
            size: stored.size,
            used: stored.used,
        }
    }
}
