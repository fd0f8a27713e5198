//! Which frames need names.

use analysis::{Analysis, Place, Trace};
use recording::{FrameId, Origin, Recording, SiteId};

/// Every frame of a recording.
pub fn all(recording: &Recording) -> impl Iterator<Item = FrameId> + use<> {
    (0..recording.frames.len() as u32).map(FrameId)
}

/// The frames of some call sites of the main process.
pub fn of_sites(recording: &Recording, sites: impl Iterator<Item = SiteId>) -> Vec<FrameId> {
    let Some(process) = recording.main_process() else {
        return Vec::new();
    };
    sites
        .flat_map(|site| recording.frames_of(process.heap.stack(site)))
        .collect()
}

/// The frames that the text report shows.
pub fn shown(analysis: &Analysis) -> Vec<FrameId> {
    let mut frames = Vec::new();
    for finding in analysis.findings.iter().chain(&analysis.suspects) {
        frames.extend(shown_of(&finding.trace));
    }
    for summary in &analysis.summaries {
        for (_, trace) in &summary.outstanding {
            frames.extend(shown_of(trace));
        }
    }
    frames
}

fn outside_runtime(places: &[Place]) -> impl Iterator<Item = FrameId> {
    places
        .iter()
        .filter(|place| place.origin != Origin::Runtime)
        .map(|place| place.frame)
}

/// The blamed frame, all that it calls, and a few of its callers.
fn shown_of(trace: &Trace) -> impl Iterator<Item = FrameId> {
    let blamed = trace.blamed.min(trace.places.len());
    let (callees, from_blamed) = trace.places.split_at(blamed);
    let blamed_and_callers = outside_runtime(from_blamed).take(1 + report::text::CALLERS);
    outside_runtime(callees).chain(blamed_and_callers)
}

/// The frames that someone may ask about once the binaries are gone.
pub fn worth_keeping(recording: &Recording, analysis: &Analysis) -> Vec<FrameId> {
    let mut sites = Vec::new();
    for summary in &analysis.summaries {
        sites.extend(summary.largest.iter().map(|site| (summary.process, *site)));
    }
    let excused = analysis.gate.excused.iter().map(|excused| &excused.finding);
    let counted = analysis.findings.iter().chain(&analysis.suspects);
    for finding in counted.chain(excused) {
        for (site, _) in finding.heap_sites() {
            sites.push((finding.process, *site));
        }
    }

    let mut frames = Vec::new();
    for (process, site) in sites {
        let stack = recording.processes[process].heap.stack(site);
        frames.extend(recording.frames_of(stack));
    }
    // A container's files cannot be asked later.
    let is_contained = Vec::from_iter(recording.modules.iter().map(symbols::is_contained));
    for frame in all(recording) {
        let module = recording.frames[frame.index()].module;
        if module.is_some_and(|module| is_contained[module.index()]) {
            frames.push(frame);
        }
    }
    frames
}
