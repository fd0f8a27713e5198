//! The findings and the suspects of one process, from all its evidence.
//!
//! A run, an attach, snapshots, logs and a trace all come through here, so that they cannot
//! disagree about the same evidence.

use crate::growth::{self, Survey};
use crate::place::Namer;
use crate::{
    Caveat, Finding, Note, Summary, course, heaps, lost, minor, notes, resources, rise, sampling,
    unfreed,
};
use recording::{Amount, Profile, Recording, Source, Totals};

/// What a heap or a resource loses, and what piles up in it. The `earlier` snapshots are of the same owner.
pub fn owner(
    namer: &Namer,
    summary: &Summary,
    survey: &mut Survey,
    totals: &[Totals],
    earlier: &[&Profile],
    notes: &mut Vec<Note>,
) -> Vec<Finding> {
    let (new, older) = lost::since(survey, earlier.first().copied());
    if !older.is_zero() && survey.owner.resource.is_none() {
        note_older_losses(older, notes);
    }
    let mut losses = lost::findings(namer, summary.process, survey.owner, &new, totals);
    losses
        .iter_mut()
        .for_each(|loss| loss.resource = survey.owner.resource);
    let fits = lost::add_rates(survey, &mut losses);
    minor::mark_losses(namer.recording, summary, survey, &mut losses, &fits);
    let is_sampled = survey.is_sampled();
    if !is_sampled && earlier.is_empty() {
        let growing = growth::findings(namer, summary.process, totals, survey, Some(&mut losses));
        return losses.into_iter().chain(growing).collect();
    }
    // A scan of samples finds only a part of a loss, and a snapshot's scan may be older than the snapshot.
    // So growth measures a leak better, and the scan adds that it is one.
    let mut findings = growth::findings(namer, summary.process, totals, survey, None);
    if is_sampled {
        sampling::doubt(survey.process, &mut findings, &mut losses);
    }
    lost::merge_into_growth(losses, &mut findings, is_sampled);
    if is_sampled {
        sampling::add_margins(survey.process, &mut findings);
    }
    findings
}

fn note_older_losses(amount: Amount, notes: &mut Vec<Note>) {
    match notes
        .iter_mut()
        .find(|note| matches!(note, Note::LostEarlier(_)))
    {
        Some(Note::LostEarlier(sum)) => *sum += amount,
        _ => notes.push(Note::LostEarlier(amount)),
    }
}

/// Judges the process since the first of the `earlier` snapshots, or since its start.
pub fn process(
    namer: &Namer,
    summary: &Summary,
    earlier: &[&Recording],
    notes: &mut Vec<Note>,
) -> Vec<Finding> {
    let recording = namer.recording;
    let process = &recording.processes[summary.process];
    let unborn = Profile::default();
    let earlier_of = |resource| {
        let snapshots = earlier
            .iter()
            .map(|one| one.processes.get(summary.process)?.profile(resource));
        Vec::from_iter(snapshots.map(|profile| profile.unwrap_or(&unborn)))
    };
    let earlier = earlier_of(None);

    let mut survey = Survey::new(Some(recording), process, &process.heap, &earlier);
    let mut findings = owner(namer, summary, &mut survey, &summary.sites, &earlier, notes);
    if process.source == Source::Trace {
        notes.extend(unfreed::add(namer, summary, &mut findings));
    }
    for (resource, own) in &process.resources {
        let earlier = earlier_of(Some(*resource));
        let mut survey = Survey::new(Some(recording), process, own, &earlier);
        let totals = own.totals();
        let found = owner(namer, summary, &mut survey, &totals, &earlier, notes);
        resources::add(namer, summary, &survey, &totals, found, &mut findings);
    }
    notes.extend(rise::explain(namer, summary, &mut findings));
    // Most programs have some small cache that is slowing down.
    findings.retain(|one| {
        one.caveat != Some(Caveat::Slowing) || !minor::is_trifle(one.weight(), summary)
    });
    minor::mark_growth(recording, summary, &mut findings);
    course::add(
        process,
        &process.heap,
        findings
            .iter_mut()
            .filter(|one| one.resource.is_none())
            .collect(),
    );
    for finding in &mut findings {
        finding.heap = heaps::of(namer, process, finding);
        finding.minor = finding.minor.filter(|_| finding.caveat.is_none());
    }
    if process.source == Source::Agent {
        notes::add(recording, summary, notes);
    }
    findings
}
