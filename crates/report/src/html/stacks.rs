//! The stacks and their flows, as many as fit. The rest are summed, so every total stays true.

use super::findings::{self, Shown};
use crate::{Report, printable};
use analysis::lifetimes::{self, History};
use recording::{FrameId, NodeId, Origin, Recording, Source, Stack, Totals};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::ops::Range;

/// About how many bytes of the page the single stacks may take, and what each part of one takes.
const BUDGET: usize = 5 << 20;
const ROW_COST: usize = 110;
const FLOW_COST: usize = 24;
const NODE_COST: usize = 13;
/// With more events than this, the page has ticks.
const MOST_EVENTS: usize = 100_000;
const SECOND: u64 = 1_000_000_000;

/// One site, or the sum of those that did not fit.
#[derive(Default, Serialize)]
struct Row {
    process: usize,
    heap: u32,
    /// The innermost node, unless the stack is unknown or this is a sum.
    node: Option<usize>,
    /// The innermost place that is not the runtime's.
    caller: Option<usize>,
    /// How many sites it sums, or zero.
    summed: usize,
    finding: Option<usize>,
    leaked: u64,
    /// Six numbers a flow: its step of birth, its age, and the bytes and blocks allocated and freed.
    flows: Vec<u64>,
}

#[derive(Default, Serialize)]
pub struct Stacks {
    processes: Vec<Value>,
    places: Vec<Value>,
    /// A place, and the node of its caller or -1.
    nodes: Vec<(usize, isize)>,
    rows: Vec<Row>,
    #[serde(skip)]
    known_frames: FxHashMap<FrameId, (Range<usize>, Option<usize>)>,
    #[serde(skip)]
    known_nodes: FxHashMap<NodeId, (usize, Option<usize>)>,
    #[serde(skip)]
    cost: usize,
}

impl Stacks {
    /// A frame's places, outermost first, and the innermost that is not the runtime's.
    fn frame(&mut self, recording: &Recording, frame: FrameId) -> (Range<usize>, Option<usize>) {
        let add = || {
            let (first, mut caller) = (self.places.len(), None);
            for place in analysis::places_of(recording, frame).iter().rev() {
                caller = (place.origin != Origin::Runtime)
                    .then_some(self.places.len())
                    .or(caller);
                let described = findings::place(place);
                self.cost += described.to_string().len();
                self.places.push(described);
            }
            (first..self.places.len(), caller)
        };
        self.known_frames.entry(frame).or_insert_with(add).clone()
    }

    /// A stack's innermost node and caller.
    fn stack(&mut self, recording: &Recording, mut stack: Stack) -> (Option<usize>, Option<usize>) {
        let (mut new, mut node, mut caller) = (Vec::new(), None, None);
        while let Stack::Node(id) = stack {
            if let Some(known) = self.known_nodes.get(&id) {
                (node, caller) = (Some(known.0), known.1);
                break;
            }
            new.push(id);
            stack = recording.nodes[id.index()].callers;
        }
        for id in new.into_iter().rev() {
            let (places, inner) = self.frame(recording, recording.nodes[id.index()].frame);
            for place in places {
                self.nodes
                    .push((place, node.map_or(-1, |node| node as isize)));
                (node, self.cost) = (Some(self.nodes.len() - 1), self.cost + NODE_COST);
            }
            caller = inner.or(caller);
            self.known_nodes.insert(id, (self.nodes.len() - 1, caller));
        }
        (node, caller)
    }
}

/// What decides whether a site gets a row of its own.
#[derive(Clone, Copy, Default)]
struct Weight {
    finding: Option<usize>,
    leaked: u64,
    flows: usize,
    live: u64,
    peak: u64,
    row: usize,
}

fn weigh(
    history: &History,
    sites: usize,
    findings: impl Iterator<Item = (usize, usize, u64)>,
) -> Vec<Weight> {
    let mut weights = vec![Weight::default(); sites];
    history.flows(|flow| {
        let weight = &mut weights[flow.site.index()];
        weight.live = weight
            .live
            .saturating_add(flow.allocated.bytes)
            .saturating_sub(flow.freed.bytes);
        (weight.flows, weight.peak) = (weight.flows + 1, weight.peak.max(weight.live));
    });
    for (finding, site, bytes) in findings {
        weights[site].finding.get_or_insert(finding);
        weights[site].leaked = weights[site].leaked.saturating_add(bytes);
    }
    weights
}

pub fn describe(report: Report, shown: &[Shown]) -> Stacks {
    let (recording, mut stacks) = (report.recording, Stacks::default());
    let events = report
        .processes()
        .map(|(process, _)| process.events.len())
        .sum::<usize>();
    let most = if events <= MOST_EVENTS {
        MOST_EVENTS
    } else {
        0
    };
    let end = lifetimes::duration(recording);
    let (mut histories, mut weights, mut order) = (Vec::new(), Vec::new(), Vec::new());
    for (index, (process, summary)) in report.processes().enumerate() {
        let mut history = History::new(recording, process, most);
        if process.source.is_census() {
            // Lists of live blocks may have no times, so the page counts them instead.
            (history.start, history.ends) = (
                0,
                (1..=history.ends.len() as u64)
                    .map(|log| log * SECOND)
                    .collect(),
            );
        }
        let all = shown.iter().enumerate().flat_map(|(index, shown)| {
            shown
                .finding
                .by_process()
                .iter()
                .map(move |own| (index, own))
        });
        let leaks = all
            .filter(|(_, own)| own.process == summary.process)
            .flat_map(|(finding, own)| {
                own.heap_sites()
                    .iter()
                    .map(move |(site, amount)| (finding, site.index(), amount.bytes))
            });
        weights.push(weigh(&history, process.sites.len(), leaks));
        order.extend(
            process
                .sites
                .iter()
                .enumerate()
                .map(|(number, site)| (index, number, *site)),
        );
        stacks.processes.push(json!({
            "name": crate::who(process, usize::MAX),
            "command": printable(&process.identity.command.join(" ")),
            "heaps": Vec::from_iter(process.heaps.iter().map(|heap| printable(heap))),
            "start": history.start,
            "ends": history.ends,
            "gone": lifetimes::gone(recording, process).filter(|gone| *gone <= end && !process.source.is_census()),
            "exact": history.exact,
            "census": process.source.is_census(),
            "partial": matches!(process.source, Source::Comparison { .. }),
            "counted": process.source != Source::Comparison { counted: false },
        }));
        histories.push(history);
    }
    order.sort_by_key(|&(process, site, _)| {
        let weight = weights[process][site];
        Reverse((weight.finding.is_some(), weight.peak))
    });
    let mut sums = FxHashMap::default();
    for (process, number, site) in order {
        let weight = &mut weights[process][number];
        let row = Row {
            process,
            heap: site.heap,
            finding: weight.finding,
            ..Row::default()
        };
        let (cost, next) = (ROW_COST + FLOW_COST * weight.flows, stacks.rows.len());
        if stacks.cost + cost <= BUDGET {
            stacks.cost += cost;
            let (node, caller) = stacks.stack(recording, site.stack);
            stacks.rows.push(Row {
                node,
                caller,
                ..row
            });
            weight.row = next;
        } else {
            weight.row = *sums
                .entry((process, site.heap, weight.finding))
                .or_insert_with(|| {
                    stacks.rows.push(row);
                    next
                });
            stacks.rows[weight.row].summed += 1;
        }
        stacks.rows[weight.row].leaked =
            stacks.rows[weight.row].leaked.saturating_add(weight.leaked);
    }
    for (history, weights) in histories.iter().zip(&weights) {
        let mut flows: FxHashMap<(usize, usize, usize), Totals> = FxHashMap::default();
        history.flows(|flow| {
            let totals = flows
                .entry((weights[flow.site.index()].row, flow.born, flow.step))
                .or_default();
            totals.allocated += flow.allocated;
            totals.freed += flow.freed;
        });
        let mut flows = Vec::from_iter(flows);
        flows.sort_unstable_by_key(|(key, _)| *key);
        for ((row, born, step), Totals { allocated, freed }) in flows {
            let steps = [born as u64, step.saturating_sub(born) as u64];
            let amounts = [allocated.bytes, allocated.blocks, freed.bytes, freed.blocks];
            stacks.rows[row]
                .flows
                .extend(steps.into_iter().chain(amounts));
        }
    }
    stacks
}
