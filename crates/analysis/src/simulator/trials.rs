//! Scores the verdict on servers with 5,000 healthy stacks, and one leak or none.

use super::{Habit, Run};
use crate::{Analysis, analyse, shows_growth};
use recording::{End, SiteId};

const LEAKS: [&str; 16] = [
    "steady",
    "late",
    "bursts",
    "doubling buffer",
    "appended buffer",
    "one in a hundred",
    "freed at shutdown",
    "on a cache's stack",
    "on a sawtooth's stack",
    "backlog",
    "over 200 stacks",
    "accelerating",
    "a timer's, beside a rush",
    "a timer's doubling buffer",
    "a gigabyte, until the exit",
    "an interpreter's pools",
];

/// A server of 5 to 60 seconds whose healthy sites hold far more than its leak will.
fn server(seed: u64) -> Run {
    let mut run = Run::new(seed, 0.0);
    run.seconds = run.random.scale(5.0, 60.0);
    run.noise = run.random.between(0.0, 0.6);
    if run.random.unit() < 0.5 {
        // The gap comes on top of the busy time, and may be at the end.
        let length = run.random.between(0.1, 0.6);
        let start = run.random.between(0.2, 1.2).min(1.0);
        run.gaps.push((
            start * (1.0 - length),
            start * (1.0 - length) + length + 0.01,
        ));
        run.seconds /= 1.0 - length;
    }
    run.end = if run.random.unit() < 0.5 {
        End::Running
    } else {
        End::Exited(0)
    };
    run.tidy = run.end != End::Running && run.random.unit() < 0.5;
    for index in 0..5000 {
        let random = &mut run.random;
        let size = random.scale(16.0, 4096.0) as u64;
        let many = random.scale(200.0, 50_000.0);
        let (habit, blocks) = match index {
            0..3 => (Habit::Lru(random.between(0.05, 0.7)), many),
            3..5 => (Habit::RandomEviction(random.between(0.05, 0.6)), many),
            5..10 => (Habit::RandomKeys(random.scale(0.03, 0.5)), many),
            10..20 => (Habit::Sessions(random.scale(0.005, 0.2)), many / 4.0),
            20..22 => (Habit::HeavyTail, many),
            22..27 => (Habit::Sawtooth(random.between(0.05, 0.45)), many),
            27..37 => {
                let start = random.unit();
                (
                    Habit::Keep(start, start + random.scale(0.001, 0.04)),
                    many / 4.0,
                )
            }
            37..47 => (Habit::Keep(0.0, random.between(0.05, 0.6)), many / 4.0),
            47..57 => (Habit::HighWater, many),
            57..70 => (Habit::Churn, many * 20.0),
            70..73 => (
                Habit::LongTail(random.between(0.1, 0.5)),
                random.scale(20.0, 500.0),
            ),
            73..400 => (
                Habit::RandomKeys(random.scale(0.01, 0.3)),
                random.scale(1.0, 100.0),
            ),
            400..1500 => (Habit::Churn, random.scale(1.0, 3000.0)),
            _ => (Habit::Keep(0.0, 0.01), random.scale(1.0, 100.0)),
        };
        let callers = format!(
            "part@{} module{} serve@{} main",
            index / 40,
            index % 40,
            index % 40
        );
        run.site(
            &format!("allocate{} f{index}@1 {callers}", index % 7),
            habit,
            blocks,
            size,
        );
        if let Habit::Lru(full) = habit {
            run.site(
                &format!("rehash f{index}@2 {callers}"),
                Habit::Buffer(full, 2.0),
                blocks,
                8,
            );
        }
    }
    // A cache that one stack loads and another refreshes.
    let blocks = run.random.scale(200.0, 50_000.0);
    let size = run.random.scale(16.0, 4096.0) as u64;
    run.site("allocate1 load main@2", Habit::Drain, blocks, size);
    run.site(
        "allocate1 refresh serve@98 main",
        Habit::Exact,
        blocks,
        size,
    );
    run
}

/// Adds a leak of 256 KiB to 16 MiB, and gives its sites.
fn add_leak(run: &mut Run, shape: &str) -> Vec<SiteId> {
    let random = &mut run.random;
    let bytes = random.scale(256.0, 16_384.0) * 1024.0;
    let size = random.scale(32.0, 2048.0) as u64;
    let blocks = bytes / size as f64;
    let steady = Habit::Keep(0.0, 1.0);
    let start = random.between(0.2, 0.55);
    let share = random.between(0.1, 0.3);
    let habits = match shape {
        "late" => vec![(Habit::Keep(start, 1.0), blocks)],
        "bursts" => vec![(
            Habit::Bursts(random.between(6.0, 16.0), random.unit()),
            blocks,
        )],
        "doubling buffer" => vec![(
            Habit::Buffer(1.0, if share < 0.2 { 1.5 } else { 2.0 }),
            blocks,
        )],
        "appended buffer" => vec![(Habit::Buffer(1.0, 1.0), blocks)],
        "one in a hundred" => vec![(steady, blocks), (Habit::Churn, 99.0 * blocks)],
        "on a cache's stack" => vec![(steady, blocks), (Habit::Lru(share), 2.0 * blocks / share)],
        "on a sawtooth's stack" => vec![
            (steady, blocks),
            (Habit::Sawtooth(share / 1.5), 10.0 * blocks),
        ],
        "backlog" => vec![(Habit::Backlog(start), blocks / (1.0 - start))],
        "accelerating" => vec![(Habit::Accelerating, blocks)],
        "over 200 stacks" => {
            let stack = |index| format!("allocate0 leak walk{index} request serve@99 main");
            return (0..200)
                .map(|index| run.site(&stack(index), steady, blocks / 200.0, size))
                .collect();
        }
        "a timer's, beside a rush" | "a timer's doubling buffer" => {
            run.site(
                "allocate2 rush serve@97 main",
                Habit::Rush(1.0 - share),
                3e7,
                100,
            );
            let site = run.heap.site("allocate0 leak timer main@3");
            let habit = if shape.ends_with("buffer") {
                Habit::Buffer(1.0, 2.0)
            } else {
                steady
            };
            run.timer(site, habit, blocks, size);
            return vec![site];
        }
        "a gigabyte, until the exit" => {
            run.end = End::Exited(0);
            vec![(steady, 1e9 / size as f64)]
        }
        "an interpreter's pools" => {
            // One pool after another, each from whichever stack finds the last one full.
            let pool = |index: u32| {
                let habit = Habit::Bursts(1.0, 1.0 - (f64::from(index) + 0.5) / 24.0);
                run.site(
                    &format!("map new_pool object{index} serve@99 main"),
                    habit,
                    64.0,
                    bytes as u64 / 24 / 64,
                )
            };
            return (0..24).map(pool).collect();
        }
        _ => vec![(steady, blocks)],
    };
    if shape == "freed at shutdown" {
        run.end = End::Exited(0);
        run.tidy = true;
    }
    let site = run.heap.site("allocate0 leak request serve@99 main");
    for (habit, blocks) in habits {
        run.share(site, habit, blocks, size);
    }
    vec![site]
}

#[derive(Debug, Default)]
struct Score {
    /// For each shape, its runs and those that had the leak first.
    leaks: [(u32, u32); LEAKS.len()],
    alone: u32,
    false_findings: u32,
    with_suspects: u32,
    would_scan: u32,
}

impl Score {
    fn first(&self) -> u32 {
        self.leaks.iter().map(|(_, first)| first).sum()
    }
}

fn is_first(analysis: &Analysis, sites: &[SiteId]) -> bool {
    analysis
        .findings
        .first()
        .is_some_and(|finding| sites.contains(&finding.sites[0].0))
}

/// Plays this many servers with a leak, and as many without.
fn score(runs: u64, first_seed: u64) -> Score {
    let mut score = Score::default();
    for index in 0..runs {
        let seed = first_seed + 2 * index;
        let shape = index as usize % LEAKS.len();
        let mut run = server(seed);
        let sites = add_leak(&mut run, LEAKS[shape]);
        let recording = run.record();
        let analysis = analyse(&recording);
        score.leaks[shape].0 += 1;
        score.leaks[shape].1 += u32::from(is_first(&analysis, &sites));
        score.alone += u32::from(is_first(&analysis, &sites) && analysis.findings.len() == 1);

        let recording = server(seed + 1).record();
        let analysis = analyse(&recording);
        score.false_findings += u32::from(!analysis.findings.is_empty());
        score.with_suspects += u32::from(!analysis.suspects.is_empty());
        score.would_scan += u32::from(shows_growth(&recording.processes[0]));
    }
    score
}

#[test]
fn a_few_simulated_servers_are_judged_rightly() {
    let score = score(32, 0);
    assert!(
        score.first() >= 30 && score.false_findings <= 1 && score.with_suspects <= 8,
        "{score:?}"
    );
}

#[test]
#[ignore = "takes minutes; prints the figures of docs/verdict.md"]
fn a_thousand_simulated_servers_meet_the_targets() {
    let score = score(1000, 100_000);
    for (shape, (runs, first)) in LEAKS.iter().zip(score.leaks) {
        println!("{shape}: first in {first} of {runs}");
    }
    println!(
        "1,000 with a leak: first in {}, and alone in {}",
        score.first(),
        score.alone
    );
    println!(
        "1,000 without: a finding in {}, a suspect in {}, a scan asked for in {}",
        score.false_findings, score.with_suspects, score.would_scan
    );
    assert!(score.first() >= 970 && score.false_findings <= 10 && score.with_suspects <= 150);
}
