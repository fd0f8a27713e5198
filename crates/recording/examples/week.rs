//! Writes a simulated week of a server with 100,000 stacks, one of which leaks, for `web/bench.mjs`.

use std::collections::HashMap;
use unbury_recording::*;

const STACKS: u32 = 100_000;
const FUNCTIONS: u32 = 20_000;
const TICKS: u32 = 336;
const HALF_HOUR: u64 = 1_800_000_000_000;

fn hash(a: u32, b: u32) -> u32 {
    let mixed = (u64::from(a) << 32 | u64::from(b)).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32
}

fn main() -> std::io::Result<()> {
    let mut writer = Writer::default();
    writer.push(Entry::Process(Identity { pid: 1, command: vec!["week".into()], ..Identity::default() }));
    writer.update(0, Update::Heap("heap".into()));
    writer.push(Entry::Frames((0..FUNCTIONS).map(|id| Frame { module: None, offset: id.into() }).collect()));
    for id in 0..FUNCTIONS {
        let (name, file) =
            (format!("server::Component{}::operation_{id}", id / 20), format!("component{}.cpp", id / 20));
        let symbol = Symbol { name: Some(name), file: Some(file), line: Some(id % 900 + 1), mangled: None };
        writer.push(Entry::Symbols(FrameId(id), vec![symbol]));
    }
    // Stacks are 20 frames deep, and branch at each of the inner 17.
    let (mut known, mut nodes, mut sites) = (HashMap::new(), Vec::new(), Vec::new());
    for site in 0..STACKS {
        let stack = (0..20).rev().fold(Stack::Start, |callers, depth| {
            let node = Node { frame: FrameId(hash(site >> depth, depth) % FUNCTIONS), callers };
            Stack::Node(*known.entry(node).or_insert_with(|| {
                nodes.push(node);
                NodeId(nodes.len() as u32 - 1)
            }))
        });
        sites.push(Site { stack, heap: 0 });
    }
    writer.push(Entry::Nodes(nodes));
    writer.update(0, Update::Sites(sites));
    // In each tick, 2% of the stacks allocate blocks that live for up to eight hours.
    let (mut due, none) = (vec![Vec::new(); TICKS as usize + 17], Amount::default());
    for born in 0..TICKS {
        let leak = Amount { bytes: 4 << 20, blocks: 1024 };
        due[born as usize].push(Row { site: SiteId(0), born, allocated: leak, freed: none });
        for site in (1..STACKS).filter(|site| hash(*site, born + 100).is_multiple_of(50)) {
            let blocks = u64::from(hash(born, site) % 200 + 1);
            let amount = Amount { bytes: blocks * u64::from(16 + site % 500), blocks };
            let row = Row { site: SiteId(site), born, allocated: none, freed: none };
            due[born as usize].push(Row { allocated: amount, ..row });
            due[(born + hash(site, born) % 17) as usize].push(Row { freed: amount, ..row });
        }
        writer.update(
            0,
            Update::Tick(Tick::new(born, u64::from(born + 1) * HALF_HOUR, &mut due[born as usize])),
        );
    }
    writer.update(0, Update::End(End::Running));
    file::write(writer.recording(), std::io::stdout().lock())
}
