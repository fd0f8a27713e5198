//! When something fails, the program lives and the report says what was lost.

use crate::support::*;
use ledger::Header;
use std::mem::offset_of;

/// Has the program write into its ledger. The leak must be found, or the report must admit a gap.
fn scribble(sandbox: &Sandbox, (offset, len): (usize, usize), byte: u32) {
    let arguments = [offset, len, byte as usize].map(|number| number.to_string());
    let mut command = sandbox.command("timeout");
    command
        .args([
            "-sKILL",
            "60",
            UNBURY,
            "run",
            "--json",
            "report.json",
            "./program",
        ])
        .args(&arguments);
    let output = complete(&mut command);
    let context = format!("{arguments:?}: {}", text(&output.stderr));
    assert!(
        text(&output.stdout) == "alive\n"
            && output.status.success()
            && !context.contains("panicked"),
        "{context}"
    );
    let ran = sandbox.finish(output);
    let admits = ran.json["verdict"] == "inconclusive" || context.contains("overwrote");
    assert!(
        admits
            || ran
                .findings()
                .iter()
                .any(|(_, bytes, blocks)| (*bytes, *blocks) == (333, 3)),
        "{context}"
    );
}

#[test]
fn a_wild_write_into_the_ledger() {
    macro_rules! places {
        ($($($field:ident).+,)*) => { [$(offset_of!(Header, $($field).+),)*] };
    }
    let sandbox = Sandbox::new();
    sandbox.build("faults/scribble.c", "");
    let words = places!(
        scan_gate,
        mailbox.owner,
        layout.first_stack,
        layout.tables,
        logs,
        map_count,
        follow,
        pid,
    );
    words
        .into_iter()
        .for_each(|offset| scribble(&sandbox, (offset, 4), 0xff));
    for byte in [0, 0xff, 256] {
        scribble(&sandbox, (0, 1 << 30), byte);
        scribble(&sandbox, (size_of::<Header>(), 1 << 30), byte);
    }
}

#[test]
#[ignore = "slow"]
fn a_wild_write_into_each_word_of_the_header() {
    let sandbox = Sandbox::new();
    sandbox.build("faults/scribble.c", "");
    let around =
        |offset: usize, before: usize, after: usize| (offset - before..offset + after).step_by(4);
    let words = (0..offset_of!(Header, layout.regions) + 16)
        .step_by(4)
        .chain(around(offset_of!(Header, mailbox), 8, 44))
        .chain(around(offset_of!(Header, succession), 0, 24))
        .chain(around(offset_of!(Header, exit), 0, 24))
        .chain(around(offset_of!(Header, patches), 8, 24))
        .chain(around(offset_of!(Header, logs), 0, 12))
        .chain(around(offset_of!(Header, modules), 0, 16))
        .chain(around(offset_of!(Header, counts), 0, 96))
        .chain(around(offset_of!(Header, map_events), 0, 32));
    for offset in words {
        [(4, 0), (4, 0xff), (1, 1)]
            .into_iter()
            .for_each(|(len, byte)| scribble(&sandbox, (offset, len), byte));
    }
}

#[test]
fn max_memory_caps_what_the_agent_takes() {
    let sandbox = Sandbox::new();
    let peak = |stdout: &str| stdout.trim().parse::<u64>().unwrap();
    let alone = peak(
        &sandbox
            .build("faults/hoard.c", "")
            .shell("./program 13 16000"),
    );
    let (free, capped) = (
        sandbox.run(&["./program", "13", "16000"]),
        sandbox.run(&["--max-memory", "8M", "./program", "13", "16000"]),
    );
    // The agent's code and the ledger's header come on top.
    let (limit, extra) = (
        (8 << 10) + size_of::<Header>() as u64 / 1024,
        |ran: &Ran| peak(&text(&ran.output.stdout)) - alone,
    );
    assert!(
        extra(&capped) < limit && extra(&free) > 2 * limit,
        "{} and {} KiB",
        extra(&capped),
        extra(&free)
    );
    assert!(
        capped
            .blind_spot("agent_out_of_memory")
            .contains("--max-memory")
            && capped.findings().is_empty()
    );
    assert_eq!(free.json["verdict"], "clean");
}

#[test]
#[ignore = "slow"]
fn a_list_from_a_quarter_of_a_million_stacks_is_scanned() {
    let ran = Sandbox::new()
        .build("faults/hoard.c", "")
        .run(&["./program", "18", "24"]);
    assert!(ran.class("still_reachable").1 >= 1 << 19);
}

#[test]
#[ignore = "needs CAP_SYS_ADMIN"]
fn temporary_folders_that_are_read_only_or_full() {
    let sandbox = Sandbox::new();
    sandbox.build("traps/ends.c", "").shell("mkdir locked full");
    let script = format!(
        "mount -t tmpfs -o ro,noexec none locked; mount -t tmpfs -o size=4k none full; echo > full/filler
        export TMPDIR=$PWD/locked XDG_RUNTIME_DIR=$PWD/locked XDG_CACHE_HOME=$PWD/locked HOME=$PWD/locked
        (cd locked; '{UNBURY}' run -o ../recording --json ../report.json ../program)
        ! '{UNBURY}' run -o full/recording ./program 2>&1"
    );
    let ran = sandbox.finish(complete(
        sandbox
            .command("unshare")
            .args(["-m", "sh", "-ec", &script]),
    ));
    let full = text(&ran.output.stdout);
    assert_eq!(ran.findings(), [PLANTED]);
    assert!(
        ran.output.status.success() && full.contains("no space left"),
        "{full}{}",
        ran.stderr()
    );
}

#[test]
fn a_binary_that_is_replaced_meanwhile_lends_no_wrong_names() {
    let sandbox = Sandbox::new();
    sandbox
        .build("servers/waits.c", "")
        .build("servers/waits.c", "-Dplanted_leak=impostor -o other");
    let unbury = Background::server(sandbox.runner().args(["./program", "read"]));
    sandbox.shell("mv other program");
    let ran = sandbox.finish(unbury.finish());
    assert!(
        matches!(ran.findings()[..], [(_, 333, 3)]) && ran.output.status.code() == Some(6),
        "{}",
        ran.stderr()
    );
    assert_eq!(ran.findings(), [PLANTED], "{}", ran.stderr());
    assert!(!ran.stderr().contains("impostor"));
}

#[test]
fn one_unbury_inside_another_and_two_on_one_process() {
    let sandbox = Sandbox::new();
    let mut nested = sandbox.build("servers/waits.c", "").runner();
    nested.args([UNBURY, "run", "--json", "inner.json", "./program", "read"]);
    let outer = sandbox.finish(Background::start(&mut nested).finish());
    assert_eq!(
        (
            text(&outer.output.stdout).as_str(),
            outer.output.status.code()
        ),
        ("ready\nclosed\n", Some(6)),
        "{}",
        outer.stderr()
    );
    assert_eq!(
        findings(&parse(&std::fs::read(sandbox.path("inner.json")).unwrap())),
        [PLANTED]
    );
    assert!(!outer.findings().contains(&PLANTED));
    let server = Background::server(sandbox.command("./program").arg("read"));
    let first = sandbox.attach(&server.pid());
    assert!(
        sandbox
            .error(&["attach", &server.pid()])
            .contains("tracked already")
    );
    assert_eq!(server.finish().status.code(), Some(6));
    assert_eq!(sandbox.finish(first.finish()).findings(), [PLANTED]);
}
