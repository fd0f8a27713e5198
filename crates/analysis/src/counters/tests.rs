//! Counters with known shapes.

use crate::simulator::Random;
use crate::testing::Heap;
use crate::{Trend, Verdict, analyse};
use recording::*;

const MIB: f64 = 1048576.0;
const SECOND: u64 = 1_000_000_000;

/// Adds a process whose counter is `value` of the share of the time that has passed.
fn add(
    recording: &mut Recording,
    name: &str,
    counter: Counter,
    samples: u64,
    mut value: impl FnMut(f64) -> f64,
) {
    let index = recording.processes.len() as u32;
    recording
        .apply(Entry::Process(Identity {
            command: vec![name.into()],
            ..Identity::default()
        }))
        .unwrap();
    recording
        .apply(Entry::Update(index, Update::Source(Source::Counters)))
        .unwrap();
    for step in 0..samples {
        let mut sample = Sample {
            time: step * SECOND,
            ..Sample::default()
        };
        sample.values[counter as usize] = Some(value(step as f64 / samples as f64) as u64);
        recording
            .apply(Entry::Update(index, Update::Sample(sample)))
            .unwrap();
    }
}

type Shape = (&'static str, fn(f64) -> f64, Trend);

const SHAPES: [Shape; 13] = [
    ("steady", |t| 40.0 * t, Trend::Growing),
    ("faster", |t| 40.0 * t * t, Trend::Growing),
    ("late", |t| 80.0 * (t - 0.6).max(0.0), Trend::Growing),
    ("stairs", |t| 8.0 * (t * 9.0).floor(), Trend::Growing),
    (
        "after warm-up",
        |t| 300.0 * (t * 8.0).min(1.0) + 40.0 * t,
        Trend::Growing,
    ),
    (
        "under a sawtooth",
        |t| 60.0 * (t * 11.3).fract() + 40.0 * t,
        Trend::Growing,
    ),
    ("constant", |_| 0.0, Trend::Flat),
    ("warm-up", |t| 300.0 * (t * 5.0).min(1.0), Trend::Plateau),
    ("late plateau", |t| 300.0 * t.min(0.75), Trend::Plateau),
    (
        "cache",
        |t| 300.0 * (1.0 - (-6.0 * t).exp()),
        Trend::Plateau,
    ),
    ("step", |t| 50.0 * (t + 0.3).floor(), Trend::Plateau),
    ("sawtooth", |t| 60.0 * (t * 7.4).fract(), Trend::Sawtooth),
    ("shrinking", |t| -40.0 * t, Trend::Shrinking),
];

#[test]
fn each_shape_has_its_trend_at_any_length() {
    for (name, shape, trend) in SHAPES {
        for samples in [100, 333, 20_000] {
            let mut recording = Recording::default();
            let mut random = Random::new(samples);
            add(&mut recording, name, Counter::PrivateBytes, samples, |t| {
                (100.0 + shape(t) + 0.2 * random.unit()) * MIB
            });
            let analysis = analyse(&recording);
            let verdict = if trend == Trend::Growing {
                Verdict::Leaks
            } else {
                Verdict::Clean
            };
            assert_eq!(
                (analysis.summaries[0].counters[0].trend, analysis.verdict),
                (trend, verdict),
                "{name} {samples}"
            );
        }
    }
}

#[test]
fn the_leak_is_first_among_hundreds_that_wander() {
    let mut recording = Recording::default();
    let mut random = Random::new(1);
    for _ in 0..500 {
        let mut level = 500.0;
        add(
            &mut recording,
            "wanders",
            Counter::PrivateBytes,
            240,
            |_| {
                level += 4.0 * (random.unit() - 0.5);
                level * MIB
            },
        );
    }
    add(&mut recording, "leaks", Counter::PrivateBytes, 240, |t| {
        (50.0 + 24.0 * t) * MIB
    });
    add(&mut recording, "opens", Counter::Handles, 240, |t| {
        50.0 + 480.0 * t
    });
    let limit = Limit {
        is_cgroup: false,
        total: 1 << 30,
        available: 100 << 20,
    };
    recording
        .apply(Entry::Update(500, Update::Limit(limit)))
        .unwrap();
    let findings = analyse(&recording).findings;
    assert_eq!(
        Vec::from_iter(findings.iter().map(|one| one.process)),
        [500, 501]
    );
    assert_eq!(
        (
            findings[0].seconds_to_limit.unwrap().round(),
            findings[1].amount.blocks
        ),
        (1000.0, 478)
    );
}

#[test]
fn a_leak_shows_through_restarts() {
    let mut recording = Recording::default();
    add(&mut recording, "service", Counter::PrivateBytes, 300, |t| {
        (10.0 + 90.0 * (t * 3.0 + 1e-9).fract()) * MIB
    });
    let unsure = analyse(&recording);
    assert_eq!(
        (unsure.summaries[0].counters[0].trend, unsure.suspects.len()),
        (Trend::Sawtooth, 1)
    );
    for time in [100, 200] {
        recording
            .apply(Entry::Update(0, Update::Restart(time * SECOND)))
            .unwrap();
    }
    assert_eq!(analyse(&recording).verdict, Verdict::Leaks);
}

#[test]
fn a_few_samples_are_not_clean() {
    let mut recording = Recording::default();
    add(&mut recording, "brief", Counter::PrivateBytes, 4, |_| MIB);
    assert_eq!(analyse(&recording).verdict, Verdict::Inconclusive);
}

#[test]
fn beside_heap_data_a_growing_counter_is_no_finding_and_rules_out_clean() {
    let mut heap = Heap::default();
    heap.lose("main", 1, 0);
    for step in 0..100 {
        let values = [Some(step << 20), None, None, Some(step), None];
        heap.update(Update::Sample(Sample {
            time: step * SECOND,
            values,
        }));
    }
    let analysis = analyse(&heap.scanned());
    assert_eq!(
        (analysis.verdict, analysis.blind_spots[0].code()),
        (Verdict::Inconclusive, "unexplained_growth")
    );
}
