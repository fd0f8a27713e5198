//! The program never waits for an unbury that is stopped or dead, nor a scan for the program.
//!
//! A program that did wait would fail these tests by the limit in `eventually`, or by a report that does
//! not say what was missed. How soon it goes on is a matter for the benchmarks.

use crate::support::*;
use std::os::unix::process::CommandExt;

const ON_REQUEST: &str = "servers/on_request.c";

/// Has the server start children and end. A wait of a few seconds for each would outlast the limit.
fn assert_runs_on(mut server: Background) {
    let asking = std::thread::spawn(move || {
        server.ask(&["spawn 100", "keep 1000", "map 10"]);
        server
    });
    eventually("the children", || asking.is_finished().then_some(()));
    asking.join().unwrap().close();
}

/// Starts `unbury attach` in a group of its own, since an orphaned group does not heed Ctrl-Z.
fn attach_as_job(sandbox: &Sandbox, pid: &str, flags: &[&str]) -> Background {
    let arguments = ["attach", pid, "-o", "recording", "--json", "report.json"];
    Background::start(
        sandbox
            .command(UNBURY)
            .args(arguments)
            .args(flags)
            .process_group(0),
    )
}

#[test]
fn the_program_runs_on_when_unbury_is_stopped_or_killed_and_not_reaped() {
    let sandbox = Sandbox::new();
    sandbox.build(ON_REQUEST, "");
    for (signal, state) in [("TSTP", 'T'), ("STOP", 'T'), ("KILL", 'Z')] {
        let server = Background::server(&mut sandbox.command("./program"));
        let pid = server.pid();
        let unbury = attach_as_job(&sandbox, &pid, &[]);
        eventually("the attach", || {
            sandbox.json(&["report", "--no-scan", &pid])
        });
        kill(signal, &unbury.pid());
        await_state(&unbury.pid(), state);
        if state == 'T' {
            let fix = format!("kill -CONT {}", unbury.pid());
            assert!(sandbox.error(&["report", &pid]).contains(&fix));
        }
        assert_runs_on(server);
        if state == 'T' {
            kill("CONT", &unbury.pid());
            let ran = sandbox.finish(unbury.finish());
            assert!(ran.blind_spot("recorder_stopped").contains("did not wait"));
            assert_eq!(ran.json["verdict"], "inconclusive");
        }
    }
}

#[test]
fn the_program_does_not_wait_for_a_terminal_that_takes_no_output() {
    let sandbox = Sandbox::new();
    let mut server = Background::server(&mut sandbox.build(ON_REQUEST, "").command("./program"));
    let pid = server.pid();
    let mut unbury = sandbox.attach(&pid);
    // A full pipe holds up the live view as Ctrl-S does.
    let fill = format!(
        "dd if=/dev/zero of=/proc/{}/fd/2 bs=1 oflag=nonblock 2> /dev/null || :",
        unbury.pid()
    );
    sandbox.shell(&fill);
    let blocked = format!(
        "grep -ls pipe_write /proc/{}/task/*/wchan || :",
        unbury.pid()
    );
    eventually("a write that blocks", || {
        (!sandbox.shell(&blocked).is_empty()).then_some(())
    });
    server.ask(&["worker 1", "lose 3", "return 1"]);
    server.close();
    std::io::copy(unbury.0.stderr.as_mut().unwrap(), &mut std::io::sink()).unwrap();
    let ran = sandbox.finish(unbury.finish());
    assert_eq!(ran.findings(), [("lose_block", 333, 3)]);
    assert!(!blind_codes(&ran.json).contains(&"recorder_stopped"));
}

#[test]
fn children_are_followed_again_once_unbury_goes_on() {
    let sandbox = Sandbox::new();
    let mut server = Background::server(&mut sandbox.build(ON_REQUEST, "").command("./program"));
    let unbury = sandbox.attach(&server.pid());
    kill("STOP", &unbury.pid());
    await_state(&unbury.pid(), 'T');
    server.ask(&["spawn 1"]);
    kill("CONT", &unbury.pid());
    eventually("an answer", || {
        sandbox.json(&["report", "--no-scan", &server.pid()])
    });
    server.ask(&["worker 1", "lose 3", "return 1"]);
    server.close();
    let ran = sandbox.finish(unbury.finish());
    assert_eq!(ran.findings(), [("lose_block", 333, 3)], "{}", ran.stderr());
}

#[test]
fn stopping_unbury_while_it_holds_the_threads_leaves_none_held() {
    let sandbox = Sandbox::new();
    let mut server = Background::server(&mut sandbox.build(ON_REQUEST, "").command("./program"));
    let pid = server.pid();
    for signal in ["TSTP", "STOP"] {
        let mut hits = 0;
        eventually("stops that meet a hold", || {
            let mut unbury = attach_as_job(&sandbox, &pid, &["--for", "0"]);
            // A shell that is running already sends a signal soon enough.
            let script = format!(
                "while read -r _ _ state _ < /proc/{pid}/stat && [ $state != t ]; do
                   read -r _ _ own _ < /proc/{0}/stat; [ $own != Z ] || exit 0
                 done; kill -s {signal} {0}; echo hit",
                unbury.pid()
            );
            hits += sandbox.shell(&script).lines().count();
            eventually("the program's release", || {
                (state_of(&pid) == Some('S')).then_some(())
            });
            server.ask(&["keep 10"]);
            eventually("unbury's end", || {
                kill("CONT", &unbury.pid());
                unbury.0.try_wait().unwrap()
            });
            (hits >= 3).then_some(())
        });
    }
    server.close();
}

#[test]
#[ignore = "needs userfaultfd"]
fn a_scan_never_asks_the_programs_own_fault_handler() {
    let sandbox = Sandbox::new();
    sandbox.build("traps/own_faults.c", "");
    for place in ["shared", "private", "heap"] {
        let mut unbury = Background::start(sandbox.runner().args(["./program", place]));
        let pid = unbury.ready_pid();
        let mut scan = Background::start(
            sandbox
                .command(UNBURY)
                .args(["snapshot", &pid, "--scan", "-o", "live"]),
        );
        eventually("the scan", || scan.0.try_wait().unwrap());
        assert_eq!(
            findings(&sandbox.json(&["report", "live"]).unwrap()),
            [PLANTED],
            "{place}"
        );
        drop(unbury.0.stdin.take());
        await_end(&unbury.pid());
        let ran = sandbox.finish(unbury.finish());
        assert_eq!(
            text(&ran.output.stdout),
            "read 7 after 1 fault\n",
            "{place}"
        );
        assert_eq!(ran.findings(), [PLANTED], "{place}: {}", ran.stderr());
    }
}
