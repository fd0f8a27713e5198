//! Every ending that can be seen coming gets a scan, and is otherwise what it would be alone.

use crate::c_libraries::libraries;
use crate::support::*;
use crate::traps::assert_planted;
use std::os::unix::process::{CommandExt, ExitStatusExt};

const WAYS: &str = "endings/ways.c";
/// The signals that end a process, and can be caught. musl keeps 34 for itself.
const FATAL: [u32; 24] = [
    1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 12, 13, 14, 15, 16, 24, 25, 26, 27, 29, 30, 31, 35, 64,
];
const FAULTS: [&str; 10] = [
    "fault",
    "fault-in-thread",
    "amid-allocations",
    "trap",
    "assert",
    "pipe",
    "overflow",
    "one-shot",
    "restored",
    "handled-abort",
];
const EXITS: [&str; 4] = ["quick-exit", "_Exit", "raw-exit", "err"];
/// The first is a check of glibc's. In the second, musl 1.2.3 hangs by itself after a fork.
const WITH_GLIBC: [&str; 2] = ["bad-free", "last-thread"];

/// The wait status must be the same, and the scan must have found the leak.
fn assert_scanned(sandbox: &Sandbox, way: &str) {
    let ran = sandbox.alone_and_watched(&format!("$watch ./program {way}"));
    assert_eq!(
        (ran.findings(), blind_codes(&ran.json)),
        (vec![PLANTED], vec![]),
        "{way}: {}",
        ran.stderr()
    );
}

#[test]
fn each_fatal_signal_is_scanned_and_gives_the_same_status() {
    let sandbox = Sandbox::new();
    sandbox.build(WAYS, "");
    FATAL
        .iter()
        .for_each(|signal| assert_scanned(&sandbox, &signal.to_string()));
}

#[test]
fn so_is_each_fault_and_each_exit_of_the_c_library() {
    let sandbox = Sandbox::new();
    sandbox.build(WAYS, "");
    FAULTS
        .iter()
        .chain(&EXITS)
        .chain(&WITH_GLIBC)
        .for_each(|way| assert_scanned(&sandbox, way));
}

#[test]
#[ignore = "needs glibc 2.17"]
fn so_they_are_with_other_c_libraries() {
    for library in libraries() {
        let sandbox = Sandbox::new();
        library.build(&sandbox, WAYS, "");
        FAULTS
            .iter()
            .chain(&EXITS)
            .chain(&["15"])
            .for_each(|way| assert_scanned(&sandbox, way));
    }
}

#[test]
#[ignore = "needs core dumps in the working folder"]
fn a_core_dump_shows_the_fault_and_no_frame_of_unburys() {
    let sandbox = Sandbox::new();
    sandbox.build(WAYS, "");
    require("gdb");
    let gdb = "gdb -nx -q -batch -iex 'set debuginfod enabled off' -iex 'set print address off' \
               -iex 'set print frame-arguments none' -ex 'print $_siginfo.si_code' -ex backtrace program core* 2>&1";
    for way in ["fault", "assert", "3"] {
        sandbox.alone_and_watched(&format!(
            "rm -f core*; $watch ./program {way} with-core; {gdb} | grep '^[#$]'"
        ));
    }
}

#[test]
fn the_program_is_told_of_no_handler_but_its_own() {
    let sandbox = Sandbox::new();
    sandbox.build("endings/dispositions.c", "");
    assert_planted(&sandbox.alone_and_watched("$watch ./program"));
}

/// Python installs its handler only over the default.
#[test]
fn python_still_gets_its_keyboard_interrupt() {
    require("python3");
    let sandbox = Sandbox::new();
    let script = "import os, signal\ntry: os.kill(os.getpid(), 2); signal.pause()\nexcept KeyboardInterrupt: print(1)";
    sandbox.alone_and_watched(&format!(
        "$watch env --default-signal python3 -c '{script}'"
    ));
}

#[test]
#[ignore = "needs glibc 2.17"]
fn nor_is_it_with_other_c_libraries() {
    let sandbox = Sandbox::new();
    for library in libraries() {
        library.build(&sandbox, "endings/dispositions.c", "");
        assert_planted(&sandbox.alone_and_watched("$watch ./program"));
    }
}

#[test]
fn a_signal_after_an_attach_is_scanned_too_and_none_is_caught_after_the_detach() {
    let sandbox = Sandbox::new();
    sandbox.build("servers/on_request.c", "");
    let mut server = Background::server(&mut sandbox.command("./program"));
    let pid = server.pid();
    let caught = || sandbox.shell(&format!("grep SigCgt /proc/{pid}/status"));
    let before = caught();
    sandbox.ok(&["attach", &pid, "--for", "0", "-o", "first"]);
    assert_eq!(caught(), before);
    let unbury = sandbox.attach(&pid);
    server.ask(&["lose 10"]);
    kill("TERM", &pid);
    assert_eq!(server.0.wait().unwrap().signal(), Some(15));
    let ran = sandbox.finish(unbury.finish());
    assert!(
        ran.findings().len() == 1 && blind_codes(&ran.json) == ["attached_late"],
        "{}",
        ran.stderr()
    );
}

#[test]
fn a_program_does_not_wait_to_die_for_an_unbury_that_is_stopped() {
    let sandbox = Sandbox::new();
    sandbox.build("servers/on_request.c", "");
    let unbury = Background::server(sandbox.runner().arg("./program"));
    let program = sandbox.program_of(&unbury);
    kill("STOP", &unbury.pid());
    await_state(&unbury.pid(), 'T');
    kill("TERM", &program);
    await_end(&program);
    kill("CONT", &unbury.pid());
    assert_eq!(
        sandbox.finish(unbury.finish()).json["verdict"],
        "inconclusive"
    );
}

/// Starts a server under unbury, and ends it as a service manager does, and as Ctrl-C does.
fn assert_whole_reports(sandbox: &Sandbox, command: &str, is_ready: &str) {
    for signal in ["TERM", "INT"] {
        let mut runner = sandbox.command("env");
        runner.args(["--default-signal", "sh", "-c"]);
        runner.arg(format!(
            "exec '{UNBURY}' run -o recording --json report.json -- {command} >/dev/null"
        ));
        let unbury = Background::start(runner.process_group(0));
        let asked = || {
            sandbox
                .command("sh")
                .args(["-c", is_ready])
                .output()
                .unwrap()
                .status
                .success()
        };
        eventually("the server", || asked().then_some(()));
        kill(
            signal,
            &format!(
                "{}{}",
                if signal == "TERM" { "" } else { "-" },
                unbury.pid()
            ),
        );
        let ran = sandbox.finish(unbury.finish());
        let is_blind = ran.json["blind_spots"]
            .as_array()
            .unwrap()
            .iter()
            .any(|spot| spot["severe"] == true);
        assert!(
            ran.class("still_reachable").1 > 0 && !is_blind,
            "{signal}: {}",
            ran.stderr()
        );
        ran.assert_healthy();
    }
}

#[test]
fn real_servers_get_a_whole_report_after_sigterm_and_ctrl_c() {
    let sandbox = Sandbox::new();
    require("redis-server");
    let command = "redis-server --port 0 --unixsocket socket --save ''";
    assert_whole_reports(&sandbox, command, "redis-cli -s socket ping");
    require("/usr/sbin/nginx");
    require("curl");
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path .;"));
    let http = format!(
        "{} access_log off; server {{ listen unix:web; return 204; }}",
        paths.concat()
    );
    let settings =
        format!("daemon off; pid pid; worker_processes 2; events {{}} http {{ {http} }}");
    std::fs::write(sandbox.path("nginx.conf"), settings).unwrap();
    let command = "/usr/sbin/nginx -p . -c nginx.conf -e log";
    assert_whole_reports(
        &sandbox,
        command,
        "curl -fs --unix-socket web http://localhost/",
    );
    require("/usr/sbin/mariadbd");
    let options = "--no-defaults --user=$(id -un) --datadir=$PWD/data";
    sandbox.shell(&format!(
        "mariadb-install-db {options} --auth-root-authentication-method=normal"
    ));
    // Without `--gdb`, MariaDB ignores Ctrl-C.
    let command = format!(
        "/usr/sbin/mariadbd {options} --gdb --skip-networking --socket=$PWD/db --log-error=$PWD/log"
    );
    assert_whole_reports(
        &sandbox,
        &command,
        "mariadb --no-defaults --socket=$PWD/db -u root -e 'DO 1'",
    );
}
