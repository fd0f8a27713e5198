use crate::Identity::{Class, Maker};
use crate::simulator::{Habit, Run};
use crate::{
    Analysis, Caveat, Evidence, Finding, Interval, Kind, Layout, Minor, Note, Root, Step, Verdict,
    analyse, diff, shows_growth,
};
use recording::*;

const STEADY: Habit = Habit::Keep(0.0, 1.0);
const SECOND: u64 = 1_000_000_000;

/// Ten seconds of a server that frees all that it allocates.
fn server() -> Run {
    let mut run = Run::new(1, 10.0);
    run.site("parse serve@1 main", Habit::Churn, 500_000.0, 100);
    run
}

fn blamed(findings: &[Finding]) -> Vec<String> {
    findings
        .iter()
        .map(|finding| finding.trace.blame().unwrap().label())
        .collect()
}

fn only(analysis: &Analysis) -> &Finding {
    assert_eq!(
        analysis.findings.len(),
        1,
        "{:?}",
        blamed(&analysis.findings)
    );
    &analysis.findings[0]
}

fn is_near(value: f64, expected: f64) -> bool {
    (value / expected - 1.0).abs() < 0.1
}

fn holding(holder: Holder, site: SiteId, blocks: u64) -> Holding {
    let amount = Amount {
        blocks,
        bytes: blocks * 100,
    };
    Holding {
        holder,
        object: Object { site, class: None },
        amount,
        linked: 0,
        depth: 0,
    }
}

fn with_scan(run: Run, scan: Scan) -> Recording {
    let mut recording = run.record();
    recording
        .apply(Entry::Update(
            0,
            Update::Scan(Scan {
                time: 10 * SECOND,
                ..scan
            }),
        ))
        .unwrap();
    recording
}

#[test]
fn a_finding_has_its_amount_rate_curve_threads_and_time_left() {
    let mut run = server();
    let site = run.site("remember serve@2 main", Habit::Exact, 10_000.0, 1000);
    run.end = End::Exited(0);
    run.tidy = true;
    run.heap.update(Update::Limit(Limit {
        is_cgroup: true,
        total: 1 << 30,
        available: 500_000_000,
    }));
    run.heap
        .update(Update::Threads(vec![(site, "worker".into())]));
    let analysis = analyse(&run.record());
    let finding = only(&analysis);
    assert_eq!((finding.kind, finding.scanned), (Kind::Growing, false));
    assert!(
        is_near(finding.amount.bytes as f64, 1e7) && is_near(finding.amount.blocks as f64, 1e4)
    );
    assert!(
        is_near(finding.bytes_per_second.unwrap(), 1e6)
            && is_near(finding.seconds_to_limit.unwrap(), 500.0)
    );
    assert!(finding.curve.len() == 24 && finding.curve[..23].is_sorted() && finding.curve[23] == 0);
    assert_eq!(finding.threads, ["worker"]);
    assert!(matches!(
        finding.evidence[..],
        [Evidence::Growth {
            seconds: 9.0..10.5,
            is_buffer: false,
            ..
        }]
    ));
    let Interval { low, high } = finding.rate_interval.unwrap();
    assert!(0.95 < low && low <= 1.0 && (1.0..1.05).contains(&high));
}

#[test]
fn short_or_slowing_growth_is_undecided() {
    for (seconds, habit, caveat) in [
        (1.6, STEADY, Caveat::Brief),
        (10.0, Habit::RandomKeys(0.7), Caveat::Slowing),
    ] {
        let mut run = Run {
            seconds,
            ..server()
        };
        run.site("remember serve@2 main", habit, 10_000.0, 1000);
        let analysis = analyse(&run.record());
        assert_eq!(
            (analysis.verdict, blamed(&analysis.suspects)),
            (Verdict::Clean, vec!["remember".into()])
        );
        assert_eq!(
            analysis.undecided().map(|suspect| suspect.caveat),
            Some(Some(caveat))
        );
    }
}

#[test]
fn growth_shows_within_two_seconds_and_a_plateau_does_not() {
    for (habit, expected) in [
        (STEADY, true),
        (Habit::Lru(0.3), false),
        (Habit::Sawtooth(0.3), false),
    ] {
        let mut run = Run {
            seconds: 1.8,
            ..server()
        };
        run.site("remember serve@2 main", habit, 10_000.0, 1000);
        assert_eq!(
            shows_growth(&run.record().processes[0]),
            expected,
            "{habit:?}"
        );
    }
}

#[test]
fn a_long_idle_end_is_no_plateau() {
    let mut run = Run {
        seconds: 300.0,
        gaps: vec![(0.03, 2.0)],
        ..server()
    };
    run.site("remember serve@2 main", STEADY, 10_000.0, 1000);
    assert_eq!(blamed(&analyse(&run.record()).findings), ["remember"]);
}

#[test]
fn a_trifle_is_no_finding() {
    let mut run = server();
    run.site("fill main@2", STEADY, 100.0, 40);
    assert_eq!(analyse(&run.record()).verdict, Verdict::Clean);
}

#[test]
fn a_job_is_told_by_its_input_or_its_phases_and_never_by_its_speed() {
    for (blocks, tidy) in [(1e4, true), (1e4, false), (3e7, true), (3e7, false)] {
        let caveat = |prepare: fn(&mut Run, f64)| {
            let mut run = Run {
                end: End::Exited(0),
                tidy,
                ..Run::new(1, 10.0)
            };
            prepare(&mut run, blocks);
            let analysis = analyse(&run.record());
            analysis
                .findings
                .iter()
                .chain(&analysis.suspects)
                .next()
                .unwrap()
                .caveat
        };
        fn fill(run: &mut Run, blocks: f64) {
            run.site("fill main@2", STEADY, blocks, 400);
        }
        assert_eq!(caveat(fill), None);
        let reads = |run: &mut Run, blocks| {
            fill(run, blocks);
            run.heap.update(Update::Input(0, 10 * SECOND));
        };
        assert_eq!(caveat(reads), Some(Caveat::Job));
        assert_eq!(caveat(|run, blocks| run.phases(blocks)), Some(Caveat::Job));
        let leaks_through_phases = |run: &mut Run, blocks| {
            run.phases(blocks);
            run.site("remember timer", STEADY, 3000.0, 1000);
        };
        assert_eq!(caveat(leaks_through_phases), None);
    }
}

#[test]
fn a_timers_leak_is_found_however_busy_the_rest_is() {
    for rush in [0.0, 1e4, 1e7] {
        let mut run = Run::new(1, 10.0);
        run.site("remember timer", STEADY, 1000.0, 10_000);
        run.site("parse serve main", Habit::Rush(0.8), rush, 100);
        assert_eq!(
            blamed(&analyse(&run.record()).findings),
            ["remember"],
            "{rush}"
        );
    }
    let mut run = Run::new(1, 10.0);
    run.site("append main", Habit::Buffer(1.0, 2.0), 12_000.0, 4096);
    assert_eq!(blamed(&analyse(&run.record()).findings), ["append"]);
}

#[test]
fn a_cache_that_another_stack_refreshes_is_level_and_a_leak_beside_it_is_not() {
    for (size, expected) in [(1000, &["remember"][..]), (300, &["refresh", "remember"])] {
        let mut run = server();
        run.site("load main@2", Habit::Drain, 10_000.0, size);
        run.site("refresh serve@2 main", Habit::Exact, 10_000.0, 1000);
        run.site("remember serve@3 main", STEADY, 3100.0, 1000);
        assert_eq!(blamed(&analyse(&run.record()).findings), expected);
    }
}

#[test]
fn a_diff_has_the_losses_that_are_new_in_its_last_scan_and_notes_the_others() {
    let mut run = server();
    let site = run.site("drop serve@2 main", Habit::Exact, 6.0, 8000);
    let mut snapshots = run.snapshots(&[0.4]);
    for snapshot in &mut snapshots {
        let direct = snapshot.processes[0].heap.totals()[site.index()].live();
        let losses = vec![Loss {
            site,
            direct,
            held: Vec::new(),
            generations: 1,
            cycle: Vec::new(),
        }];
        let time = snapshot.processes[0].duration();
        snapshot
            .apply(Entry::Update(
                0,
                Update::Scan(Scan {
                    time,
                    losses,
                    ..Scan::default()
                }),
            ))
            .unwrap();
    }
    let analysis = diff(&snapshots);
    let older = snapshots[0].processes[0].heap.totals()[site.index()].live();
    assert_eq!(
        (only(&analysis).kind, only(&analysis).amount + older),
        (Kind::Lost, only(&analyse(&snapshots[1])).amount)
    );
    assert!(older.blocks == 2 && analysis.blind_spots.contains(&Note::LostEarlier(older)));
}

#[test]
fn the_parts_of_one_structure_are_one_finding_and_another_leak_is_another() {
    let mut run = server();
    let script = "compile@9 eval@1 serve@2 main";
    run.site(&format!("code {script}"), Habit::Exact, 9000.0, 300);
    run.site(
        "name compile@10 eval@1 serve@2 main",
        Habit::Exact,
        9000.0,
        40,
    );
    run.site(
        "entry compile@11 eval@1 serve@2 main",
        Habit::Exact,
        18_000.0,
        24,
    );
    run.site(
        "key compile@12 eval@1 serve@2 main",
        Habit::Exact,
        9000.0,
        24,
    );
    run.site(
        "rehash eval@2 serve@2 main",
        Habit::Buffer(1.0, 2.0),
        9000.0,
        8,
    );
    run.site(
        "rare compile@13 eval@1 serve@2 main",
        Habit::Exact,
        20.0,
        24,
    );
    let text = run.site("read serve@3 main", Habit::Exact, 9000.0, 60);
    run.share(text, Habit::Churn, 50_000.0, 60);
    run.site("log serve@4 main", Habit::Exact, 9000.0, 100);
    let analysis = analyse(&run.record());
    assert_eq!(blamed(&analysis.findings), ["compile", "log"]);
    assert_eq!(analysis.findings[0].sites.len(), 7);
    assert_eq!(analysis.findings[0].trace.places[0].label(), "code");
}

#[test]
fn caches_next_to_a_smaller_leak_are_not_part_of_it() {
    let mut run = server();
    let leak = run.site("remember query@1 serve@2 main", STEADY, 3000.0, 100);
    run.site(
        "page query@2 serve@2 main",
        Habit::Keep(0.0, 0.85),
        20_000.0,
        1000,
    );
    run.site(
        "plan query@3 serve@2 main",
        Habit::RandomKeys(0.7),
        20_000.0,
        1000,
    );
    let analysis = analyse(&run.record());
    assert_eq!(
        only(&analysis)
            .sites
            .iter()
            .map(|(site, _)| *site)
            .collect::<Vec<_>>(),
        [leak]
    );
}

#[test]
fn a_doubling_buffer_is_a_finding_unless_it_is_the_table_of_a_cache() {
    for has_cache in [false, true] {
        let mut run = server();
        run.site(
            "enlarge put@1 serve@2 main",
            Habit::Buffer(0.8, 2.0),
            110_000.0,
            8,
        );
        run.site(
            "entry put@2 serve@2 main",
            Habit::Lru(0.8),
            if has_cache { 110_000.0 } else { 0.0 },
            100,
        );
        assert_eq!(
            blamed(&analyse(&run.record()).findings),
            ["enlarge"][..usize::from(!has_cache)]
        );
    }
}

#[test]
fn the_table_of_lost_blocks_is_no_second_finding() {
    let mut run = server();
    let site = run.site("remember@1 serve@2 main", Habit::Exact, 90_000.0, 100);
    run.site(
        "remember@2 serve@2 main",
        Habit::Buffer(1.0, 2.0),
        90_000.0,
        8,
    );
    let direct = Amount {
        blocks: 90_000,
        bytes: 9_000_000,
    };
    let losses = vec![Loss {
        site,
        direct,
        held: Vec::new(),
        generations: 50,
        cycle: Vec::new(),
    }];
    let analysis = analyse(&with_scan(
        run,
        Scan {
            losses,
            at_exit: true,
            ..Scan::default()
        },
    ));
    assert_eq!(
        only(&analysis).evidence[1..],
        [Evidence::InStep(Amount::block(1 << 20))]
    );
}

#[test]
fn a_scan_merges_what_one_holder_explains_and_names_the_path() {
    let mut run = server();
    let client = run.site("accept serve@2 main", Habit::Keep(0.0, 0.01), 1.0, 100);
    let query = run.site("prepare serve@3 main", STEADY, 48_000.0, 100);
    let plan = run.site("execute serve@4 main", STEADY, 7000.0, 100);
    let clients = run.heap.frame("clients");
    let class = run.heap.frame("x");
    run.heap.recording.symbols.get_mut(&class).unwrap()[0].name = Some("vtable for Query".into());
    let list = Holding {
        linked: 48_111,
        depth: 48_111,
        ..holding(Holder::Blocks(0), query, 48_112)
    };
    let list = Holding {
        object: Object {
            site: query,
            class: Some(class),
        },
        ..list
    };
    let holdings = vec![
        holding(Holder::Global(clients), client, 1),
        list,
        holding(Holder::Blocks(1), plan, 7000),
    ];
    let mut recording = with_scan(
        run,
        Scan {
            holdings,
            ..Scan::default()
        },
    );
    recording
        .apply(Entry::Update(
            0,
            Update::Scan(Scan {
                at_exit: true,
                ..Scan::default()
            }),
        ))
        .unwrap();
    let analysis = analyse(&recording);
    let client = Step::Blocks {
        count: 1,
        layout: Layout::Apart,
        identity: Some(Maker("accept".into())),
    };
    let queries = Step::Blocks {
        count: 48_112,
        layout: Layout::List,
        identity: Some(Class("Query".into())),
    };
    assert_eq!(
        only(&analysis).held_by,
        [Step::Root(Root::Global("clients".into())), client, queries]
    );
    assert!(only(&analysis).scanned);
}

#[test]
fn leaks_in_two_globals_stay_apart_under_one_function() {
    let mut run = server();
    let sites = ["a audit@1", "b audit@2"]
        .map(|inner| run.site(&format!("{inner} serve@2 main"), Habit::Exact, 5000.0, 100));
    let globals = ["log", "history"].map(|name| Holder::Global(run.heap.frame(name)));
    let holdings = globals
        .into_iter()
        .zip(sites)
        .map(|(global, site)| holding(global, site, 5000))
        .collect();
    assert_eq!(
        analyse(&with_scan(
            run,
            Scan {
                holdings,
                ..Scan::default()
            }
        ))
        .findings
        .len(),
        2
    );
}

#[test]
fn lost_blocks_get_a_rate_and_their_cycle_and_no_second_finding() {
    let mut run = server();
    let parent = run.site("make_parent serve@2 main", Habit::Exact, 5000.0, 100);
    let child = run.site("make_child serve@3 main", Habit::Exact, 5000.0, 100);
    let class = run.heap.frame("x");
    let name = "{vtable(std::_Sp_counted_ptr_inplace<Parent, std::allocator<void>, 2>)}";
    run.heap.recording.symbols.get_mut(&class).unwrap()[0].name = Some(name.into());
    let most = Amount {
        blocks: 4990,
        bytes: 499_000,
    };
    let cycle = vec![
        Object {
            site: parent,
            class: Some(class),
        },
        Object {
            site: child,
            class: None,
        },
    ];
    let losses = vec![Loss {
        site: parent,
        direct: most,
        held: vec![(child, most)],
        generations: 50,
        cycle,
    }];
    let analysis = analyse(&with_scan(
        run,
        Scan {
            losses,
            ..Scan::default()
        },
    ));
    let finding = only(&analysis);
    assert!(finding.kind == Kind::Lost && is_near(finding.bytes_per_second.unwrap(), 1e5));
    let links = [
        Class("Parent".into()),
        Maker("make_child".into()),
        Class("Parent".into()),
    ];
    assert_eq!(finding.held_by, links.map(|link| Step::Link(Some(link))));
    assert!(matches!(
        finding.evidence[0],
        Evidence::Unreachable { cycle: Some(2), .. }
    ));
    assert!(finding.curve.len() == 24 && analysis.suspects.is_empty());
}

#[test]
fn after_an_attach_a_full_cache_is_not_growth_but_a_leak_beside_it_is() {
    for leaked in [0.0, 3000.0, 300_000.0] {
        let mut run = Run {
            seconds: 60.0,
            attach: 0.8,
            ..server()
        };
        run.site("value put@1 serve@2 main", Habit::Lru(0.5), 100_000.0, 1000);
        run.site("key put@2 serve@2 main", Habit::Lru(0.5), 100_000.0, 32);
        run.site("remember serve@3 main", STEADY, leaked, 300);
        let analysis = analyse(&run.record());
        assert_eq!(
            blamed(&analysis.findings),
            ["remember"][..usize::from(leaked > 0.0)],
            "{leaked}"
        );
        assert!(analysis.suspects.is_empty());
    }
}

#[test]
fn a_diff_gives_the_growth_between_its_snapshots() {
    let mut run = server();
    run.site("remember serve@2 main", Habit::Exact, 10_000.0, 1000);
    run.site("cache serve@3 main", Habit::Lru(0.65), 100_000.0, 1000);
    let snapshots = run.snapshots(&[0.5]);
    let live = |recording: &Recording| recording.processes[0].heap.totals()[1].live();
    let analysis = diff(&snapshots);
    assert_eq!(
        only(&analysis).amount,
        live(&snapshots[1]) - live(&snapshots[0])
    );
    assert!(matches!(
        only(&analysis).evidence[0],
        Evidence::Comparison {
            moments: 2,
            seconds: Some(_),
            ..
        }
    ));
}

#[test]
fn two_close_snapshots_find_one_step_and_a_third_clears_or_confirms_it() {
    for (habit, verdict) in [
        (Habit::Keep(0.2, 0.25), Verdict::Clean),
        (Habit::Bursts(2.0, 0.5), Verdict::Leaks),
    ] {
        let mut run = Run {
            seconds: 1.0,
            ..server()
        };
        run.site("remember serve@2 main", habit, 1000.0, 100);
        let snapshots = run.snapshots(&[0.0, 0.5]);
        assert_eq!(blamed(&diff(&snapshots[..2]).findings), ["remember"]);
        assert_eq!(diff(&snapshots).verdict, verdict);
    }
}

#[test]
fn a_diff_of_a_healthy_server_from_its_attach_is_clean() {
    for seconds in [5.0, 60.0] {
        let mut run = Run {
            seconds,
            attach: 0.8,
            ..server()
        };
        run.site("cache serve@2 main", Habit::Lru(0.5), 100_000.0, 1000);
        run.site("session serve@3 main", Habit::Sessions(0.05), 20_000.0, 500);
        assert_eq!(
            diff(&run.snapshots(&[0.8])).verdict,
            Verdict::Clean,
            "{seconds}"
        );
    }
}

#[test]
fn a_cache_that_fills_at_once_and_then_wobbles_is_no_leak() {
    for seed in 0..300 {
        let mut random = crate::simulator::Random::new(seed);
        let mut heap = crate::testing::Heap::default();
        let site = heap.site("cache serve@2 main");
        let mut snapshots = vec![heap.recording.clone()];
        let mut live = 0;
        for number in 0..60u32 {
            let wanted = (1880 + (240.0 * random.unit()) as u64).min(700 * u64::from(number + 1));
            let blocks = |blocks| Amount {
                blocks,
                bytes: blocks * 1000,
            };
            let mut rows = [
                Row {
                    site,
                    born: number,
                    allocated: blocks(wanted),
                    freed: blocks(0),
                },
                Row {
                    site,
                    born: number.saturating_sub(1),
                    allocated: blocks(0),
                    freed: blocks(live),
                },
            ];
            heap.update(Update::Tick(Tick::new(
                number,
                u64::from(number + 1) * SECOND / 15,
                &mut rows,
            )));
            live = wanted;
        }
        snapshots.push(heap.recording);
        assert_eq!(blamed(&diff(&snapshots).findings), [""; 0], "{seed}");
    }
}

/// The findings and the suspects of logs at these minutes, in which each stack holds so many KiB.
fn of_logs(minutes: &[u64], stacks: &[&[u64]]) -> (usize, usize) {
    let mut heap = crate::testing::Heap::default();
    heap.update(Update::Source(Source::Snapshots));
    let sites = Vec::from_iter((0..stacks.len()).map(|index| heap.site(&format!("f{index} main"))));
    for (log, minute) in minutes.iter().enumerate() {
        let row = |(site, held): (&SiteId, &&[u64])| {
            let blocks = held[log] - log.checked_sub(1).map_or(0, |before| held[before]);
            Row {
                site: *site,
                born: log as u32,
                allocated: Amount {
                    blocks,
                    bytes: blocks << 10,
                },
                freed: Amount::default(),
            }
        };
        let mut rows: Vec<_> = sites.iter().zip(stacks).map(row).collect();
        heap.update(Update::Tick(Tick::new(
            log as u32,
            minute * 60 * SECOND,
            &mut rows,
        )));
    }
    let analysis = analyse(&heap.recording);
    (analysis.findings.len(), analysis.suspects.len())
}

#[test]
fn two_logs_prove_only_a_grower_that_stands_far_above_the_rest_and_a_third_settles_the_others() {
    let similar: [&[u64]; 5] = [&[0, 900], &[0, 500], &[9, 400], &[0, 200], &[0, 100]];
    assert_eq!(of_logs(&[0, 1], &similar), (0, 5));
    assert_eq!(
        of_logs(&[0, 1], &[&similar[..], &[&[0, 9000]]].concat()),
        (1, 5)
    );
    let three: [&[u64]; 3] = [&[0, 900, 910], &[0, 500, 1000], &[9, 400, 400]];
    assert_eq!(of_logs(&[0, 1, 2], &three), (1, 0));
    assert_eq!(of_logs(&[0, 1, 200], &three), (0, 1));
}

#[test]
fn a_suspect_never_has_the_id_of_a_finding_on_its_line() {
    let mut run = Run {
        seconds: 1.6,
        ..server()
    };
    run.site("make serve@2 main", STEADY, 10_000.0, 1000);
    let site = run.site("make serve@3 main", Habit::Exact, 5.0, 1000);
    let direct = Amount {
        blocks: 4,
        bytes: 4000,
    };
    let losses = vec![Loss {
        site,
        direct,
        held: Vec::new(),
        generations: 4,
        cycle: Vec::new(),
    }];
    let analysis = analyse(&with_scan(
        run,
        Scan {
            losses,
            ..Scan::default()
        },
    ));
    assert_eq!(
        [blamed(&analysis.findings), blamed(&analysis.suspects)],
        [["make"], ["make"]]
    );
    assert_ne!(analysis.findings[0].id, analysis.suspects[0].id);
}

#[test]
fn a_steady_loss_on_the_stack_of_a_larger_cache_is_not_minor_in_installed_code() {
    for (generations, minor) in [(2, Some(Minor::Once)), (90, None)] {
        let mut run = Run {
            end: End::Exited(0),
            ..server()
        };
        let site = run.site("entry serve@2 main", Habit::Lru(0.1), 1_000_000.0, 1000);
        let direct = Amount {
            blocks: 9000,
            bytes: 9_000_000,
        };
        let losses = vec![Loss {
            site,
            direct,
            held: Vec::new(),
            generations,
            cycle: Vec::new(),
        }];
        let mut recording = with_scan(
            run,
            Scan {
                losses,
                at_exit: true,
                ..Scan::default()
            },
        );
        let module = Module {
            path: b"server".into(),
            build_id: vec![],
            bias: 0,
            first_tick: 0,
            origin: Origin::System,
        };
        recording.modules.push(module);
        for frame in &mut recording.frames {
            frame.module = Some(ModuleId(0));
        }
        assert_eq!(only(&analyse(&recording)).minor, minor);
    }
}

#[test]
fn a_flush_long_before_the_exit_is_no_shutdown() {
    // All the work is in the first part, and a timer frees the pool in the idle rest.
    for (freed_at, expected) in [(0.55, 0), (0.95, 1)] {
        let mut run = Run {
            end: End::Exited(0),
            gaps: vec![(0.35, 2.0)],
            ..server()
        };
        let site = run.site("pool serve@2 main", Habit::Churn, 0.0, 1000);
        run.timer(site, Habit::KeepUntil(0.35, freed_at), 5000.0, 1000);
        assert_eq!(
            analyse(&run.record()).findings.len(),
            expected,
            "{freed_at}"
        );
    }
}

#[test]
fn what_the_shutdown_freed_is_no_fragmentation() {
    for (habit, tidy, expected) in [(STEADY, true, false), (Habit::Drain, false, true)] {
        let mut run = Run {
            end: End::Exited(0),
            tidy,
            ..server()
        };
        run.site("remember serve@2 main", habit, 50_000.0, 1000);
        let parts = Breakdown {
            time: 11 * SECOND,
            heap: 1000,
            blocks: 10,
            allocator: 50_000_000,
            ..Breakdown::default()
        };
        run.heap.update(Update::Breakdown(parts));
        assert_eq!(
            analyse(&run.record()).summaries[0].fragmentation.is_some(),
            expected
        );
    }
}

#[test]
fn absurd_figures_are_survived() {
    let mut random = crate::simulator::Random::new(7);
    let mut figure = move || [0, 1, 70_000, u64::MAX / 2, u64::MAX][(random.unit() * 5.0) as usize];
    for ticks in (0..400).map(|run| run % 40) {
        let mut run = server();
        let sites = ["a serve@2 main", "b serve@2 main"].map(|stack| run.heap.site(stack));
        run.heap.recording.processes[0].identity.attached = figure() > 1;
        let mut snapshots = vec![run.heap.recording.clone()];
        let mut end = 0u64;
        for number in 0..ticks {
            let mut amount = || Amount {
                bytes: figure(),
                blocks: figure(),
            };
            let mut rows = sites.map(|site| Row {
                site,
                born: number / 2,
                allocated: amount(),
                freed: Amount::default(),
            });
            rows[0].freed = amount();
            end = end.saturating_add(amount().bytes.min(SECOND << number));
            let tick = Tick {
                unknown_frees: amount(),
                private_bytes: Some(amount().bytes),
                ..Tick::new(number, end, &mut rows)
            };
            run.heap.update(Update::Tick(tick));
        }
        run.heap.update(Update::End(if figure() > 1 {
            End::Exited(0)
        } else {
            End::Running
        }));
        snapshots.push(run.heap.recording);
        shows_growth(&snapshots[1].processes[0]);
        for analysis in [analyse(&snapshots[1]), diff(&snapshots)] {
            assert!(
                analysis
                    .findings
                    .iter()
                    .all(|finding| finding.bytes_per_second.is_none_or(f64::is_finite))
            );
        }
    }
}

#[test]
#[ignore = "prints a timing"]
fn fifty_thousand_sites_are_judged_quickly() {
    for (name, usual) in [("free all", Habit::Churn), ("all leak", Habit::Exact)] {
        let mut run = Run {
            seconds: 30.0,
            ..server()
        };
        for index in 0..50_000 {
            let habit = if index % 10 == 0 {
                Habit::RandomKeys(0.2)
            } else {
                usual
            };
            run.site(
                &format!("allocate f{index} g{} serve@2 main", index / 100),
                habit,
                20.0,
                4000,
            );
        }
        run.site("remember serve@3 main", STEADY, 10_000.0, 1_000_000);
        let recording = run.record();
        let rows: usize = recording.processes[0]
            .heap
            .timeline
            .ticks()
            .iter()
            .map(|tick| tick.rows().count())
            .sum();
        let start = std::time::Instant::now();
        let analysis = analyse(&recording);
        println!(
            "the others {name}, {rows} rows: judged in {:?}",
            start.elapsed()
        );
        let start = std::time::Instant::now();
        assert!(shows_growth(&recording.processes[0]));
        println!("shows_growth took {:?}", start.elapsed());
        assert_eq!(blamed(&analysis.findings)[0], "remember");
    }
}

#[test]
fn suspects_that_are_not_listed_are_counted() {
    let mut run = Run {
        seconds: 1.6,
        ..server()
    };
    for (index, blocks) in (0..8).zip([3e3, 5e3, 7e3, 11e3, 13e3, 17e3, 19e3, 23e3]) {
        run.site(
            &format!("remember{index} job{index} thread{index}"),
            STEADY,
            blocks,
            1000,
        );
    }
    let analysis = analyse(&run.record());
    let note = analysis
        .blind_spots
        .iter()
        .find(|spot| spot.code() == "suspects_not_listed")
        .unwrap();
    assert_eq!(
        (analysis.verdict, analysis.suspects.len()),
        (Verdict::Clean, 5)
    );
    assert!(
        matches!(
            note,
            Note::SuspectsNotListed {
                count: 3,
                bytes: 14_000_000..16_000_000
            }
        ),
        "{note:?}"
    );
}

#[test]
fn no_growing_stack_is_left_out_of_the_findings() {
    let mut run = server();
    for index in 0..300 {
        run.site(
            &format!("remember{index} job{index} thread{index}"),
            Habit::Exact,
            1000.0,
            1000 + index,
        );
    }
    let analysis = analyse(&run.record());
    assert_eq!(
        analysis
            .findings
            .iter()
            .map(|finding| finding.sites.len())
            .sum::<usize>(),
        300
    );
}
