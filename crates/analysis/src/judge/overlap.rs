//! Keeps one finding where a scan and the model both found the same blocks.

use crate::finding::{Evidence, Finding, Kind};

/// The `growing` findings, and the `losses` that none of them has already.
pub fn merge(
    mut growing: Vec<Finding>,
    mut losses: Vec<Finding>,
    is_sampled: bool,
) -> Vec<Finding> {
    // A few lost blocks on a stack that piles up reachable ones are a leak of their own. But a scan
    // of samples cannot tell the two apart.
    let stands_for_its_losses = |growth: &Finding| is_sampled || growth.kind == Kind::Lost;

    // Proven growth takes the place of its loss.
    losses.retain(|loss| {
        let mut proven = growing.iter_mut().filter(|growth| !growth.is_suspect());
        let same = proven.find(|growth| growth.shares_a_site_with(loss));
        let Some(growth) = same.filter(|growth| stands_for_its_losses(growth)) else {
            return true;
        };
        if growth.kind == Kind::Growing && !loss.is_suspect() {
            growth.prove_lost(Evidence::SomeLost);
        }
        false
    });
    let mut unproven_losses = Vec::from_iter(losses.extract_if(.., |loss| loss.is_suspect()));

    // A proven loss takes the place of growth that is only suspected.
    growing.retain(|growth| {
        !(growth.is_suspect() && stands_for_its_losses(growth) && overlaps(growth, &losses))
    });

    // Any growth takes the place of a loss that is only suspected.
    unproven_losses.retain(|loss| !overlaps(loss, &growing));

    growing.extend(losses);
    growing.extend(unproven_losses);
    growing
}

fn overlaps(finding: &Finding, others: &[Finding]) -> bool {
    others.iter().any(|other| other.shares_a_site_with(finding))
}
