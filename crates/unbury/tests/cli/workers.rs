//! Every process is watched, or named as not watched.

use crate::support::*;
use crate::traps::assert_planted;
use serde_json::Value;

const SERVER: &str = "family/preforked.c";

/// How many processes share the first finding, if that is the workers' leak.
fn leaking(report: &Value) -> Option<usize> {
    let first =
        Some(&report["findings"][0]).filter(|first| first["blame"]["function"] == "serve")?;
    Some(first["other_pids"].as_array().map_or(0, Vec::len) + 1)
}

fn is_tracked(sandbox: &Sandbox, pid: &str) -> bool {
    !sandbox.recorder_of(pid).is_empty()
}

#[test]
fn an_attach_takes_in_the_workers_and_names_the_other_descendants() {
    let sandbox = Sandbox::new();
    let server = Background::server(&mut sandbox.build(SERVER, "").command("./program"));
    let unbury = sandbox.attach(&server.pid());
    eventually("three workers' leaks", || {
        (leaking(&sandbox.json(&["report", &server.pid()])?)? == 3).then_some(())
    });
    let helper = sandbox.shell(&format!("pgrep -P {} cat", server.pid()));
    kill("TERM", &unbury.pid());
    let ran = sandbox.finish(unbury.finish());
    assert_eq!(
        (
            leaking(&ran.json),
            ran.json["processes"].as_array().unwrap().len()
        ),
        (Some(3), 4)
    );
    assert!(
        ran.blind_spot("descendants_not_watched")
            .contains(&format!("cat ({})", helper.trim()))
    );
    server.close();
}

#[test]
fn a_snapshot_by_name_finds_the_server_among_its_workers_and_a_detach_lets_all_go() {
    let (sandbox, name) = (Sandbox::new(), format!("fork{}", std::process::id()));
    let server = Background::server(
        &mut sandbox
            .build(SERVER, &format!("-o {name}"))
            .command(format!("./{name}")),
    );
    let worker = sandbox.shell(&format!("pgrep -o -P {}", server.pid()));
    sandbox.ok(&["snapshot", &name, "-o", "first"]);
    assert!(is_tracked(&sandbox, worker.trim()));
    eventually("three workers' leaks", || {
        sandbox.ok(&["snapshot", &name, "--scan", "-o", "second"]);
        (leaking(&sandbox.json(&["report", "second"])?)? == 3).then_some(())
    });
    sandbox.ok(&["detach", &name]);
    assert!(!is_tracked(&sandbox, worker.trim()) && !is_tracked(&sandbox, &server.pid()));
    server.close();
}

#[test]
fn a_process_whose_main_thread_has_ended_can_be_attached_to() {
    let sandbox = Sandbox::new();
    let server = Background::server(sandbox.build(SERVER, "").command("./program").arg("alone"));
    await_state(&server.pid(), 'Z');
    let unbury = sandbox.attach(&server.pid());
    eventually("its leak", || {
        leaking(&sandbox.json(&["report", &server.pid()])?)
    });
    assert!(server.finish().status.success());
    assert_eq!(leaking(&sandbox.finish(unbury.finish()).json), Some(1));
}

#[test]
fn the_c_librarys_daemon_is_followed_every_time() {
    let sandbox = Sandbox::new();
    sandbox.build("family/calls_daemon.c", "");
    // It depends on which of the two processes runs first.
    (0..10).for_each(|_| assert_planted(&sandbox.run(&["./program"])));
}

#[test]
fn a_subshell_has_time_to_start_a_program_and_is_named_if_it_takes_longer() {
    let sandbox = Sandbox::new();
    sandbox.build("traps/ends.c", "");
    assert_planted(&sandbox.run(&["sh", "-c", "(sleep .3; ./program) &"]));
    sandbox.shell("mkfifo gate");
    let ran = sandbox.run(&["sh", "-c", "(read line <gate; ./program) >/dev/null 2>&1 &"]);
    sandbox.shell("echo >gate");
    assert!(
        ran.blind_spot("child_outlived").contains("sh was")
            && ran.json["verdict"] == "inconclusive"
    );
}
