//! Builds the agent, which the program embeds.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    let variable = |name: &str| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../..");
    // A folder of its own, because the outer cargo holds the lock on the usual one.
    let (folder, target) = (PathBuf::from(variable("OUT_DIR")).join("agent"), variable("TARGET"));
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["rustc", "--locked", "--package", "unbury-agent", "--crate-type", "cdylib"]);
    cargo.args(["--profile", "agent", "--features", "standalone", "--target"]).arg(&target);
    cargo.arg("--manifest-path").arg(workspace.join("Cargo.toml")).arg("--target-dir").arg(&folder);
    // The agent must call its own functions directly, even where the program has one of the same name.
    cargo.args(["--", "-Clink-arg=-Wl,-Bsymbolic", "-Cforce-unwind-tables=yes"]);
    // Flags meant for the command, such as coverage or clippy, would break a library without `std`.
    cargo
        .env("CARGO_ENCODED_RUSTFLAGS", "")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env("CARGO_BUILD_BUILD_DIR", &folder);
    assert!(cargo.status().expect("cargo runs").success(), "the agent did not build");

    println!(
        "cargo::rustc-env=UNBURY_AGENT={}",
        folder.join(target).join("agent/libunbury_agent.so").display()
    );
    for input in ["crates/agent", "crates/ledger", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
}
