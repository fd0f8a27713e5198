//! Adds up the blocks by how they are reached.

use crate::blocks::Blocks;
use crate::context::{Context, reported_site};
use crate::mark::Reach;
use crate::roots::Roots;
use recording::{Amount, Classes, Reached, SiteId};

/// The four classes. Of the unreachable blocks, those that are not `definitely_lost` are
/// indirectly lost.
pub fn classes(
    blocks: &Blocks,
    roots: &Roots,
    reach: &[Reach],
    definitely_lost: Amount,
) -> Classes {
    let mut classes = Classes {
        definitely_lost,
        ..Classes::default()
    };
    let mut unreachable = Amount::default();
    for (block, reach) in blocks.iter().zip(reach) {
        if roots.is_inherited(block) {
            continue;
        }
        match reach {
            Reach::Definite => classes.still_reachable += block.amount(),
            Reach::Possible => classes.possibly_lost += block.amount(),
            Reach::None => unreachable += block.amount(),
        }
    }
    classes.indirectly_lost = unreachable - definitely_lost;
    classes
}

/// The blocks that are not lost, by site.
pub fn reached(
    blocks: &Blocks,
    roots: &Roots,
    reach: &[Reach],
    context: &mut impl Context,
) -> Vec<Reached> {
    let none = Amount::default();
    // Each is at the index of its site.
    let mut sites: Vec<Reached> = Vec::new();
    for (block, reach) in blocks.iter().zip(reach) {
        if *reach == Reach::None {
            continue;
        }
        let site = reported_site(block, context);
        while sites.len() <= site.index() {
            sites.push(Reached {
                site: SiteId(sites.len() as u32),
                possibly_lost: none,
                still_reachable: none,
            });
        }
        let sums = &mut sites[site.index()];
        if *reach == Reach::Definite {
            sums.still_reachable += block.amount();
        } else {
            sums.possibly_lost += block.amount();
        }
    }
    sites.retain(|sums| {
        let has_blocks = sums.possibly_lost != none || sums.still_reachable != none;
        has_blocks && Some(sums.site) != roots.inherited
    });
    // The caller keeps these, and most sites have no blocks.
    sites.shrink_to_fit();
    sites
}
