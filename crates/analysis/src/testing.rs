//! Builds recordings of imaginary heaps.

use recording::*;
use std::collections::HashMap;

pub const BLOCK: u64 = 16;

pub struct Heap {
    pub recording: Recording,
    frames: HashMap<String, FrameId>,
    nodes: HashMap<Node, NodeId>,
    rows: Vec<Row>,
    pub losses: Vec<Loss>,
}

impl Default for Heap {
    fn default() -> Self {
        let mut recording = Recording::default();
        recording
            .apply(Entry::Process(Identity::default()))
            .unwrap();
        recording
            .apply(Entry::Update(0, Update::Heap("heap".into())))
            .unwrap();
        Heap {
            recording,
            frames: HashMap::new(),
            nodes: HashMap::new(),
            rows: Vec::new(),
            losses: Vec::new(),
        }
    }
}

impl Heap {
    pub fn update(&mut self, update: Update) {
        self.recording.apply(Entry::Update(0, update)).unwrap();
    }

    /// The frame with these names, which are separated by `+`, innermost first.
    pub fn frame(&mut self, names: &str) -> FrameId {
        if let Some(frame) = self.frames.get(names) {
            return *frame;
        }
        let id = FrameId(self.recording.frames.len() as u32);
        let symbol = |name: &str| {
            let (name, line) = name.split_once('@').unwrap_or((name, "1"));
            let (file, name) = name
                .rsplit_once('!')
                .map_or((None, name), |(file, name)| (Some(file.into()), name));
            Symbol {
                name: Some(name.into()),
                file,
                line: line.parse().ok(),
                ..Symbol::default()
            }
        };
        self.recording
            .apply(Entry::Frames(vec![Frame {
                module: None,
                offset: id.0.into(),
            }]))
            .unwrap();
        self.recording
            .apply(Entry::Symbols(id, names.split('+').map(symbol).collect()))
            .unwrap();
        self.frames.insert(names.into(), id);
        id
    }

    /// A new site. Its frames are separated by spaces, innermost first. `f@2` is line 2 of `f`,
    /// and `a.c!f` is in that file.
    pub fn site(&mut self, functions: &str) -> SiteId {
        let mut stack = Stack::Start;
        for names in functions.split(' ').rev() {
            let node = Node {
                frame: self.frame(names),
                callers: stack,
            };
            stack = Stack::Node(*self.nodes.entry(node).or_insert_with(|| {
                self.recording.apply(Entry::Nodes(vec![node])).unwrap();
                NodeId(self.recording.nodes.len() as u32 - 1)
            }));
        }
        self.update(Update::Sites(vec![Site { stack, heap: 0 }]));
        SiteId(self.recording.processes[0].heap.sites.len() as u32 - 1)
    }

    /// A new site that loses some of its blocks and frees the rest.
    pub fn lose(&mut self, functions: &str, allocated: u64, lost: u64) -> &mut Loss {
        let site = self.site(functions);
        let blocks = |blocks| Amount {
            blocks,
            bytes: blocks * BLOCK,
        };
        self.rows.push(Row {
            site,
            born: 0,
            allocated: blocks(allocated),
            freed: blocks(allocated - lost),
        });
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
        let losses = self
            .losses
            .iter()
            .filter(|loss| !loss.direct.is_zero())
            .cloned()
            .collect();
        let tick = Tick::new(0, 1, &mut self.rows);
        for update in [
            Update::Tick(tick),
            Update::Scan(Scan {
                losses,
                at_exit: true,
                ..Scan::default()
            }),
            Update::End(End::Exited(0)),
        ] {
            self.update(update);
        }
        self.recording
    }
}
