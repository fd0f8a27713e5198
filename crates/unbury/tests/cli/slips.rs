//! A command line that is easy to get wrong does what was meant, or says what to type.

use crate::support::*;

const ENDS: &str = "traps/ends.c";

#[test]
fn a_dash_is_stdout() {
    let sandbox = Sandbox::new();
    sandbox.build(ENDS, "").run(&["./program"]);
    assert_eq!(
        sandbox.ok(&["report", "recording", "-o", "-"]),
        sandbox.ok(&["report", "recording"])
    );
    let report = sandbox.script("unbury run -o recording --json - sh -c 'exec ./program >&2'");
    assert_eq!(findings(&parse(report.as_bytes())), [PLANTED]);
    let server = Background::server(
        sandbox
            .build("servers/piles.c", "-o server")
            .command("./server")
            .arg("nothing"),
    );
    let pid = server.pid();
    for line in [
        format!("unbury attach {pid} --for 100ms --json -"),
        format!("unbury watch {pid} --for 100ms --json -"),
        format!("unbury snapshot {pid} -o - | unbury report - --format json"),
    ] {
        assert_eq!(
            parse(sandbox.script(&line).as_bytes())["processes"][0]["pid"].to_string(),
            pid,
            "{line}"
        );
    }
    assert!(
        sandbox
            .ok(&["umdh", &format!("-p:{pid}"), "-f:-"])
            .contains("UMDH")
    );
    assert!(
        sandbox
            .error(&["snapshot", &pid, "-o", "heap.html"])
            .contains(&format!("unbury report {pid} -o heap.html"))
    );
    sandbox.ok(&["detach", &pid]);
    assert!(!sandbox.path("-").exists());
    server.close();
}

#[test]
fn the_name_of_a_report_gets_that_report_and_the_recording_is_kept_too() {
    let sandbox = Sandbox::new();
    sandbox.build(ENDS, "");
    for name in [
        "leaks.html",
        "leaks.json",
        "leaks.txt",
        "leaks.sarif",
        "leaks.xml",
        "leaks.csv",
    ] {
        let pid = sandbox.ok(&["run", "-o", name, "./program"]);
        sandbox.ok(&[
            "report",
            &format!("program.{}.unbury", pid.trim()),
            "-o",
            &format!("again-{name}"),
        ]);
        let [direct, again] = [name.into(), format!("again-{name}")]
            .map(|name| std::fs::read_to_string(sandbox.path(&name)).unwrap());
        assert!(direct == again && direct.contains("planted_leak"), "{name}");
    }
    sandbox.script("unbury watch $$ --for 100ms -o counters.json");
    assert_eq!(
        parse(&std::fs::read(sandbox.path("counters.json")).unwrap())["counters"][0]["name"],
        "private_bytes"
    );
}

#[test]
fn a_slip_gets_what_to_type_and_runs_nothing() {
    let sandbox = Sandbox::new();
    for (line, status, advice) in [
        ("run -o - touch ran", 125, "`--json -`"),
        ("run --json ./program", 125, "--json report.json"),
        ("run --json -- touch ran", 125, "--json report.json"),
        ("run --json env touch ran", 125, "--json report.json"),
        ("attach --json 4121", 2, "--json report.json"),
        ("watch 4121 --json", 2, "--json report.json"),
        ("report recording --json", 2, "--format json"),
        ("run --format json touch ran", 125, "`--json -`"),
        (
            "run --json reports/ touch ran",
            125,
            "its folder does not exist; make it",
        ),
        (
            "report recording -o reports/",
            2,
            "its folder does not exist; make it",
        ),
        ("run --sample 64K touch ran", 125, "--sample=64K"),
        ("run --sample 65536 -- touch ran", 125, "--sample=65536"),
        ("attach --sample 64K no-such-program", 2, "--sample=64K"),
        ("attach no-such-program --sample 1M", 2, "--sample=1M"),
        ("report recording --min-rate 1M", 2, "1M/h"),
        ("run --min-rate 500 touch ran", 125, "500/h"),
    ] {
        let output = sandbox.unbury(&Vec::from_iter(line.split(' ')));
        let said = text(&output.stderr);
        assert!(
            output.status.code() == Some(status) && said.contains(advice),
            "{line}: {said}"
        );
        assert_eq!(sandbox.shell("ls -A"), "", "{line}");
    }
}

#[test]
fn settings_with_a_rate_that_has_no_time_still_open_and_get_a_warning() {
    let sandbox = Sandbox::new();
    sandbox
        .build(ENDS, "")
        .shell("echo 'min-rate = \"1M\"' > unbury.toml");
    let ran = sandbox.run(&["./program"]);
    assert!(
        ran.findings() == [PLANTED] && ran.stderr().contains("min-rate has no time"),
        "{}",
        ran.stderr()
    );
}

#[test]
fn running_out_of_memory_is_one_line() {
    let sandbox = Sandbox::new();
    sandbox.build(ENDS, "").run(&["./program"]);
    let mut huge =
        recording::file::read(std::fs::File::open(sandbox.path("recording")).unwrap()).unwrap();
    // Each takes a few bytes in the file, and most of a kilobyte in memory.
    let small = recording::Entry::Process(recording::Identity::default());
    (0..100_000).for_each(|_| huge.apply(small.clone()).unwrap());
    recording::file::write(&huge, std::fs::File::create(sandbox.path("huge")).unwrap()).unwrap();
    let said = sandbox.script(
        "ulimit -d 30000; unbury report recording > /dev/null; unbury report huge 2>&1 || echo $?",
    );
    assert!(
        said.starts_with("unbury: out of memory;") && said.lines().skip(1).eq(["2"]),
        "{said}"
    );
}

#[test]
fn a_run_that_is_out_of_memory_keeps_and_names_its_recording() {
    require("prlimit");
    let sandbox = Sandbox::new();
    let mut unbury = Background::server(sandbox.build("page/busy.c", "").runner().args([
        "--trace",
        "./program",
        "wait",
    ]));
    eventually("the recording", || sandbox.json(&["report", "recording"]));
    // Only unbury gets the limit, and the program's events then need more than it has.
    sandbox.shell(&format!("prlimit --pid {} --data=4096", unbury.pid()));
    drop(unbury.0.stdin.take());
    let output = unbury.finish();
    let said = text(&output.stderr);
    assert_eq!(
        (output.status.code(), said.lines().count()),
        (Some(125), 1),
        "{said}"
    );
    assert!(
        said.contains("out of memory") && said.ends_with("The recording so far is in recording\n"),
        "{said}"
    );
    assert!(
        text(&output.stdout).contains("done") && sandbox.json(&["report", "recording"]).is_some()
    );
}
