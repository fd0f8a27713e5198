//! Leaks that stay reachable, in programs that are tidy, killed or still running.

use crate::support::*;
use serde_json::Value;

const SHOP: &str = "servers/shop.cpp";

fn held_by(report: &Value) -> String {
    let steps = report["findings"][0]["held_by"].as_array().unwrap().iter();
    steps
        .map(|step| step["description"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" → ")
}

fn assert_orders_pile_up(report: &Value) {
    let (found, finding) = (findings(report), &report["findings"][0]);
    assert_eq!(
        found.iter().map(|(name, ..)| *name).collect::<Vec<_>>(),
        ["take_order(Session*)"],
        "{report:#}"
    );
    assert!(
        finding["kind"] == "growing"
            && finding["threads"][0] == "clerk"
            && finding["bytes_per_second"].as_f64() > Some(0.0)
    );
}

/// Starts the shop under `unbury run`, and waits until its recording names the leak and its holder.
fn run_until_named(sandbox: &Sandbox) -> (Background, String) {
    let unbury = Background::server(sandbox.build(SHOP, "").runner().arg("./program"));
    // At the very moment that growth becomes a finding, one more tick can make it a suspect again.
    let named = |report: &Value| {
        report["findings"][0]["held_by"][0].is_object()
            && report["processes"][0]["seconds"].as_f64() > Some(4.0)
    };
    let report = eventually("a holder", || {
        sandbox.json(&["report", "recording"]).filter(named)
    });
    (unbury, report["processes"][0]["pid"].to_string())
}

#[test]
fn a_server_that_tidies_up_still_has_its_holder_named() {
    let sandbox = Sandbox::new();
    let ran = sandbox.finish(run_until_named(&sandbox).0.finish());
    assert_orders_pile_up(&ran.json);
    let path = held_by(&ran.json);
    assert!(
        path.starts_with("sessions → 1 block from accept_client")
            && path.contains("list of")
            && path.contains("Order"),
        "{path}"
    );
    assert_eq!(
        (
            text(&ran.output.stdout).as_str(),
            ran.json["blind_spots"].as_array().unwrap().len()
        ),
        ("closed\n", 0),
        "{}",
        ran.stderr()
    );
    assert!(ran.json["findings"][0]["seconds_to_limit"].is_number() && ran.stderr().contains('█'));
}

#[test]
fn a_killed_server_still_has_its_holder_named() {
    let sandbox = Sandbox::new();
    let (unbury, pid) = run_until_named(&sandbox);
    assert_orders_pile_up(&sandbox.json(&["report", &pid]).unwrap());
    sandbox.shell(&format!("kill -KILL {pid}"));
    let ran = sandbox.finish(unbury.finish());
    assert_orders_pile_up(&ran.json);
    assert!(
        held_by(&ran.json).starts_with("sessions") && ran.stderr().contains("killed by SIGKILL"),
        "{}",
        ran.stderr()
    );
}

#[test]
fn attach_names_the_leak_and_ctrl_c_lets_go() {
    let sandbox = Sandbox::new();
    let server = Background::server(&mut sandbox.build(SHOP, "").command("./program"));
    let unbury = Background::start(sandbox.command(UNBURY).args([
        "attach",
        &server.pid(),
        "--json",
        "report.json",
        "--fail-on-leak",
    ]));
    let has_orders = |report: &Value| {
        findings(report).len() == 1 && report["processes"][0]["seconds"].as_f64() > Some(4.0)
    };
    eventually("a finding", || {
        sandbox
            .json(&["report", "--no-scan", &server.pid()])
            .filter(has_orders)
    });
    assert!(
        sandbox
            .error(&["attach", &server.pid()])
            .contains("tracked already")
    );
    sandbox.shell(&format!("kill -INT {}", unbury.pid()));
    let ran = sandbox.finish(unbury.finish());
    assert_orders_pile_up(&ran.json);
    assert!(
        ran.output.status.code() == Some(23)
            && text(&ran.output.stdout).starts_with("1 leak in program, watched for")
    );
    assert!(
        ran.stderr().contains(" so far") && !ran.stderr().contains('\x1b'),
        "{}",
        ran.stderr()
    );
    assert!(
        held_by(&ran.json).starts_with("sessions → "),
        "{}",
        held_by(&ran.json)
    );
    assert!(
        sandbox
            .error(&["detach", &server.pid()])
            .contains("not tracked")
    );
    server.close();
}

#[test]
fn a_full_cache_is_no_leak_after_a_late_attach() {
    let sandbox = Sandbox::new();
    let server = Background::server(sandbox.build(SHOP, "").command("./program").arg("healthy"));
    assert!(
        sandbox
            .ok(&["attach", &server.pid(), "--for", "3s", "--fail-on-leak"])
            .starts_with("No leaks")
    );
    server.close();
}

#[test]
fn snapshots_show_what_grew_in_any_order_and_only_within_a_run() {
    let sandbox = Sandbox::new();
    let server = Background::server(&mut sandbox.build(SHOP, "").command("./program"));
    let snapshot = |name, pause| {
        sandbox.ok(&["snapshot", &server.pid(), "-o", name]);
        std::thread::sleep(std::time::Duration::from_secs(pause));
    };
    for name in ["a", "b", "c"] {
        snapshot(name, 2);
    }
    assert!(
        sandbox
            .ok(&["list"])
            .lines()
            .any(|line| line.trim_start().starts_with(&format!("{} ", server.pid())))
    );
    for files in [
        &["diff", "a", "c"][..],
        &["diff", "b", "c"],
        &["diff", "c", "a", "b"],
    ] {
        assert_orders_pile_up(&sandbox.json(files).unwrap());
    }
    assert!(text(&sandbox.unbury(&["diff", "c", "b"]).stderr).contains("out of order"));
    assert!(sandbox.error(&["diff", "a", "a"]).contains("same snapshot"));
    sandbox.ok(&["detach", &server.pid()]);
    snapshot("again", 0);
    assert!(
        sandbox
            .error(&["diff", "c", "again"])
            .contains("different runs")
    );
    sandbox.ok(&["detach", &server.pid()]);
    server.close();
}

#[test]
fn a_lost_shared_ptr_loop_is_shown() {
    let ran = Sandbox::new()
        .build("reach/shared_loop.cpp", "")
        .run(&["./program"]);
    let path = held_by(&ran.json);
    assert!(
        ran.findings().len() == 1 && path.contains("Parent") && path.contains("Child"),
        "{}",
        ran.stderr()
    );
}
