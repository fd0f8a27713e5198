//! Files that earlier releases wrote must keep their meaning.

use unbury_recording::*;

/// A recording with every kind of entry that format 1 has.
fn format_1() -> Recording {
    let site = SiteId(0);
    let frame = FrameId(0);
    let amount = Amount {
        bytes: 400,
        blocks: 10,
    };
    let object = Object {
        site,
        class: Some(frame),
    };
    let holders = [
        Holder::Global(frame),
        Holder::Blocks(0),
        Holder::Stack("main".into()),
        Holder::ThreadLocal("worker".into()),
        Holder::Mapping("pool".into(), 4096),
        Holder::OlderBlock,
        Holder::Runtime,
    ];
    let scan = |at_exit| Scan {
        time: 5,
        at_exit,
        classes: Classes {
            definitely_lost: amount,
            indirectly_lost: Amount::block(1),
            possibly_lost: Amount::block(2),
            still_reachable: Amount::block(3),
        },
        losses: vec![Loss {
            site,
            direct: amount,
            held: vec![(site, Amount::block(1))],
            generations: 2,
            cycle: vec![object],
        }],
        holdings: holders
            .iter()
            .map(|holder| Holding {
                holder: holder.clone(),
                object,
                amount,
                linked: 9,
                depth: 8,
            })
            .collect(),
    };
    let tick = Tick::new(
        3,
        1000,
        &mut [Row {
            site,
            born: 1,
            allocated: amount,
            freed: Amount::block(40),
        }],
    );
    let changes = [
        Change::Allocated { site, size: 40 },
        Change::Freed { back: 1 },
    ];
    let stacks = [
        Stack::Node(NodeId(0)),
        Stack::Start,
        Stack::Truncated,
        Stack::Broken,
    ];
    let updates = [
        Update::Heap("libc.so.6".into()),
        Update::Sites(stacks.map(|stack| Site { stack, heap: 0 }).into()),
        Update::Tick(Tick {
            unknown_frees: Amount::block(7),
            private_bytes: Some(1 << 20),
            ..tick
        }),
        Update::Events(changes.map(|change| Event { delay: 6, change }).into()),
        Update::Scan(scan(false)),
        Update::Scan(scan(true)),
        Update::Threads(vec![(site, "worker".into())]),
        Update::Limit(Limit {
            is_cgroup: true,
            total: 9000,
            available: 800,
        }),
    ];
    let module = |origin| {
        Entry::Module(Module {
            path: b"server".into(),
            build_id: vec![1, 2],
            bias: 4096,
            first_tick: 1,
            origin,
        })
    };
    let symbol = Symbol {
        mangled: Some("_Z1fv".into()),
        name: Some("f()".into()),
        file: Some("f.cpp".into()),
        line: Some(5),
    };
    let shared = [
        Entry::Frames(vec![Frame {
            module: Some(ModuleId(2)),
            offset: 77,
        }]),
        Entry::Nodes(vec![Node {
            frame,
            callers: Stack::Start,
        }]),
        Entry::Symbols(frame, vec![symbol]),
        Entry::SourceLine("f.cpp".into(), 5, "new int;".into()),
        Entry::BlindSpot(BlindSpot::severe("code", "message")),
    ];
    let ends = [
        End::Exited(3),
        End::Signaled {
            number: 9,
            name: "SIGKILL".into(),
        },
        End::Replaced,
        End::Running,
        End::Vanished,
    ];
    let processes = (0..).zip(ends).flat_map(|(index, end)| {
        let identity = Identity {
            pid: 40 + index,
            command: vec!["server".into()],
            began: 11,
            is_shell: false,
            attached: true,
        };
        [
            Entry::Process(identity),
            Entry::Update(index, Update::End(end)),
        ]
    });
    let mut recording = Recording::default();
    let modules = [Origin::Runtime, Origin::System, Origin::Program].map(module);
    for entry in modules
        .into_iter()
        .chain(shared)
        .chain(processes)
        .chain(updates.map(|update| Entry::Update(0, update)))
    {
        recording.apply(entry).unwrap();
    }
    recording
}

#[test]
fn a_file_of_format_1_reads_as_it_was_written() {
    assert_eq!(
        file::read(std::fs::read("tests/format-1.unbury").unwrap().as_slice()).unwrap(),
        format_1()
    );
}

/// The same with every kind of entry that format 2 adds.
fn format_2() -> Recording {
    let mut recording = format_1();
    let image = PeImage {
        size: 4096,
        timestamp: Some(7),
        pdb: Some("server.pdb".into()),
    };
    let sample = |time| {
        Update::Sample(Sample {
            time,
            values: [1, 2, 3, 4, 5].map(|value| Some(time * value)),
        })
    };
    let sources = [
        Source::Counters,
        Source::Snapshots,
        Source::Comparison { counted: true },
        Source::Trace,
    ];
    let updates = [
        Update::Heap("private".into()),
        Update::HeapOrigin(0, HeapOrigin::Global(FrameId(0))),
        Update::HeapOrigin(1, HeapOrigin::Created(Stack::Node(NodeId(0)))),
        Update::BacktraceIds(vec![(SiteId(1), "BackTrace1F".into())]),
        sample(10),
        Update::Restart(20),
        sample(20),
    ];
    let entries = ([
        Entry::PeImage(ModuleId(2), image),
        Entry::Update(1, Update::Parent(0)),
    ]
    .into_iter())
    .chain(updates.map(|update| Entry::Update(0, update)))
    .chain(
        (1..)
            .zip(sources)
            .map(|(index, source)| Entry::Update(index, Update::Source(source))),
    );
    for entry in entries {
        recording.apply(entry).unwrap();
    }
    recording
}

/// A whole recording holds series, so a single sample follows it.
const LAST_OF_FORMAT_2: Entry = Entry::Update(
    1,
    Update::Sample(Sample {
        time: 3,
        values: [Some(9), None, None, Some(8), None],
    }),
);

#[test]
fn a_file_of_format_2_reads_as_it_was_written() {
    let mut recording = format_2();
    recording.apply(LAST_OF_FORMAT_2).unwrap();
    assert_eq!(
        file::read(std::fs::read("tests/format-2.unbury").unwrap().as_slice()).unwrap(),
        recording
    );
}

/// The same with every kind of entry that format 3 adds.
fn format_3() -> Recording {
    let mut recording = format_2();
    let site = SiteId(0);
    let amount = Amount::block(4096);
    let loss = Loss {
        site,
        direct: amount,
        held: Vec::new(),
        generations: 1,
        cycle: Vec::new(),
    };
    let resources = Resource::ALL.into_iter().flat_map(|resource| {
        let updates = [
            ResourceUpdate::Sites(vec![Site {
                stack: Stack::Node(NodeId(0)),
                heap: Resource::RESERVED,
            }]),
            ResourceUpdate::Tick(Tick::new(
                0,
                5,
                &mut [Row {
                    site,
                    born: 0,
                    allocated: amount,
                    freed: Amount::default(),
                }],
            )),
            ResourceUpdate::Scan(Scan {
                time: 5,
                losses: vec![loss.clone()],
                ..Scan::default()
            }),
        ];
        updates.map(|update| Update::Resource(resource, update))
    });
    let memory = Breakdown {
        time: 1,
        heap: 2,
        blocks: 3,
        allocator: 4,
        has_unknown_blocks: true,
        mappings: 5,
        stacks: 6,
        agent: 7,
        other: 8,
    };
    let updates = [
        Update::Role(Role {
            is_fork: true,
            is_systems: false,
        }),
        Update::Breakdown(memory),
        Update::Suppressions("leak:f".into()),
        Update::Reached(vec![Reached {
            site,
            possibly_lost: Amount::block(1),
            still_reachable: amount,
        }]),
        Update::Interval(0, 65536),
        Update::Sites(vec![Site {
            stack: Stack::Unsure,
            heap: 0,
        }]),
        Update::AddressLimit(Limit {
            is_cgroup: false,
            total: 2 << 30,
            available: 700,
        }),
    ];
    let entries = resources
        .chain(updates)
        .map(|update| Entry::Update(0, update))
        .chain([Entry::Unlisted(9)]);
    for entry in entries {
        recording.apply(entry).unwrap();
    }
    recording
}

#[test]
fn a_file_of_format_3_reads_as_it_was_written() {
    assert_eq!(
        file::read(std::fs::read("tests/format-3.unbury").unwrap().as_slice()).unwrap(),
        format_3()
    );
}

/// The same with every kind of entry that format 4 adds.
fn format_4() -> Recording {
    let mut recording = format_3();
    let site = SiteId(0);
    let amount = Amount::block(64);
    let fillings = [None, Some(Resource::Mapping)].map(|resource| Filling {
        resource,
        site,
        size: 9,
        used: 5,
    });
    let usage = Usage {
        parts: recording.processes[0].breakdown.unwrap(),
        fillings: fillings.into(),
    };
    let holding = Holding {
        holder: Holder::Kernel,
        object: Object { site, class: None },
        amount,
        linked: 0,
        depth: 0,
    };
    let updates = [
        Update::Usage(usage),
        Update::WeaklyHeld(amount),
        Update::Input(2, 7),
        Update::Output(4096),
        Update::Scan(Scan {
            time: 6,
            holdings: vec![holding],
            ..Scan::default()
        }),
    ];
    let entries = updates
        .map(|update| Entry::Update(0, update))
        .into_iter()
        .chain([
            Entry::Host("db1".into()),
            Entry::LineMark("a.c".into(), 3, 77),
            Entry::Packages(ModuleId(0), ["tokio".into()].into()),
        ]);
    for entry in entries {
        recording.apply(entry).unwrap();
    }
    recording
}

#[test]
fn a_file_of_format_4_reads_as_it_was_written() {
    assert_eq!(
        file::read(std::fs::read("tests/format-4.unbury").unwrap().as_slice()).unwrap(),
        format_4()
    );
}

/// The header of a file, and the entries of its chunks. Another release of zstd may pack otherwise.
fn unpacked(file: &[u8]) -> Vec<u8> {
    let (header, mut rest) = file.split_at(16);
    let mut bytes = header.to_vec();
    while let Some((chunk_header, after)) = rest.split_at_checked(12) {
        let packed_len = u32::from_le_bytes(chunk_header[..4].try_into().unwrap());
        let (packed, next) = after.split_at(packed_len as usize);
        bytes.extend(zstd::decode_all(packed).unwrap());
        rest = next;
    }
    bytes
}

#[test]
fn a_recording_is_written_as_the_sample_of_format_4_has_it() {
    let mut written = Vec::new();
    file::write(&format_4(), &mut written).unwrap();
    let sample = std::fs::read("tests/format-4.unbury").unwrap();
    assert_eq!(unpacked(&written), unpacked(&sample));
}
