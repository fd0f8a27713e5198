//! Signals, job control and the environment are as without unbury.

use crate::support::*;
use std::os::unix::process::{CommandExt, ExitStatusExt};

const SIGNALS: &str = "surroundings/signals.c";
const SIGTSTP: &str = "20";
const SIGTTIN: &str = "21";
const SIGTTOU: &str = "22";
const SIGCONT: &str = "18";
const SIGTERM: &str = "15";
/// A real-time signal, of which none is merged with another.
const QUEUED: &str = "40";

/// Starts `unbury run` as a shell starts a job. Also returns the program's id.
fn start_job(sandbox: &Sandbox, defaults: &[&str]) -> (Background, String) {
    let mut unbury = Background::start(
        sandbox
            .runner()
            .arg("./program")
            .args(defaults)
            .process_group(0),
    );
    let pid = unbury.ready_pid();
    (unbury, pid)
}

fn finish_job(sandbox: &Sandbox, unbury: Background) {
    let ran = sandbox.finish(unbury.finish());
    assert_eq!(text(&ran.output.stdout), "closed\n");
    assert_eq!(ran.findings(), [PLANTED], "{}", ran.stderr());
}

#[test]
fn each_signal_arrives_once_whether_it_is_sent_to_unbury_or_to_the_group() {
    let sandbox = Sandbox::new();
    let (mut unbury, _) = start_job(sandbox.build(SIGNALS, ""), &[]);
    // Nothing can catch SIGKILL and SIGSTOP, and the C library keeps those after the standard ones.
    let signals = (1..=31)
        .filter(|signal| ![9, 19].contains(signal))
        .chain([35, 64]);
    for signal in signals.map(|signal| signal.to_string()) {
        for target in [unbury.pid(), format!("-{}", unbury.pid())] {
            kill(&signal, &target);
            assert_eq!(unbury.line(), signal, "to {target}");
            // This takes the same way as a second copy would, and comes after that.
            kill(QUEUED, &unbury.pid());
            assert_eq!(unbury.line(), QUEUED, "{signal} to {target}");
        }
    }
    finish_job(&sandbox, unbury);
}

#[test]
fn queued_signals_keep_their_payloads_and_their_order() {
    let sandbox = Sandbox::new();
    let (mut unbury, _) = start_job(sandbox.build(SIGNALS, ""), &[]);
    sandbox.shell(&format!(
        "for value in $(seq 20); do env kill -s {QUEUED} -q $value {}; done",
        unbury.pid()
    ));
    for value in 1..=20 {
        assert_eq!(unbury.line(), format!("{QUEUED} with {value}"));
    }
    finish_job(&sandbox, unbury);
}

#[test]
fn the_job_stops_and_goes_on_as_its_program_does() {
    let sandbox = Sandbox::new();
    let (mut unbury, pid) = start_job(sandbox.build(SIGNALS, ""), &[SIGTSTP, SIGTTIN, SIGTTOU]);
    let group = format!("-{}", unbury.pid());
    let ways = [
        (SIGTSTP, group.clone(), group.clone()),
        (SIGTSTP, unbury.pid(), unbury.pid()),
        (SIGTTIN, unbury.pid(), group.clone()),
        (SIGTTOU, group.clone(), unbury.pid()),
        ("STOP", group.clone(), group),
        ("STOP", pid.clone(), pid.clone()),
    ];
    for (signal, stopped, continued) in ways {
        kill(signal, &stopped);
        await_state(&pid, 'T');
        await_state(&unbury.pid(), 'T');
        kill(SIGCONT, &continued);
        assert_eq!(unbury.line(), SIGCONT, "{signal} to {stopped}");
        await_state(&unbury.pid(), 'S');
        kill(QUEUED, &unbury.pid());
        assert_eq!(unbury.line(), QUEUED, "{signal} to {stopped}");
    }
    finish_job(&sandbox, unbury);
}

#[test]
fn a_stopped_job_still_gives_its_report_and_stays_stopped() {
    let sandbox = Sandbox::new();
    let (mut unbury, pid) = start_job(sandbox.build(SIGNALS, ""), &[]);
    kill("STOP", &pid);
    await_state(&unbury.pid(), 'T');
    assert_eq!(
        findings(&sandbox.json(&["report", &pid]).unwrap()),
        [PLANTED]
    );
    await_state(&unbury.pid(), 'T');
    assert_eq!(state_of(&pid), Some('T'));
    kill(SIGCONT, &pid);
    assert_eq!(unbury.line(), SIGCONT);
    finish_job(&sandbox, unbury);
}

#[test]
fn a_signal_to_the_group_ends_unbury_as_it_ends_the_program() {
    let sandbox = Sandbox::new();
    let (unbury, pid) = start_job(sandbox.build(SIGNALS, ""), &[SIGTERM]);
    kill(SIGTERM, &format!("-{}", unbury.pid()));
    await_end(&pid);
    let ran = sandbox.finish(unbury.finish());
    assert_eq!(
        ran.output.status.signal(),
        SIGTERM.parse().ok(),
        "{}",
        ran.stderr()
    );
}

#[test]
fn the_program_is_unburys_only_child_and_nothing_is_left_behind() {
    let sandbox = Sandbox::new();
    let (mut unbury, pid) = start_job(sandbox.build(SIGNALS, ""), &[]);
    kill(QUEUED, &unbury.pid());
    assert_eq!(unbury.line(), QUEUED);
    let group = sandbox.shell(&format!("pgrep -g {}", unbury.pid()));
    let is_in_container = sandbox.shell("stat -L -c %i /proc/self/ns/pid") != "4026531836\n";
    assert!(is_in_container || sandbox.shell(&format!("pgrep -P {}", unbury.pid())).trim() == pid);
    finish_job(&sandbox, unbury);
    group.lines().for_each(await_end);
}

#[test]
fn what_the_program_closes_is_closed() {
    let sandbox = Sandbox::new();
    // The program goes on only once the other ends of its pipes have seen it close them.
    let program = "echo one; echo two >&3; exec >&- 3>&-; timeout 60 cat go >&2";
    let script = format!(
        "rm -f out extra go; mkfifo out extra go
         $watch sh -c '{program}' > out 3> extra & job=$!
         exec 4< out 5< extra; cat <&4; cat <&5
         timeout 5 tee go < /dev/null; wait $job"
    );
    sandbox.alone_and_watched(&script);
}

#[test]
fn sockets_from_a_service_manager_are_addressed_to_the_program() {
    let script = r#"sh -c 'LISTEN_PID=$$ WATCHDOG_PID=1 exec "$@"' sh $watch sh -c 'echo $((LISTEN_PID - $$)) $WATCHDOG_PID'"#;
    Sandbox::new().alone_and_watched(script);
}

#[test]
fn the_environment_keeps_its_order_and_its_place() {
    let sandbox = Sandbox::new();
    sandbox.build("surroundings/title.c", "");
    for variables in [
        "B=1 A=2",
        "B=1 LD_PRELOAD=libm.so.6 A=2",
        "LD_PRELOAD= UNBURY_LEDGER=mine A=2",
        "",
    ] {
        for again in ["", "again"] {
            let script = format!("$watch env -i {variables} ./program {again}");
            assert_eq!(
                sandbox.alone_and_watched(&script).json["verdict"],
                "clean",
                "{script}"
            );
        }
        let direct = |watch: &str| sandbox.shell(&format!("env -i {variables} {watch} ./program"));
        assert_eq!(
            direct(&format!("'{UNBURY}' run -o recording --")),
            direct(""),
            "{variables}"
        );
    }
}

#[test]
fn a_list_of_libraries_lacks_the_agent() {
    let sandbox = Sandbox::new();
    let loader = sandbox.shell("ldd /bin/sh | awk '/ld-linux/ { print $1 }'");
    let lists = [
        "ldd",
        "env LD_TRACE_LOADED_OBJECTS=1",
        &format!("{} --list", loader.trim()),
    ];
    for list in lists {
        // The addresses differ from run to run.
        sandbox.alone_and_watched(&format!("$watch {list} /bin/sh | awk '{{ print $1 }}'"));
    }
}
