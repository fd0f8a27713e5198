//! "Lost" is a proof, and dead memory holds nothing.

use crate::c_libraries::{libraries, toolchain};
use crate::support::*;

const DEAD_STACKS: &str = "reach/dead_stacks.c";
/// What `held.h` makes.
const HELD_BYTES: u64 = 20_000;

/// The bytes that a live scan and the scan at exit find lost, besides the planted leak. Both must agree.
fn lost(sandbox: &Sandbox, arguments: &[&str]) -> (u64, Ran) {
    let unbury = Background::server(sandbox.runner().arg("./program").args(arguments));
    let live = sandbox.json(&["report", &sandbox.program_of(&unbury)]).unwrap();
    let ran = sandbox.finish(unbury.finish());
    let [live, last] = [&live, &ran.json].map(|report| {
        assert!(findings(report).contains(&PLANTED), "{arguments:?}: {}", ran.stderr());
        findings(report).into_iter().filter(|one| *one != PLANTED).map(|(_, bytes, _)| bytes).sum::<u64>()
    });
    assert_eq!(live, last, "{arguments:?}: {}", ran.stderr());
    (last, ran)
}

/// In each way the blocks are held, and once the holder is dropped they are lost.
fn assert_held_until_dropped(sandbox: &Sandbox, ways: &[&str]) {
    for way in ways {
        for (arguments, expected) in [(&[*way][..], 0), (&[*way, "dropped"], HELD_BYTES)] {
            let (bytes, ran) = lost(sandbox, arguments);
            assert_eq!(bytes, expected, "{arguments:?}: {}", ran.stderr());
        }
    }
}

#[test]
fn the_kernel_holds_what_it_points_to() {
    let sandbox = Sandbox::new();
    if have("liburing.so") {
        sandbox.build("held/by_the_kernel.c", "-luring");
        assert_held_until_dropped(&sandbox, &["epoll", "timers", "signal-stack", "aio", "pipe"]);
        match sandbox.command("./program").arg("ring").output().unwrap().status.success() {
            true => assert_held_until_dropped(&sandbox, &["ring"]),
            false => skip("io_uring"),
        }
    }
}

#[test]
fn so_do_protected_pages_those_that_a_copy_lacks_and_suspended_fibers() {
    let sandbox = Sandbox::new();
    sandbox.build("held/out_of_sight.c", "");
    assert_held_until_dropped(
        &sandbox,
        &["sealed-block", "sealed-mapping", "read-only", "not-forked", "wiped"],
    );
    assert_held_until_dropped(&sandbox, &["heap-fiber", "stack-fiber"]);
}

#[test]
fn an_odd_form_excuses_a_stack_only_if_it_reaches_nearly_all_of_it() {
    let sandbox = Sandbox::new();
    sandbox.build("held/in_odd_forms.c", "-no-pie");
    let ways = ["packed", "tagged", "narrow", "offsets", "relative", "scattered"];
    assert_held_until_dropped(&sandbox, &ways);
    for way in ways {
        let (_, ran) = lost(&sandbox, &[way]);
        assert!(
            ran.blind_spot("weak_pointers").contains("possibly lost") && ran.class("possibly_lost").1 >= 10
        );
    }
}

#[test]
fn integers_that_pass_for_such_forms_hide_no_leak() {
    let sandbox = Sandbox::new();
    sandbox.build("held/in_odd_forms.c", "-no-pie");
    for way in ["integers", "counts"] {
        let (bytes, ran) = lost(&sandbox, &[way]);
        assert_eq!(bytes, HELD_BYTES, "{way}: {}", ran.stderr());
    }
}

#[test]
fn glib_and_fontconfig_lose_only_what_their_user_drops() {
    let sandbox = Sandbox::new();
    if have("libglib-2.0.so.0") && have("libfontconfig.so.1") {
        sandbox.build("held/by_libraries.c", "-no-pie -l:libglib-2.0.so.0 -l:libfontconfig.so.1");
        for (way, least) in [("glib", HELD_BYTES), ("fontconfig", 256)] {
            let ((held, ran), (dropped, _)) = (lost(&sandbox, &[way]), lost(&sandbox, &[way, "dropped"]));
            assert!(held == 0 && dropped >= least, "{way}, {dropped}: {}", ran.stderr());
        }
    }
}

fn assert_dead_stacks_hold_nothing(run: impl Fn(&[&str]) -> Ran) {
    for place in ["local", "result", "variable", "waiting"] {
        for arguments in [&[place][..], &[place, "unguarded"]] {
            let ran = run(arguments);
            assert_eq!(ran.findings(), [("lose", 8000, 8)], "{arguments:?}: {}", ran.stderr());
        }
    }
}

#[test]
fn dead_stack_holds_nothing_with_or_without_guard_pages() {
    let sandbox = Sandbox::new();
    let run = |arguments: &[&str]| sandbox.run(&[&["./program"], arguments].concat());
    sandbox.build(DEAD_STACKS, "");
    assert_dead_stacks_hold_nothing(run);
    for library in libraries() {
        library.build(&sandbox, DEAD_STACKS, "");
        assert_dead_stacks_hold_nothing(run);
    }
}

#[test]
#[ignore = "needs .ci/newest-glibc"]
fn the_newest_glibc_gives_the_same_answers() {
    let (sandbox, root) = (Sandbox::new(), toolchain("newest-glibc/root"));
    sandbox.shell(&format!("cp '{UNBURY}' ."));
    let run = |arguments: &[&str]| {
        let mut command = sandbox.command("bwrap");
        command.arg("--bind").arg(&root).args(["/", "--dev", "/dev", "--bind", "/proc", "/proc"]);
        command.args(["--tmpfs", "/tmp", "--bind", ".", "/mnt", "--chdir", "/mnt"]);
        command.args(["./unbury", "run", "-o", "recording", "--json", "report.json", "./program"]);
        sandbox.finish(complete(command.args(arguments)))
    };
    sandbox.build(DEAD_STACKS, "");
    assert_dead_stacks_hold_nothing(run);
    // These leave pointers in free chunks, in the bins and in the arenas.
    for name in ["reach/freed.c", "reach/threads.c", "reach/lists.c", "traps/short_threads.c"] {
        sandbox.build(name, "");
        let (there, here) = (run(&[]), sandbox.run(&["./program"]));
        assert!(
            !here.findings().is_empty() && there.findings() == here.findings(),
            "{name}: {}",
            there.stderr()
        );
    }
}
