//! Whose code a module of another machine is, by its path or its name alone.

use recording::Origin;

/// Windows' own libraries that programs often allocate through. A frame that another tool named
/// has no path to tell them by.
const SYSTEM_LIBRARIES: &str = "\
    advapi32 apphelp bcrypt bcryptprimitives cfgmgr32 clbcatq combase comctl32 comdlg32 crypt32 \
    d2d1 d3d9 d3d11 d3d12 dbghelp dnsapi dwrite dxgi gdi32 gdi32full gdiplus imm32 iphlpapi msctf \
    mswsock msxml3 msxml6 ncrypt netapi32 odbc32 ole32 oleaut32 propsys rpcrt4 schannel sechost \
    secur32 setupapi shcore shell32 shlwapi sspicli urlmon user32 userenv uxtheme win32u \
    windows_storage winhttp wininet winmm ws2_32";

/// Whose code the module at a Windows path is. Traces have the kernel's forms of a path too.
pub fn by_path(path: &str) -> Origin {
    let lower = path.to_lowercase();
    let path = lower.strip_prefix("\\??\\").unwrap_or(&lower);
    let in_volume = match path.strip_prefix("\\device\\") {
        Some(volume) => volume.trim_start_matches(|character| character != '\\'),
        None => path.split_once(':').map_or(path, |(_drive, rest)| rest),
    };
    let windows = ["\\winnt", "\\systemroot"]
        .into_iter()
        .find(|folder| in_volume.starts_with(folder))
        .unwrap_or("\\windows");
    Origin::of_windows_library(in_volume, windows)
}

/// Whose code a module is that has only a name, maybe without its extension.
pub fn by_name(name: &str) -> Origin {
    let lower = name.to_lowercase();
    let stem = lower.trim_end_matches(".dll");
    // unbury writes UMDH's formats on Linux too.
    let is_linux_runtime = stem.starts_with("libc.so") || stem.starts_with("ld-linux");
    if SYSTEM_LIBRARIES.split(' ').any(|library| library == stem) {
        Origin::System
    } else if is_linux_runtime {
        Origin::Runtime
    } else if stem.ends_with(".exe") {
        by_path(&lower)
    } else {
        by_path(&format!("{stem}.dll"))
    }
}

/// Whether a file's name is that of a Windows program.
pub fn is_executable(name: &str) -> bool {
    name.to_lowercase().ends_with(".exe")
}

/// Whether a file's name is that of a Windows program or library.
pub fn is_windows_name(name: &str) -> bool {
    is_executable(name) || name.to_lowercase().ends_with(".dll")
}
