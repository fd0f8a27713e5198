//! Reports on other tools' files.

#[allow(dead_code)]
#[path = "../../../import/src/tests/synth/mod.rs"]
mod synth;

use crate::support::*;
use serde_json::{Value, json};
use synth::{etl, text};

fn sandbox_with(files: &[(&str, &[u8])]) -> Sandbox {
    let sandbox = Sandbox::new();
    files
        .iter()
        .for_each(|(name, bytes)| std::fs::write(sandbox.path(name), bytes).unwrap());
    sandbox
}

fn fields(object: &Value, names: &str) -> Value {
    names.split(' ').map(|name| object[name].clone()).collect()
}

#[test]
fn a_perfmon_log_names_the_process_and_the_next_command() {
    let mut columns =
        Vec::from_iter((0..300).map(|number| format!("Process(svchost#{number})\\Private Bytes")));
    columns.extend(
        [
            "Process(a\x1b[2J#1)\\Private Bytes",
            "Process(b)\\Handle Count",
            "Memory\\Available MBytes",
        ]
        .map(Into::into),
    );
    let row = |row: u64| {
        (0..300)
            .map(|column| (900 + row * column % 7) << 20)
            .chain([(50 + row) << 20, 9 * row, 100])
            .map(Some)
            .collect()
    };
    let log = text::perfmon(
        &Vec::from_iter(columns.iter().map(String::as_str)),
        &Vec::from_iter((0..61).map(row)),
    );
    let sandbox = sandbox_with(&[("log", log.as_bytes())]);
    let report = sandbox.json(&["report", "log"]).unwrap();
    let findings = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| fields(one, "process resource pid bytes blocks blame"));
    assert_eq!(
        Value::from_iter(findings),
        json!([
            ["a\x1b[2J#1", "process", null, 60 << 20, null, null],
            ["b", "handle", null, null, 540, null]
        ])
    );
    let counter = fields(&report["counters"][300], "name samples first last trend");
    assert_eq!(
        counter,
        json!(["private_bytes", 61, 50 << 20, 110 << 20, "growing"])
    );
    assert_eq!(
        report["findings"][0]["seconds_to_limit"]
            .as_f64()
            .map(f64::round),
        Some(1500.0)
    );
    let page = sandbox.ok(&["report", "log"]);
    assert!(
        page.starts_with("2 leaks in 302 processes")
            && page.contains("unbury attach 'a\\u{1b}[2J'")
            && !page.contains('\x1b'),
        "{page}"
    );
    assert_eq!(
        sandbox
            .unbury(&["report", "log", "--fail-on-leak"])
            .status
            .code(),
        Some(23)
    );
}

#[test]
fn umdh_files_keep_their_ids_and_give_null_for_what_they_lack() {
    let [old, new] =
        [1, 2].map(|minute| text::umdh_log(minute, &vec![(100, 0xb53); 50 * minute as usize]));
    let comparison = text::umdh_comparison(&[[(100, 1), (300, 21)]], true)
        .replace("  ", " ")
        .replace("  ", " ");
    let sandbox = sandbox_with(&[
        ("old", old.as_bytes()),
        ("new", new.as_bytes()),
        ("comparison", comparison.as_bytes()),
    ]);
    let report = sandbox.json(&["diff", "old", "new", "--all"]).unwrap();
    assert_eq!(
        Some(&report),
        sandbox.json(&["report", "old", "new", "--all"]).as_ref()
    );
    assert_eq!(
        fields(
            &report["findings"][0],
            "kind scanned bytes blocks backtrace_id"
        ),
        json!(["growing", false, 5000, 50, "BackTraceB53"])
    );
    assert_eq!(
        fields(&report["stacks"][0], "live_bytes allocations lifetimes"),
        json!([10_000, null, null])
    );
    assert_eq!(
        fields(&report["processes"][0], "pid seconds allocations frees"),
        json!([4121, 60.0, null, null])
    );
    assert!(sandbox.ok(&["diff", "old", "new"]).contains("BackTraceB53"));

    assert!(sandbox.error(&["diff", "comparison"]).contains("--base 10"));
    let report = sandbox
        .json(&["diff", "comparison", "--base", "hex"])
        .unwrap();
    assert_eq!(
        fields(&report["findings"][0], "pid bytes bytes_per_second heap"),
        json!([null, 0x200, null, null])
    );
    assert_eq!(
        fields(&report["processes"][0], "seconds live_bytes"),
        json!([null, null])
    );
    assert!(
        sandbox
            .error(&["diff", "old", "comparison"])
            .contains("files of one kind")
    );
}

#[test]
fn a_trace_puts_ten_ints_first_and_counts_them_as_outstanding() {
    let trace = etl::write(
        &synth::ten_ints(),
        etl::Form {
            exits: true,
            is_compressed: true,
            ..Default::default()
        },
    );
    let sandbox = sandbox_with(&[("trace", &trace)]);
    let report = sandbox.json(&["report", "trace", "--all"]).unwrap();
    assert_eq!(
        (findings(&report), &report["totals"]),
        (vec![("?", 40, 10)], &Value::Null)
    );
    let ints = report["stacks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|stack| stack["live_bytes"] == 40)
        .unwrap();
    assert_eq!(
        fields(&ints["lifetimes"], "AIFI AIFO"),
        json!([{"bytes": 0, "blocks": 0}, {"bytes": 40, "blocks": 10}])
    );
}
