//! What fits a program's limits without unbury fits them with it.

use crate::support::*;

/// What stays of the agent once it has shed its tracking: its code, and the start of its ledger.
const LEFT_BEHIND_MEBIBYTES: u64 = 4;

/// Checks that `limits/fills.c` gets as much when it is watched, after the shell has run `setup`.
fn assert_gets_as_much(sandbox: &Sandbox, setup: &str, arguments: &str) -> Ran {
    let line = format!("sh -c '{setup}; exec ./program {arguments}'");
    let alone: u64 = sandbox.shell(&line).trim().parse().unwrap();
    let ran = sandbox.run(&["sh", "-c", &format!("{setup}; exec ./program {arguments}")]);
    assert!(ran.output.status.success(), "{line}: {}", ran.stderr());
    let watched: u64 = text(&ran.output.stdout).trim().parse().unwrap();
    assert!(
        alone > 100 && watched + LEFT_BEHIND_MEBIBYTES >= alone,
        "{line}: {watched} of {alone} MiB"
    );
    ran
}

#[test]
fn a_program_that_fills_its_limit_gets_unburys_share_too() {
    let sandbox = Sandbox::new();
    sandbox.build("limits/fills.c", "");
    let limits = [
        (":", "addresses", "ulimit -v"),
        (":", "data", "ulimit -d"),
        ("ulimit -v 262144", "inherited", "ulimit -v"),
        ("ulimit -d 262144", "inherited", "ulimit -d"),
    ];
    for (setup, limit, fix) in limits {
        for size in [200, 1 << 20] {
            let ran = assert_gets_as_much(&sandbox, setup, &format!("{limit} {size}"));
            assert!(
                ran.blind_spot("tracking_shed").contains(fix),
                "{}",
                ran.stderr()
            );
            assert_ne!(ran.json["verdict"], "clean");
        }
    }
}

#[test]
fn a_program_with_room_to_spare_is_tracked_under_its_own_limits() {
    let sandbox = Sandbox::new();
    sandbox.build("limits/restricts.c", "");
    for limit in ["addresses", "clock", "descriptors"] {
        let ran = sandbox.alone_and_watched(&format!("$watch ./program {limit}"));
        let blamed = Vec::from_iter(ran.findings().iter().map(|(function, ..)| *function));
        assert!(blamed.contains(&PLANTED.0), "{limit}: {}", ran.stderr());
        assert!(
            !blind_codes(&ran.json).contains(&"tracking_shed"),
            "{limit}: {}",
            ran.stderr()
        );
    }
}

#[test]
fn a_limit_that_leaves_unbury_no_start_is_named() {
    for descriptors in [5, 6] {
        let line =
            format!("(ulimit -n {descriptors}; exec unbury run -- echo ran) 2>&1 || echo $?");
        let said = Sandbox::new().script(&line);
        assert!(
            said.contains("raise `ulimit -n`") && said.lines().skip(1).eq(["125"]),
            "{said}"
        );
    }
}

#[test]
fn a_shell_that_lowers_its_limit_still_runs_its_children() {
    let script = r#"$watch bash -c 'ulimit -v 1000000; x=$(head -c 3000000 /dev/zero | tr "\0" x); echo ${#x}'"#;
    Sandbox::new().alone_and_watched(script);
}

#[test]
fn all_of_a_program_can_be_locked_within_the_usual_limit() {
    let sandbox = Sandbox::new();
    sandbox.build("limits/restricts.c", "").shell("chmod 777 .");
    // Root may lock any amount.
    let user = if sandbox.is_root() {
        "setpriv --reuid=65534 --regid=65534 --clear-groups"
    } else {
        ""
    };
    let ran = sandbox.alone_and_watched(&format!(
        "ulimit -l 8192 || :; $watch {user} ./program locked"
    ));
    assert!(ran.blind_spot("tracking_shed").contains("ulimit -l"));
}

#[test]
#[ignore = "needs a memory cgroup"]
fn a_program_that_nearly_fills_its_control_group_is_not_killed() {
    let sandbox = Sandbox::new();
    sandbox.build("limits/holds.c", "");
    let group = Group::with_limit(200 << 20);
    // The first leaves room for the tables but not for a scan, and the second for neither.
    for mebibytes in [100, 165] {
        let ran =
            sandbox.alone_and_watched(&format!("{} $watch ./program {mebibytes}", group.prefix()));
        let admits = blind_codes(&ran.json)
            .iter()
            .any(|code| ["tracking_shed", "not_scanned"].contains(code));
        assert!(admits && ran.json["verdict"] != "clean", "{}", ran.stderr());
    }
    let ran = sandbox.alone_and_watched(&format!("{} $watch ./program 10", group.prefix()));
    assert_eq!(ran.findings(), [PLANTED], "{}", ran.stderr());
}
