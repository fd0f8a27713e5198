//! The stacks and their flows, as many as fit. The rest are summed, so every total stays true.

use super::findings::Shown;
use super::frames::{Leaf, Tree};
use crate::report::Report;
use crate::safe::printable;
use crate::{known, wording};
use analysis::Summary;
use analysis::lifetimes::{self, History};
use recording::{Process, Recording, Site, Totals};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};
use std::cmp::Reverse;

/// About how many bytes of the page the single stacks may take, and what each part of one takes.
const BUDGET: usize = 5 << 20;
const ROW_COST: usize = 110;
const FLOW_COST: usize = 24;
/// With more events than this, the page has ticks.
const MOST_EVENTS: usize = 100_000;
const SECOND: u64 = 1_000_000_000;

/// One site, or the sum of those that did not fit.
#[derive(Default, Serialize)]
struct Row {
    process: usize,
    heap: u32,
    /// A sum has none.
    #[serde(flatten)]
    leaf: Leaf,
    /// How many sites it sums, or zero.
    summed: usize,
    finding: Option<usize>,
    leaked: u64,
    /// Six numbers a flow: its step of birth, its age, and the bytes and blocks allocated and
    /// freed.
    flows: Vec<u64>,
}

#[derive(Default, Serialize)]
pub struct Stacks {
    processes: Vec<Value>,
    #[serde(flatten)]
    tree: Tree,
    rows: Vec<Row>,
    /// About how many bytes of the page the rows of single sites take.
    #[serde(skip)]
    cost: usize,
    /// The row that sums the rest of each process, heap and finding.
    #[serde(skip)]
    sums: FxHashMap<(usize, u32, Option<usize>), usize>,
}

/// What decides whether a site gets a row of its own.
#[derive(Clone, Copy, Default)]
struct Weight {
    /// A place among the findings that are shown.
    finding: Option<usize>,
    leaked: u64,
    flows: usize,
    live: u64,
    peak: u64,
    /// The row that it got.
    row: usize,
}

pub fn describe(report: Report, shown: &[Shown]) -> Stacks {
    let recording = report.recording;
    let events: usize = report
        .processes()
        .map(|(process, _)| process.events.len())
        .sum();
    let most_events = if events <= MOST_EVENTS {
        MOST_EVENTS
    } else {
        0
    };
    let end = lifetimes::duration(recording);

    let mut stacks = Stacks::default();
    let mut histories = Vec::new();
    // By process and site.
    let mut weights = Vec::new();
    let mut sites = Vec::new();
    for (index, (process, summary)) in report.processes().enumerate() {
        let history = history(recording, process, most_events);
        stacks
            .processes
            .push(describe_process(recording, process, &history, end));
        weights.push(weigh(process, summary, &history, shown));
        histories.push(history);
        let numbered = process.heap.sites.iter().enumerate();
        sites.extend(numbered.map(|(number, site)| (index, number, *site)));
    }

    // The findings' sites get rows first, and then those that held most.
    sites.sort_by_key(|&(process, number, _)| {
        let weight: Weight = weights[process][number];
        Reverse((weight.finding.is_some(), weight.peak))
    });
    for (process, number, site) in sites {
        let weight = &mut weights[process][number];
        weight.row = stacks.add_site(recording, process, site, weight);
    }
    for (history, weights) in histories.iter().zip(&weights) {
        stacks.add_flows(history, weights);
    }
    stacks
}

fn history<'a>(recording: &'a Recording, process: &'a Process, most_events: usize) -> History<'a> {
    let mut history = History::new(recording, process, most_events);
    // Lists of live blocks may have no times, so the page counts them instead.
    if process.source.is_census() {
        history.start = 0;
        history.ends = (1..=history.ends.len() as u64)
            .map(|log| log * SECOND)
            .collect();
    }
    history
}

/// `end` is the recording's.
fn describe_process(
    recording: &Recording,
    process: &Process,
    history: &History,
    end: u64,
) -> Value {
    let is_census = process.source.is_census();
    let heaps: Vec<_> = process.heaps.iter().map(|heap| printable(heap)).collect();
    json!({
        "name": wording::who(process),
        "command": printable(&process.identity.command.join(" ")),
        "heaps": heaps,
        "start": history.start,
        "ends": history.ends,
        "gone": lifetimes::gone(recording, process).filter(|gone| *gone <= end && !is_census),
        "exact": history.exact,
        "census": is_census,
        "partial": known::has_only_changes(process),
        "counted": known::counts_blocks(process),
    })
}

/// The weight of each of a process's sites.
fn weigh(process: &Process, summary: &Summary, history: &History, shown: &[Shown]) -> Vec<Weight> {
    let mut weights = vec![Weight::default(); process.heap.sites.len()];
    history.flows(|flow| {
        let weight = &mut weights[flow.site.index()];
        let with_new = weight.live.saturating_add(flow.allocated.bytes);
        weight.live = with_new.saturating_sub(flow.freed.bytes);
        weight.peak = weight.peak.max(weight.live);
        weight.flows += 1;
    });
    for (index, one) in shown.iter().enumerate() {
        let own = one
            .finding
            .by_process()
            .iter()
            .filter(|part| part.process == summary.process);
        for (site, amount) in own.flat_map(|part| part.heap_sites()) {
            let weight = &mut weights[site.index()];
            weight.finding.get_or_insert(index);
            weight.leaked = weight.leaked.saturating_add(amount.bytes);
        }
    }
    weights
}

impl Stacks {
    /// Gives a site its own row if that fits, and else adds it to a sum. Returns which row.
    fn add_site(
        &mut self,
        recording: &Recording,
        process: usize,
        site: Site,
        weight: &Weight,
    ) -> usize {
        let row = Row {
            process,
            heap: site.heap,
            finding: weight.finding,
            ..Row::default()
        };
        let cost = ROW_COST + FLOW_COST * weight.flows;
        let next = self.rows.len();
        if self.cost + self.tree.cost + cost <= BUDGET {
            self.cost += cost;
            let leaf = self.tree.add(recording, site.stack);
            self.rows.push(Row {
                leaf,
                leaked: weight.leaked,
                ..row
            });
            return next;
        }
        let index = *self
            .sums
            .entry((process, site.heap, weight.finding))
            .or_insert(next);
        if index == next {
            self.rows.push(row);
        }
        let sum = &mut self.rows[index];
        sum.summed += 1;
        sum.leaked = sum.leaked.saturating_add(weight.leaked);
        index
    }

    /// Adds one process's flows to the rows of its sites.
    fn add_flows(&mut self, history: &History, weights: &[Weight]) {
        let mut flows: FxHashMap<(usize, usize, usize), Totals> = FxHashMap::default();
        history.flows(|flow| {
            let row = weights[flow.site.index()].row;
            let totals = flows.entry((row, flow.born, flow.step)).or_default();
            totals.allocated += flow.allocated;
            totals.freed += flow.freed;
        });
        let mut flows = Vec::from_iter(flows);
        flows.sort_unstable_by_key(|(key, _)| *key);
        for ((row, born, step), Totals { allocated, freed }) in flows {
            let age = step.saturating_sub(born);
            let numbers = &mut self.rows[row].flows;
            numbers.extend([born as u64, age as u64]);
            numbers.extend([allocated.bytes, allocated.blocks, freed.bytes, freed.blocks]);
        }
    }
}
