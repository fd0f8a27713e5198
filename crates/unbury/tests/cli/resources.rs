//! Leaks that bypass `malloc`, and growth that is no leak.

use crate::support::*;

fn resources(ran: &Ran) -> Vec<(&str, &str, &str)> {
    let findings = ran.json["findings"].as_array().unwrap().iter();
    findings
        .map(|one| {
            [&one["blame"]["function"], &one["resource"], &one["kind"]]
                .map(|word| word.as_str().unwrap())
                .into()
        })
        .collect()
}

fn pile(leak: &str) -> Ran {
    Sandbox::new()
        .build("resources/piles.c", "")
        .run(&["./program", leak])
}

#[test]
fn mappings_that_nothing_points_into_are_lost() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .build("resources/mappings.c", "")
        .run(&["./program"]);
    let page: u64 = sandbox.shell("getconf PAGESIZE").trim().parse().unwrap();
    let pages = |(name, bytes, blocks): (_, u64, u64)| (name, bytes / blocks / page);
    let found: Vec<_> = ran.findings().into_iter().map(pages).collect();
    assert!(
        found.len() == 3
            && [("lose_reserved", 100), ("lose_tail", 7), ("lose_moved", 5)]
                .iter()
                .all(|one| found.contains(one)),
        "{}",
        ran.stderr()
    );
    let reserved = &ran.json["findings"][0];
    assert_eq!(
        reserved["reserved_bytes"].as_u64(),
        reserved["blocks"].as_u64().map(|blocks| blocks * 98 * page)
    );
    assert_eq!(ran.json["suspects"], serde_json::json!([]));
}

#[test]
fn a_private_pool_of_mappings_piles_up() {
    assert_eq!(
        resources(&pile("pool")),
        [("leak_pool", "mapping", "growing")]
    );
}

#[test]
fn descriptors_pile_up_with_or_without_a_file_around_them() {
    for (leak, function) in [("socket", "leak_socket"), ("file", "leak_file")] {
        let ran = pile(leak);
        assert_eq!(
            resources(&ran),
            [(function, "handle", "growing")],
            "{}",
            ran.stderr()
        );
        assert!(
            ran.json["findings"][0]["bytes"].is_null()
                && ran.json["findings"][0]["blocks"].as_u64() > Some(300)
        );
    }
}

#[test]
fn threads_that_are_never_joined_count_with_their_stacks() {
    let ran = pile("thread");
    assert_eq!(
        resources(&ran),
        [("leak_thread", "thread", "lost")],
        "{}",
        ran.stderr()
    );
    assert!((399 << 20..=400 << 20).contains(&ran.findings()[0].1));
}

#[test]
fn what_is_closed_joined_detached_or_unmapped_is_no_leak() {
    let ran = pile("none");
    assert!(
        ran.json["verdict"] == "clean" && ran.json["suspects"] == serde_json::json!([]),
        "{}",
        ran.stderr()
    );
}

#[test]
fn an_attach_and_a_diff_see_descriptors_too() {
    let sandbox = Sandbox::new();
    let server = Background::server(
        sandbox
            .build("servers/piles.c", "")
            .command("./program")
            .arg("descriptors"),
    );
    sandbox.ok(&["snapshot", &server.pid(), "-o", "before"]);
    eventually("a finding", || {
        sandbox.ok(&["snapshot", &server.pid(), "-o", "after"]);
        Some(sandbox.json(&["diff", "before", "after"])?)
            .filter(|diff| diff["findings"][0]["resource"] == "handle")
    });
    sandbox.ok(&["detach", &server.pid()]);
    server.close();
}

#[test]
fn fragmentation_is_explained_and_not_accused() {
    let ran = Sandbox::new()
        .build("resources/fragments.c", "")
        .run(&["./program"]);
    let memory = &ran.json["processes"][0]["memory"];
    assert!(
        ran.json["verdict"] == "clean"
            && ran.stderr().contains("That is fragmentation, and no leak"),
        "{}",
        ran.stderr()
    );
    assert!(memory["fragmentation"].is_string() && memory["allocator"].as_u64() > Some(100 << 20));
    assert!(
        (4_000_000..5_500_000).contains(&memory["heap"].as_u64().unwrap()),
        "{memory}"
    );
}
