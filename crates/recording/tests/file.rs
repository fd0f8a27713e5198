//! The file format against random recordings and random damage.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use unbury_recording::output::{Access, Destination};
use unbury_recording::*;

/// For each tick, rows of a site, an age and a size.
type Plan = Vec<Vec<(u32, u32, u64)>>;

fn plans(ticks: std::ops::Range<usize>) -> impl Strategy<Value = Plan> {
    prop::collection::vec(
        prop::collection::vec((0..4u32, 0..50u32, 0..1u64 << 40), 0..4),
        ticks,
    )
}

/// Records `plan` through a real file, and returns the recording and the file's bytes.
fn record(plan: &Plan) -> (Recording, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("recording");
    let mut writer = Writer::begin(Destination::named(&path, Access::Owner).unwrap(), None);
    writer.push(Entry::Process(Identity {
        pid: 7,
        command: vec!["a b".into()],
        ..Identity::default()
    }));
    writer.push(Entry::Frames(vec![Frame {
        module: None,
        offset: u64::MAX,
    }]));
    writer.push(Entry::Nodes(vec![Node {
        frame: FrameId(0),
        callers: Stack::Broken,
    }]));
    writer.update(0, Update::Heap("heap".into()));
    writer.update(
        0,
        Update::Sites(vec![
            Site {
                stack: Stack::Node(NodeId(0)),
                heap: 0
            };
            4
        ]),
    );
    for (number, rows) in (0u32..).zip(plan) {
        let row = |&(site, age, size)| Row {
            site: SiteId(site),
            born: number.saturating_sub(age),
            allocated: Amount::block(size),
            freed: Amount::block(1),
        };
        let mut rows: Vec<_> = rows.iter().map(row).collect();
        writer.update(
            0,
            Update::Tick(Tick::new(number, u64::from(number) * 1000, &mut rows)),
        );
        writer.flush();
    }
    writer.finish().unwrap();
    (writer.recording().clone(), std::fs::read(path).unwrap())
}

proptest! {
    #![proptest_config(Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn the_file_equals_memory_and_keeps_the_totals_through_rewrites(plan in plans(1..900)) {
        let (recording, bytes) = record(&plan);
        prop_assert_eq!(&file::read(bytes.as_slice()).unwrap(), &recording);
        let blocks = plan.iter().flatten().map(|(_, _, size)| Amount::block(*size));
        let totals: Totals = recording.processes[0].heap.totals().into_iter().sum();
        prop_assert_eq!(totals.allocated, blocks.sum::<Amount>());
    }

    #[test]
    fn damage_anywhere_is_noticed_and_costs_only_what_follows(
        plan in plans(1..6),
        mask in 1..=255u8,
    ) {
        let (whole, bytes) = record(&plan);
        let ticks = whole.processes[0].heap.timeline.ticks();
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] ^= mask;
            if let Ok(part) = file::read(changed.as_slice()) {
                prop_assert!(part == whole || part.blind_spots[0].code == "damaged_recording");
                prop_assert!(ticks.starts_with(part.processes[0].heap.timeline.ticks()));
            }
            if let Ok(part) = file::read(&bytes[..at]) {
                prop_assert!(ticks.starts_with(part.processes[0].heap.timeline.ticks()));
            }
        }
    }
}

#[test]
fn an_entry_that_refers_to_nothing_is_refused() {
    let (mut recording, _) = record(&vec![vec![]]);
    let before = recording.clone();
    let row = Row {
        site: SiteId(4),
        born: 0,
        allocated: Amount::block(1),
        freed: Amount::default(),
    };
    for entry in [
        Entry::Frames(vec![Frame {
            module: Some(ModuleId(0)),
            offset: 0,
        }]),
        Entry::Nodes(vec![Node {
            frame: FrameId(0),
            callers: Stack::Node(NodeId(1)),
        }]),
        Entry::Symbols(FrameId(1), Vec::new()),
        Entry::Update(1, Update::End(End::Replaced)),
        Entry::Update(
            0,
            Update::Sites(vec![Site {
                stack: Stack::Start,
                heap: 1,
            }]),
        ),
        Entry::Update(0, Update::Tick(Tick::new(1, 1, &mut [row]))),
        Entry::Update(0, Update::Tick(Tick::new(0, 1, &mut []))),
        Entry::Update(
            0,
            Update::Events(vec![Event {
                delay: 0,
                change: Change::Freed { back: 1 },
            }]),
        ),
    ] {
        assert!(
            recording.apply(entry.clone()).is_err() && recording == before,
            "{entry:?}"
        );
    }
}

#[test]
fn weeks_of_samples_keep_the_file_small_and_equal_to_memory() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("recording");
    let mut writer = Writer::begin(Destination::named(&path, Access::Owner).unwrap(), None);
    writer.push(Entry::Process(Identity::default()));
    for minute in 0..50_000u64 {
        let values = [1, 2, 3, 4, 5].map(|counter| Some(minute * minute % (counter << 30)));
        writer.update(
            0,
            Update::Sample(Sample {
                time: minute * 60_000_000_000,
                values,
            }),
        );
        writer.flush();
    }
    let bytes = std::fs::read(path).unwrap();
    assert!(bytes.len() < 400_000, "{}", bytes.len());
    assert_eq!(&file::read(bytes.as_slice()).unwrap(), writer.recording());
}

#[test]
fn a_damaged_tail_is_not_read() {
    let (whole, bytes) = record(&vec![vec![(0, 0, 8)]]);
    // The last has the sizes of a chunk of 200 MiB.
    for pattern in [&[0][..], &[0xff], b"junk\n", &[0, 0, 0x80, 0x0c]] {
        let tail = pattern.repeat(1000);
        let file = [bytes.as_slice(), &tail].concat();
        let mut unread = file.as_slice();
        let read = file::read(&mut unread).unwrap();
        assert!(tail.len() - unread.len() <= 16, "{pattern:?}");
        assert_eq!(read.processes, whole.processes);
        assert_eq!(read.blind_spots[0].code, "damaged_recording");
    }
}
