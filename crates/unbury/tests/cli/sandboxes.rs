//! A program's seccomp filter never kills it for something that unbury did.

use crate::support::*;
use std::io::{BufRead, BufReader};

const IS_ARM: bool = cfg!(target_arch = "aarch64");
const MEMFD_CREATE: &str = if IS_ARM { "279" } else { "319" };
const LSEEK: &str = if IS_ARM { "62" } else { "8" };
const TGKILL: &str = if IS_ARM { "131" } else { "234" };
const REBOOT: &str = if IS_ARM { "142" } else { "169" };

fn can_read_filters(sandbox: &Sandbox) -> bool {
    sandbox.is_admin()
        && sandbox
            .shell("cat /proc/self/status")
            .contains("Seccomp:\t0")
}

#[test]
fn tracking_stops_before_a_filter_that_would_kill_for_it() {
    let sandbox = Sandbox::new();
    for flags in ["", "-DTHROUGH_SYSCALL"] {
        let ran = sandbox
            .build("faults/sandboxed.c", flags)
            .run(&["./program", "kill", TGKILL]);
        assert_eq!(
            (text(&ran.output.stdout).as_str(), ran.output.status.code()),
            ("ready\nclosed\n", Some(0))
        );
        assert!(
            ran.json["verdict"] == "inconclusive"
                && ran.blind_spot("not_scanned").contains("seccomp")
        );
        assert_eq!(
            sandbox.run(&["./program", "kill", REBOOT]).findings(),
            [PLANTED]
        );
    }
}

#[test]
fn an_attach_is_refused_if_a_filter_would_kill_for_it() {
    let sandbox = Sandbox::new();
    sandbox.build("faults/sandboxed.c", "");
    let can_read = can_read_filters(&sandbox);
    for (call, name) in [(MEMFD_CREATE, "memfd_create"), (TGKILL, "tgkill")] {
        let server = Background::server(sandbox.command("./program").args(["kill", call]));
        let error = sandbox.error(&["attach", &server.pid()]);
        assert!(
            error.contains(if can_read { name } else { "seccomp filter" }),
            "{error}"
        );
        server.close();
    }
}

#[test]
#[ignore = "needs the right to read seccomp filters"]
fn a_filter_that_can_be_read_and_is_harmless_allows_an_attach() {
    let sandbox = Sandbox::new();
    sandbox.build("faults/sandboxed.c", "");
    for filter in [["kill", REBOOT], ["refuse", TGKILL]] {
        let server = Background::server(sandbox.command("./program").args(filter));
        let unprivileged = format!(
            "! setpriv --bounding-set -sys_admin '{UNBURY}' attach --for 0 {} 2>&1",
            server.pid()
        );
        assert!(sandbox.shell(&unprivileged).contains("filter of its own"));
        let unbury = sandbox.attach(&server.pid());
        server.close();
        assert_eq!(sandbox.finish(unbury.finish()).findings(), [PLANTED]);
    }
    // A filter that a container's first process has is taken for the runtime's.
    let container = Background::server(sandbox.command("unshare").args([
        "-pf",
        "--mount-proc",
        "--kill-child",
        "./program",
        "kill",
        REBOOT,
    ]));
    let pid = sandbox.shell(&format!("pgrep -P {}", container.pid()));
    sandbox.shell(&format!(
        "setpriv --bounding-set -sys_admin '{UNBURY}' attach --for 0 {pid}"
    ));
    container.close();
}

#[test]
fn sleepers_under_a_list_of_allowed_calls_outlive_scans() {
    let sandbox = Sandbox::new();
    sandbox.build("faults/allow_list.c", "");
    for mode in ["allow", "kill", "refuse"] {
        let mut server = Background::server(sandbox.runner().args(["./program", mode]));
        let pid = server.line();
        for _ in 0..3 {
            sandbox.shell(&format!("'{UNBURY}' snapshot {pid} --scan -o snapshot"));
        }
        let ran = sandbox.finish(server.finish());
        assert_eq!(
            text(&ran.output.stdout),
            "closed\n",
            "{mode}: {}",
            ran.stderr()
        );
        assert_eq!(ran.findings(), [PLANTED]);
    }
}

#[test]
#[ignore = "needs the right to read seccomp filters"]
fn sleepers_under_a_list_of_allowed_calls_outlive_attaches() {
    let sandbox = Sandbox::new();
    sandbox.build("faults/allow_list.c", "");
    for mode in ["allow", "kill", "refuse"] {
        let mut server = Background::server(sandbox.command("./program").arg(mode));
        let pid = server.line();
        for _ in 0..3 {
            sandbox.shell(&format!("'{UNBURY}' attach {pid} --for 0 -o recording"));
        }
        let output = server.finish();
        assert_eq!(text(&output.stdout), "closed\n", "{mode}: {output:?}");
    }
}

/// Whatever the program survives alone with one call forbidden, it must survive when it is watched.
fn check_each_forbidden(sandbox: &Sandbox, numbers: impl Iterator<Item = String>) {
    let can_attach = can_read_filters(sandbox);
    let (mut tried, mut deaths) = (0, Vec::new());
    for number in numbers {
        for work in ["fork", "exec", "dlopen", "lock", "thread", "second-filter"] {
            let line = ["./program", &number, work];
            let survives = |program: Background| program.finish().status.success();
            if !survives(Background::start(sandbox.command("env").args(line))) {
                continue;
            }
            tried += 1;
            if !survives(Background::start(sandbox.runner().args(line))) {
                deaths.push(format!("run: {line:?}"));
            }
            if can_attach {
                let program = Background::server(sandbox.command("env").args(line));
                let mut attach = sandbox.command(UNBURY);
                let mut unbury =
                    Background::start(attach.args(["attach", &program.pid(), "-o", "recording"]));
                // Its first line says that it has attached, or why it has not.
                BufReader::new(unbury.0.stderr.as_mut().unwrap())
                    .read_line(&mut String::new())
                    .unwrap();
                if !survives(program) {
                    deaths.push(format!("attach: {line:?}"));
                }
                unbury.finish();
            }
        }
    }
    assert!(tried > 0 && deaths.is_empty(), "of {tried}: {deaths:#?}");
}

#[test]
fn a_call_that_the_agent_seldom_makes_may_be_forbidden() {
    let sandbox = Sandbox::new();
    let suspects = sandbox
        .build("faults/one_call_forbidden.c", "")
        .shell("./program suspects");
    check_each_forbidden(&sandbox, suspects.split_whitespace().map(String::from));
}

#[test]
#[ignore = "slow"]
fn any_one_call_may_be_forbidden() {
    /// Above the number of every call of Linux 6.18.
    const CALLS: u32 = 480;
    let sandbox = Sandbox::new();
    sandbox.build("faults/one_call_forbidden.c", "");
    check_each_forbidden(&sandbox, (0..CALLS).map(|number| number.to_string()));
}

#[test]
fn an_exec_under_a_filter_is_followed_unless_that_would_kill() {
    let sandbox = Sandbox::new();
    sandbox.build("faults/one_call_forbidden.c", "");
    let ran = sandbox.run(&["./program", LSEEK, "exec"]);
    assert!(ran.blind_spot("exec_not_followed").contains("seccomp"));
    let ran = sandbox.run(&["./program", MEMFD_CREATE, "exec"]);
    assert!(
        !ran.json["blind_spots"]
            .to_string()
            .contains("exec_not_followed"),
        "{}",
        ran.stderr()
    );
}
