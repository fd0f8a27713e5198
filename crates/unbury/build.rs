//! Builds the agent, which the program embeds.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The agent's file, and what its linker needs to be told.
fn link_plan(system: &str, toolchain: &str) -> (&'static str, &'static [&'static str]) {
    match (system, toolchain) {
        // Without a C runtime, which would change what the program loads and allocates.
        ("windows", "msvc") => ("unbury_agent.dll", &["/NODEFAULTLIB", "/ENTRY:unbury_main"]),
        ("windows", _) => ("unbury_agent.dll", &["-nostdlib", "-Wl,--entry=unbury_main"]),
        // The agent must call its own functions directly, even where the program has one of the same name.
        _ => ("libunbury_agent.so", &["-Wl,-Bsymbolic"]),
    }
}

/// Flags meant for the command, such as coverage or clippy, would break a library without `std`.
/// Only the way to a cross compiler's libraries is kept.
fn own_flags(all: &str) -> String {
    let flags: Vec<_> = all.split('\x1f').collect();
    let is_kept = |index: &usize| {
        flags[*index].starts_with("--sysroot") || flags[..*index].last() == Some(&"--sysroot")
    };
    (0..flags.len()).filter(is_kept).map(|index| flags[index]).collect::<Vec<_>>().join("\x1f")
}

fn main() {
    let variable = |name: &str| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    let text = |name: &str| variable(name).to_string_lossy().into_owned();
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../..");
    // A folder of its own, because the outer cargo holds the lock on the usual one.
    let (folder, target) = (PathBuf::from(variable("OUT_DIR")).join("agent"), variable("TARGET"));
    let (file, link_arguments) = link_plan(&text("CARGO_CFG_TARGET_OS"), &text("CARGO_CFG_TARGET_ENV"));
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["rustc", "--locked", "--package", "unbury-agent", "--crate-type", "cdylib"]);
    cargo.args(["--profile", "agent", "--features", "standalone", "--target"]).arg(&target);
    cargo.arg("--manifest-path").arg(workspace.join("Cargo.toml")).arg("--target-dir").arg(&folder);
    cargo.args(["--", "-Cforce-unwind-tables=yes"]);
    cargo.args(link_arguments.iter().map(|argument| format!("-Clink-arg={argument}")));
    cargo
        .env("CARGO_ENCODED_RUSTFLAGS", own_flags(&text("CARGO_ENCODED_RUSTFLAGS")))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env("CARGO_BUILD_BUILD_DIR", &folder);
    assert!(cargo.status().expect("cargo runs").success(), "the agent did not build");

    println!("cargo::rustc-env=UNBURY_AGENT={}", folder.join(target).join("agent").join(file).display());
    for input in ["crates/agent", "crates/ledger", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
}
