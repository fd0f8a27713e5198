//! The crates use each other only as the table in `docs/architecture.md` says.

use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

type Uses<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

fn documented<'a>(page: &'a str) -> Uses<'a> {
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| `crates/` |"))
        .skip(2);
    let rows = Vec::from_iter(rows.map_while(|row| {
        let cells = Vec::from_iter(row.strip_prefix('|')?.split('|').map(str::trim));
        Some((cells[0].trim_matches('`'), cells[2]))
    }));
    let uses = |&(name, cell): &(&'a str, &str)| {
        let is_used = |other: &&str| {
            *other != name && cell.contains(&format!("`{other}`")) != cell.starts_with("all")
        };
        (
            name,
            rows.iter()
                .map(|(other, _)| *other)
                .filter(is_used)
                .collect(),
        )
    };
    rows.iter().map(uses).collect()
}

fn name(package: &Value) -> &str {
    package["name"]
        .as_str()
        .unwrap()
        .trim_start_matches("unbury-")
}

#[test]
fn each_crate_uses_only_those_that_the_architecture_names() {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let output = Command::new(env!("CARGO"))
        .args(arguments)
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let (packages, allowed) = (
        metadata["packages"].as_array().unwrap(),
        documented(include_str!("../../../../docs/architecture.md")),
    );
    assert_eq!(
        BTreeSet::from_iter(packages.iter().map(name)),
        allowed.keys().copied().collect()
    );
    for package in packages {
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        for used in dependencies
            .filter(|one| one["path"].is_string() && one["kind"] != "dev")
            .map(name)
        {
            assert!(
                allowed[name(package)].contains(used),
                "{} may not use {used}",
                name(package)
            );
        }
    }
}
