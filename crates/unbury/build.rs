//! Builds the agents, which the program embeds.
//!
//! The agent for the program's own target must build. Each other one is built if its toolchain is
//! here, and if `UNBURY_AGENTS`, when it is set, holds its target.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

/// An agent that a build can have.
struct Plan {
    /// The name of a `capture::Platform`.
    platform: &'static str,
    target: String,
    /// The linker, for a target that is not the program's own.
    linker: Option<&'static str>,
}

/// The program's own agent, and then those of the other programs that run on the same machine.
fn plans(own: &str) -> Vec<Plan> {
    let plan = |platform, target: &str, linker| Plan {
        platform,
        target: target.into(),
        linker,
    };
    let first = |platform| plan(platform, own, None);
    match (
        text("CARGO_CFG_TARGET_OS").as_str(),
        text("CARGO_CFG_TARGET_ARCH").as_str(),
    ) {
        ("windows", _) if own.ends_with("msvc") => {
            vec![
                first("Windows64"),
                plan("Windows32", "i686-pc-windows-msvc", None),
            ]
        }
        ("windows", _) => {
            vec![
                first("Windows64"),
                plan(
                    "Windows32",
                    "i686-pc-windows-gnu",
                    Some("i686-w64-mingw32-gcc"),
                ),
            ]
        }
        (_, "aarch64") => vec![first("Arm64Glibc")],
        _ if own.ends_with("musl") => vec![
            plan("X64Musl", own, Some("musl-gcc")),
            plan("X64Glibc", "x86_64-unknown-linux-gnu", None),
            plan(
                "Arm64Glibc",
                "aarch64-unknown-linux-gnu",
                Some("aarch64-linux-gnu-gcc"),
            ),
        ],
        _ => vec![
            first("X64Glibc"),
            plan("X64Musl", "x86_64-unknown-linux-musl", Some("musl-gcc")),
            plan(
                "Arm64Glibc",
                "aarch64-unknown-linux-gnu",
                Some("aarch64-linux-gnu-gcc"),
            ),
        ],
    }
}

/// The agent's file, and what its linker needs to be told.
fn link_plan(target: &str) -> (&'static str, &'static [&'static str]) {
    match target {
        // Without a C runtime, which would change what the program loads and allocates.
        "i686-pc-windows-msvc" => (
            "unbury_agent.dll",
            &["/NODEFAULTLIB", "/ENTRY:unbury_main", "/SAFESEH:NO"],
        ),
        "i686-pc-windows-gnu" => (
            "unbury_agent.dll",
            &[
                "-nostdlib",
                "-Wl,--entry=_unbury_main@12,--enable-stdcall-fixup",
            ],
        ),
        _ if target.ends_with("msvc") => {
            ("unbury_agent.dll", &["/NODEFAULTLIB", "/ENTRY:unbury_main"])
        }
        _ if target.contains("windows") => (
            "unbury_agent.dll",
            &["-nostdlib", "-Wl,--entry=unbury_main"],
        ),
        // The agent must call its own functions directly, even where the program has one of the same name.
        _ => ("libunbury_agent.so", &["-Wl,-Bsymbolic"]),
    }
}

fn variable(name: &str) -> OsString {
    env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"))
}

fn text(name: &str) -> String {
    variable(name).to_string_lossy().into_owned()
}

/// Flags meant for the command, such as coverage or clippy, would break a library without `std`.
/// Only the way to a cross compiler's libraries is kept.
fn own_flags(all: &str) -> String {
    let flags: Vec<_> = all.split('\x1f').collect();
    let is_kept = |index: &usize| {
        flags[*index].starts_with("--sysroot") || flags[..*index].last() == Some(&"--sysroot")
    };
    (0..flags.len())
        .filter(is_kept)
        .map(|index| flags[index])
        .collect::<Vec<_>>()
        .join("\x1f")
}

/// Where `.ci/toolchains` puts the libraries that Rust's own toolchain lacks.
fn toolchains() -> Option<PathBuf> {
    let home = || Some(Path::new(&env::var_os("HOME")?).join(".cache"));
    Some(
        env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(home)?
            .join("unbury-toolchains"),
    )
}

/// The flags that lead to the toolchain of another target, if it is here.
fn find_toolchain(plan: &Plan) -> Option<String> {
    if let Some(linker) = plan.linker {
        Command::new(linker).arg("--version").output().ok()?;
    }
    let answer = Command::new(variable("RUSTC"))
        .args(["--print", "sysroot"])
        .output()
        .ok()?;
    let usual = PathBuf::from(String::from_utf8(answer.stdout).ok()?.trim_end());
    let mut sysroots = [usual]
        .into_iter()
        .chain(toolchains().map(|folder| folder.join("sysroot")));
    let sysroot =
        sysroots.find(|sysroot| sysroot.join("lib/rustlib").join(&plan.target).is_dir())?;
    Some(format!("--sysroot={}", sysroot.display()))
}

/// Links the program against the oldest glibc that it runs on, if `.ci/toolchains` has installed that.
fn link_against_old_glibc() {
    let name = format!(
        "glibc/{}-conda-linux-gnu/sysroot",
        text("CARGO_CFG_TARGET_ARCH")
    );
    let sysroot = toolchains()
        .map(|folder| folder.join(name))
        .filter(|sysroot| sysroot.is_dir());
    if let Some(sysroot) = sysroot.filter(|_| text("TARGET").ends_with("linux-gnu")) {
        let sysroot = sysroot.display();
        // This machine's libgcc_s needs this machine's glibc, but another machine has its own.
        for argument in [
            format!("--sysroot={sysroot}"),
            format!("-B{sysroot}/usr/lib64"),
            format!("-L{sysroot}/usr/lib64"),
            "-Wl,--allow-shlib-undefined".into(),
        ] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}

fn build(workspace: &Path, plan: &Plan, flags: &str) -> Option<PathBuf> {
    // A folder of its own, because the outer cargo holds the lock on the usual one.
    let folder = PathBuf::from(variable("OUT_DIR")).join("agent");
    let (file, link_arguments) = link_plan(&plan.target);
    // For musl, Rust would otherwise make only static programs.
    let dynamic = plan
        .target
        .ends_with("musl")
        .then_some("-Ctarget-feature=-crt-static");
    let flags = Vec::from_iter(
        [flags]
            .into_iter()
            .filter(|flags| !flags.is_empty())
            .chain(dynamic),
    )
    .join("\x1f");
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args([
        "rustc",
        "--locked",
        "--package",
        "unbury-agent",
        "--crate-type",
        "cdylib",
    ]);
    cargo.args([
        "--profile",
        "agent",
        "--features",
        "standalone",
        "--target",
        &plan.target,
    ]);
    cargo
        .arg("--manifest-path")
        .arg(workspace.join("Cargo.toml"))
        .arg("--target-dir")
        .arg(&folder);
    cargo.args(["--", "-Cforce-unwind-tables=yes"]);
    cargo.args(plan.linker.map(|linker| format!("-Clinker={linker}")));
    cargo.args(
        link_arguments
            .iter()
            .map(|argument| format!("-Clink-arg={argument}")),
    );
    cargo
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env("CARGO_BUILD_BUILD_DIR", &folder);
    cargo
        .status()
        .expect("cargo runs")
        .success()
        .then(|| folder.join(&plan.target).join("agent").join(file))
}

/// The agent for other programs than those of unbury's own kind, if it is wanted and can be built.
fn build_other(workspace: &Path, plan: &Plan) -> Option<PathBuf> {
    // What clippy compiles never runs.
    let is_wanted = env::var("UNBURY_AGENTS")
        .ok()
        .is_none_or(|wanted| wanted.contains(&plan.target));
    if !is_wanted || env::var_os("CLIPPY_ARGS").is_some() {
        return None;
    }
    let built = find_toolchain(plan).and_then(|flags| build(workspace, plan, &flags));
    if built.is_none() {
        let target = &plan.target;
        println!(
            "cargo::warning=this build lacks the agent for {target}; docs/installing.md says how to add it"
        );
    }
    built
}

fn main() {
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../..");
    let mut list = String::new();
    for (index, plan) in plans(&text("TARGET")).iter().enumerate() {
        let file = match index {
            0 => Some(
                build(
                    &workspace,
                    plan,
                    &own_flags(&text("CARGO_ENCODED_RUSTFLAGS")),
                )
                .expect("the agent did not build"),
            ),
            _ => build_other(&workspace, plan),
        };
        let library = file.map_or("None".into(), |file| {
            format!("Some(include_bytes!({file:?}))")
        });
        list += &format!("(capture::Platform::{}, {library}),", plan.platform);
    }
    let source = Path::new(&variable("OUT_DIR")).join("agents.rs");
    std::fs::write(source, format!("capture::Agents(&[{list}])"))
        .expect("cargo's folder can be written");

    link_against_old_glibc();

    for input in ["crates/agent", "crates/ledger", "Cargo.toml", "Cargo.lock"] {
        println!(
            "cargo::rerun-if-changed={}",
            workspace.join(input).display()
        );
    }
    for name in ["UNBURY_AGENTS", "CLIPPY_ARGS"] {
        println!("cargo::rerun-if-env-changed={name}");
    }
}
