//! Marks the findings that are true, and yet not worth the user's time.
//!
//! Such a finding is in installed code, which the user did not build. It happens once, or adds up to
//! a trifle beside a job that ended by itself. A loss that recurs in a library is never minor if the
//! user's code or script may be calling it.

use crate::growth::Survey;
use crate::lost::{RECURRING_BLOCKS, RECURRING_GENERATIONS};
use crate::model::{Fit, PARAMETERS, Shape};
use crate::place::Place;
use crate::{Caveat, Evidence, Finding, Kind, Minor, Summary};
use recording::{Amount, End, Origin, Process, Profile, Recording, Resource, Scan, SiteId, Stack};
use rustc_hash::FxHashMap;

/// So little is a trifle in any process, and so much in none.
const ALWAYS_A_TRIFLE: u64 = 256 << 10;
const NEVER_A_TRIFLE: u64 = 16 << 20;
/// A warm-up may come to this many trifles, since all of a server's pools fill at once.
const WARM_UP_TRIFLES: u64 = 2;
/// A shutdown dropped the whole heap if it lost blocks of this many stacks,
const DROPPED_STACKS: usize = 20;
/// and those are one in this many of the bytes that were left.
const DROPPED_SHARE: u64 = 8;

/// Whether so many bytes hardly count beside the rest of the process.
pub fn is_trifle(bytes: u64, summary: &Summary) -> bool {
    bytes <= ALWAYS_A_TRIFLE.max(trifle_share(summary))
}

fn trifle_share(summary: &Summary) -> u64 {
    NEVER_A_TRIFLE.min((PARAMETERS.trifle_share * summary.peak as f64) as u64)
}

fn has_exited(process: &Process) -> bool {
    matches!(process.end, Some(End::Exited(_)))
}

/// Whether the user built the code at a place. A system's folder may have the user's own program,
/// which its source at hand gives away.
fn is_users(recording: &Recording, place: &Place) -> bool {
    let is_at_hand = place.line_mark(recording).is_some();
    let is_built = recording
        .module_of(place.frame)
        .map_or(place.function.is_some(), |module| {
            // Code that a JIT generated has neither a module nor a name.
            module.origin == Origin::Program
        });
    place.origin != Origin::Runtime && !place.is_from_a_package && (is_built || is_at_hand)
}

/// Whether the user's code has no part in a finding.
pub fn is_in_installed_code(recording: &Recording, finding: &Finding) -> bool {
    let is_built = |frame| {
        recording
            .module_of(frame)
            .is_some_and(|module| module.origin == Origin::Program)
    };
    let has_built_frame = |stack| recording.frames_of(stack).any(is_built);
    let places = &finding.trace.places;
    // A stack that breaks off may have the user's frames beyond.
    let hides_nothing = finding.trace.end == Stack::Start
        || recording.processes[finding.process].role.is_systems
        || recording
            .modules
            .iter()
            .all(|module| module.origin != Origin::Program);
    // A registry's code is linked into the user's module. Only names tell the two apart, and only this stack has them.
    let is_linked_in = places.iter().any(|place| is_built(place.frame));
    let others = finding
        .sites
        .iter()
        .map(|(site, _)| finding.owner(recording).stack(*site));
    !places.is_empty()
        && hides_nothing
        && !places.iter().any(|place| is_users(recording, place))
        && (is_linked_in || !others.into_iter().any(has_built_frame))
}

/// Whether a library allocated for itself, in an initialiser that the loader or the C library ran.
fn is_a_librarys_set_up(recording: &Recording, finding: &Finding) -> bool {
    let inner = finding
        .trace
        .places
        .iter()
        .take_while(|place| !is_users(recording, place));
    let mut origins = inner
        .filter_map(|place| recording.module_of(place.frame))
        .map(|module| module.origin);
    let has_a_caller = finding
        .trace
        .places
        .iter()
        .any(|place| is_users(recording, place));
    has_a_caller
        && origins.any(|origin| origin == Origin::System)
        && origins.any(|origin| origin == Origin::Runtime)
}

fn is_library(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.contains(".so")
        || [".dll", ".pyd", ".node"]
            .iter()
            .any(|ending| name.ends_with(ending))
}

/// Whether the stack runs through a library, and through one that a script asked for. A linker finds
/// only libraries whose names begin with `lib`, so any other was loaded by its name.
fn libraries(finding: &Finding) -> (bool, bool) {
    let places = finding
        .trace
        .places
        .iter()
        .filter(|place| place.origin != Origin::Runtime);
    let mut libraries = places
        .filter_map(|place| place.module.as_deref())
        .filter(|name| is_library(name));
    (
        libraries.clone().next().is_some(),
        libraries.any(|name| !name.starts_with("lib")),
    )
}

/// Whether the program let go of its whole heap as it ended, as some interpreters do.
fn drops_its_heap(scan: &Scan) -> bool {
    let lost = (scan.classes.definitely_lost + scan.classes.indirectly_lost).bytes;
    let left =
        lost.saturating_add((scan.classes.possibly_lost + scan.classes.still_reachable).bytes);
    scan.at_exit && scan.losses.len() >= DROPPED_STACKS && lost >= left / DROPPED_SHARE
}

/// Tells which losses came only with such a shutdown.
struct Shutdown {
    drops_the_heap: bool,
    /// The blocks of each site that the scan before found lost.
    lost_before: FxHashMap<SiteId, Amount>,
}

impl Shutdown {
    fn of(owner: &Profile) -> Self {
        let mut lost_before: FxHashMap<SiteId, Amount> = FxHashMap::default();
        for (site, amount) in owner
            .earlier_scan
            .iter()
            .flat_map(|scan| &scan.losses)
            .flat_map(|loss| loss.parts())
        {
            *lost_before.entry(site).or_default() += amount;
        }
        Shutdown {
            drops_the_heap: owner.scan.as_ref().is_some_and(drops_its_heap),
            lost_before,
        }
    }

    fn explains(&self, loss: &Finding) -> bool {
        let (site, amount) = loss.sites[0];
        let before = self
            .lost_before
            .get(&site)
            .map_or(0, |before| before.blocks);
        self.drops_the_heap && before < RECURRING_BLOCKS.min(amount.blocks)
    }
}

fn of_loss(
    recording: &Recording,
    summary: &Summary,
    survey: &Survey,
    loss: &Finding,
    fit: &Fit,
) -> Option<Minor> {
    if !is_in_installed_code(recording, loss) {
        return (!loss.recurs && is_a_librarys_set_up(recording, loss)).then_some(Minor::Once);
    }
    let seconds = &survey.clock.axis.seconds;
    let since = seconds[seconds.len() - 1] - seconds[fit.top];
    // A stack that mostly holds live blocks has no fit, and only the births of its lost ones tell.
    let is_fitted = fit.rises > 0;
    let has_generations = loss.generations() >= RECURRING_GENERATIONS;
    let is_throughout = has_generations
        && 2 * loss.generations() as usize >= survey.clock.step_of.len()
        && seconds[seconds.len() - 1] >= PARAMETERS.least_seconds;
    let is_start_ups = is_fitted && since >= PARAMETERS.least_seconds.max(3.0 * seconds[fit.top]);
    let is_steady =
        is_throughout || fit.shape == Shape::Slope && fit.rises >= PARAMETERS.least_rises;
    let is_spread = match is_fitted {
        true => 2 * fit.rises > PARAMETERS.least_rises && fit.seconds >= PARAMETERS.least_seconds,
        false => has_generations,
    };
    let is_trifle = is_trifle(loss.amount.bytes, summary);
    let (is_in_a_library, is_in_an_extension) = libraries(loss);

    if !loss.recurs || !is_steady && is_start_ups {
        return Some(Minor::Once);
    }
    // A brief run shows no pace, and only an extension shows that a script is calling.
    let may_be_called =
        is_in_an_extension || is_in_a_library && (is_throughout || is_steady && fit.has_lasted());
    if may_be_called {
        None
    } else if !is_steady && !is_spread {
        Some(Minor::Once)
    } else {
        (is_trifle && has_exited(survey.process)).then_some(Minor::Trifle)
    }
}

/// `fits` says how the largest `losses` went over time. The others count as one step each.
pub fn mark_losses(
    recording: &Recording,
    summary: &Summary,
    survey: &mut Survey,
    losses: &mut [Finding],
    fits: &[Fit],
) {
    let shutdown = Shutdown::of(survey.owner);
    for (index, loss) in losses.iter_mut().enumerate() {
        if shutdown.explains(loss) && is_in_installed_code(recording, loss) {
            loss.minor = Some(Minor::Once);
            // What was reachable until the shutdown may still have piled up before it.
            survey.take_as_reachable(loss.sites.iter().map(|(site, _)| *site));
        } else {
            loss.minor = of_loss(
                recording,
                summary,
                survey,
                loss,
                &fits.get(index).copied().unwrap_or_default(),
            );
        }
    }
}

/// A trifle of growth in installed code is minor if the program ended by itself and never freed it.
/// Otherwise it is undecided: a server's pools warm up for minutes, and a collector may not have run yet.
pub fn mark_growth(recording: &Recording, summary: &Summary, findings: &mut [Finding]) {
    let process = &recording.processes[summary.process];
    let warm_up = ALWAYS_A_TRIFLE.max(WARM_UP_TRIFLES * trifle_share(summary));
    for finding in findings
        .iter_mut()
        .filter(|one| one.kind == Kind::Growing && one.caveat.is_none())
    {
        let bytes = finding.amount.bytes;
        let is_memory = finding
            .resource
            .is_none_or(|resource| resource == Resource::Mapping);
        let is_by_the_model = matches!(
            finding.evidence[0],
            Evidence::Growth { .. } | Evidence::Comparison { .. }
        );
        if !is_memory
            || !is_by_the_model
            || bytes > warm_up
            || !is_in_installed_code(recording, finding)
        {
            continue;
        }
        if !has_exited(process) || left(recording, summary, finding) < bytes / 2 {
            finding.caveat = Some(Caveat::Small);
        } else if is_trifle(bytes, summary) {
            finding.minor = Some(Minor::Trifle);
        }
    }
}

/// The bytes that a finding's stacks held at the very end.
fn left(recording: &Recording, summary: &Summary, finding: &Finding) -> u64 {
    let of_resource = finding.resource.map(|_| finding.owner(recording).totals());
    let totals = of_resource.as_ref().unwrap_or(&summary.sites);
    finding
        .sites
        .iter()
        .map(|(site, _)| totals[site.index()].live())
        .sum::<Amount>()
        .bytes
}
