//! How each finding went over time: its curve, its threads, and when memory will run out.

use crate::{Caveat, Finding};
use recording::{Limit, Process, Profile};

/// The points of a curve.
pub const POINTS: usize = 24;
/// A curve over fewer ticks shows nothing.
const MIN_TICKS: usize = 4;
const MAX_THREADS: usize = 8;
/// Curves are drawn for this many findings, the largest.
const MAX_CURVES: usize = 256;

/// How long until the limit, if the growth may go on at its rate.
pub fn seconds_to(limit: Option<Limit>, finding: &Finding) -> Option<f64> {
    let goes_on = matches!(
        finding.caveat,
        None | Some(Caveat::Brief | Caveat::Uneven | Caveat::Small | Caveat::FewSamples)
    );
    let rate = finding
        .bytes_per_second
        .filter(|rate| *rate > 0.0 && goes_on);
    limit
        .zip(rate)
        .map(|(limit, rate)| limit.available as f64 / rate)
}

pub fn add(process: &Process, profile: &Profile, mut findings: Vec<&mut Finding>) {
    for finding in findings.iter_mut().filter(|_| profile.is_heap()) {
        for name in finding
            .sites
            .iter()
            .filter_map(|(site, _)| process.threads.get(site))
            .flatten()
        {
            if finding.threads.len() < MAX_THREADS && !finding.threads.contains(name) {
                finding.threads.push(name.clone());
            }
        }
        finding.seconds_to_limit = seconds_to(process.limit, finding);
    }
    findings.retain(|finding| finding.recurs && finding.curve.is_empty());
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.amount.bytes));
    findings.truncate(MAX_CURVES);
    if !findings.is_empty() && profile.timeline.ticks().len() >= MIN_TICKS {
        draw(profile, &mut findings);
    }
}

fn draw(profile: &Profile, findings: &mut [&mut Finding]) {
    // A site whose blocks several findings hold is drawn in the largest.
    let mut owner = vec![u16::MAX; profile.sites.len()];
    for (index, finding) in findings.iter().enumerate().rev() {
        finding
            .sites
            .iter()
            .for_each(|(site, _)| owner[site.index()] = index as u16);
    }
    let (mut live, mut before) = (vec![0f64; findings.len()], vec![0f64; findings.len()]);
    let (step, mut start, mut point) = (profile.timeline.duration() as f64 / POINTS as f64, 0.0, 1);
    for tick in profile.timeline.ticks() {
        for row in tick.rows() {
            if let Some(live) = live.get_mut(usize::from(owner[row.site.index()])) {
                *live += row.allocated.bytes as f64 - row.freed.bytes as f64;
            }
        }
        let end = tick.end as f64;
        while point < POINTS && point as f64 * step <= end {
            let share = (point as f64 * step - start) / (end - start).max(1.0);
            for (finding, (before, live)) in findings.iter_mut().zip(before.iter().zip(&live)) {
                finding
                    .curve
                    .push((before + share * (live - before)) as u64);
            }
            point += 1;
        }
        before.copy_from_slice(&live);
        start = end;
    }
    for (finding, live) in findings.iter_mut().zip(live) {
        finding.curve.push(live as u64);
        if finding.curve.iter().all(|bytes| *bytes == finding.curve[0]) {
            finding.curve.clear();
        }
    }
}
