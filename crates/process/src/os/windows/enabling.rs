//! Tracks every later start of a program, by naming unbury as its debugger in the registry.
//!
//! Windows then starts `unbury launch` in the program's place. That must exist for as long as the
//! entry does, and a service runs it with every right, so it is a copy under Program Files.

use super::turns::in_turn;
use crate::agents::Agents;
use crate::error::EnablingError;
use crate::rate::Rate;
use std::io;
use std::path::{Path, PathBuf};
use winreg::RegKey;
use winreg::enums::{HKEY_LOCAL_MACHINE, KEY_READ, KEY_WRITE, RegDisposition};

const OPTIONS: &str = r"SOFTWARE\Microsoft\Windows NT\CurrentVersion\Image File Execution Options";
const DEBUGGER: &str = "Debugger";
/// A value that says that the key did not exist before.
const MADE_KEY: &str = "UnburyMadeThisKey";
/// How the name of a launcher's file begins.
const LAUNCHER: &str = "unbury-launcher";
/// Changes take turns, or one would tidy away the launcher that another is about to name.
const CHANGE: &str = "enabling";
/// A name that has none of these endings is taken to lack the first.
const ENDINGS: [&str; 3] = [".exe", ".com", ".scr"];

fn key(image: &str, access: u32) -> io::Result<RegKey> {
    RegKey::predef(HKEY_LOCAL_MACHINE).open_subkey_with_flags(format!(r"{OPTIONS}\{image}"), access)
}

fn debugger(image: &str) -> Option<String> {
    key(image, KEY_READ).ok()?.get_value(DEBUGGER).ok()
}

/// Whether the file is the copy that an entry names.
pub fn is_launcher(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.to_string_lossy().to_lowercase().starts_with(LAUNCHER))
}

/// The launcher that is registered for the image.
fn launcher(image: &str) -> Option<PathBuf> {
    let command = debugger(image)?;
    let quoted = PathBuf::from(command.split('"').nth(1)?);
    is_launcher(&quoted).then_some(quoted)
}

/// Whether later starts are tracked.
pub fn is_enabled(image: &str) -> bool {
    launcher(image).is_some()
}

/// Windows goes by the file's name alone.
pub fn image_name(given: &str) -> Result<String, EnablingError> {
    let name = given.rsplit(['\\', '/']).next().unwrap_or_default();
    let lower = name.to_lowercase();
    if name.is_empty() || name.contains(['"', '*', '?']) {
        let given = given.into();
        return Err(EnablingError::NotAProgramName { given });
    }
    if lower.starts_with("unbury") {
        return Err(EnablingError::UnburyItself);
    }
    if ENDINGS.iter().any(|ending| lower.ends_with(ending)) {
        return Ok(name.into());
    }
    Ok(format!("{name}.exe"))
}

fn refusal(verb: &'static str, image: &str, source: io::Error) -> EnablingError {
    let image = image.into();
    if source.kind() == io::ErrorKind::PermissionDenied {
        return EnablingError::NeedsElevation { verb, image };
    }
    EnablingError::Registry {
        verb,
        image,
        source,
    }
}

/// The environment is the user's to change, so the folder comes from the registry.
fn install_launcher() -> io::Result<PathBuf> {
    let windows = RegKey::predef(HKEY_LOCAL_MACHINE)
        .open_subkey(r"SOFTWARE\Microsoft\Windows\CurrentVersion")?;
    let folder = PathBuf::from(windows.get_value::<String, _>("ProgramFilesDir")?).join("unbury");
    let bytes = std::fs::read(std::env::current_exe()?)?;
    // Each build has a name of its own, since a launcher that is running cannot be replaced.
    let path = folder.join(format!("{LAUNCHER}-{:08x}.exe", crc32fast::hash(&bytes)));
    if std::fs::read(&path).ok().as_ref() != Some(&bytes) {
        std::fs::create_dir_all(&folder)?;
        std::fs::write(&path, bytes)?;
    }
    Ok(path)
}

/// Removes those that no entry names from the folder of this launcher. One that is still running
/// stays until next time.
fn tidy_beside(one_launcher: &Path) {
    let Some(folder) = one_launcher.parent() else {
        return;
    };
    // A listing skips a key if another tool deletes an earlier one meanwhile.
    let images = [enabled(), enabled()].concat();
    let named: Vec<_> = images.iter().filter_map(|image| launcher(image)).collect();
    if let Ok(entries) = std::fs::read_dir(folder) {
        for path in entries.flatten().map(|entry| entry.path()) {
            if is_launcher(&path) && !named.contains(&path) {
                let _ = std::fs::remove_file(path);
            }
        }
    }
    // It goes only if it is empty.
    let _ = std::fs::remove_dir(folder);
}

fn write_entry(image: &str, rate: Rate) -> io::Result<()> {
    let machine = RegKey::predef(HKEY_LOCAL_MACHINE);
    let (options, _) = machine.create_subkey_with_flags(OPTIONS, KEY_READ | KEY_WRITE)?;
    let launcher = install_launcher()?;
    let (key, disposition) = options.create_subkey_with_flags(image, KEY_READ | KEY_WRITE)?;
    if disposition == RegDisposition::REG_CREATED_NEW_KEY {
        key.set_value(MADE_KEY, &1u32)?;
    }
    let launch = match rate {
        Rate::Exact => "launch".into(),
        sampled => format!("launch --sample={sampled}"),
    };
    // No path or image has a quote in it or a backslash at its end, so nothing needs an escape.
    let command = format!(r#""{}" {launch} "{image}" --"#, launcher.display());
    key.set_value(DEBUGGER, &command)?;
    tidy_beside(&launcher);
    Ok(())
}

fn remove_entry(image: &str, launcher: &Path) -> io::Result<()> {
    let key = key(image, KEY_READ | KEY_WRITE)?;
    key.delete_value(DEBUGGER)?;
    let was_made_here = key.delete_value(MADE_KEY).is_ok();
    // Another tool may have added to the key since.
    if was_made_here && key.enum_values().count() + key.enum_keys().count() == 0 {
        RegKey::predef(HKEY_LOCAL_MACHINE).delete_subkey(format!(r"{OPTIONS}\{image}"))?;
    }
    tidy_beside(launcher);
    Ok(())
}

/// Has later starts tracked. Returns what the user should know next.
pub fn enable(image: &str, _: Agents, rate: Rate) -> Result<String, EnablingError> {
    if let Some(debugger) = debugger(image)
        && !debugger.trim().is_empty()
        && !is_enabled(image)
    {
        return Err(EnablingError::HasDebugger {
            image: image.into(),
            debugger,
            key: format!(r"HKLM\{OPTIONS}\{image}"),
        });
    }
    let written = in_turn(CHANGE, || write_entry(image, rate));
    written.map_err(|error| refusal("enable", image, error))?;
    Ok(format!(
        "If one ends with a leak or a failure, \
         its recording goes to that account's %LOCALAPPDATA%\\unbury. Restart {image} now"
    ))
}

/// Undoes [`enable`]. False if it was not enabled.
pub fn disable(image: &str) -> Result<bool, EnablingError> {
    let Some(launcher) = launcher(image) else {
        return Ok(false);
    };
    let removed = in_turn(CHANGE, || remove_entry(image, &launcher));
    removed.map_err(|error| refusal("disable", image, error))?;
    Ok(true)
}

/// All that are enabled.
pub fn enabled() -> Vec<String> {
    let Ok(options) = RegKey::predef(HKEY_LOCAL_MACHINE).open_subkey(OPTIONS) else {
        return Vec::new();
    };
    let images = options.enum_keys().flatten();
    images.filter(|image| is_enabled(image)).collect()
}

/// Where a launcher leaves recordings.
pub fn recordings_folder() -> PathBuf {
    std::env::var_os("LOCALAPPDATA")
        .map_or_else(std::env::temp_dir, PathBuf::from)
        .join("unbury")
}
