//! Each export, in the tool that it is for.

use crate::consumers::*;
use crate::support::*;
use serde_json::{Value, json};

const MANY: &str = "exports/many_leaks.c";
/// What its twelve leaks add up to.
const LEAKED: u64 = 7800;

/// Records a program that leaks, one that does not, one that cannot be seen and one with odd names.
/// Returns the JSON report on the first.
fn record_each() -> (Sandbox, Value) {
    let sandbox = Sandbox::new();
    sandbox
        .build(MANY, "")
        .build(MANY, "-static -o static")
        .build("exports/odd_names.c", "-o odd_names");
    std::fs::rename(sandbox.path("odd_names"), sandbox.path(ODD_NAME)).unwrap();
    let record = |name: &str, command: &[&str]| {
        let report = sandbox.run(command).json;
        std::fs::rename(sandbox.path("recording"), sandbox.path(name)).unwrap();
        report
    };
    record("clean", &["./program", "nothing"]);
    record("blind", &["./static"]);
    record("odd", &[&format!("./{ODD_NAME}")]);
    let report = record("leaky", &["./program"]);
    (sandbox, report)
}

fn weights(folded: &str) -> u64 {
    folded
        .lines()
        .map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap())
        .sum()
}

#[test]
fn sarif_passes_its_schema_and_points_at_the_line() {
    let python = consumer(PYTHON);
    let schema = consumer("sarif-schema.json");
    let errors = "[error.message for error in jsonschema.Draft7Validator(json.load(open(argument)), \
        format_checker=jsonschema.FormatChecker()).iter_errors(json.load(open('out.sarif.json', 'rb')))]";
    let (sandbox, report) = record_each();
    let [leaky, clean, blind, odd] = ["leaky", "clean", "blind", "odd"].map(|name| {
        let (from, to) = (sandbox.path(name), sandbox.path("out.sarif.json"));
        let mut command = sandbox.command(UNBURY);
        command
            .current_dir(repository(""))
            .arg("report")
            .arg(from)
            .arg("-o")
            .arg(&to);
        assert!(command.status().unwrap().success());
        let log: Value = serde_json::from_slice(&std::fs::read(to).unwrap()).unwrap();
        assert_eq!(
            sandbox.python(&python, errors, schema.to_str().unwrap()),
            json!([])
        );
        log["runs"][0].clone()
    });
    let (first, results) = (&leaky["results"][0], leaky["results"].as_array().unwrap());
    assert_eq!(
        (results.len(), &first["ruleId"], &first["level"]),
        (12, &json!("lost"), &json!("error"))
    );
    assert_eq!(
        first["partialFingerprints"]["unbury/v1"],
        report["findings"][0]["id"]
    );
    assert_eq!(
        first["locations"][0]["physicalLocation"],
        json!({
            "artifactLocation": {"uri": format!("test-programs/{MANY}"), "uriBaseId": "%SRCROOT%"},
            "region": {"startLine": line_of(MANY, "EACH(DEFINE)")},
        })
    );
    assert_eq!(
        first["stacks"][0]["frames"][1]["location"]["logicalLocations"][0]["name"],
        "main"
    );

    assert_eq!(
        (
            &clean["results"],
            &clean["invocations"][0]["executionSuccessful"]
        ),
        (&json!([]), &json!(true))
    );
    assert_eq!(blind["invocations"][0]["executionSuccessful"], false);
    assert!(
        blind["results"][0]["ruleId"] == "inconclusive" && blind["results"][0]["level"] == "error"
    );
    assert_eq!(odd["results"][0]["properties"]["program"], ODD_NAME);
    assert!(
        odd["results"][0]["locations"]
            .to_string()
            .contains("%40SUM%281%2C2%29%20%3Cb%3E"),
        "{odd:#}"
    );
}

#[test]
fn junit_fails_on_a_leak_and_errs_when_blind() {
    let python = consumer(PYTHON);
    let (sandbox, report) = record_each();
    let [leaky, clean, blind, odd] = ["leaky", "clean", "blind", "odd"].map(|name| {
        sandbox.ok(&["report", name, "-o", "out.xml"]);
        let cases = "[[c.classname, c.name, [[type(r).__name__, r.text] for r in c.result]] for c in s]";
        let suites = format!(
            "[[[s.tests, s.failures, s.errors], {cases}] for s in junitparser.JUnitXml.fromfile(argument)]"
        );
        sandbox.python(&python, &suites, "out.xml")[0].clone()
    });
    assert_eq!(leaky[0], json!([12, 12, 0]));
    assert_eq!(
        leaky[1][0][1],
        format!(
            "lose_12 [{}]",
            report["findings"][0]["id"].as_str().unwrap()
        )
    );
    assert_eq!(leaky[1][0][2][0][0], "Failure");
    assert_eq!(clean, json!([[1, 0, 0], [["program", "no leaks", []]]]));
    assert_eq!(
        (&blind[0], &blind[1][0][2][0][0]),
        (&json!([1, 0, 1]), &json!("Error"))
    );
    assert_eq!(odd[1][0][0], r#"=1+1;"<a>&{0}[b](c)\u{1b}\n\u{fffe}"#);
    assert!(
        odd[1][0][2][0][1]
            .as_str()
            .unwrap()
            .contains(r"]]> \u{1b}[2J \u{ffff}.c:2"),
        "{odd}"
    );
}

#[test]
fn pprof_has_the_totals_of_the_json_report() {
    require("go");
    let (sandbox, report) = record_each();
    let process = &report["processes"][0];
    sandbox.ok(&["report", "leaky", "-o", "leaks.pb.gz"]);
    let (total, top) = sandbox.pprof(&["-lines"], "leaks.pb.gz");
    assert_eq!(json!(total), report["totals"]["definitely_lost"]["bytes"]);
    let first = top
        .lines()
        .skip_while(|line| !line.contains("flat%"))
        .nth(1)
        .unwrap();
    assert!(
        first.contains("1200B") && first.contains("lose_12"),
        "{top}"
    );
    assert!(
        first.ends_with(&format!("many_leaks.c:{}", line_of(MANY, "EACH(DEFINE)"))),
        "{top}"
    );
    for (index, figure) in [
        ("inuse_space", "live_bytes"),
        ("inuse_objects", "live_blocks"),
        ("alloc_objects", "allocations"),
    ] {
        assert_eq!(
            sandbox.pprof(&["-sample_index", index], "leaks.pb.gz").0,
            process[figure],
            "{index}"
        );
    }
    let focus = format!(
        "-tagfocus=finding=^{}$",
        report["findings"][1]["id"].as_str().unwrap()
    );
    assert!(
        sandbox
            .pprof(&[&focus], "leaks.pb.gz")
            .1
            .contains("accounting for 1100B")
    );

    sandbox.ok(&["report", "leaky", "--all", "-o", "all.pprof"]);
    let (total, top) = sandbox.pprof(&[], "all.pprof");
    assert!(
        total == process["live_bytes"] && top.contains("load_settings"),
        "{top}"
    );
    sandbox.ok(&["report", "odd", "-o", "odd.pprof"]);
    let (total, top) = sandbox.pprof(&["-lines"], "odd.pprof");
    assert!(total == 333 && !top.contains('\u{1b}'), "{top}");
}

#[test]
fn folded_stacks_weigh_the_leaks_or_the_heap() {
    let (sandbox, report) = record_each();
    let leaks = sandbox.ok(&["report", "leaky", "--format", "folded"]);
    assert_eq!((leaks.lines().count(), weights(&leaks)), (12, LEAKED));
    assert!(
        leaks
            .lines()
            .any(|line| line.starts_with("program;") && line.ends_with(";main;lose_12 1200"))
    );
    let all = sandbox.ok(&["report", "leaky", "--format", "folded", "--all"]);
    assert!(
        weights(&all) == report["processes"][0]["live_bytes"]
            && all.contains(";load_settings 5000\n")
    );
    let odd = sandbox.ok(&["report", "odd", "--format", "folded"]);
    assert!(
        odd.lines().count() == 1 && odd.starts_with("=1+1:\"<a>"),
        "{odd}"
    );
    for (name, why) in [("blind", "inconclusive"), ("clean", "--all")] {
        let output = sandbox.unbury(&["report", name, "--format", "folded"]);
        assert!(output.stdout.is_empty() && text(&output.stderr).contains(why));
    }
}

#[test]
fn csv_and_parquet_have_the_same_rows_and_no_formula() {
    let python = consumer(PYTHON);
    let (sandbox, report) = record_each();
    let (finding, process) = (&report["findings"][0], &report["processes"][0]);
    for file in ["rows.csv", "rows.parquet"] {
        sandbox.ok(&["report", "leaky", "--all", "--from", "0", "-o", file]);
        let ask = |sql: &str| sandbox.query(&python, &sql.replace("FILE", &format!("'{file}'")));
        assert_eq!(
            ask(
                "SELECT host, program, pid, id, resource, bytes, function, abs(epoch(now()) - epoch(time)) < 600 FROM FILE LIMIT 1"
            ),
            json!([[
                sandbox.shell("uname -n").trim(),
                "program",
                process["pid"],
                finding["id"],
                "heap",
                1200,
                "lose_12",
                true
            ]])
        );
        assert_eq!(
            ask(
                "SELECT sum(bytes), sum(live_bytes), sum(aifo_bytes) FILTER (type = 'stack'), count(id) FROM FILE"
            ),
            json!([[LEAKED, process["live_bytes"], process["live_bytes"], 24]])
        );
    }
    let clean = sandbox.ok(&["report", "clean", "--format", "csv"]);
    assert!(
        clean.lines().count() == 2 && clean.contains(",clean,process,"),
        "{clean}"
    );
    sandbox.ok(&["report", "odd", "-o", "odd.csv"]);
    sandbox.ok(&["report", "odd", "-o", "odd.parquet"]);
    let rows = sandbox.python(
        &python,
        "list(csv.DictReader(open(argument, encoding='utf-8')))",
        "odd.csv",
    );
    assert_eq!(
        rows[0]["program"],
        "'=1+1;\"<a>&{0}[b](c)\\u{1b}\\n\u{fffe}"
    );
    assert_eq!(
        (&rows[0]["bytes"], &rows[0]["aifo_bytes"]),
        (&json!("333"), &json!(""))
    );
    assert_eq!(
        sandbox.query(&python, "SELECT program, aifo_bytes FROM 'odd.parquet'"),
        json!([[ODD_NAME, null]])
    );

    let (manual, header) = (
        std::fs::read_to_string(repository("docs/exports.md")).unwrap(),
        &rows[0],
    );
    assert_eq!(
        header
            .as_object()
            .unwrap()
            .keys()
            .find(|name| !manual.contains(&format!("`{name}`"))),
        None
    );
}

#[test]
fn the_manuals_query_ranks_findings_across_machines() {
    let python = consumer(PYTHON);
    let (sandbox, report) = record_each();
    sandbox.shell("mkdir fleet");
    // The first machine has exported twice, and the last has been fixed since its first export.
    sandbox.run(&["./program", "nothing"]);
    let exports = [
        ("a", "leaky"),
        ("a", "leaky"),
        ("b", "leaky"),
        ("c", "odd"),
        ("d", "blind"),
        ("e", "leaky"),
        ("e", "recording"),
    ];
    for (number, (host, name)) in exports.into_iter().enumerate() {
        sandbox.ok(&[
            "report",
            name,
            "--host",
            host,
            "--all",
            "-o",
            &format!("fleet/{number}.parquet"),
        ]);
    }
    let manual = std::fs::read_to_string(repository("docs/exports.md")).unwrap();
    let ranks = sandbox.query(
        &python,
        manual
            .split_once("```sql")
            .unwrap()
            .1
            .split_once("```")
            .unwrap()
            .0,
    );
    let line = format!("many_leaks.c:{}", line_of(MANY, "EACH(DEFINE)"));
    assert_eq!(
        ranks[0],
        json!([
            report["findings"][0]["id"],
            "program",
            "lose_12",
            line,
            2,
            2400,
            null,
            "a"
        ])
    );
    assert_eq!(
        (
            ranks.as_array().unwrap().len(),
            &ranks[12][4],
            &ranks[12][7]
        ),
        (13, &json!(1), &json!("c"))
    );
    assert_eq!(
        sandbox.query(
            &python,
            "SELECT DISTINCT host, verdict, type FROM 'fleet/*.parquet' WHERE verdict != 'leaks' ORDER BY host"
        ),
        json!([["d", "inconclusive", "process"], ["e", "clean", "stack"]])
    );
}

#[test]
fn a_diff_exports_the_growth() {
    let sandbox = Sandbox::new();
    let server = Background::server(
        sandbox
            .build("servers/piles.c", "")
            .runner()
            .args(["./program", "memory"]),
    );
    let pid = eventually("a recording", || sandbox.json(&["report", "recording"]))["processes"][0]
        ["pid"]
        .to_string();
    sandbox.ok(&["snapshot", &pid, "-o", "old"]);
    let report = eventually("growth", || {
        sandbox.ok(&["snapshot", &pid, "-o", "new"]);
        sandbox
            .json(&["diff", "old", "new"])
            .filter(|report| report["verdict"] == "leaks")
    });
    server.close();
    let export = |format| sandbox.ok(&["diff", "old", "new", "--format", format]);
    let (id, growth) = (
        report["findings"][0]["id"].as_str().unwrap(),
        &report["findings"][0]["bytes"],
    );
    assert_eq!(weights(&export("folded")), *growth);
    assert!(export("csv").contains(&format!(",finding,{id},growing,heap,{growth},")));
    assert!(
        ["sarif", "junit"]
            .iter()
            .all(|format| export(format).contains(id))
    );
    let gated = sandbox.unbury(&["diff", "old", "new", "--fail-on-leak", "-o", "growth.pprof"]);
    assert_eq!(gated.status.code(), Some(23));
    require("go");
    assert_eq!(sandbox.pprof(&[], "growth.pprof").0, *growth);
}

#[test]
fn a_counter_log_has_no_host_and_no_figure_that_it_lacks() {
    let sandbox = Sandbox::new();
    let rows = (0..60).map(|minute| {
        format!(
            "\"01/13/2026 10:{minute:02}:00.000\",\"{}\"\n",
            100 + 50 * minute
        )
    });
    let header = "\"(PDH-CSV 4.0) (UTC)(0)\",\"\\\\WEB1\\Process(shop)\\Handle Count\"\n";
    std::fs::write(
        sandbox.path("log"),
        header.to_owned() + &String::from_iter(rows),
    )
    .unwrap();
    let table = sandbox.ok(&["report", "log", "--format", "csv"]);
    let row: Vec<_> = table.lines().nth(1).unwrap().split(',').collect();
    assert_eq!(
        row[..6],
        [
            "",
            "shop",
            "",
            "2026-01-13T10:59:00.000000Z",
            "leaks",
            "finding"
        ]
    );
    assert_eq!(row[7..10], ["growing", "handle", ""]);
    assert!(
        sandbox
            .ok(&["report", "log", "--format", "junit"])
            .contains("name=\"handles [")
    );
}

#[test]
fn what_cannot_be_exported_is_refused_and_redaction_holds() {
    let sandbox = Sandbox::new();
    sandbox.build(MANY, "").run(&["./program"]);
    assert!(
        sandbox
            .error(&["report", "recording", "--from", "0", "-o", "a.sarif"])
            .contains("leave them out")
    );
    assert!(
        sandbox
            .error(&["report", "recording", "-o", "no/a.parquet"])
            .contains("folder does not exist")
    );
    assert!(
        sandbox
            .error(&["report", "recording", "--format=csv", "-o", "/dev/full"])
            .contains("cannot write")
    );
    for format in ["sarif", "junit", "csv", "parquet"] {
        let export = |more: &[&str]| {
            sandbox.ok(&[&["report", "recording", "--format", format], more].concat())
        };
        let (host, redacted) = (sandbox.shell("uname -n"), export(&["--redact"]));
        assert!(
            export(&[]).matches(host.trim()).count() > redacted.matches(host.trim()).count(),
            "{format}"
        );
        assert!(
            redacted.contains("lose_12") && !redacted.contains("test-programs"),
            "{format}"
        );
    }
    for format in ["pprof", "parquet", "recording"]
        .iter()
        .inspect(|_| require("script"))
    {
        let line = format!(
            "script -qec \"'{UNBURY}' report recording --format {format}\" /dev/null || echo $?"
        );
        let shown = sandbox.shell(&line);
        assert!(
            shown.ends_with("name a file for it with -o\r\n2\n") && shown.lines().count() == 2,
            "{shown}"
        );
    }
}

#[test]
fn descriptors_are_counted_and_not_weighed() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .build("resources/piles.c", "")
        .run(&["./program", "socket"]);
    let count = ran.json["findings"][0]["blocks"].as_u64().unwrap();
    let export = |format| sandbox.unbury(&["report", "recording", "--format", format]);
    for format in ["sarif", "junit"] {
        let report = text(&export(format).stdout);
        assert!(
            report.contains(&format!(
                "{count} descriptors piled up, opened in leak_socket"
            )),
            "{report}"
        );
    }
    assert!(text(&export("csv").stdout).contains(&format!(",handle,,{count},")));
    let folded = export("folded");
    assert!(folded.stdout.is_empty() && text(&folded.stderr).contains("only counted"));
}

#[test]
fn a_leak_of_several_processes_is_one_result_with_all_their_stacks() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .build("family/workers.c", "")
        .run(&["./program", "20"]);
    let id = ran.json["findings"][0]["id"].as_str().unwrap();
    let export = |format| sandbox.ok(&["report", "recording", "--format", format]);
    assert_eq!(
        export("sarif")
            .matches("allocated in planted_leak, in 20 processes")
            .count(),
        1
    );
    assert_eq!(weights(&export("folded")), 20 * 333 + 5000);
    let table = sandbox.ok(&["report", "recording", "--format", "csv", "--all"]);
    let rows = |kind| {
        Vec::from_iter(
            table
                .lines()
                .filter(|row| row.contains(&format!(",{kind},{id},"))),
        )
    };
    assert!(
        matches!(rows("finding")[..], [row] if row.ends_with(",20,0")),
        "{table}"
    );
    let pids = rows("stack").into_iter().map(|row| row.split(',').nth(2));
    assert_eq!(std::collections::BTreeSet::from_iter(pids).len(), 20);
}
