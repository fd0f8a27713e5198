//! Paths as the kernel has them, and as people do.

use super::handle::{string_from, wide};
use std::sync::LazyLock;
use windows_sys::Win32::Storage::FileSystem::QueryDosDeviceW;
use windows_sys::Win32::System::SystemInformation::GetSystemWindowsDirectoryW;

/// The system's own folder.
pub static WINDOWS: LazyLock<String> = LazyLock::new(|| {
    // SAFETY: the call is told the buffer's length.
    string_from(|buffer, len| unsafe { GetSystemWindowsDirectoryW(buffer, len) })
        .unwrap_or_else(|| r"C:\Windows".into())
});

/// `C:\x` for `\Device\HarddiskVolume3\x`.
pub fn from_kernel(path: &str) -> String {
    for prefix in [r"\Device\Mup\", r"\??\UNC\"] {
        if let Some(on_share) = path.strip_prefix(prefix) {
            return format!(r"\\{on_share}");
        }
    }
    if let Some(plain) = path.strip_prefix(r"\??\") {
        return plain.into();
    }
    let with_letter = ('A'..='Z').find_map(|letter| on_drive(path, letter));
    // A volume without a letter can still be opened by this name.
    with_letter.unwrap_or_else(|| format!(r"\\?\GLOBALROOT{path}"))
}

/// The kernel's `path` with this drive's letter, if it is on that drive.
fn on_drive(path: &str, letter: char) -> Option<String> {
    let drive = wide(format!("{letter}:"));
    // SAFETY: the name ends in a NUL, and the call is told the buffer's length.
    let query = |buffer, len| unsafe { QueryDosDeviceW(drive.as_ptr(), buffer, len) };
    let device = string_from(query)?;
    let rest = path.strip_prefix(&device)?.strip_prefix('\\')?;
    Some(format!(r"{letter}:\{rest}"))
}
