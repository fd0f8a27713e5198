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
    let on_drive = |letter: char| {
        // SAFETY: the name ends in a NUL, and the call is told the buffer's length.
        let device = string_from(|buffer, len| unsafe {
            QueryDosDeviceW(wide(format!("{letter}:")).as_ptr(), buffer, len)
        })?;
        Some(format!(
            "{letter}:\\{}",
            path.strip_prefix(&device)?.strip_prefix('\\')?
        ))
    };
    let on_share = || {
        [r"\Device\Mup\", r"\??\UNC\"]
            .iter()
            .find_map(|prefix| Some(format!(r"\\{}", path.strip_prefix(prefix)?)))
    };
    let plain = || path.strip_prefix(r"\??\").map(String::from);
    on_share()
        .or_else(plain)
        .or_else(|| ('A'..='Z').find_map(on_drive))
        .unwrap_or_else(|| format!(r"\\?\GLOBALROOT{path}"))
}
