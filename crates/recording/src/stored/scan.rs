//! The results of a scan, as a file has them.

use super::profile::Amount;
use super::{convert_all, load_by_site, store_by_site};
use crate::model::{self, FrameId, SiteId};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Scan<'a> {
    time: u64,
    at_exit: bool,
    classes: Classes,
    losses: Vec<Loss>,
    #[serde(borrow)]
    holdings: Vec<Holding<'a>>,
}

impl<'a> From<&'a model::Scan> for Scan<'a> {
    fn from(scan: &'a model::Scan) -> Self {
        Self {
            time: scan.time,
            at_exit: scan.at_exit,
            classes: Classes::from(&scan.classes),
            losses: convert_all(&scan.losses),
            holdings: convert_all(&scan.holdings),
        }
    }
}

impl From<Scan<'_>> for model::Scan {
    fn from(stored: Scan) -> Self {
        Self {
            time: stored.time,
            at_exit: stored.at_exit,
            classes: stored.classes.into(),
            losses: convert_all(stored.losses),
            holdings: convert_all(stored.holdings),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Classes {
    definitely_lost: Amount,
    indirectly_lost: Amount,
    possibly_lost: Amount,
    still_reachable: Amount,
}

impl From<&model::Classes> for Classes {
    fn from(classes: &model::Classes) -> Self {
        Self {
            definitely_lost: Amount::from(&classes.definitely_lost),
            indirectly_lost: Amount::from(&classes.indirectly_lost),
            possibly_lost: Amount::from(&classes.possibly_lost),
            still_reachable: Amount::from(&classes.still_reachable),
        }
    }
}

impl From<Classes> for model::Classes {
    fn from(stored: Classes) -> Self {
        Self {
            definitely_lost: stored.definitely_lost.into(),
            indirectly_lost: stored.indirectly_lost.into(),
            possibly_lost: stored.possibly_lost.into(),
            still_reachable: stored.still_reachable.into(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Loss {
    site: u32,
    direct: Amount,
    held: Vec<(u32, Amount)>,
    generations: u32,
    cycle: Vec<Object>,
}

impl From<&model::Loss> for Loss {
    fn from(loss: &model::Loss) -> Self {
        Self {
            site: loss.site.0,
            direct: Amount::from(&loss.direct),
            held: store_by_site(&loss.held, Amount::from),
            generations: loss.generations,
            cycle: convert_all(&loss.cycle),
        }
    }
}

impl From<Loss> for model::Loss {
    fn from(stored: Loss) -> Self {
        Self {
            site: SiteId(stored.site),
            direct: stored.direct.into(),
            held: load_by_site(stored.held),
            generations: stored.generations,
            cycle: convert_all(stored.cycle),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Reached {
    site: u32,
    possibly_lost: Amount,
    still_reachable: Amount,
}

impl From<&model::Reached> for Reached {
    fn from(reached: &model::Reached) -> Self {
        Self {
            site: reached.site.0,
            possibly_lost: Amount::from(&reached.possibly_lost),
            still_reachable: Amount::from(&reached.still_reachable),
        }
    }
}

impl From<Reached> for model::Reached {
    fn from(stored: Reached) -> Self {
        Self {
            site: SiteId(stored.site),
            possibly_lost: stored.possibly_lost.into(),
            still_reachable: stored.still_reachable.into(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Object {
    site: u32,
    class: Option<u32>,
}

impl From<&model::Object> for Object {
    fn from(object: &model::Object) -> Self {
        Self {
            site: object.site.0,
            class: object.class.map(|id| id.0),
        }
    }
}

impl From<Object> for model::Object {
    fn from(stored: Object) -> Self {
        Self {
            site: SiteId(stored.site),
            class: stored.class.map(FrameId),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Holding<'a> {
    #[serde(borrow)]
    holder: Holder<'a>,
    object: Object,
    amount: Amount,
    linked: u64,
    depth: u64,
}

impl<'a> From<&'a model::Holding> for Holding<'a> {
    fn from(holding: &'a model::Holding) -> Self {
        Self {
            holder: Holder::from(&holding.holder),
            object: Object::from(&holding.object),
            amount: Amount::from(&holding.amount),
            linked: holding.linked,
            depth: holding.depth,
        }
    }
}

impl From<Holding<'_>> for model::Holding {
    fn from(stored: Holding) -> Self {
        Self {
            holder: stored.holder.into(),
            object: stored.object.into(),
            amount: stored.amount.into(),
            linked: stored.linked,
            depth: stored.depth,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Holder<'a> {
    Blocks(u32),
    Global(u32),
    Stack(&'a str),
    ThreadLocal(&'a str),
    Mapping(&'a str, u64),
    OlderBlock,
    Runtime,
    OlderBlockOf(u32),
    Kernel,
}

impl<'a> From<&'a model::Holder> for Holder<'a> {
    fn from(holder: &'a model::Holder) -> Self {
        match holder {
            model::Holder::Blocks(holding) => Self::Blocks(*holding),
            model::Holder::Global(frame) => Self::Global(frame.0),
            model::Holder::Stack(thread) => Self::Stack(thread),
            model::Holder::ThreadLocal(thread) => Self::ThreadLocal(thread),
            model::Holder::Mapping(file, size) => Self::Mapping(file, *size),
            model::Holder::OlderBlock => Self::OlderBlock,
            model::Holder::Runtime => Self::Runtime,
            model::Holder::OlderBlockOf(frame) => Self::OlderBlockOf(frame.0),
            model::Holder::Kernel => Self::Kernel,
        }
    }
}

impl From<Holder<'_>> for model::Holder {
    fn from(stored: Holder) -> Self {
        match stored {
            Holder::Blocks(holding) => Self::Blocks(holding),
            Holder::Global(frame) => Self::Global(FrameId(frame)),
            Holder::Stack(thread) => Self::Stack(thread.to_owned()),
            Holder::ThreadLocal(thread) => Self::ThreadLocal(thread.to_owned()),
            Holder::Mapping(file, size) => Self::Mapping(file.to_owned(), size),
            Holder::OlderBlock => Self::OlderBlock,
            Holder::Runtime => Self::Runtime,
            Holder::OlderBlockOf(frame) => Self::OlderBlockOf(FrameId(frame)),
            Holder::Kernel => Self::Kernel,
        }
    }
}
