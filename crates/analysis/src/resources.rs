//! Findings for mappings, threads and handles. Each is judged as a heap is, and then by what it is.

use crate::growth::{self, Survey};
use crate::place::Namer;
use crate::units::{count, number, size};
use crate::{Finding, Summary, blame, course, lost};
use recording::{Amount, End, Origin, Process, Resource, SiteId, Totals};

/// Fewer ended threads than this may be a pool that was shut down, unless they began at several times.
const MANY_THREADS: u64 = 10;
const GENERATIONS: u32 = 3;
/// So many handles from one stack are worth a word at the end, however quickly they came.
const MANY_HANDLES: u64 = 32;
/// A runtime that maps this many bytes a second until the program ends is building something.
const BUILDING_BYTES: f64 = 32e6;

/// What one of the things is called.
pub fn noun(namer: &Namer, resource: Resource) -> &'static str {
    match resource {
        Resource::Mapping => "mapping",
        Resource::Thread => "thread",
        Resource::Handle if namer.recording.pe_images.is_empty() => "descriptor",
        Resource::Handle => "handle",
    }
}

struct Judge<'a> {
    namer: &'a Namer<'a>,
    resource: Resource,
    own: &'a Process,
    totals: &'a [Totals],
}

impl Judge<'_> {
    /// Says why a loss is one, and whether that is sure.
    fn explain_loss(&self, finding: &mut Finding) -> bool {
        let losses = self.own.scan.iter().flat_map(|scan| &scan.losses);
        let losses = losses.filter(|loss| finding.sites.iter().any(|(site, _)| *site == loss.site));
        let generations: u32 = losses.map(|loss| loss.generations).max().unwrap_or(0);
        let here: Totals = finding
            .sites
            .iter()
            .filter(|(_, amount)| amount.blocks > 0)
            .map(|(site, _)| self.totals[site.index()])
            .sum();
        let (things, is_one) = (finding.amount.blocks, finding.amount.blocks == 1);
        let (all, given_back) = (number(here.allocated.blocks), number(here.freed.blocks));
        if self.resource == Resource::Thread {
            finding.why = format!(
                "{} ended and {} never joined or detached, and a thread keeps its stack until then. {given_back} of the {all} started here were.",
                count(things, "thread"),
                if is_one { "was" } else { "were" }
            );
            return things >= MANY_THREADS || generations >= GENERATIONS;
        }
        let these = if is_one { "this mapping" } else { "these mappings" };
        finding.why =
            format!("Nothing points into {these}. {given_back} of the {all} made here were unmapped.");
        // A library may keep a guard, or hide its pointer to a region that it maps once.
        finding.recurs || self.maker(finding) == Some(Origin::Program) && self.reserved(finding) == 0
    }

    /// Whose code called the system.
    fn maker(&self, finding: &Finding) -> Option<Origin> {
        finding.trace.places.iter().map(|place| place.origin).find(|origin| *origin != Origin::Runtime)
    }

    fn reserved(&self, finding: &Finding) -> u64 {
        let is_reserved =
            |(site, _): &&(SiteId, Amount)| self.own.sites[site.index()].heap == Resource::RESERVED;
        finding.sites.iter().filter(is_reserved).map(|(_, amount)| *amount).sum::<Amount>().bytes
    }

    /// Handles that came too quickly to show a trend, and were still open at the end.
    fn left_open(&self, summary: &Summary, known: &[&Finding]) -> Vec<Finding> {
        let is_known =
            |site: &SiteId| known.iter().flat_map(|finding| &finding.sites).any(|(other, _)| other == site);
        let sites = self
            .own
            .site_ids()
            .filter(|site| self.totals[site.index()].live().blocks >= MANY_HANDLES && !is_known(site));
        let suspect = |site: SiteId| {
            let (totals, trace) =
                (self.totals[site.index()], blame::without_evidence(self.namer, self.own.stack(site)));
            let why = format!(
                "{} of the {} opened here were still open at the end. Watch a longer run to see whether they pile up.",
                number(totals.live().blocks),
                number(totals.allocated.blocks)
            );
            Finding {
                sites: vec![(site, totals.live())],
                ..Finding::unscanned(summary.process, totals.live(), trace, why)
            }
        };
        sites.map(suspect).collect()
    }

    /// Makes a finding stand by itself: handles have no bytes.
    fn finish(&self, finding: &mut Finding) {
        (finding.resource, finding.noun) = (Some(self.resource), noun(self.namer, self.resource));
        finding.reserved = self.reserved(finding);
        finding.scanned = self.resource != Resource::Handle && self.own.scan.is_some();
        match self.resource {
            Resource::Mapping if finding.reserved == 0 => {}
            Resource::Mapping => {
                let part = if finding.reserved == finding.amount.bytes {
                    "All".into()
                } else {
                    size(finding.reserved)
                };
                finding.why +=
                    &format!(" {part} of it is only reserved, which uses addresses and no memory.");
            }
            Resource::Thread => {}
            Resource::Handle => {
                finding.per_second =
                    finding.bytes_per_second.take().map(|rate| rate / Resource::HANDLE_WEIGHT as f64);
                finding.curve.iter_mut().for_each(|weight| *weight /= Resource::HANDLE_WEIGHT);
                finding
                    .sites
                    .iter_mut()
                    .map(|(_, amount)| amount)
                    .chain([&mut finding.amount])
                    .for_each(|amount| amount.bytes = 0);
            }
        }
    }
}

/// Adds a process's mappings, threads and handles to the `findings` and `suspects` of its heap.
/// `survey` judges one of them, as a run or between snapshots.
pub fn add<'a>(
    namer: &'a Namer,
    summary: &Summary,
    survey: impl Fn(&'a Process) -> Survey<'a>,
    (findings, suspects): (&mut Vec<Finding>, &mut Vec<Finding>),
) {
    let process = &namer.recording.processes[summary.process];
    let has_heap_leak = findings.iter().any(|finding| finding.recurs);
    for (&resource, own) in &process.resources {
        let (totals, survey) = (own.totals(), survey(own).counting(noun(namer, resource)));
        let judge = Judge { namer, resource, own, totals: &totals };
        let mut losses = if survey.snapshots == 0 {
            lost::findings(namer, summary.process, own, &totals)
        } else {
            Vec::new()
        };
        losses.retain(|loss| resource != Resource::Thread || loss.amount.blocks >= GENERATIONS.into());
        let (mut found, mut suspected) = (Vec::new(), Vec::new());
        for mut loss in losses {
            survey.add_rate(&mut loss);
            if judge.explain_loss(&mut loss) { &mut found } else { &mut suspected }.push(loss);
        }
        let (growing, doubtful) = growth::findings(namer, summary.process, &totals, &survey, &mut []);
        suspected.extend(doubtful);
        for mut finding in growing {
            // An interpreter's pools grow with whatever leaks through it, and with a batch job's data.
            let is_building =
                matches!(own.end, Some(End::Exited(_))) && finding.bytes_per_second >= Some(BUILDING_BYTES);
            let is_pool = resource == Resource::Mapping && judge.maker(&finding) == Some(Origin::System);
            if is_pool && (has_heap_leak || is_building) {
                finding.why += " These may be a library's pools, which grow with the program's other data.";
                suspected.push(finding);
            } else {
                found.push(finding);
            }
        }
        if resource == Resource::Handle && survey.snapshots == 0 && matches!(own.end, Some(End::Exited(_))) {
            let left = judge.left_open(summary, &found.iter().chain(&suspected).collect::<Vec<_>>());
            suspected.extend(left);
        }
        course::add(own, found.iter_mut().chain(&mut suspected).collect());
        // A mapping need not use memory, but it always uses addresses.
        let addresses =
            process.limit.filter(|_| resource == Resource::Mapping && process.limit_is_on_addresses);
        for finding in found.iter_mut().chain(&mut suspected) {
            finding.seconds_to_limit = course::seconds_to(addresses, finding);
            judge.finish(finding);
        }
        for finding in &mut found {
            [&mut *findings, &mut *suspects]
                .into_iter()
                .for_each(|others| absorb(namer, process, finding, others));
        }
        findings.extend(found);
        suspects.extend(suspected);
    }
}

/// Takes in the heap blocks that the very same call leaks, such as a thread's or a `FILE`'s own.
fn absorb(namer: &Namer, process: &Process, finding: &mut Finding, others: &mut Vec<Finding>) {
    let Some(call) = finding.trace.places.iter().find(|place| place.origin != Origin::Runtime) else {
        return;
    };
    let has_call = |(site, _): &(SiteId, Amount)| {
        namer.recording.frames_of(process.stack(*site)).any(|frame| frame == call.frame)
    };
    let amount: Amount = others
        .extract_if(.., |other| other.heap_sites().iter().any(has_call))
        .map(|other| other.amount)
        .sum();
    if !amount.is_zero() {
        finding.why +=
            &format!(" They hold {} in {} on the heap.", size(amount.bytes), count(amount.blocks, "block"));
    }
}
