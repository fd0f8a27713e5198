//! Writes a simulated week of a server, one of whose stacks leaks, for `bench/week.py` and
//! `web/bench.mjs`.
//!
//! `week [STACKS PERCENT TICKS]`, where PERCENT of the stacks allocate in each tick.

use std::collections::HashMap;
use unbury_recording::*;

const FUNCTIONS: u32 = 20_000;
const WEEK: u64 = 7 * 24 * 3600 * 1_000_000_000;
/// Blocks live for fewer ticks than this.
const LIFE: u32 = 17;

fn hash(a: u32, b: u32) -> u32 {
    let mixed = (u64::from(a) << 32 | u64::from(b))
        .wrapping_add(1)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32
}

fn main() -> std::io::Result<()> {
    let given: Result<Vec<u32>, _> = std::env::args().skip(1).map(|word| word.parse()).collect();
    let [stacks, percent, ticks] = match given.as_deref() {
        Ok([]) => [100_000, 2, 336],
        Ok(&[stacks, percent, ticks]) if stacks > 0 && ticks > 0 => [stacks, percent, ticks],
        _ => {
            return Err(std::io::Error::other(
                "give no arguments, or STACKS PERCENT TICKS",
            ));
        }
    };
    let mut writer = Writer::default();
    writer.push(Entry::Process(Identity {
        pid: 1,
        command: vec!["week".into()],
        ..Identity::default()
    }));
    writer.update(0, Update::Heap("heap".into()));
    writer.push(Entry::Frames(
        (0..FUNCTIONS)
            .map(|id| Frame {
                module: None,
                offset: id.into(),
            })
            .collect(),
    ));
    for id in 0..FUNCTIONS {
        let name = format!("server::Component{}::operation_{id}", id / 20);
        let file = format!("component{}.cpp", id / 20);
        let symbol = Symbol {
            name: Some(name),
            file: Some(file),
            line: Some(id % 900 + 1),
            mangled: None,
        };
        writer.push(Entry::Symbols(FrameId(id), vec![symbol]));
    }
    // Stacks are 20 frames deep, and branch at each of the inner 17.
    let mut known = HashMap::new();
    let mut nodes = Vec::new();
    let mut sites = Vec::new();
    for site in 0..stacks {
        let stack = (0..20).rev().fold(Stack::Start, |callers, depth| {
            let node = Node {
                frame: FrameId(hash(site >> depth, depth) % FUNCTIONS),
                callers,
            };
            Stack::Node(*known.entry(node).or_insert_with(|| {
                nodes.push(node);
                NodeId(nodes.len() as u32 - 1)
            }))
        });
        sites.push(Site { stack, heap: 0 });
    }
    writer.push(Entry::Nodes(nodes));
    writer.update(0, Update::Sites(sites));
    let mut due = vec![Vec::new(); LIFE as usize];
    let none = Amount::default();
    let mut most = 0;
    for born in 0.. {
        let slot = |age| ((born + age) % LIFE) as usize;
        let leak = Amount {
            bytes: 4 << 20,
            blocks: 1024,
        };
        due[slot(0)].push(Row {
            site: SiteId(0),
            born,
            allocated: leak,
            freed: none,
        });
        for site in (1..stacks).filter(|site| hash(*site, born + 100) % 100 < percent) {
            let blocks = u64::from(hash(born, site) % 200 + 1);
            let amount = Amount {
                bytes: blocks * u64::from(16 + site % 500),
                blocks,
            };
            let row = Row {
                site: SiteId(site),
                born,
                allocated: none,
                freed: none,
            };
            due[slot(0)].push(Row {
                allocated: amount,
                ..row
            });
            due[slot(hash(site, born) % LIFE)].push(Row {
                freed: amount,
                ..row
            });
        }
        let end = u64::from(born + 1) * (WEEK / u64::from(ticks));
        writer.update(
            0,
            Update::Tick(Tick::new(born, end, &mut std::mem::take(&mut due[slot(0)]))),
        );
        // A recording is largest just before its old ticks are merged, so go on until then.
        let kept = writer.recording().processes[0].heap.timeline.ticks().len();
        if born + 1 >= ticks && kept >= most {
            break;
        }
        most = most.max(kept);
        writer.flush();
    }
    writer.update(0, Update::End(End::Running));
    file::write(writer.recording(), std::io::stdout().lock())
}
