//! Tracks every later start of a program, by naming unbury as its debugger in the registry.
//!
//! Windows then starts `unbury launch` in the program's place. That must exist for as long as the
//! entry does, and a service runs it with every right, so it is a copy under Program Files.

use super::turns::in_turn;
use crate::agents::Agents;
use crate::error::cause;
use crate::rate::Rate;
use std::io;
use std::path::{Path, PathBuf};
use winreg::RegKey;
use winreg::enums::{HKEY_LOCAL_MACHINE, KEY_READ, KEY_WRITE, RegDisposition};

const OPTIONS: &str = r"SOFTWARE\Microsoft\Windows NT\CurrentVersion\Image File Execution Options";
const DEBUGGER: &str = "Debugger";
/// A value that says that the key did not exist before.
const MADE_KEY: &str = "UnburyMadeThisKey";
const LAUNCHER: &str = "unbury-launcher";
/// Changes take turns, or one would tidy away the launcher that another is about to name.
const CHANGE: &str = "enabling";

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
    debugger(image)?
        .split('"')
        .nth(1)
        .map(PathBuf::from)
        .filter(|path| is_launcher(path))
}

/// Whether later starts are tracked.
pub fn is_enabled(image: &str) -> bool {
    launcher(image).is_some()
}

/// Windows goes by the file's name alone.
pub fn image_name(given: &str) -> Result<String, String> {
    let name = given.rsplit(['\\', '/']).next().unwrap_or_default();
    let lower = name.to_lowercase();
    match () {
        _ if name.is_empty() || name.contains(['"', '*', '?']) => Err(format!(
            "{given} is not a program's name; give one such as server.exe"
        )),
        _ if lower.starts_with("unbury") => Err("unbury cannot track its own starts".into()),
        _ if [".exe", ".com", ".scr"]
            .iter()
            .any(|ending| lower.ends_with(ending)) =>
        {
            Ok(name.into())
        }
        _ => Ok(format!("{name}.exe")),
    }
}

fn refusal(verb: &str, image: &str, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::PermissionDenied => {
            format!("to {verb} {image} takes elevation; run this from an administrator's prompt")
        }
        _ => format!("cannot {verb} {image}: {}", cause(error)),
    }
}

/// The environment is the user's to change, so the folder comes from the registry.
fn install_launcher() -> io::Result<PathBuf> {
    let windows = RegKey::predef(HKEY_LOCAL_MACHINE)
        .open_subkey(r"SOFTWARE\Microsoft\Windows\CurrentVersion")?;
    let folder = PathBuf::from(windows.get_value::<String, _>("ProgramFilesDir")?).join("unbury");
    let bytes = std::fs::read(std::env::current_exe()?)?;
    let path = folder.join(format!("{LAUNCHER}-{:08x}.exe", crc32fast::hash(&bytes)));
    if std::fs::read(&path).ok().as_ref() != Some(&bytes) {
        std::fs::create_dir_all(&folder)?;
        std::fs::write(&path, bytes)?;
    }
    Ok(path)
}

/// Removes the launchers that no entry names. One that is still running stays until next time.
fn tidy(folder: &Path) {
    // A listing skips a key if another tool deletes an earlier one meanwhile.
    let images = [enabled(), enabled()].concat();
    let named: Vec<_> = images.iter().filter_map(|image| launcher(image)).collect();
    let files = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    files
        .filter(|path| is_launcher(path) && !named.contains(path))
        .for_each(|path| _ = std::fs::remove_file(path));
    let _ = std::fs::remove_dir(folder);
}

/// Returns what the user should know next.
pub fn enable(image: &str, _: Agents, rate: Rate) -> Result<String, String> {
    if let Some(other) =
        debugger(image).filter(|other| !other.trim().is_empty() && !is_enabled(image))
    {
        return Err(format!(
            r"{image} already starts under {other}; remove the {DEBUGGER} value of HKLM\{OPTIONS}\{image} first, or use `unbury attach`"
        ));
    }
    let write = || {
        let options = RegKey::predef(HKEY_LOCAL_MACHINE)
            .create_subkey_with_flags(OPTIONS, KEY_READ | KEY_WRITE)?
            .0;
        let launcher = install_launcher()?;
        let (key, disposition) = options.create_subkey_with_flags(image, KEY_READ | KEY_WRITE)?;
        if disposition == RegDisposition::REG_CREATED_NEW_KEY {
            key.set_value(MADE_KEY, &1u32)?;
        }
        let rate = if rate == Rate::Exact {
            String::new()
        } else {
            format!("--sample={rate} ")
        };
        key.set_value(
            DEBUGGER,
            &format!("\"{}\" launch {rate}\"{image}\" --", launcher.display()),
        )?;
        launcher.parent().map(tidy);
        io::Result::Ok(())
    };
    in_turn(CHANGE, write).map_err(|error| refusal("enable", image, &error))?;
    Ok(format!(
        r"If one ends with a leak or a failure, its recording goes to that account's %LOCALAPPDATA%\unbury. Restart {image} now"
    ))
}

/// False if it was not enabled.
pub fn disable(image: &str) -> Result<bool, String> {
    let Some(launcher) = launcher(image) else {
        return Ok(false);
    };
    let remove = || {
        let key = key(image, KEY_READ | KEY_WRITE)?;
        key.delete_value(DEBUGGER)?;
        // Another tool may have added to the key since.
        if key.delete_value(MADE_KEY).is_ok()
            && key.enum_values().count() + key.enum_keys().count() == 0
        {
            RegKey::predef(HKEY_LOCAL_MACHINE).delete_subkey(format!(r"{OPTIONS}\{image}"))?;
        }
        launcher.parent().map(tidy);
        io::Result::Ok(true)
    };
    in_turn(CHANGE, remove).map_err(|error| refusal("disable", image, &error))
}

/// All that are enabled.
pub fn enabled() -> Vec<String> {
    let options = RegKey::predef(HKEY_LOCAL_MACHINE).open_subkey(OPTIONS);
    options
        .iter()
        .flat_map(|options| options.enum_keys().flatten())
        .filter(|image| is_enabled(image))
        .collect()
}

/// Where a launcher leaves recordings.
pub fn recordings_folder() -> PathBuf {
    std::env::var_os("LOCALAPPDATA")
        .map_or_else(std::env::temp_dir, PathBuf::from)
        .join("unbury")
}
