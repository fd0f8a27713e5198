//! Finds what holds the reachable blocks.
//!
//! A breadth-first search gives each block its shortest path from a root. Blocks whose paths run
//! through the same sites are summed in one node of a tree, and a path that comes back to a site
//! folds into that site's node. So a list of a million blocks is one step. Blocks without a site go
//! by their size instead: see [`Group`].

use crate::block::Group;
use crate::blocks::Blocks;
use crate::context::Context;
use crate::graph::{Edge, Graph, PREFETCH};
use crate::interior;
use crate::roots::Roots;
use crate::target::Target;
use recording::{Amount, Holder, Holding};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

/// Past this many nodes, a site's blocks all go to one of its nodes, whatever their path.
const MAX_NODES: usize = 1 << 20;
/// A site's blocks are credited to at most this many globals, since an array has many addresses.
const GLOBALS_PER_SITE: u32 = 8;
/// A link back to the block before is looked for among this many of a block's pointers.
const BACK_LINK_SEARCH: usize = 16;
/// The result has the largest path of every site, and this many of their second largest.
const SECOND_PATHS: usize = 8192;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Parent {
    Node(u32),
    Global(u64),
    Other(Holder),
}

struct Node {
    parent: Parent,
    group: Group,
    example: u32,
    amount: Amount,
    linked: u64,
    depth: u32,
}

/// A block that was reached, and the run of links that led to it.
#[derive(Clone, Copy)]
struct Visit {
    block: u32,
    node: u32,
    linked_node: u32,
    links: u32,
}

#[derive(Default)]
struct Tree {
    nodes: Vec<Node>,
    /// The node for a site's blocks under a node, and whether that is a link back up the path.
    children: FxHashMap<(u32, Group), (u32, bool)>,
    tops: FxHashMap<(Parent, Group), u32>,
    /// For each site, its latest node, and how many of its nodes hang from globals.
    latest: FxHashMap<Group, (u32, u32)>,
}

impl Tree {
    fn add(&mut self, parent: Parent, group: Group, example: u32) -> u32 {
        let (new, is_global) = (self.nodes.len() as u32, matches!(parent, Parent::Global(_)));
        let (latest, globals) = self.latest.entry(group).or_insert((new, 0));
        if *latest == new
            || (self.nodes.len() < MAX_NODES && !(is_global && *globals >= GLOBALS_PER_SITE))
        {
            (*latest, *globals) = (new, *globals + u32::from(is_global));
            self.nodes.push(Node {
                parent,
                group,
                example,
                amount: Amount::default(),
                linked: 0,
                depth: 0,
            });
        }
        *latest
    }

    fn top(&mut self, parent: Parent, group: Group, block: u32) -> u32 {
        let key = (parent, group);
        self.tops.get(&key).copied().unwrap_or_else(|| {
            let node = self.add(key.0.clone(), group, block);
            self.tops.insert(key, node);
            node
        })
    }

    fn path(&self, node: u32) -> impl Iterator<Item = u32> + '_ {
        std::iter::successors(Some(node), |node| {
            if let Parent::Node(up) = self.nodes[*node as usize].parent {
                Some(up)
            } else {
                None
            }
        })
    }

    #[inline]
    fn follow(&mut self, from: Visit, group: Group, block: u32) -> Visit {
        let (node, is_link) = self
            .children
            .get(&(from.node, group))
            .copied()
            .unwrap_or_else(|| {
                /// A list whose blocks come from ever new stacks must not take quadratic time.
                const LONGEST_LOOP: usize = 256;
                let earlier = self
                    .path(from.node)
                    .take(LONGEST_LOOP)
                    .find(|node| self.nodes[*node as usize].group == group);
                let step = earlier.map_or_else(
                    || (self.add(Parent::Node(from.node), group, block), false),
                    |node| (node, true),
                );
                self.children.insert((from.node, group), step);
                step
            });
        if !is_link {
            return Visit {
                block,
                node,
                ..from
            };
        }
        let links = if from.linked_node == node {
            from.links + 1
        } else {
            1
        };
        let entry = &mut self.nodes[node as usize];
        (entry.linked, entry.depth) = (entry.linked + 1, entry.depth.max(links));
        Visit {
            block,
            node,
            linked_node: node,
            links,
        }
    }

    /// Which nodes are worth keeping.
    fn prune(&self) -> Vec<bool> {
        let mut by_size: Vec<u32> = (0..self.nodes.len() as u32).collect();
        by_size.sort_by_key(|node| Reverse(self.nodes[*node as usize].amount.bytes));
        let mut counts: FxHashMap<Group, u32> = FxHashMap::default();
        let mut seconds = 0;
        let is_main = |node: &u32| match *counts
            .entry(self.nodes[*node as usize].group)
            .and_modify(|count| *count += 1)
            .or_default()
        {
            0 => true,
            1 => {
                seconds += 1;
                seconds <= SECOND_PATHS
            }
            _ => false,
        };
        let mut kept = vec![false; self.nodes.len()];
        for node in by_size.into_iter().filter(is_main) {
            // A path can be as long as there are sites, so it is followed only up to one that is kept.
            self.path(node)
                .find(|node| std::mem::replace(&mut kept[*node as usize], true));
        }
        kept
    }
}

const RANKS: u8 = 8;

/// Roots are searched in this order. A name says most, and unknown memory is full of stale pointers.
/// Within each kind, what leads into the middle of a block comes last: it may be any number.
fn rank(parent: &Parent, edge: Edge) -> u8 {
    let kind = match parent {
        Parent::Global(_) => 0,
        Parent::Other(Holder::ThreadLocal(_) | Holder::Stack(_)) => 1,
        Parent::Other(Holder::Mapping(..)) => 2,
        _ => 3,
    };
    2 * kind + u8::from(edge.target_offset != 0)
}

/// Marks the blocks that follow another of their site in a one-way list or tree. Such a block is
/// held by that one, and any other pointer to it is likely a cursor or a leftover.
fn followers(blocks: &Blocks, graph: &Graph) -> Vec<bool> {
    let mut follows = vec![false; blocks.len()];
    for (block, index) in blocks.iter().zip(0..) {
        for target in graph
            .edges(index)
            .map(|edge| edge.target)
            .filter(|target| blocks.get(*target).group() == block.group())
        {
            follows[target as usize] |= graph
                .edges(target)
                .take(BACK_LINK_SEARCH)
                .all(|edge| edge.target != index);
        }
    }
    follows
}

/// The addresses in older blocks that globals point to, and those globals.
fn pointers_to_older(
    memory: &impl Target,
    roots: &Roots,
    context: &impl Context,
) -> BTreeMap<u64, u64> {
    let len = memory.word_len();
    let pages = (roots.ranges.iter()).flat_map(|range| {
        (range.start.next_multiple_of(len)..range.end).step_by(512 * len as usize)
    });
    let words = pages
        .filter(|page| context.in_module(*page))
        .flat_map(|page| {
            memory
                .words::<512>(page)
                .into_iter()
                .zip((page..).step_by(len as usize))
        });
    words
        .filter(|(word, at)| {
            *word != 0
                && roots.owners.get(word) == Some(&Holder::OlderBlock)
                && roots.ranges.contains(at)
        })
        .collect()
}

pub fn find(
    memory: &impl Target,
    blocks: &Blocks,
    graph: &Graph,
    roots: &Roots,
    context: &mut impl Context,
) -> Vec<Holding> {
    let (mut tree, mut seen, mut queue) =
        (Tree::default(), vec![false; blocks.len()], VecDeque::new());
    let parent = |origin: u64| match context.in_module(origin) {
        true => Parent::Global(origin),
        false => Parent::Other(
            roots
                .owners
                .get(&origin)
                .cloned()
                .unwrap_or(Holder::Runtime),
        ),
    };
    let follows = followers(blocks, graph);
    // For each node under an older block, one address in that block.
    let mut older: FxHashMap<u32, u64> = FxHashMap::default();
    // Pointers to followers from other sites wait to the end, when only rings are left for them.
    let mut deferred: Vec<(Visit, u32)> = Vec::new();
    for round in 0..=RANKS {
        let is_last = round == RANKS;
        let mut claim = |block: u32, is_link: bool| {
            (is_last || is_link || !follows[block as usize])
                .then(|| !std::mem::replace(&mut seen[block as usize], true))
        };
        for (origin, edge) in graph.root_edges() {
            let parent = parent(origin);
            if (is_last || rank(&parent, edge) == round) && claim(edge.target, false) == Some(true)
            {
                let is_older = parent == Parent::Other(Holder::OlderBlock);
                let node = tree.top(parent, blocks.get(edge.target).group(), edge.target);
                if is_older {
                    older.entry(node).or_insert(origin);
                }
                queue.push_back(Visit {
                    block: edge.target,
                    node,
                    linked_node: node,
                    links: 0,
                });
            }
        }
        for (from, target) in deferred
            .extract_if(.., |_| is_last)
            .filter(|(_, target)| claim(*target, false) == Some(true))
        {
            queue.push_back(tree.follow(from, blocks.get(target).group(), target));
        }
        let mut fetched = 0;
        while let Some(visit) = queue.pop_front() {
            if fetched == 0 {
                fetched = queue.len().min(PREFETCH) + 1;
                graph.prefetch(
                    queue.iter().take(PREFETCH).map(|next| next.block),
                    |target| {
                        blocks.get(target).born.unwrap_or(0) + u32::from(follows[target as usize])
                    },
                );
            }
            fetched -= 1;
            let block = blocks.get(visit.block);
            tree.nodes[visit.node as usize].amount += block.amount();
            for target in graph.edges(visit.block).map(|edge| edge.target) {
                let group = blocks.get(target).group();
                match claim(target, group == block.group()) {
                    Some(true) => queue.push_back(tree.follow(visit, group, target)),
                    Some(false) => {}
                    None => deferred.push((visit, target)),
                }
            }
        }
    }

    let globals = if older.is_empty() {
        BTreeMap::new()
    } else {
        pointers_to_older(memory, roots, context)
    };
    let (kept, mut places, mut holdings) = (tree.prune(), vec![0; tree.nodes.len()], Vec::new());
    for (index, node) in tree
        .nodes
        .into_iter()
        .enumerate()
        .filter(|(index, _)| kept[*index])
    {
        places[index] = holdings.len() as u32;
        let holder = match node.parent {
            Parent::Node(parent) => Holder::Blocks(places[parent as usize]),
            Parent::Global(address) => context
                .frame(address)
                .map_or(Holder::Runtime, Holder::Global),
            Parent::Other(holder) => {
                let global = older.get(&(index as u32)).and_then(|inside| {
                    let (start, global) = globals.range(..=inside).next_back()?;
                    (inside - start < memory.block_size(*start)?).then_some(*global)
                });
                global
                    .and_then(|global| context.frame(global))
                    .map_or(holder, Holder::OlderBlockOf)
            }
        };
        let object = interior::object(memory, blocks.get(node.example), context);
        holdings.push(Holding {
            holder,
            object,
            amount: node.amount,
            linked: node.linked,
            depth: node.depth.into(),
        });
    }
    holdings
}
