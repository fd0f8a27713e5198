//! Finds the leader of each lost structure: the block from which its others can be reached.

use crate::graph::Graph;
use crate::mark::Reach;

/// Stands for no leader. An `Option` would double a table that has an entry for every block.
const UNCLAIMED: u32 = u32::MAX;

pub struct Leaders<'a> {
    graph: &'a Graph,
    reach: &'a [Reach],
    /// For each lost block, the index of its leader. A leader has its own.
    by_block: Vec<u32>,
    definitely_lost: Vec<u32>,
}

impl<'a> Leaders<'a> {
    /// `lost` has all unreachable blocks. Of those in a cycle, the one that comes first leads.
    pub fn find(graph: &'a Graph, reach: &'a [Reach], lost: &[u32]) -> Self {
        let mut leaders = Leaders {
            graph,
            reach,
            by_block: vec![UNCLAIMED; reach.len()],
            definitely_lost: Vec::new(),
        };

        // As in valgrind: each unclaimed block leads, until a later leader's blocks point to it.
        let mut candidates = Vec::new();
        let mut is_deposed = vec![false; reach.len()];
        for &block in lost {
            if leaders.leader_of(block) == UNCLAIMED {
                leaders.claim(block, |met| is_deposed[met as usize] = true);
                candidates.push(block);
            }
        }
        candidates.retain(|candidate| !is_deposed[*candidate as usize]);

        // That leaves two leaders where a block points into the side of an older cycle, but it is
        // one structure. No leader reaches a later one, so claiming again from the last finds the
        // true ones.
        leaders.by_block.fill(UNCLAIMED);
        for &candidate in candidates.iter().rev() {
            if leaders.leader_of(candidate) == UNCLAIMED {
                leaders.claim(candidate, |_| {});
            }
        }
        leaders.definitely_lost = candidates;
        leaders
    }

    #[inline]
    pub fn leader_of(&self, block: u32) -> u32 {
        self.by_block[block as usize]
    }

    /// The blocks that valgrind calls definitely lost, in the order given. They are the leaders,
    /// and the first block of each cycle that a younger block points into the side of.
    pub fn definitely_lost(&self) -> &[u32] {
        &self.definitely_lost
    }

    /// Claims for `leader` the unclaimed lost blocks that it reaches. Passes to `meet` each block
    /// of another leader that those point to.
    fn claim(&mut self, leader: u32, mut meet: impl FnMut(u32)) {
        self.by_block[leader as usize] = leader;
        let mut pending = vec![leader];
        while let Some(block) = pending.pop() {
            for target in self.graph.targets(block) {
                if self.reach[target as usize] != Reach::None {
                    continue;
                }
                let claimant = self.leader_of(target);
                if claimant == UNCLAIMED {
                    self.by_block[target as usize] = leader;
                    pending.push(target);
                } else if claimant != leader {
                    meet(target);
                }
            }
        }
    }
}
