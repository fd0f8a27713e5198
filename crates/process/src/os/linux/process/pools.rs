//! Runtimes that keep small objects in pools, where the agent does not see them one by one.

use super::read_of;
use crate::os::linux::{emulator, maps};

/// GLib gave up its slices in 2.76, which its file's name gives as this.
const GLIB_WITHOUT_SLICES: u32 = 7600;

/// The setting that would make a runtime in the process use `malloc` in place of its pools.
pub fn pool_switch(pid: u32) -> Option<&'static str> {
    const PYTHON: &str = "PYTHONMALLOC=malloc";
    const GLIB: &str = "G_SLICE=always-malloc";
    let areas = maps::read(pid).ok()?;
    let modules = emulator::guests_modules(pid, &areas)
        .unwrap_or_else(|| areas.iter().filter(|area| area.executable).collect());
    let names: Vec<String> = modules.iter().map(|area| area.file_name()).collect();
    if names.iter().any(|name| is_python(name)) && !is_set(pid, PYTHON) {
        return Some(PYTHON);
    }
    if names.iter().any(|name| is_glib_with_slices(name)) && !is_set(pid, GLIB) {
        return Some(GLIB);
    }
    None
}

fn is_python(file_name: &str) -> bool {
    file_name.trim_start_matches("lib").starts_with("python3")
}

fn is_glib_with_slices(file_name: &str) -> bool {
    file_name
        .strip_prefix("libglib-2.0.so.0.")
        .and_then(|rest| rest.split('.').next()?.parse::<u32>().ok())
        .is_some_and(|version| version < GLIB_WITHOUT_SLICES)
}

fn is_set(pid: u32, switch: &str) -> bool {
    let variables = read_of(pid, "environ").unwrap_or_default();
    variables
        .split(|byte| *byte == 0)
        .any(|variable| variable.starts_with(switch.as_bytes()))
}
