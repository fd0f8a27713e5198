//! Marks the findings that are true, and yet not worth the user's time.
//!
//! Such a finding is in installed code, which the user did not build. It happens once, or adds up
//! to a trifle beside a job that ended by itself. A loss that recurs in a library is never minor if
//! the user's code or script may be calling it.

use super::installed::{
    is_a_librarys_set_up, is_in_a_library, is_in_an_extension, is_in_installed_code,
};
use super::lost::{RECURRING_BLOCKS, RECURRING_GENERATIONS};
use crate::finding::{Caveat, Evidence, Finding, Kind, Minor, lost_by_site};
use crate::growth::Growth;
use crate::model::{Fit, PARAMETERS, Shape};
use crate::scope::Scope;
use crate::series::Clock;
use recording::{Amount, Profile, Resource, Scan, SiteId};
use rustc_hash::FxHashMap;

/// A shutdown dropped the whole heap if it lost blocks of this many stacks,
const DROPPED_STACKS: usize = 20;
/// and those are one in this many of the bytes that were left.
const DROPPED_SHARE: u64 = 8;
/// A loss belongs to the start-up if the program then ran this many times as long without it.
const AFTER_START_UP: f64 = 3.0;

/// Whether the program let go of its whole heap as it ended, as some interpreters do.
fn drops_its_heap(scan: &Scan) -> bool {
    let lost = scan.classes.definitely_lost + scan.classes.indirectly_lost;
    let left = lost + scan.classes.possibly_lost + scan.classes.still_reachable;
    scan.at_exit && scan.losses.len() >= DROPPED_STACKS && lost.bytes >= left.bytes / DROPPED_SHARE
}

/// A shutdown that dropped the whole heap.
struct Shutdown {
    /// The blocks of each site that the scan before found lost.
    lost_before: FxHashMap<SiteId, Amount>,
}

impl Shutdown {
    fn of(profile: &Profile) -> Option<Self> {
        if !profile.scan.as_ref().is_some_and(drops_its_heap) {
            return None;
        }
        let earlier_losses = profile.earlier_scan.iter().flat_map(|scan| &scan.losses);
        Some(Shutdown {
            lost_before: lost_by_site(earlier_losses),
        })
    }

    /// Whether a loss came only with it.
    fn explains(&self, loss: &Finding) -> bool {
        let (site, amount) = loss.sites[0];
        let before = self.lost_before.get(&site).copied().unwrap_or_default();
        before.blocks < RECURRING_BLOCKS.min(amount.blocks)
    }
}

/// When the blocks of a loss were lost.
struct Timing {
    /// They were born in most ticks of a run that is not brief.
    is_throughout: bool,
    /// That, or they are a slope.
    is_steady: bool,
    /// They came at several times, over a while.
    is_spread: bool,
    /// They stopped coming early.
    is_at_start_up: bool,
}

impl Timing {
    fn of(loss: &Finding, fit: &Fit, clock: &Clock) -> Self {
        let has_generations = loss.generations() >= RECURRING_GENERATIONS;
        let is_in_most_ticks = 2 * loss.generations() as usize >= clock.step_of.len();
        let is_throughout =
            has_generations && is_in_most_ticks && clock.end() >= PARAMETERS.least_seconds;
        let is_slope = fit.shape == Shape::Slope && fit.rises >= PARAMETERS.least_rises;
        // A stack that mostly holds live blocks has no fit, and only the births of its lost ones
        // tell.
        let is_fitted = fit.rises > 0;
        let is_spread = if is_fitted {
            PARAMETERS.are_several_rises(fit.rises) && fit.seconds >= PARAMETERS.least_seconds
        } else {
            has_generations
        };
        let stopped = clock.axis.seconds[fit.top];
        let long_after = PARAMETERS.least_seconds.max(AFTER_START_UP * stopped);
        Timing {
            is_throughout,
            is_steady: is_throughout || is_slope,
            is_spread,
            is_at_start_up: is_fitted && clock.end() - stopped >= long_after,
        }
    }
}

/// Why a loss in installed code is minor, if it is.
fn of_installed_loss(scope: &Scope, loss: &Finding, fit: &Fit, clock: &Clock) -> Option<Minor> {
    let timing = Timing::of(loss, fit, clock);
    if !loss.recurs || timing.is_at_start_up && !timing.is_steady {
        return Some(Minor::Once);
    }
    // A brief run shows no pace, and only an extension shows that a script is calling.
    let shows_a_pace = timing.is_throughout || timing.is_steady && fit.has_lasted();
    let may_be_called = is_in_an_extension(loss) || is_in_a_library(loss) && shows_a_pace;
    if may_be_called {
        return None;
    }
    if !timing.is_steady && !timing.is_spread {
        return Some(Minor::Once);
    }
    let is_trifle = scope.summary.is_trifle(loss.amount.bytes);
    (is_trifle && scope.process.has_exited()).then_some(Minor::Trifle)
}

/// `fits` says how the largest `losses` went over time. The others count as one step each.
pub fn mark_losses(scope: &Scope, growth: &mut Growth, losses: &mut [Finding], fits: &[Fit]) {
    let recording = scope.recording();
    let shutdown = Shutdown::of(scope.profile);
    for (index, loss) in losses.iter_mut().enumerate() {
        if !is_in_installed_code(recording, loss) {
            if !loss.recurs && is_a_librarys_set_up(recording, loss) {
                loss.minor = Some(Minor::Once);
            }
        } else if shutdown.as_ref().is_some_and(|it| it.explains(loss)) {
            loss.minor = Some(Minor::Once);
            // What was reachable until the shutdown may still have piled up before it.
            growth.take_as_reachable(loss.site_ids());
        } else {
            let fit = fits.get(index).copied().unwrap_or_default();
            loss.minor = of_installed_loss(scope, loss, &fit, &growth.clock);
        }
    }
}

/// Whether a finding is memory that the model saw pile up.
fn is_growing_memory(finding: &Finding) -> bool {
    let is_memory = matches!(finding.resource, None | Some(Resource::Mapping));
    let is_by_the_model = matches!(
        finding.evidence[0],
        Evidence::Growth { .. } | Evidence::Comparison { .. }
    );
    finding.kind == Kind::Growing && is_memory && is_by_the_model
}

/// A trifle of growth in installed code is minor if the program ended by itself and never freed it.
/// Otherwise it is undecided: a server's pools warm up for minutes, and a collector may not have
/// run yet.
pub fn mark_growth(heap: &Scope, findings: &mut [Finding]) {
    for finding in findings.iter_mut().filter(|one| !one.is_suspect()) {
        let bytes = finding.amount.bytes;
        let is_small_growth = is_growing_memory(finding) && heap.summary.may_be_warm_up(bytes);
        if !is_small_growth || !is_in_installed_code(heap.recording(), finding) {
            continue;
        }
        if !heap.process.has_exited() || bytes_left(heap, finding) < bytes / 2 {
            finding.caveat = Some(Caveat::Small);
        } else if heap.summary.is_trifle(bytes) {
            finding.minor = Some(Minor::Trifle);
        }
    }
}

/// The bytes that a finding's stacks held at the very end.
fn bytes_left(heap: &Scope, finding: &Finding) -> u64 {
    let of_resource = finding.resource.map(|resource| heap.of_resource(resource));
    let scope = of_resource.as_ref().unwrap_or(heap);
    let live = finding.site_ids().map(|site| scope.totals_of(site).live());
    live.sum::<Amount>().bytes
}
