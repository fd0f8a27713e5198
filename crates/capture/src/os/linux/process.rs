//! Facts about a process, from `/proc`.

use super::maps;
use recording::Origin;
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// The libraries of the C and C++ runtimes, up to the first dot or hyphen of their names.
const RUNTIMES: [&str; 12] = [
    "ld",
    "libc",
    "libm",
    "libdl",
    "libpthread",
    "librt",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libc++abi",
    "libunwind",
    "libstd",
];
/// Where a distribution's packages put code.
const SYSTEM_FOLDERS: [&str; 9] =
    ["/bin", "/sbin", "/lib", "/lib64", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec"];

/// A field of `/proc/PID/stat`, numbered from one as its manual does. Only those after the name.
pub fn stat_field(pid: u32, number: usize) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = String::from_utf8_lossy(stat.rsplit(|byte| *byte == b')').next()?).into_owned();
    after_name.split_whitespace().nth(number - 3).map(str::to_owned)
}

/// A value in `/proc/PID/status`.
pub fn status_field(pid: u32, name: &str) -> Option<String> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
        .map(|value| value.trim().to_owned())
}

pub fn command_line(pid: u32) -> Option<Vec<String>> {
    let bytes = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    Some(
        bytes
            .strip_suffix(b"\0")?
            .split(|byte| *byte == 0)
            .map(|word| String::from_utf8_lossy(word).into_owned())
            .collect(),
    )
}

/// Given the path that the agent saw for the module at `start`, returns a better one and its origin.
pub fn identify_module(pid: u32, seen: Vec<u8>, start: u64) -> (Vec<u8>, Origin) {
    let seen = Path::new(OsStr::from_bytes(seen.strip_suffix(b" (deleted)").unwrap_or(&seen)));
    // A relative name is wrong once the program has changed folder, but the kernel knows the file.
    let mapped = || {
        let area = maps::read(pid).ok()?.into_iter().find(|area| area.range.contains(&start))?;
        Some(Path::new(OsStr::from_bytes(&area.name)).to_owned()).filter(|path| path.is_file())
    };
    let path = if seen.is_file() {
        seen.components().collect()
    } else {
        mapped().unwrap_or_else(|| seen.to_owned())
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_library = name.contains(".so");
    let origin = if is_library && name.split(['.', '-']).next().is_some_and(|stem| RUNTIMES.contains(&stem)) {
        Origin::Runtime
    } else if SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) {
        Origin::System
    } else {
        Origin::Program
    };
    (path.into_os_string().into_vec(), origin)
}
