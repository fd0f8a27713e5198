//! "Lost" is a proof, and dead memory holds nothing.

use crate::c_libraries::{libraries, toolchain};
use crate::support::*;
use std::ops::RangeInclusive;

const DEAD_STACKS: &str = "reach/dead_stacks.c";
/// What `held.h` makes.
const HELD_BYTES: u64 = 20_000;
/// In a heap below 4 GiB, a random integer lands in one of those blocks about once in a thousand scans.
const BY_CHANCE: u64 = 1000;

/// The bytes that a live scan and the scan at exit find lost, besides the planted leak.
fn lost(sandbox: &Sandbox, arguments: &[&str]) -> ([u64; 2], Ran) {
    let unbury = Background::server(sandbox.runner().arg("./program").args(arguments));
    let live = sandbox
        .json(&["report", &sandbox.program_of(&unbury)])
        .unwrap();
    let ran = sandbox.finish(unbury.finish());
    let both = [&live, &ran.json].map(|report| {
        let (planted, others): (Vec<_>, Vec<_>) = findings(report)
            .into_iter()
            .partition(|one| one.0 == PLANTED.0);
        assert!(!planted.is_empty(), "{arguments:?}: {}", ran.stderr());
        others.into_iter().map(|(_, bytes, _)| bytes).sum::<u64>()
    });
    (both, ran)
}

fn assert_lost(sandbox: &Sandbox, arguments: &[&str], expected: RangeInclusive<u64>) -> Ran {
    let (both, ran) = lost(sandbox, arguments);
    assert!(
        both.iter().all(|bytes| expected.contains(bytes)),
        "{arguments:?}, {both:?}: {}",
        ran.stderr()
    );
    ran
}

/// In each way the blocks are held, and once the holder is dropped they are lost.
fn assert_held_until_dropped(sandbox: &Sandbox, ways: &[&str]) {
    for way in ways {
        assert_lost(sandbox, &[way], 0..=0);
        assert_lost(sandbox, &[way, "dropped"], HELD_BYTES..=HELD_BYTES);
    }
}

#[test]
fn the_kernel_holds_what_it_points_to() {
    let sandbox = Sandbox::new();
    require("liburing.so");
    sandbox.build("held/by_the_kernel.c", "-luring");
    assert_held_until_dropped(
        &sandbox,
        &["epoll", "timers", "signal-stack", "aio", "pipe"],
    );
}

#[test]
#[ignore = "needs io_uring"]
fn the_kernel_holds_the_requests_in_a_ring() {
    require("liburing.so");
    let sandbox = Sandbox::new();
    sandbox.build("held/by_the_kernel.c", "-luring");
    assert_held_until_dropped(&sandbox, &["ring"]);
}

#[test]
fn so_do_protected_pages_those_that_a_copy_lacks_and_suspended_fibers() {
    let sandbox = Sandbox::new();
    sandbox.build("held/out_of_sight.c", "");
    assert_held_until_dropped(
        &sandbox,
        &[
            "sealed-block",
            "sealed-mapping",
            "read-only",
            "not-forked",
            "wiped",
        ],
    );
    assert_held_until_dropped(&sandbox, &["heap-fiber", "stack-fiber"]);
}

#[test]
fn an_odd_form_excuses_a_stack_only_if_it_reaches_nearly_all_of_it() {
    let sandbox = Sandbox::new();
    sandbox.build("held/in_odd_forms.c", "");
    assert_held_until_dropped(
        &sandbox,
        &["packed", "tagged", "offsets", "relative", "scattered"],
    );
    sandbox.build("held/in_odd_forms.c", "-no-pie");
    for way in [
        "packed",
        "tagged",
        "narrow",
        "offsets",
        "relative",
        "scattered",
    ] {
        let ran = assert_lost(&sandbox, &[way], 0..=0);
        assert!(
            ran.blind_spot("weak_pointers").contains("possibly lost")
                && ran.class("possibly_lost").1 >= 10
        );
        assert_lost(
            &sandbox,
            &[way, "dropped"],
            HELD_BYTES - BY_CHANCE..=HELD_BYTES,
        );
    }
}

#[test]
fn integers_that_pass_for_such_forms_hide_no_leak() {
    let sandbox = Sandbox::new();
    sandbox.build("held/in_odd_forms.c", "-no-pie");
    for way in ["integers", "counts"] {
        assert_lost(&sandbox, &[way], HELD_BYTES - BY_CHANCE..=HELD_BYTES);
    }
}

#[test]
fn glib_and_fontconfig_lose_only_what_their_user_drops() {
    let sandbox = Sandbox::new();
    require("libglib-2.0.so.0");
    require("libfontconfig.so.1");
    let libraries = "-l:libglib-2.0.so.0 -l:libfontconfig.so.1";
    for (way, flag, least) in [
        ("glib", "-no-pie", HELD_BYTES - BY_CHANCE),
        ("fontconfig", "", 256),
    ] {
        sandbox.build("held/by_libraries.c", &format!("{flag} {libraries}"));
        assert_lost(&sandbox, &[way], 0..=0);
        assert_lost(&sandbox, &[way, "dropped"], least..=HELD_BYTES);
    }
}

fn assert_dead_stacks_hold_nothing(run: impl Fn(&[&str]) -> Ran) {
    for place in ["local", "result", "variable", "waiting", "own-guard"] {
        for arguments in [&[place][..], &[place, "unguarded"]] {
            let ran = run(arguments);
            assert_eq!(
                ran.findings(),
                [("lose", 8000, 8)],
                "{arguments:?}: {}",
                ran.stderr()
            );
        }
    }
}

#[test]
fn dead_stack_holds_nothing_with_or_without_guard_pages() {
    let sandbox = Sandbox::new();
    let run = |arguments: &[&str]| sandbox.run(&[&["./program"], arguments].concat());
    sandbox.build(DEAD_STACKS, "");
    assert_dead_stacks_hold_nothing(run);
}

#[test]
#[ignore = "needs glibc 2.17"]
fn nor_does_it_with_other_c_libraries() {
    let sandbox = Sandbox::new();
    let run = |arguments: &[&str]| sandbox.run(&[&["./program"], arguments].concat());
    for library in libraries() {
        library.build(&sandbox, DEAD_STACKS, "");
        assert_dead_stacks_hold_nothing(run);
    }
}

#[test]
#[ignore = "slow: takes the root that .ci/newest-glibc unpacks"]
fn the_newest_glibc_gives_the_same_answers() {
    let (sandbox, root) = (Sandbox::new(), toolchain("newest-glibc/root"));
    sandbox.shell(&format!("cp '{UNBURY}' ."));
    let run = |arguments: &[&str]| {
        let mut command = sandbox.command("bwrap");
        command
            .arg("--bind")
            .arg(&root)
            .args(["/", "--dev", "/dev", "--bind", "/proc", "/proc"]);
        command.args(["--tmpfs", "/tmp", "--bind", ".", "/mnt", "--chdir", "/mnt"]);
        command.args([
            "./unbury",
            "run",
            "-o",
            "recording",
            "--json",
            "report.json",
            "./program",
        ]);
        sandbox.finish(complete(command.args(arguments)))
    };
    sandbox.build(DEAD_STACKS, "");
    assert_dead_stacks_hold_nothing(run);
    // These leave pointers in free chunks, in the bins and in the arenas.
    for name in [
        "reach/freed.c",
        "reach/threads.c",
        "reach/lists.c",
        "traps/short_threads.c",
    ] {
        sandbox.build(name, "");
        let (there, here) = (run(&[]), sandbox.run(&["./program"]));
        assert!(
            !here.findings().is_empty() && there.findings() == here.findings(),
            "{name}: {}",
            there.stderr()
        );
    }
}
