//! Bundles the page from `web/`, which the crate embeds. Without Node, the page has only the
//! findings.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const LOCK: &str = "package-lock.json";
const INPUTS: [&str; 5] = ["package.json", LOCK, "tsconfig.json", "build.mjs", "src"];

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        return fs::write(to, fs::read(from)?);
    }
    let _ = fs::remove_dir_all(to);
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        copy(&entry.path(), &to.join(entry.file_name()))?;
    }
    Ok(())
}

fn run(folder: &Path, program: &str, arguments: &[&str]) -> io::Result<()> {
    let output = Command::new(program)
        .args(arguments)
        .current_dir(folder)
        .output();
    let output = output.map_err(|error| io::Error::other(format!("{program}: {error}")))?;
    if output.status.success() {
        return Ok(());
    }
    // cargo shows only the first line of a warning.
    let complaint = String::from_utf8_lossy(&output.stderr).replace(['\r', '\n'], " ");
    Err(io::Error::other(format!("{program}: {complaint}")))
}

/// Works on a copy in `folder`, since a build script may write nowhere else.
fn bundle(web: &Path, folder: &Path) -> io::Result<()> {
    for input in INPUTS {
        copy(&web.join(input), &folder.join(input))?;
    }
    let lock = fs::read(web.join(LOCK))?;
    let installed_lock = folder.join("node_modules/installed.json");
    if fs::read(&installed_lock).ok().as_ref() != Some(&lock) {
        let npm = if cfg!(windows) { "npm.cmd" } else { "npm" };
        let arguments = [
            "ci",
            "--omit=dev",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--prefer-offline",
        ];
        run(folder, npm, &arguments)?;
        fs::write(installed_lock, lock)?;
    }
    run(folder, "node", &["build.mjs", "."])
}

fn from_cargo(variable: &str) -> PathBuf {
    env::var_os(variable)
        .unwrap_or_else(|| panic!("cargo sets {variable}"))
        .into()
}

fn main() -> io::Result<()> {
    let web = from_cargo("CARGO_MANIFEST_DIR").join("../../web");
    let folder = from_cargo("OUT_DIR");
    for input in INPUTS {
        println!("cargo::rerun-if-changed={}", web.join(input).display());
    }
    if let Err(error) = bundle(&web, &folder) {
        println!(
            "cargo::warning=HTML reports will have the findings but no interactive views; for \
             those, install Node.js 20 or later with npm, and build again ({error})"
        );
        println!("cargo::rerun-if-env-changed=PATH");
        fs::write(folder.join("page.js"), "")?;
        fs::write(folder.join("page.css"), "")?;
    }
    Ok(())
}
