//! Getting into a running process and out again, without its noticing.

use crate::support::*;

const WAITS: &str = "servers/waits.c";

fn assert_leaks_found(sandbox: &Sandbox, server: Background, unbury: Background) {
    let output = server.finish();
    assert_eq!(
        (text(&output.stdout).as_str(), output.status.code()),
        ("closed\n", Some(6)),
        "{}",
        text(&output.stderr)
    );
    let ran = sandbox.finish(unbury.finish());
    assert_eq!(
        (
            ran.findings(),
            ran.json["processes"][0]["exit_code"].as_i64()
        ),
        (vec![PLANTED, ("late", 200, 1)], Some(6))
    );
}

fn waiting_program(sandbox: &Sandbox, flags: &str) {
    sandbox
        .build(
            "traps/plugin.c",
            "-shared -fPIC -DNAME=late -DFRAME=200 -o late.so",
        )
        .build(WAITS, flags);
}

#[test]
fn a_blocked_call_goes_on_and_every_kind_of_binding_is_hooked() {
    for (call, flags) in [
        ("epoll", ""),
        ("poll", "-fno-plt -Wl,-z,now"),
        ("read", "-no-pie -fno-pie"),
    ] {
        let sandbox = Sandbox::new();
        waiting_program(&sandbox, flags);
        let server = Background::server(sandbox.command("./program").arg(call));
        sandbox.ok(&["attach", &server.pid(), "--for", "100ms"]);
        let unbury = sandbox.attach(&server.pid());
        assert!(sandbox.json(&["report", &server.pid()]).unwrap()["totals"].is_object());
        assert_leaks_found(&sandbox, server, unbury);
    }
}

#[test]
fn the_record_of_an_attach_ends_with_its_last_scan() {
    let sandbox = Sandbox::new();
    let server = Background::server(&mut sandbox.build("servers/piles.c", "").command("./program"));
    sandbox.ok(&["attach", &server.pid(), "--for", "500ms", "-o", "recording"]);
    let report = sandbox.json(&["report", "recording"]).unwrap();
    // Its memory only grows, so the split that is kept is the last scan's.
    let process = &report["processes"][0];
    assert_eq!(
        process["seconds"].as_f64().unwrap(),
        process["memory"]["seconds"].as_f64().unwrap()
    );
    server.close();
}

#[test]
#[ignore = "needs CAP_SYS_ADMIN"]
fn root_reaches_another_user_in_another_mount_namespace() {
    let sandbox = Sandbox::new();
    waiting_program(&sandbox, "");
    let script =
        "chmod 755 .; mkdir inner; mount -t tmpfs none inner; mv program late.so inner; cd inner
        exec setpriv --reuid 65534 --regid 65534 --clear-groups ./program read";
    let server = Background::server(sandbox.command("unshare").args(["-m", "sh", "-ec", script]));
    let unbury = sandbox.attach(&server.pid());
    assert!(
        sandbox
            .ok(&["doctor", &server.pid()])
            .contains("ok  symbols")
    );
    assert_eq!(server.finish().status.code(), Some(6));
    assert_eq!(
        sandbox.finish(unbury.finish()).findings(),
        [PLANTED, ("late", 200, 1)]
    );
}

#[test]
fn a_refusal_names_its_cause_and_leaves_the_process_alone() {
    let sandbox = Sandbox::new();
    let server = Background::server(
        sandbox
            .build("servers/shop.cpp", "-o twin_shop")
            .command("./twin_shop")
            .arg("healthy"),
    );
    if sandbox.is_root() {
        let script = format!(
            "chmod 777 .; cp '{UNBURY}' .; ! setpriv --reuid 65534 ./unbury attach {} 2>&1",
            server.pid()
        );
        assert!(sandbox.shell(&script).contains("CAP_SYS_PTRACE"));
    }
    require("strace");
    let tracer =
        Background::start(
            sandbox
                .command("strace")
                .args(["-o", "/dev/null", "-p", &server.pid()]),
        );
    let status = format!("/proc/{}/status", server.pid());
    eventually("strace", || {
        std::fs::read_to_string(&status)
            .ok()
            .filter(|status| !status.contains("TracerPid:\t0"))
    });
    assert!(
        sandbox
            .error(&["attach", &server.pid()])
            .contains(&format!("process {} is tracing it", tracer.pid()))
    );
    assert!(
        sandbox
            .ok(&["doctor", &server.pid()])
            .contains("NO  attach")
    );
    let twin = Background::server(sandbox.command("./twin_shop").arg("healthy"));
    let ambiguous = sandbox.error(&["attach", "twin_shop"]);
    assert!(
        ambiguous.contains(&server.pid()) && ambiguous.contains(&twin.pid()),
        "{ambiguous}"
    );
    assert!(
        sandbox
            .error(&["attach", "no_such_shop"])
            .contains("--wait")
    );
    assert!(
        sandbox
            .error(&["report", &server.pid()])
            .contains("unbury attach")
    );
    assert!(
        !sandbox
            .shell(&format!("cat /proc/{}/maps; ls -A", server.pid()))
            .contains("unbury-")
    );
    server.close();
    let fixed = Background::server(
        &mut sandbox
            .build("servers/shop.cpp", "-static")
            .command("./program"),
    );
    assert!(
        sandbox
            .error(&["snapshot", &fixed.pid()])
            .contains("statically linked")
    );
}

#[test]
fn wait_catches_a_program_that_starts_later() {
    let (sandbox, name) = (Sandbox::new(), format!("awaited_{}", std::process::id()));
    sandbox.build("servers/shop.cpp", &format!("-o {name}"));
    let unbury = Background::start(sandbox.command(UNBURY).args([
        "attach",
        "--wait",
        &name,
        "--json",
        "report.json",
    ]));
    let server = Background::server(&mut sandbox.command(sandbox.path(&name)));
    eventually("the attach", || {
        sandbox
            .json(&["report", "--no-scan", &server.pid()])
            .filter(|report| report["processes"][0]["allocations"].is_number())
    });
    sandbox.shell(&format!("kill -KILL {}", server.pid()));
    assert_eq!(
        sandbox.finish(unbury.finish()).json["processes"][0]["signal"],
        9
    );
}

#[test]
fn a_killed_unbury_leaves_a_process_that_can_be_detached_or_attached_again() {
    let sandbox = Sandbox::new();
    let server =
        Background::server(&mut sandbox.build("servers/shop.cpp", "").command("./program"));
    let row = || {
        sandbox
            .ok(&["list"])
            .lines()
            .find(|line| line.trim_start().starts_with(&format!("{} ", server.pid())))
            .map(str::to_owned)
    };
    for _ in 0..2 {
        drop(sandbox.attach(&server.pid()));
        assert!(
            row().unwrap().contains("gone") && sandbox.json(&["report", "recording"]).is_some()
        );
    }
    sandbox.ok(&["detach", &server.pid()]);
    assert!(
        row().is_none()
            && !sandbox
                .shell(&format!("cat /proc/{}/maps", server.pid()))
                .contains("unbury-ledger")
    );
    server.close();
}

fn cycles(count: u64, kill: bool) {
    let sandbox = Sandbox::new();
    let server = Background::server(
        &mut sandbox
            .build("servers/flat_out.cpp", "")
            .command("./program"),
    );
    let resident = || {
        sandbox
            .shell(&format!(
                "awk '/VmRSS/ {{ print $2 }}' /proc/{}/status",
                server.pid()
            ))
            .trim()
            .parse::<u64>()
            .unwrap()
    };
    let before = resident();
    for cycle in 0..count {
        if kill {
            let _unbury = Background::start(sandbox.command(UNBURY).args([
                "attach",
                &server.pid(),
                "--for",
                "0",
                "-o",
                "recording",
            ]));
            std::thread::sleep(std::time::Duration::from_millis(cycle * 37 % 500));
        } else {
            sandbox.ok(&[
                "attach",
                &server.pid(),
                "--for",
                "20ms",
                "-o",
                "recording",
                "--json",
                "report.json",
            ]);
            let report = parse(&std::fs::read(sandbox.path("report.json")).unwrap());
            assert!(
                report["processes"][0]["allocations"].as_u64() > Some(0)
                    && report["totals"]["definitely_lost"]["blocks"] == 0,
                "{report:#}"
            );
        }
    }
    assert!(
        kill || resident() < before + 20_000,
        "detaching gives the memory back"
    );
    server.close();
}

#[test]
fn attach_and_detach_cycles_under_full_load() {
    cycles(10, false);
}

#[test]
#[ignore = "slow"]
fn two_hundred_cycles_under_full_load() {
    cycles(200, false);
}

#[test]
#[ignore = "slow"]
fn unbury_killed_at_any_moment_of_a_cycle() {
    cycles(150, true);
}

#[test]
fn doctor_judges_the_system_and_a_program() {
    let sandbox = Sandbox::new();
    assert!(
        sandbox
            .build("traps/ends.c", "")
            .ok(&["doctor", "./program"])
            .ends_with("ok  symbols    functions, files and lines\n")
    );
    let report = sandbox
        .build("traps/ends.c", "-static -s")
        .ok(&["doctor", "./program"]);
    assert!(
        report.contains("ok  run") && report.contains("NO  agent") && report.contains("stripped"),
        "{report}"
    );
    assert!(
        sandbox
            .build("traps/forbid.c", "")
            .shell(&format!("./program '{UNBURY}' doctor"))
            .contains("NO  attach     a seccomp filter")
    );
    assert!(
        sandbox
            .error(&["doctor", "./missing"])
            .contains("no such file")
    );
}
