//! Bundles the page from `web/`, which the crate embeds. Without Node, the page has only the findings.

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
    fs::read_dir(from)?.try_for_each(|entry| {
        entry.and_then(|entry| copy(&entry.path(), &to.join(entry.file_name())))
    })
}

fn run(folder: &Path, program: &str, arguments: &[&str]) -> io::Result<()> {
    let output = Command::new(program)
        .args(arguments)
        .current_dir(folder)
        .output();
    let output = output.map_err(|error| io::Error::other(format!("{program}: {error}")))?;
    let complaint = String::from_utf8_lossy(&output.stderr).replace(['\r', '\n'], " ");
    output
        .status
        .success()
        .then_some(())
        .ok_or_else(|| io::Error::other(format!("{program}: {complaint}")))
}

fn bundle(web: &Path, folder: &Path) -> io::Result<()> {
    INPUTS
        .iter()
        .try_for_each(|input| copy(&web.join(input), &folder.join(input)))?;
    let (lock, installed) = (
        fs::read(web.join(LOCK))?,
        folder.join("node_modules/installed.json"),
    );
    if fs::read(&installed).ok().as_ref() != Some(&lock) {
        let npm = if cfg!(windows) { "npm.cmd" } else { "npm" };
        run(
            folder,
            npm,
            &[
                "ci",
                "--omit=dev",
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
                "--prefer-offline",
            ],
        )?;
        fs::write(installed, lock)?;
    }
    run(folder, "node", &["build.mjs", "."])
}

fn main() -> io::Result<()> {
    let variable =
        |name| PathBuf::from(env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}")));
    let (web, folder) = (
        variable("CARGO_MANIFEST_DIR").join("../../web"),
        variable("OUT_DIR"),
    );
    INPUTS
        .iter()
        .for_each(|input| println!("cargo::rerun-if-changed={}", web.join(input).display()));
    if let Err(error) = bundle(&web, &folder) {
        println!(
            "cargo::warning=HTML reports will have the findings but no interactive views; for those, install Node.js 20 or later with npm, and build again ({error})"
        );
        println!("cargo::rerun-if-env-changed=PATH");
        ["page.js", "page.css"]
            .iter()
            .try_for_each(|file| fs::write(folder.join(file), ""))?;
    }
    Ok(())
}
