//! Tracks every later start of a systemd service, through a drop-in file.
//!
//! The service's own command is untouched, so the server stays its main process. It preloads the
//! agent, which makes its own ledger, so the sandbox needs no writable place. A recorder then starts
//! as a service of its own, outside that sandbox and its limits, and takes the ledger over.

use super::shared::AGENT_NAME;
use crate::agents::{Agents, Platform};
use crate::program::Program;
use crate::rate::Rate;
use ledger::{LEDGER_VARIABLE, OWN_LEDGER};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const UNITS: &str = "/etc/systemd/system";
const DROP_IN: &str = "unbury.conf";
/// Root runs the recorder, so each service gets copies that only root can change.
const COPIES: &str = "/usr/local/lib/unbury";
const RECORDINGS: &str = "/var/lib/unbury";
const MARK: &str = "# Written by `unbury enable`, and removed by `unbury disable`.";

fn drop_in(unit: &str) -> PathBuf {
    Path::new(UNITS).join(format!("{unit}.d")).join(DROP_IN)
}

/// Whether later starts are tracked.
pub fn is_enabled(unit: &str) -> bool {
    fs::read_to_string(drop_in(unit)).is_ok_and(|text| text.starts_with(MARK))
}

/// The unit's whole name.
pub fn image_name(given: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.@\\".contains(c);
    if given.is_empty() || given.starts_with(['-', '.']) || !given.chars().all(is_plain) {
        return Err(format!(
            "{given} is not the name of a systemd service; give one such as mariadb, or use `unbury run`"
        ));
    }
    let unit = format!(
        "{}.service",
        given.strip_suffix(".service").unwrap_or(given)
    );
    // A drop-in counts for an alias too, but only one name should have it.
    Ok(property(&unit, "Id")
        .ok()
        .filter(|id| id.ends_with(".service") && !unit.contains('@') && !is_enabled(&unit))
        .unwrap_or(unit))
}

fn systemctl(arguments: &[&str]) -> Result<String, String> {
    let output = Command::new("systemctl").args(arguments).output();
    let output = output
        .map_err(|_| "this system has no systemd; start the program with `unbury run` instead")?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(format!(
            "systemctl failed: {}",
            text(&output.stderr).replace('\n', " ")
        )),
    }
}

fn property(unit: &str, name: &str) -> Result<String, String> {
    // A template has no properties, and an instance of it has the same.
    systemctl(&[
        "show",
        "--value",
        "--property",
        name,
        &unit.replace("@.service", "@unbury.service"),
    ])
}

fn refusal(verb: &str, unit: &str, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::PermissionDenied => {
            format!("to {verb} {unit} takes root; run this with sudo")
        }
        kind => format!("cannot {verb} {unit} in {UNITS} and {COPIES}: {kind}"),
    }
}

fn copies(unit: &str) -> PathBuf {
    Path::new(COPIES).join(unit.replace('\\', "_"))
}

/// Replaces a file, without disturbing a process that has the old one mapped.
fn install(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let missing: Vec<_> = path
        .ancestors()
        .skip(1)
        .take_while(|folder| !folder.exists())
        .collect();
    for folder in missing.into_iter().rev() {
        fs::create_dir(folder)
            .and_then(|()| fs::set_permissions(folder, Permissions::from_mode(0o755)))?;
    }
    let temporary = path.with_extension("new");
    let write = || {
        fs::write(&temporary, bytes)?;
        fs::set_permissions(&temporary, Permissions::from_mode(mode))?;
        fs::rename(&temporary, path)
    };
    write().inspect_err(|_| _ = fs::remove_file(&temporary))
}

/// What the service preloads by itself, from the list of its variables.
fn own_preload(environment: &str) -> String {
    let (before, after) = environment.rsplit_once("LD_PRELOAD=").unwrap_or_default();
    let value = after
        .split(if before.ends_with('"') { '"' } else { ' ' })
        .next()
        .unwrap_or_default();
    let libraries = value
        .split([' ', ':'])
        .filter(|library| !library.is_empty() && !library.contains(AGENT_NAME));
    libraries
        .map(|library| format!(":{}", library.replace('%', "%%")))
        .collect()
}

/// The platform of the service's program, if that can be told.
fn platform(unit: &str) -> Option<Platform> {
    let command = property(unit, "ExecStart").ok()?;
    let (path, _) = command.split_once("path=")?.1.split_once(" ;")?;
    Program::find(path.as_ref()).ok()?.platform
}

/// Returns what the user should know next.
pub fn enable(unit: &str, agents: Agents, rate: Rate) -> Result<String, String> {
    if !nix::unistd::geteuid().is_root() {
        return Err(refusal(
            "enable",
            unit,
            &io::ErrorKind::PermissionDenied.into(),
        ));
    }
    if property(unit, "LoadState")? != "loaded" {
        return Err(format!(
            "systemd has no service {unit}; `systemctl list-unit-files --type=service` lists them"
        ));
    }
    let (path, folder) = (drop_in(unit), copies(unit));
    if path.exists() && !is_enabled(unit) {
        return Err(format!(
            "{} is not unbury's; rename it first",
            path.display()
        ));
    }
    let library = agents
        .library(platform(unit))
        .map_err(|why| format!("cannot enable {unit}: {why}"))?;
    let (agent, recorder) = (
        folder.join(format!("{AGENT_NAME}.so")),
        folder.join("unbury"),
    );
    let rate = if rate == Rate::Exact {
        String::new()
    } else {
        format!(":{rate}")
    };
    // `+` runs it as root outside the sandbox, and `-` keeps its failure from being the service's.
    let text = format!(
        "{MARK}\n[Service]\nEnvironment={LEDGER_VARIABLE}={OWN_LEDGER}{rate} LD_PRELOAD={}{}\n\
         ExecStartPost=-+systemd-run --quiet --no-block --collect --property=StateDirectory=unbury \
         --property=WorkingDirectory={RECORDINGS} {} record --service ${{MAINPID}}\n",
        agent.display(),
        own_preload(&property(unit, "Environment")?),
        recorder.display(),
    );
    let write = || {
        install(&agent, library, 0o644)?;
        install(&recorder, &fs::read("/proc/self/exe")?, 0o755)?;
        install(&path, text.as_bytes(), 0o644)
    };
    write().map_err(|error| refusal("enable", unit, &error))?;
    systemctl(&["daemon-reload"])?;
    Ok(format!(
        "If one ends with a leak or a failure, its recording goes to {RECORDINGS}. Run `systemctl restart {unit}` now"
    ))
}

/// False if it was not enabled.
pub fn disable(unit: &str) -> Result<bool, String> {
    if !is_enabled(unit) {
        return Ok(false);
    }
    let path = drop_in(unit);
    fs::remove_file(&path).map_err(|error| refusal("disable", unit, &error))?;
    // Until systemd has reloaded, a restart would still look for the copies.
    let reloaded = systemctl(&["daemon-reload"]);
    let _ = fs::remove_dir_all(copies(unit));
    path.parent()
        .into_iter()
        .chain([Path::new(COPIES)])
        .for_each(|folder| _ = fs::remove_dir(folder));
    reloaded.map(|_| true)
}

/// All that are enabled.
pub fn enabled() -> Vec<String> {
    let names = fs::read_dir(UNITS)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    let mut units: Vec<_> = names
        .filter_map(|name| name.strip_suffix(".d").map(String::from))
        .filter(|unit| is_enabled(unit))
        .collect();
    units.sort();
    units
}

/// Where a service's recorder leaves recordings.
pub fn recordings_folder() -> PathBuf {
    RECORDINGS.into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_services_own_preload_is_kept_and_the_agent_is_not_repeated() {
        let lists = [
            "A=1",
            "A=1 LD_PRELOAD=/a.so B=2",
            "\"LD_PRELOAD=/a.so /b%.so\" B=2",
            "LD_PRELOAD=/x/unbury-agent.so:/a.so",
        ];
        assert_eq!(
            lists.map(super::own_preload),
            ["", ":/a.so", ":/a.so:/b%%.so", ":/a.so"]
        );
    }
}
