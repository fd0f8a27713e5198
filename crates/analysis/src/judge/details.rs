//! What a report tells of a finding besides its proof: threads, heap, curve, and when memory ends.

use crate::finding::{Finding, Heap};
use crate::scope::Scope;
use crate::stacks::{Place, Trace, is_in_runtime};
use recording::{HeapOrigin, Process, Profile};
use std::cmp::Reverse;

/// The points of a curve.
pub const POINTS: usize = 24;
/// A curve over fewer ticks shows nothing.
const MIN_TICKS: usize = 4;
/// Curves are drawn for this many findings, the largest.
const MAX_CURVES: usize = 256;
/// The names of more threads than this would not fit on a line.
const MAX_THREADS: usize = 8;

/// Adds all details to those of a process's `findings` that are on its `heap`.
pub fn add_to_heap_findings(heap: &Scope, findings: &mut [Finding]) {
    let mut on_the_heap = Vec::from_iter(findings.iter_mut().filter(|one| one.resource.is_none()));
    for finding in &mut on_the_heap {
        finding.threads = threads(heap.process, finding);
        finding.seconds_to_limit = finding.seconds_to(heap.process.limit);
        finding.heap = main_heap(heap, finding);
    }
    add_curves(heap.profile, on_the_heap);
}

fn threads(process: &Process, finding: &Finding) -> Vec<String> {
    let mut names = Vec::new();
    for name in finding
        .site_ids()
        .filter_map(|site| process.threads.get(&site))
        .flatten()
    {
        if names.len() < MAX_THREADS && !names.contains(name) {
            names.push(name.clone());
        }
    }
    names
}

/// The heap that has most of the finding's blocks.
fn main_heap(scope: &Scope, finding: &Finding) -> Option<Heap> {
    let recording = scope.recording();
    let site = scope.profile.sites[finding.site_ids().next()?.index()];
    // A C runtime may keep a heap to itself, and is then the only caller of the heap's functions.
    let caller = recording.frames_of(site.stack).next();
    let is_the_runtimes = caller.is_some_and(|frame| is_in_runtime(recording, frame));
    let mut heap = Heap {
        name: scope.process.heaps[site.heap as usize].clone(),
        is_usual: site.heap == 0 || is_the_runtimes,
        creator: None,
        variable: None,
    };
    match scope.process.heap_origins.get(&site.heap) {
        Some(HeapOrigin::Created(stack)) => {
            heap.creator = Trace::without_evidence(scope.namer, *stack)
                .blame()
                .cloned();
        }
        Some(HeapOrigin::Global(frame)) => {
            heap.variable = scope.namer.at(*frame).last().map(Place::label);
        }
        None => {}
    }
    Some(heap)
}

/// Gives the largest of a profile's `findings` that recur a curve, unless it would be flat.
pub fn add_curves(profile: &Profile, mut findings: Vec<&mut Finding>) {
    findings.retain(|finding| finding.recurs && finding.curve.is_empty());
    if findings.is_empty() || profile.timeline.ticks().len() < MIN_TICKS {
        return;
    }
    findings.sort_by_key(|finding| Reverse(finding.amount.bytes));
    findings.truncate(MAX_CURVES);
    // A site whose blocks several findings hold is drawn in the largest.
    let mut curve_of = vec![u16::MAX; profile.sites.len()];
    for (index, finding) in findings.iter().enumerate().rev() {
        for site in finding.site_ids() {
            curve_of[site.index()] = index as u16;
        }
    }
    let curves = draw(profile, &curve_of, findings.len());
    for (finding, curve) in findings.into_iter().zip(curves) {
        if curve.iter().any(|bytes| *bytes != curve[0]) {
            finding.curve = curve;
        }
    }
}

/// `count` curves of live bytes. `curve_of` has the index of each site's, or one out of range.
fn draw(profile: &Profile, curve_of: &[u16], count: usize) -> Vec<Vec<u64>> {
    let mut curves = vec![Vec::new(); count];
    let mut live = vec![0f64; count];
    let mut live_before = live.clone();
    let step = profile.timeline.duration() as f64 / POINTS as f64;
    let mut start = 0.0;
    let mut point = 1;
    for tick in profile.timeline.ticks() {
        for row in tick.rows() {
            if let Some(live) = live.get_mut(usize::from(curve_of[row.site.index()])) {
                *live += row.net_bytes();
            }
        }
        let end = tick.end as f64;
        // The points inside a tick lie on a straight line through it.
        while point < POINTS && point as f64 * step <= end {
            let share = (point as f64 * step - start) / (end - start).max(1.0);
            for (curve, (before, after)) in curves.iter_mut().zip(live_before.iter().zip(&live)) {
                curve.push((before + share * (after - before)) as u64);
            }
            point += 1;
        }
        live_before.copy_from_slice(&live);
        start = end;
    }
    for (curve, live) in curves.iter_mut().zip(live) {
        curve.push(live as u64);
    }
    curves
}
