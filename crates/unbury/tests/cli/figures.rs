//! "Clean" is earned, and names and figures are true.

use crate::support::*;
use serde_json::Value;

const GROWS: &str = "figures/grows.c";
const MIB: u64 = 1 << 20;

/// The first live report of which `is_ripe` holds.
fn await_report(sandbox: &Sandbox, pid: &str, is_ripe: impl Fn(&Value) -> bool) -> Value {
    eventually("enough growth", || {
        std::thread::sleep(std::time::Duration::from_millis(900));
        sandbox.json(&["report", pid]).filter(&is_ripe)
    })
}

#[test]
fn growth_that_nothing_explains_is_inconclusive() {
    let sandbox = Sandbox::new();
    sandbox.build(GROWS, "");
    let is_unexplained = |report: &Value| {
        report["verdict"] == "inconclusive" && blind_codes(report)[0] == "unexplained_growth"
    };
    let unbury = Background::server(sandbox.runner().args(["./program", "global"]));
    let report = await_report(&sandbox, &sandbox.program_of(&unbury), is_unexplained);
    assert!(
        report["blind_spots"][0]["message"]
            .as_str()
            .unwrap()
            .contains("--allocator")
    );
    unbury.close();

    let server = Background::server(sandbox.command("./program").arg("block"));
    let unbury = sandbox.attach(&server.pid());
    let report = await_report(&sandbox, &server.pid(), is_unexplained);
    assert!(
        report["blind_spots"][0]["message"]
            .as_str()
            .unwrap()
            .contains("`unbury run`")
    );
    server.close();
    unbury.finish();
}

#[test]
fn growth_inside_a_block_or_a_mapping_is_judged_at_its_stack() {
    let sandbox = Sandbox::new();
    sandbox.build(GROWS, "");
    for (from, resource) in [("block", "heap"), ("mapping", "mapping")] {
        let unbury = Background::server(sandbox.runner().args(["./program", from]));
        let report = await_report(&sandbox, &sandbox.program_of(&unbury), |report| {
            report["verdict"] == "leaks"
        });
        assert!(
            matches!(findings(&report)[..], [("make_arena", bytes, 1)] if (32 * MIB..512 * MIB).contains(&bytes)),
            "{report:#}"
        );
        assert!(
            report["findings"][0]["resource"] == resource
                && !blind_codes(&report).contains(&"unexplained_growth")
        );
        unbury.close();
    }
}

#[test]
fn a_module_is_read_from_what_was_mapped() {
    let sandbox = Sandbox::new();
    let library = "-shared -fPIC -DENTRY=entry";
    sandbox.build("interfaces/loads.c", "");
    for build_id in ["sha1", "none"] {
        for how in ["deleted", "memory", "replaced"] {
            sandbox.build(
                "interfaces/calls.c",
                &format!("{library} -Wl,--build-id={build_id} -o library.so"),
            );
            sandbox.build(
                "interfaces/calls.c",
                &format!("{library} -Wl,--build-id={build_id} -Dlose=other -o new.so"),
            );
            let ran = sandbox.run(&["./program", how, "./library.so", "new.so"]);
            let line = line_of("interfaces/calls.c", "BOTH(malloc(");
            for report in [&ran.json, &sandbox.json(&["report", "recording"]).unwrap()] {
                let blame = &report["findings"][0]["blame"];
                assert!(
                    blame["function"] == "lose" && blame["line"] == line,
                    "{how} {build_id}: {}",
                    ran.stderr()
                );
            }
        }
    }
}

#[test]
fn so_is_a_program_that_was_deleted_or_started_by_its_loader() {
    let sandbox = Sandbox::new();
    sandbox.build("family/preforked.c", "");
    let loader = sandbox.shell("ldd program | grep -o '/.*/ld-[^ ]*'");
    for command in [&[loader.trim(), "./copy", "alone"][..], &["./copy"]] {
        sandbox.shell("cp program copy");
        let server = Background::server(sandbox.command(command[0]).args(&command[1..]));
        sandbox.shell("rm copy");
        let unbury = sandbox.attach(&server.pid());
        let report = await_report(&sandbox, &server.pid(), |report| {
            report["verdict"] == "leaks"
        });
        server.finish();
        for report in [report, sandbox.finish(unbury.finish()).json] {
            assert_eq!(findings(&report)[0].0, "serve", "{command:?}");
        }
    }
}

#[test]
fn an_ended_process_holds_nothing_in_a_range_and_keeps_its_totals() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .build("figures/one_at_a_time.c", "")
        .run(&["./program"]);
    assert_eq!(
        ran.class("still_reachable"),
        (8 * MIB, 8),
        "{}",
        ran.stderr()
    );
    let report = sandbox
        .json(&["report", "recording", "--from", "0"])
        .unwrap();
    let bytes = |kind: &str| {
        report["range"]["lifetimes"][kind]["bytes"]
            .as_u64()
            .unwrap()
    };
    assert_eq!((bytes("AIFO"), bytes("AIFI")), (0, 8 * MIB));
}

#[test]
fn counters_and_the_split_of_memory_leave_out_unburys_own() {
    let sandbox = Sandbox::new();
    let mut server =
        Background::server(&mut sandbox.build("figures/steady.c", "").command("./program"));
    let pid = server.pid();
    let kibibytes = sandbox.shell(&format!(
        "awk '/RssAnon/ {{ print $2 }}' /proc/{pid}/status"
    ));
    let alone = kibibytes.trim().parse::<u64>().unwrap() << 10;
    let unbury = sandbox.attach(&pid);
    server.ask(&["replace"]);
    sandbox.ok(&["report", &pid]);
    kill("TERM", &unbury.pid());
    let report = sandbox.finish(unbury.finish()).json;
    let private = report["counters"]
        .as_array()
        .unwrap()
        .iter()
        .find(|counter| counter["name"] == "private_bytes");
    let memory = &report["processes"][0]["memory"];
    assert!(
        memory["unbury"].as_u64().unwrap() > 8 * MIB && memory["stacks"].as_u64().unwrap() < MIB,
        "{memory:#}"
    );
    assert!(
        private.unwrap()["last"].as_u64().unwrap().abs_diff(alone) < 2 * MIB,
        "{alone}: {private:#?}"
    );
    server.close();
}

#[test]
#[ignore = "needs CAP_SYS_ADMIN"]
fn an_export_names_the_host_that_recorded() {
    let sandbox = Sandbox::new();
    sandbox.build("traps/ends.c", "");
    let elsewhere =
        "unshare --uts sh -c 'echo far-away >/proc/sys/kernel/hostname; exec \"$@\"' sh";
    sandbox.script(&format!(
        "{elsewhere} unbury run -o plain ./program; {elsewhere} unbury run --redact -o redacted ./program"
    ));
    let has_host = |arguments: &[&str]| {
        sandbox
            .ok(&[&["report", "--format=csv"], arguments].concat())
            .contains("far-away")
    };
    assert_eq!(
        [&["plain"][..], &["plain", "--redact"], &["redacted"]].map(has_host),
        [true, false, false]
    );
}
