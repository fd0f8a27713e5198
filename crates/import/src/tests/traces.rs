use super::synth::etl::{self, Form};
use super::synth::{Call, NTDLL, PROGRAM, Step, ten_ints, text};
use super::*;
use analysis::{Verdict, analyse};
use recording::{Amount, Totals};
use std::collections::BTreeMap;

/// A program that makes random calls on two heaps, and the blocks that it leaves to each caller.
fn play(calls: &[(u8, u64, u64, u64)]) -> (Vec<Step>, BTreeMap<u64, Amount>) {
    let mut steps = Vec::new();
    let mut blocks = BTreeMap::<u64, (u64, u64)>::new();
    for (time, &(kind, slot, caller, size)) in (5..).zip(calls) {
        let address = 0x1000 + slot * 16;
        let elsewhere = 0x1000 + (slot + 2) * 16;
        let (call, kept) = match (blocks.remove(&address), kind) {
            (None, _) => (Call::Alloc(address, size), Some(address)),
            (_, 0) => (Call::Realloc(address, address, size), Some(address)),
            (_, 1) if !blocks.contains_key(&elsewhere) => {
                (Call::Realloc(address, elsewhere, size), Some(elsewhere))
            }
            _ => (Call::Free(address), None),
        };
        blocks.extend(kept.map(|address| (address, (caller, size))));
        let stack = vec![NTDLL + 0x100, PROGRAM + 0x1001 + caller];
        steps.push(Step {
            time: time * 3,
            tid: 8 + kind as u32,
            heap: 0x100 << (slot % 2),
            call,
            stack,
        });
    }
    let mut left = BTreeMap::<u64, Amount>::new();
    for (caller, size) in blocks.into_values() {
        *left.entry(caller).or_default() += Amount::block(size);
    }
    (steps, left)
}

fn left(recording: &Recording) -> BTreeMap<u64, Amount> {
    let process = &recording.processes[0];
    let mut left = BTreeMap::<u64, Amount>::new();
    for (site, totals) in process
        .heap
        .sites
        .iter()
        .zip(process.heap.totals())
        .filter(|(_, totals)| totals.live().blocks > 0)
    {
        let place = &analysis::places(recording, site.stack)[1];
        let named = place
            .function
            .as_ref()
            .map(|name| u64::from_str_radix(&name[name.len() - 4..], 16).unwrap() - 1);
        *left
            .entry(named.unwrap_or(place.offset) - 0x1000)
            .or_default() += totals.live();
    }
    left
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn every_form_of_a_trace_leaves_each_caller_its_blocks(
        calls in prop::collection::vec((0..4u8, 0..24u64, 0..9u64, 0..1u64 << 30), 1..200),
        bits: [bool; 4],
    ) {
        let [is_32_bit, is_compressed, has_keys, exits] = bits;
        let form = Form { is_32_bit, is_compressed, has_keys, exits, lost: 0 };
        let (steps, expected) = play(&calls);
        let trace = read(etl::write(&steps, form)).unwrap();
        prop_assert_eq!((&left(&trace), codes(&trace)), (&expected, vec!["no_scan"]));
        for saved in savings(&text::dumper(&steps, exits)) {
            let dump = read(saved).unwrap();
            prop_assert_eq!(&left(&dump), &expected);
            prop_assert_eq!(
                dump.processes[0].heap.timeline.ticks(),
                trace.processes[0].heap.timeline.ticks()
            );
        }
    }
}

#[test]
fn ten_ints_come_first_among_five_heaps_that_the_exit_destroys() {
    let steps = ten_ints();
    let forms = [false, true].map(|is| Form {
        is_32_bit: is,
        is_compressed: !is,
        has_keys: is,
        exits: true,
        lost: 0,
    });
    let files = [
        etl::write(&steps, forms[0]),
        etl::write(&steps, forms[1]),
        text::dumper(&steps, true).into(),
        text::dumper(&steps, false).into(),
    ];
    for (file, label) in files.iter().zip([
        "test_leak.exe+0x1014",
        "test_leak.exe+0x1014",
        "Map::at_1015",
        "Map::at_1015",
    ]) {
        let recording = read(file).unwrap();
        let findings = analyse(&recording).findings;
        let summary = findings.iter().map(|one| {
            (
                one.amount,
                one.trace.blame().unwrap().label(),
                one.heap.clone().unwrap().name,
            )
        });
        assert_eq!(
            Vec::from_iter(summary),
            [(
                Amount {
                    bytes: 40,
                    blocks: 10
                },
                label.into(),
                "heap 0x3000000".into()
            )]
        );
        assert_eq!(
            (
                recording.processes[0].heaps.len(),
                recording.processes[0].name()
            ),
            (5, "test_leak.exe")
        );
    }
    let recording = read(&files[0]).unwrap();
    let program = recording
        .modules
        .iter()
        .position(|module| module.build_id == etl::GUID_AND_AGE)
        .unwrap();
    let image = recording.pe_images.values().nth(program).unwrap();
    assert_eq!(
        (image.pdb.as_deref(), image.timestamp),
        (Some("c:\\out\\test_leak.pdb"), Some(0x5eed))
    );
}

#[test]
fn a_heap_that_is_destroyed_for_each_request_frees_its_blocks() {
    let calls = (0..50).flat_map(|_| {
        [
            Call::Create,
            Call::Alloc(16, 8),
            Call::Alloc(32, 8),
            Call::Alloc(48, 8),
            Call::Destroy,
        ]
    });
    let steps = Vec::from_iter((9..).zip(calls).map(|(time, call)| Step {
        time,
        tid: 1,
        heap: 7,
        call,
        stack: vec![PROGRAM + 9],
    }));
    let recording = read(etl::write(
        &steps,
        Form {
            exits: true,
            ..Form::default()
        },
    ))
    .unwrap();
    assert!(
        recording.processes[0]
            .heap
            .totals()
            .into_iter()
            .sum::<Totals>()
            .live()
            .is_zero()
    );
    assert_eq!(analyse(&recording).verdict, Verdict::Clean);
}

#[test]
fn a_running_server_shows_its_leak_by_growth() {
    let step = |time: u64, call, caller| Step {
        time,
        tid: 1,
        heap: 7,
        call,
        stack: vec![NTDLL + 1, PROGRAM + caller],
    };
    let request = |number: u64| {
        let time = 10_000 * (number + 1);
        let entry = 0x100_0000 + number % 200 * 0x1000;
        let eviction = (number >= 200).then(|| step(time, Call::Free(entry), 0));
        eviction.into_iter().chain([
            step(time + 2, Call::Alloc(entry, 4000), 0x11),
            step(time + 4, Call::Alloc(number * 128, 100), 0x21),
        ])
    };
    let recording = read(etl::write(
        &Vec::from_iter((0..2000).flat_map(request)),
        Form::default(),
    ))
    .unwrap();
    let findings = analyse(&recording).findings;
    let summary = findings.iter().map(|one| {
        (
            one.trace.blame().unwrap().offset,
            (one.bytes_per_second.unwrap() / 1e3).round(),
        )
    });
    assert_eq!(Vec::from_iter(summary), [(0x20, 10.0)]);
}

#[test]
fn what_a_trace_lacks_is_a_blind_spot() {
    let steps = &ten_ints()[..6];
    let form = Form::default();
    let whole = etl::write(steps, form);
    assert_eq!(
        codes(&read(etl::write(steps, Form { lost: 3, ..form })).unwrap()),
        ["no_scan", "events_lost"]
    );
    assert!(codes(&read(&whole[..whole.len() - 99]).unwrap()).contains(&"damaged_trace"));
    assert!(
        read(etl::write(&[], form)).unwrap().blind_spots[0]
            .message
            .contains("wpr -start Heap")
    );
    let lossy = text::dumper(steps, true).replace(
        "EndHeader",
        "EndHeader\nOS Version: 10.0, Events Lost: 0, Buffers lost: 2",
    );
    assert_eq!(codes(&read(lossy).unwrap()), ["no_scan", "events_lost"]);
    let dump = text::dumper(steps, true).replace("Size, Source", "Bytes, Source");
    assert!(
        read(dump)
            .unwrap_err()
            .starts_with("file: line 11: the header of this row has no size column")
    );
}

#[test]
fn a_dumps_columns_and_frames_may_come_in_any_order_but_none_may_lack_a_name() {
    let dump = text::dumper(&ten_ints(), true);
    let seen = |dump: &str| {
        let recording = read(dump).unwrap();
        let findings = analyse(&recording).findings.into_iter();
        Vec::from_iter(findings.map(|one| {
            (
                one.amount,
                Vec::from_iter(one.trace.places.iter().map(|place| place.function.clone())),
            )
        }))
    };
    let changed = |change: fn(&mut Vec<&str>)| {
        String::from_iter(dump.lines().map(|line| {
            let mut cells = Vec::from_iter(line.split(", "));
            if cells.len() > 1 {
                change(&mut cells);
            }
            cells.join(", ") + "\n"
        }))
    };
    let expected = seen(&dump);
    assert!(expected[0].1.len() > 1);
    assert_eq!(seen(&changed(|cells| cells[1..].reverse())), expected);
    assert_eq!(seen(&changed(|cells| cells.insert(2, ""))), expected);
    assert_eq!(
        seen(&dump.replace("test_leak.exe (", "test,leak.exe (")),
        expected
    );
    let (events, stacks) = dump.split_at(dump.rfind("P-End").unwrap());
    assert_eq!(
        seen(
            &(events.to_owned()
                + &String::from_iter(stacks.lines().rev().flat_map(|line| [line, "\n"])))
        ),
        expected
    );
    let extra = read(dump.replace(", MAINPATH", ", 0x8, MAINPATH")).unwrap_err();
    assert!(
        extra.contains("the row has 9 cells, and its header names 8"),
        "{extra}"
    );
}
