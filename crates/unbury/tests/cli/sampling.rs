//! `--sample`.

use crate::support::*;

const SERVER: &str = "sampling/server.c";

#[test]
fn estimates_are_right_for_every_size_and_allocator() {
    let sandbox = Sandbox::new();
    sandbox.build("sampling/sizes.c", "");
    let allocators = [
        "libjemalloc.so.2",
        "libtcmalloc_minimal.so.4",
        "libmimalloc.so",
    ];
    for allocator in [""].into_iter().chain(
        allocators
            .into_iter()
            .inspect(|allocator| require(allocator)),
    ) {
        let mut runner = sandbox.runner();
        let ran = sandbox.finish(
            runner
                .args(["--sample=2KiB", "--all", "./program"])
                .env("LD_PRELOAD", allocator)
                .output()
                .unwrap(),
        );
        check_sampled_sizes(&ran);
    }
}

#[test]
fn a_slow_leak_of_tiny_blocks_is_lost_and_has_a_margin() {
    let sandbox = Sandbox::new();
    let unbury = Background::server(sandbox.build(SERVER, "").runner().args([
        "--sample",
        "./program",
        "leak",
    ]));
    eventually("enough samples", || {
        (live_blocks(
            &sandbox.json(&["report", "recording", "--all"])?,
            "forget_tag",
        ) > 30_000.0)
            .then_some(())
    });
    let ran = sandbox.finish(unbury.finish());
    let [(name, bytes, _)] = ran.findings()[..] else {
        panic!("{}", ran.stderr())
    };
    let first = &ran.json["findings"][0];
    assert_eq!(
        (name, first["kind"].as_str(), first["held_by"].to_string()),
        ("forget_tag", Some("lost"), "[]".into())
    );
    assert!(
        (1..bytes).contains(&first["bytes_margin"].as_u64().unwrap())
            && ran.stderr().contains(" ± ")
    );
    assert!(ran.blind_spot("sampled").contains("A leak may be missed"));
}

#[test]
fn the_rate_changes_and_tracking_becomes_exact_while_the_program_runs() {
    let sandbox = Sandbox::new();
    let server = Background::server(
        sandbox
            .build(SERVER, "")
            .command("./program")
            .arg("healthy"),
    );
    let pid = server.pid();
    assert!(
        sandbox
            .error(&["sample", &pid, "exact"])
            .contains("attach --sample")
    );
    let attach = Background::start(sandbox.command(UNBURY).args([
        "attach",
        &pid,
        "--sample=256MiB",
        "-o",
        "recording",
    ]));
    let cached = || {
        Some(live_blocks(
            &sandbox.json(&["report", &pid, "--all", "--no-scan"])?,
            "main",
        ))
    };
    eventually("the attach", cached);
    sandbox.ok(&["sample", &pid, "1KiB"]);
    eventually("estimates", || {
        cached().filter(|blocks| (3000.0..5200.0).contains(blocks) && *blocks != 4096.0)
    });
    sandbox.ok(&["sample", &pid, "exact"]);
    eventually("exact counts", || {
        cached().filter(|blocks| (4095.0..=4096.0).contains(blocks))
    });
    assert!(
        sandbox
            .error(&["sample", &pid, "auto"])
            .contains("cannot be undone")
    );
    sandbox.ok(&["detach", &pid]);
    assert!(text(&attach.finish().stdout).starts_with("No leaks"));
    server.close();
}

#[test]
fn hard_programs_come_to_no_harm_and_at_one_byte_lose_nothing_to_chance() {
    let sandbox = Sandbox::new();
    for name in [
        "traps/busy_threads.cpp",
        "traps/failures.cpp",
        "traps/forks.c",
        "traps/odd_stacks.c",
    ] {
        let alone = sandbox
            .build(name, "-w")
            .command("./program")
            .output()
            .unwrap();
        for flag in ["--sample", "--sample=1"] {
            let ran = sandbox.run(&[flag, "./program"]);
            assert_eq!(
                (&ran.output.stdout, ran.output.status),
                (&alone.stdout, alone.status),
                "{name} {flag}"
            );
            assert!(
                ran.findings()
                    .iter()
                    .all(|(name, ..)| name.starts_with("planted_leak")),
                "{}",
                ran.stderr()
            );
        }
    }
    let ran = sandbox
        .build("traps/ends.c", "")
        .run(&["--sample=1", "./program"]);
    assert_eq!(ran.findings(), [PLANTED], "{}", ran.stderr());
}
