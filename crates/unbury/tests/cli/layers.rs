//! The crates use each other as the table in `docs/architecture.md` says, and the files that the
//! guides to the code name are there.

use crate::consumers::repository;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

const ARCHITECTURE: &str = include_str!("../../../../docs/architecture.md");
const CONTRIBUTING: &str = include_str!("../../../../CONTRIBUTING.md");

/// For each crate, the workspace's others that it uses.
type Uses<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// What stands between backticks.
fn code_spans(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

fn documented() -> Uses<'static> {
    let table = ARCHITECTURE
        .lines()
        .skip_while(|line| !line.starts_with("| `crates/` |"))
        .take_while(|line| line.starts_with('|'));
    let mut uses = Uses::new();
    // The first two lines are the table's head.
    for row in table.skip(2) {
        let cells = Vec::from_iter(row.split('|'));
        let name = cells[1].trim_matches([' ', '`']);
        let used = BTreeSet::from_iter(code_spans(cells[3]));
        for other in &used {
            assert!(uses.contains_key(other), "{other} is not above {name}");
        }
        uses.insert(name, used);
    }
    uses
}

fn name(package: &Value) -> &str {
    let name = package["name"].as_str().unwrap();
    name.trim_start_matches("unbury-")
}

fn is_workspace_crate(dependency: &&Value) -> bool {
    dependency["path"].is_string() && dependency["kind"] != "dev"
}

#[test]
fn each_crate_uses_those_that_the_architecture_names() {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let output = Command::new(env!("CARGO")).args(arguments).output();
    let metadata: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    let mut actual = Uses::new();
    for package in metadata["packages"].as_array().unwrap() {
        let dependencies = package["dependencies"].as_array().unwrap();
        let used = dependencies.iter().filter(is_workspace_crate).map(name);
        actual.insert(name(package), used.collect());
    }
    assert_eq!(actual, documented());
}

#[test]
fn the_files_that_the_guides_name_exist() {
    for guide in [ARCHITECTURE, CONTRIBUTING] {
        let is_path = |span: &&str| span.starts_with("crates/") || span.starts_with(".ci/");
        let paths = Vec::from_iter(code_spans(guide).filter(is_path));
        assert!(!paths.is_empty());
        for path in paths {
            assert!(repository(path).exists(), "{path}");
        }
    }
}
