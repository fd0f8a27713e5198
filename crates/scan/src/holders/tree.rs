//! The paths from the roots to all blocks, folded by site.

use crate::block::Group;
use recording::{Amount, Holder};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Past this many nodes, a site's blocks all go to one of its nodes, whatever their path.
const MOST_NODES: usize = 1 << 20;
/// A site's blocks are credited to at most this many globals, since an array has many addresses.
const GLOBALS_PER_SITE: u32 = 8;
/// A path is searched this far back for a site, or a list whose blocks come from ever new stacks
/// would take quadratic time.
const LONGEST_LOOP: usize = 256;
/// The result has the largest path of every site, and this many of their second largest.
const SECOND_PATHS: usize = 8192;

/// What holds the blocks of a node.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Parent {
    /// The blocks of the node with this index.
    Node(u32),
    /// The global variable at this address.
    Global(u64),
    /// Any other root.
    Other(Holder),
}

/// The blocks of one site that have one path.
pub struct Node {
    pub parent: Parent,
    group: Group,
    /// The index of its first block.
    pub example: u32,
    pub amount: Amount,
    /// How many of its blocks were reached by a link. A link is a pointer back to a site that is on
    /// the path already, as in a list or a tree.
    pub linked: u64,
    /// The longest run of such links.
    pub depth: u32,
}

/// A block that was reached, and the run of links that led to it.
#[derive(Clone, Copy)]
pub struct Visit {
    pub block: u32,
    pub node: u32,
    /// The node that the latest link on the path led to.
    linked_node: u32,
    /// How many links in a row led there.
    links: u32,
}

/// Where a pointer from a node's block to a site's leads.
#[derive(Clone, Copy)]
struct Step {
    node: u32,
    is_link: bool,
}

/// The nodes of one site.
struct SiteNodes {
    latest: u32,
    /// How many of them hang from globals.
    under_globals: u32,
}

#[derive(Default)]
pub struct Tree {
    nodes: Vec<Node>,
    steps: FxHashMap<(u32, Group), Step>,
    /// The nodes that hang from roots.
    tops: FxHashMap<(Parent, Group), u32>,
    sites: FxHashMap<Group, SiteNodes>,
}

impl Tree {
    /// Starts a path from `root` to `block`, which is of `group`.
    pub fn start(&mut self, root: Parent, group: Group, block: u32) -> Visit {
        let key = (root, group);
        let node = match self.tops.get(&key) {
            Some(node) => *node,
            None => {
                let node = self.add_node(key.0.clone(), group, block);
                self.tops.insert(key, node);
                node
            }
        };
        Visit {
            block,
            node,
            linked_node: node,
            links: 0,
        }
    }

    /// Extends the path of `from` to `block`, which is of `group`.
    #[inline]
    pub fn follow(&mut self, from: Visit, group: Group, block: u32) -> Visit {
        let step = match self.steps.get(&(from.node, group)) {
            Some(step) => *step,
            None => self.add_step(from.node, group, block),
        };
        if !step.is_link {
            return Visit {
                block,
                node: step.node,
                ..from
            };
        }
        let continues_run = from.linked_node == step.node;
        let links = if continues_run { from.links + 1 } else { 1 };
        let node = &mut self.nodes[step.node as usize];
        node.linked += 1;
        node.depth = node.depth.max(links);
        Visit {
            block,
            node: step.node,
            linked_node: step.node,
            links,
        }
    }

    #[inline]
    pub fn credit(&mut self, node: u32, amount: Amount) {
        self.nodes[node as usize].amount += amount;
    }

    /// For each node, whether it is among its site's largest, or on the path to one that is.
    pub fn worth_keeping(&self) -> Vec<bool> {
        let mut by_size: Vec<u32> = (0..self.nodes.len() as u32).collect();
        by_size.sort_by_key(|node| Reverse(self.nodes[*node as usize].amount.bytes));

        let mut is_kept = vec![false; self.nodes.len()];
        let mut seen_by_site: FxHashMap<Group, u32> = FxHashMap::default();
        let mut second_paths = 0;
        for node in by_size {
            let group = self.nodes[node as usize].group;
            let rank = seen_by_site.entry(group).or_default();
            *rank += 1;
            if *rank == 1 {
                self.keep_path(node, &mut is_kept);
            } else if *rank == 2 && second_paths < SECOND_PATHS {
                second_paths += 1;
                self.keep_path(node, &mut is_kept);
            }
        }
        is_kept
    }

    /// The nodes, each after its parent.
    pub fn into_nodes(self) -> Vec<Node> {
        self.nodes
    }

    fn keep_path(&self, node: u32, is_kept: &mut [bool]) {
        for node in self.path(node) {
            // A path can be as long as there are sites, so none is followed twice.
            if is_kept[node as usize] {
                return;
            }
            is_kept[node as usize] = true;
        }
    }

    fn add_step(&mut self, from: u32, group: Group, block: u32) -> Step {
        let earlier = self
            .path(from)
            .take(LONGEST_LOOP)
            .find(|node| self.nodes[*node as usize].group == group);
        let step = Step {
            node: earlier.unwrap_or_else(|| self.add_node(Parent::Node(from), group, block)),
            is_link: earlier.is_some(),
        };
        self.steps.insert((from, group), step);
        step
    }

    /// Returns a new node, or the site's latest if it may have no more.
    fn add_node(&mut self, parent: Parent, group: Group, example: u32) -> u32 {
        let is_global = matches!(parent, Parent::Global(_));
        let mut under_globals = 0;
        if let Some(site) = self.sites.get(&group) {
            let is_tree_full = self.nodes.len() >= MOST_NODES;
            let has_enough_globals = is_global && site.under_globals >= GLOBALS_PER_SITE;
            if is_tree_full || has_enough_globals {
                return site.latest;
            }
            under_globals = site.under_globals;
        }
        let index = self.nodes.len() as u32;
        let site = SiteNodes {
            latest: index,
            under_globals: under_globals + u32::from(is_global),
        };
        self.sites.insert(group, site);
        self.nodes.push(Node {
            parent,
            group,
            example,
            amount: Amount::default(),
            linked: 0,
            depth: 0,
        });
        index
    }

    /// `node` and those above it.
    fn path(&self, node: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(node), |node| self.parent_node(*node))
    }

    fn parent_node(&self, node: u32) -> Option<u32> {
        match self.nodes[node as usize].parent {
            Parent::Node(parent) => Some(parent),
            Parent::Global(_) | Parent::Other(_) => None,
        }
    }
}
