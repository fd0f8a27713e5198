//! Builds recordings of imaginary heaps.

use recording::*;
use std::collections::HashMap;

pub const BLOCK: u64 = 16;

pub struct Heap {
    recording: Recording,
    frames: HashMap<String, FrameId>,
    rows: Vec<Row>,
    pub losses: Vec<Loss>,
}

impl Default for Heap {
    fn default() -> Self {
        let mut recording = Recording::default();
        recording.apply(Entry::Process(Identity::default())).unwrap();
        recording.apply(Entry::Update(0, Update::Heap("heap".into()))).unwrap();
        Heap { recording, frames: HashMap::new(), rows: Vec::new(), losses: Vec::new() }
    }
}

impl Heap {
    fn update(&mut self, update: Update) {
        self.recording.apply(Entry::Update(0, update)).unwrap();
    }

    /// A new site. Its frames are separated by spaces, innermost first, and inlined ones by `+`.
    pub fn site(&mut self, functions: &str) -> SiteId {
        let mut stack = Stack::Start;
        for names in functions.split(' ').rev() {
            let recording = &mut self.recording;
            let frame = *self.frames.entry(names.into()).or_insert_with(|| {
                let id = FrameId(recording.frames.len() as u32);
                let symbol =
                    |name: &str| Symbol { name: Some(name.into()), line: Some(1), ..Symbol::default() };
                recording.apply(Entry::Frames(vec![Frame { module: None, offset: id.0.into() }])).unwrap();
                recording.apply(Entry::Symbols(id, names.split('+').map(symbol).collect())).unwrap();
                id
            });
            recording.apply(Entry::Nodes(vec![Node { frame, callers: stack }])).unwrap();
            stack = Stack::Node(NodeId(recording.nodes.len() as u32 - 1));
        }
        self.update(Update::Sites(vec![Site { stack, heap: 0 }]));
        SiteId(self.recording.processes[0].sites.len() as u32 - 1)
    }

    /// A new site that loses some of its blocks and frees the rest.
    pub fn lose(&mut self, functions: &str, allocated: u64, lost: u64) -> &mut Loss {
        let (site, blocks) = (self.site(functions), |blocks| Amount { blocks, bytes: blocks * BLOCK });
        self.rows.push(Row { site, born: 0, allocated: blocks(allocated), freed: blocks(allocated - lost) });
        self.losses.push(Loss {
            site,
            direct: blocks(lost),
            held: Vec::new(),
            generations: 1,
            cycle: Vec::new(),
        });
        self.losses.last_mut().unwrap()
    }

    /// The recording of a process that was scanned and exited.
    pub fn scanned(mut self) -> Recording {
        let losses = self.losses.iter().filter(|loss| !loss.direct.is_zero()).cloned().collect();
        let tick = Tick::new(0, 1, &mut self.rows);
        for update in [
            Update::Tick(tick),
            Update::Scan(Scan { losses, at_exit: true, ..Scan::default() }),
            Update::End(End::Exited(0)),
        ] {
            self.update(update);
        }
        self.recording
    }
}
