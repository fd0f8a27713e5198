//! Builds the agents, which the library embeds.
//!
//! The agent for the library's own target must build. Each other one is built if its toolchain is
//! here, and if `UNBURY_AGENTS`, when it is set, holds its target.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What stands between the flags in `CARGO_ENCODED_RUSTFLAGS`.
const FLAG_SEPARATOR: &str = "\x1f";

/// An agent that a build can have.
struct Plan {
    /// The name of a `capture::Platform`.
    platform: &'static str,
    target: String,
    /// The linker, if the usual one cannot link for this target.
    linker: Option<&'static str>,
}

impl Plan {
    fn new(platform: &'static str, target: &str) -> Self {
        Plan {
            platform,
            target: target.into(),
            linker: None,
        }
    }

    fn linked_by(mut self, linker: &'static str) -> Self {
        self.linker = Some(linker);
        self
    }
}

/// The agent for the library's own target, and those of the other programs that run on the same
/// machine.
fn plans(own: &str) -> (Plan, Vec<Plan>) {
    if text("CARGO_CFG_TARGET_OS") == "windows" {
        let narrow = if own.ends_with("msvc") {
            Plan::new("Windows32", "i686-pc-windows-msvc")
        } else {
            Plan::new("Windows32", "i686-pc-windows-gnu").linked_by("i686-w64-mingw32-gcc")
        };
        return (Plan::new("Windows64", own), vec![narrow]);
    }
    if text("CARGO_CFG_TARGET_ARCH") == "aarch64" {
        return (Plan::new("Arm64Glibc", own), Vec::new());
    }
    let arm =
        Plan::new("Arm64Glibc", "aarch64-unknown-linux-gnu").linked_by("aarch64-linux-gnu-gcc");
    if own.ends_with("musl") {
        let musl = Plan::new("X64Musl", own).linked_by("musl-gcc");
        let glibc = Plan::new("X64Glibc", "x86_64-unknown-linux-gnu");
        return (musl, vec![glibc, arm]);
    }
    let musl = Plan::new("X64Musl", "x86_64-unknown-linux-musl").linked_by("musl-gcc");
    (Plan::new("X64Glibc", own), vec![musl, arm])
}

fn library_name(target: &str) -> &'static str {
    if target.contains("windows") {
        "unbury_agent.dll"
    } else {
        "libunbury_agent.so"
    }
}

fn link_arguments(target: &str) -> &'static [&'static str] {
    match target {
        // On Windows it has no C runtime, which would change what the program loads and allocates.
        "i686-pc-windows-msvc" => &["/NODEFAULTLIB", "/ENTRY:unbury_main", "/SAFESEH:NO"],
        "i686-pc-windows-gnu" => &[
            "-nostdlib",
            "-Wl,--entry=_unbury_main@12,--enable-stdcall-fixup",
        ],
        _ if target.ends_with("msvc") => &["/NODEFAULTLIB", "/ENTRY:unbury_main"],
        _ if target.contains("windows") => &["-nostdlib", "-Wl,--entry=unbury_main"],
        // It must call its own functions directly, even where the program has one of the same name.
        _ => &["-Wl,-Bsymbolic"],
    }
}

fn variable(name: &str) -> OsString {
    env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"))
}

fn text(name: &str) -> String {
    variable(name).to_string_lossy().into_owned()
}

/// Flags meant for the outer build, such as coverage or clippy, would break a library without
/// `std`. Only the way to a cross compiler's libraries is kept.
fn own_flags() -> Vec<String> {
    let all = text("CARGO_ENCODED_RUSTFLAGS");
    let mut kept = Vec::new();
    let mut previous = None;
    for flag in all.split(FLAG_SEPARATOR) {
        if flag.starts_with("--sysroot") || previous == Some("--sysroot") {
            kept.push(flag.to_owned());
        }
        previous = Some(flag);
    }
    kept
}

/// Where `.ci/toolchains` puts the libraries that Rust's own toolchain lacks.
fn toolchains() -> Option<PathBuf> {
    let cache = match env::var_os("XDG_CACHE_HOME") {
        Some(cache) => PathBuf::from(cache),
        None => Path::new(&env::var_os("HOME")?).join(".cache"),
    };
    Some(cache.join("unbury-toolchains"))
}

/// The folder with Rust's libraries for another target, if that and the linker are here.
fn find_sysroot(plan: &Plan) -> Option<PathBuf> {
    if let Some(linker) = plan.linker {
        Command::new(linker).arg("--version").output().ok()?;
    }
    let answer = Command::new(variable("RUSTC"))
        .args(["--print", "sysroot"])
        .output()
        .ok()?;
    let usual = PathBuf::from(String::from_utf8(answer.stdout).ok()?.trim_end());
    let installed = toolchains().map(|folder| folder.join("sysroot"));
    [Some(usual), installed]
        .into_iter()
        .flatten()
        .find(|sysroot| sysroot.join("lib/rustlib").join(&plan.target).is_dir())
}

/// Builds an agent, and returns its file.
fn build(workspace: &Path, plan: &Plan, mut flags: Vec<String>) -> Option<PathBuf> {
    // A folder of its own, because the outer cargo holds the lock on the usual one.
    let folder = PathBuf::from(variable("OUT_DIR")).join("agent");
    if plan.target.ends_with("musl") {
        // Rust would otherwise make only static programs.
        flags.push("-Ctarget-feature=-crt-static".into());
    }
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .args(["rustc", "--locked"])
        .args(["--package", "unbury-agent"])
        .args(["--crate-type", "cdylib"])
        .args(["--profile", "agent"])
        .args(["--features", "standalone"])
        .args(["--target", &plan.target])
        .arg("--manifest-path")
        .arg(workspace.join("Cargo.toml"))
        .arg("--target-dir")
        .arg(&folder)
        .args(["--", "-Cforce-unwind-tables=yes"])
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join(FLAG_SEPARATOR))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env("CARGO_BUILD_BUILD_DIR", &folder);
    if let Some(linker) = plan.linker {
        cargo.arg(format!("-Clinker={linker}"));
    }
    for argument in link_arguments(&plan.target) {
        cargo.arg(format!("-Clink-arg={argument}"));
    }
    if !cargo.status().expect("cargo runs").success() {
        return None;
    }
    let products = folder.join(&plan.target).join("agent");
    Some(products.join(library_name(&plan.target)))
}

/// The agent for other programs than those of unbury's own kind, if it is wanted and can be built.
fn build_other(workspace: &Path, plan: &Plan) -> Option<PathBuf> {
    let target = &plan.target;
    let is_left_out = env::var("UNBURY_AGENTS").is_ok_and(|wanted| !wanted.contains(target));
    // What clippy compiles never runs.
    let is_only_checked = env::var_os("CLIPPY_ARGS").is_some();
    if is_left_out || is_only_checked {
        return None;
    }
    let built = find_sysroot(plan).and_then(|sysroot| {
        let flags = vec![format!("--sysroot={}", sysroot.display())];
        build(workspace, plan, flags)
    });
    if built.is_none() {
        println!(
            "cargo::warning=this build lacks the agent for {target}; \
             docs/installing.md says how to add it"
        );
    }
    built
}

/// The source text of an agent's entry in `capture::Agents`.
fn entry(plan: &Plan, file: Option<PathBuf>) -> String {
    let library = match file {
        Some(file) => format!("Some(include_bytes!({file:?}))"),
        None => "None".into(),
    };
    format!("(capture::Platform::{}, {library}),", plan.platform)
}

fn main() {
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).join("../..");
    let (own, others) = plans(&text("TARGET"));
    let own_file = build(&workspace, &own, own_flags()).expect("the agent did not build");
    let mut entries = entry(&own, Some(own_file));
    for plan in &others {
        entries += &entry(plan, build_other(&workspace, plan));
    }
    let source = Path::new(&variable("OUT_DIR")).join("agents.rs");
    std::fs::write(source, format!("capture::Agents(&[{entries}])"))
        .expect("cargo's folder can be written");

    for input in ["crates/agent", "crates/ledger", "Cargo.toml", "Cargo.lock"] {
        let path = workspace.join(input);
        println!("cargo::rerun-if-changed={}", path.display());
    }
    for name in ["UNBURY_AGENTS", "CLIPPY_ARGS"] {
        println!("cargo::rerun-if-env-changed={name}");
    }
}
