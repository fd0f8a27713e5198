use super::synth::text::{umdh_comparison, umdh_log};
use super::*;
use analysis::{Verdict, analyse};
use prop::collection::vec;
use recording::Amount;
use std::collections::BTreeMap;

/// The live blocks of each id at the end.
pub fn live(recording: &Recording) -> BTreeMap<String, Amount> {
    let process = &recording.processes[0];
    let ids = process.backtrace_ids.values().cloned();
    ids.zip(process.heap.totals().iter().map(|site| site.live()))
        .filter(|(_, live)| !live.is_zero())
        .collect()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn each_stack_has_its_blocks_however_the_log_was_saved(
        logs in vec(vec((0..1u64 << 33, 0..20u64), 0..60), 1..4),
    ) {
        let mut expected = BTreeMap::<String, Amount>::new();
        for (size, stack) in &logs[logs.len() - 1] {
            *expected.entry(format!("BackTrace{stack:X}")).or_default() += Amount::block(*size);
        }
        let texts = (1..).zip(&logs).map(|(minute, blocks)| umdh_log(minute, blocks));
        let mut files: Vec<_> = texts.map(String::into_bytes).collect();
        let recording = read_with(&files, &Options::default()).unwrap();
        prop_assert_eq!(live(&recording), expected);
        for saved in savings(&umdh_log(1, &logs[0])) {
            files[0] = saved;
            prop_assert_eq!(&read_with(&files, &Options::default()).unwrap(), &recording);
        }
    }

    #[test]
    fn a_comparison_is_read_in_its_own_base(
        stacks in vec(prop::array::uniform2((1..9999u64, 1..300u64)), 1..5),
        is_decimal: bool,
    ) {
        let mut expected = BTreeMap::new();
        for (id, &[_, (bytes, blocks)]) in stacks.iter().enumerate() {
            expected.insert(format!("BackTrace{id}"), Amount { bytes, blocks });
        }
        for saved in savings(&umdh_comparison(&stacks, is_decimal)) {
            prop_assert_eq!(&live(&read(saved).unwrap()), &expected);
        }
    }
}

#[test]
fn an_unknowable_base_takes_a_flag_and_names_keep_their_punctuation() {
    let text = umdh_comparison(&[[(1148, 7), (2788, 17)]], true);
    assert_eq!(codes(&read(&text).unwrap()), ["base_assumed", "no_scan"]);
    let squeezed = [text.replace("  ", " ").replace("  ", " ")];
    assert!(read(&squeezed[0]).unwrap_err().contains("--base 10"));
    let recording = read_with(
        &squeezed,
        &Options {
            base: Some(16),
            ..Options::default()
        },
    )
    .unwrap();
    let finding = &analyse(&recording).findings[0];
    let blame = finding.trace.blame().unwrap();
    assert_eq!(
        finding.amount,
        Amount {
            bytes: 0x1640,
            blocks: 0x10
        }
    );
    assert_eq!(
        (blame.function.as_deref(), blame.file.as_deref(), blame.line),
        (
            Some("Table<int,char>::operator+ 0"),
            Some("c:\\c++ (x86)\\a, b.cpp"),
            Some(12)
        )
    );
}

#[test]
fn ids_are_opaque() {
    let ids = [
        "B5",
        "0B5",
        "b5",
        "B5_x",
        "FFFFFFFFFFFFFFB5",
        "0FFFFFFFFFFFFFFB5",
    ];
    let log = String::from_iter(
        ids.iter()
            .chain(&ids)
            .map(|id| format!("8 bytes + 0 at 10 by BackTrace{id}\n")),
    );
    let expected = ids.map(|id| {
        (
            format!("BackTrace{id}"),
            Amount {
                bytes: 16,
                blocks: 2,
            },
        )
    });
    assert_eq!(live(&read(log).unwrap()), expected.into());
}

/// A log in which stack 1 leaks, 2 warms up, 3 is large, and 4 and 5 come and go.
fn server(minute: u32) -> String {
    let counts = [
        (1, 40 * minute),
        (2, 900 * minute.min(2)),
        (3, 5000),
        (4, 9 - minute % 2 * 5),
        (5, 8 - minute),
    ];
    umdh_log(
        minute,
        &Vec::from_iter(
            counts
                .iter()
                .flat_map(|(stack, count)| vec![(100, *stack); *count as usize]),
        ),
    )
}

#[test]
fn a_series_tells_a_leak_from_warm_up_in_any_order() {
    let recording = read_with(&[2, 1, 3, 5, 4].map(server), &Options::default()).unwrap();
    let analysis = analyse(&recording);
    let [leak] = &analysis.findings[..] else {
        panic!("{:?}", analysis.findings)
    };
    assert_eq!(
        (leak.amount.blocks, leak.bytes_per_second),
        (160, Some(16_000.0 / 240.0))
    );
    assert_eq!(leak.trace.blame().unwrap().label(), "test_leak.exe+0x1010");
    assert_eq!(
        recording.processes[0].backtrace_ids[&leak.sites[0].0],
        "BackTrace1"
    );
}

#[test]
fn logs_that_cannot_show_a_leak_are_not_clean() {
    let verdict = |logs: &[String]| {
        read_with(logs, &Options::default()).map(|recording| analyse(&recording).verdict)
    };
    let log = server(1);
    assert_eq!(verdict(&[log.clone(), log.clone()]), Ok(Verdict::Clean));
    for logs in [
        &[log.clone()][..],
        &[umdh_log(1, &[]), umdh_log(2, &[])],
        &[log.clone(), log[..9000].into()],
    ] {
        assert_eq!(verdict(logs), Ok(Verdict::Inconclusive));
    }
    assert!(
        verdict(&[log.clone(), log.replace("PID=4121", "PID=7")])
            .unwrap_err()
            .contains("processes 4121 and 7")
    );
    assert!(
        verdict(&[log.replacen("64 bytes", "6x4 bytes", 1)])
            .unwrap_err()
            .starts_with("file: line 19: ")
    );
}
