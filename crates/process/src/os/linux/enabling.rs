//! Tracks every later start of a systemd service, through a drop-in file.
//!
//! The service's own command is untouched, so the server stays its main process. It preloads the
//! agent, which makes its own ledger, so the sandbox needs no writable place. A recorder then
//! starts as a service of its own, outside that sandbox and its limits, and takes the ledger over.

use super::shared::AGENT_NAME;
use crate::agents::{Agents, Platform};
use crate::error::EnablingError;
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
/// Anyone may read what is installed, and run the recorder.
const READABLE: u32 = 0o644;
const EXECUTABLE: u32 = 0o755;
/// The first line of a drop-in that is unbury's.
const MARK: &str = "# Written by `unbury enable`, and removed by `unbury disable`.";

fn drop_in(unit: &str) -> PathBuf {
    Path::new(UNITS).join(format!("{unit}.d")).join(DROP_IN)
}

/// Whether later starts are tracked.
pub fn is_enabled(unit: &str) -> bool {
    fs::read_to_string(drop_in(unit)).is_ok_and(|text| text.starts_with(MARK))
}

/// The unit's whole name.
pub fn image_name(given: &str) -> Result<String, EnablingError> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.@\\".contains(c);
    if given.is_empty() || given.starts_with(['-', '.']) || !given.chars().all(is_plain) {
        let given = given.into();
        return Err(EnablingError::NotAServiceName { given });
    }
    let stem = given.strip_suffix(".service").unwrap_or(given);
    let unit = format!("{stem}.service");
    // A drop-in counts for an alias too, but only one name should have it.
    match property(&unit, "Id") {
        Ok(id) if id.ends_with(".service") && !unit.contains('@') && !is_enabled(&unit) => Ok(id),
        _ => Ok(unit),
    }
}

/// What `systemctl` prints.
fn systemctl(arguments: &[&str]) -> Result<String, EnablingError> {
    let output = Command::new("systemctl").args(arguments).output();
    let output = output.map_err(|_| EnablingError::NoSystemd)?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr)
            .trim()
            .replace('\n', " ");
        return Err(EnablingError::Systemctl { complaint });
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn property(unit: &str, name: &str) -> Result<String, EnablingError> {
    // A template has no properties, and an instance of it has the same.
    let instance = unit.replace("@.service", "@unbury.service");
    systemctl(&["show", "--value", "--property", name, &instance])
}

fn refusal(verb: &'static str, unit: &str, source: io::Error) -> EnablingError {
    let unit = unit.into();
    if source.kind() == io::ErrorKind::PermissionDenied {
        return EnablingError::NeedsRoot { verb, unit };
    }
    EnablingError::Files {
        verb,
        unit,
        folders: [UNITS, COPIES],
        source,
    }
}

/// The folder of a service's copies of the agent and of unbury.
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
        fs::create_dir(folder)?;
        // Root's umask may keep the service's user out.
        fs::set_permissions(folder, Permissions::from_mode(EXECUTABLE))?;
    }
    let temporary = path.with_extension("new");
    let write = || {
        fs::write(&temporary, bytes)?;
        fs::set_permissions(&temporary, Permissions::from_mode(mode))?;
        fs::rename(&temporary, path)
    };
    let written = write();
    if written.is_err() {
        let _ = fs::remove_file(&temporary);
    }
    written
}

/// What the service preloads by itself, from the list of its variables.
fn own_preload(environment: &str) -> String {
    let (before, after) = environment.rsplit_once("LD_PRELOAD=").unwrap_or_default();
    // `systemctl` puts quotes around a variable that has spaces.
    let end = if before.ends_with('"') { '"' } else { ' ' };
    let value = after.split(end).next().unwrap_or_default();
    let libraries = value
        .split([' ', ':'])
        .filter(|library| !library.is_empty() && !library.contains(AGENT_NAME));
    // In a unit's file, a single percent sign begins a specifier.
    libraries
        .map(|library| format!(":{}", library.replace('%', "%%")))
        .collect()
}

/// The platform of the service's program, if that can be told.
fn platform(unit: &str) -> Option<Platform> {
    let command = property(unit, "ExecStart").ok()?;
    let (_, from_path) = command.split_once("path=")?;
    let (path, _) = from_path.split_once(" ;")?;
    Program::find(path.as_ref()).ok()?.platform
}

/// The drop-in for a service that preloads `own_preload` by itself.
fn drop_in_text(agent: &Path, recorder: &Path, rate: Rate, own_preload: &str) -> String {
    let agent = agent.display();
    let recorder = recorder.display();
    let ledger = match rate {
        Rate::Exact => OWN_LEDGER.into(),
        sampled => format!("{OWN_LEDGER}:{sampled}"),
    };
    // `+` runs it as root outside the sandbox, and `-` keeps its failure from being the service's.
    format!(
        "{MARK}\n\
         [Service]\n\
         Environment={LEDGER_VARIABLE}={ledger} LD_PRELOAD={agent}{own_preload}\n\
         ExecStartPost=-+systemd-run --quiet --no-block --collect \
         --property=StateDirectory=unbury --property=WorkingDirectory={RECORDINGS} \
         {recorder} record --service ${{MAINPID}}\n"
    )
}

/// Has later starts tracked. Returns what the user should know next.
pub fn enable(unit: &str, agents: Agents, rate: Rate) -> Result<String, EnablingError> {
    if !nix::unistd::geteuid().is_root() {
        return Err(refusal(
            "enable",
            unit,
            io::ErrorKind::PermissionDenied.into(),
        ));
    }
    if property(unit, "LoadState")? != "loaded" {
        return Err(EnablingError::NoSuchService { unit: unit.into() });
    }
    let path = drop_in(unit);
    if path.exists() && !is_enabled(unit) {
        return Err(EnablingError::ForeignDropIn { path });
    }
    let library = agents.library(platform(unit)).map_err(|why| {
        let unit = unit.into();
        EnablingError::MissingAgent { unit, why }
    })?;
    let folder = copies(unit);
    let agent = folder.join(format!("{AGENT_NAME}.so"));
    let recorder = folder.join("unbury");
    let own_preload = own_preload(&property(unit, "Environment")?);
    let text = drop_in_text(&agent, &recorder, rate, &own_preload);
    // The drop-in comes last, so that it never names a file that is not there.
    let write = || {
        install(&agent, library, READABLE)?;
        install(&recorder, &fs::read("/proc/self/exe")?, EXECUTABLE)?;
        install(&path, text.as_bytes(), READABLE)
    };
    write().map_err(|error| refusal("enable", unit, error))?;
    systemctl(&["daemon-reload"])?;
    Ok(format!(
        "If one ends with a leak or a failure, its recording goes to {RECORDINGS}. \
         Run `systemctl restart {unit}` now"
    ))
}

/// Undoes [`enable`]. False if it was not enabled.
pub fn disable(unit: &str) -> Result<bool, EnablingError> {
    if !is_enabled(unit) {
        return Ok(false);
    }
    let path = drop_in(unit);
    fs::remove_file(&path).map_err(|error| refusal("disable", unit, error))?;
    // Until systemd has reloaded, a restart would still look for the copies.
    let reloaded = systemctl(&["daemon-reload"]);
    let _ = fs::remove_dir_all(copies(unit));
    // Each of these goes only if it is empty.
    if let Some(drop_ins) = path.parent() {
        let _ = fs::remove_dir(drop_ins);
    }
    let _ = fs::remove_dir(COPIES);
    reloaded?;
    Ok(true)
}

/// All that are enabled.
pub fn enabled() -> Vec<String> {
    let Ok(entries) = fs::read_dir(UNITS) else {
        return Vec::new();
    };
    let mut units: Vec<_> = entries
        .flatten()
        .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".d")?.to_owned()))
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
