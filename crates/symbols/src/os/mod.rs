//! What differs between systems: how paths are spelt, and where caches go.
//!
//! - `to_path`: the path that some bytes name.
//! - `from_windows`: a Windows path as this system can open it.
//! - `child`: the entry of a folder that has a name, in any case.
//! - `user_cache`: the folder for all of a user's caches.
//! - `is_private`, `create_private`: a file or a folder that no other user can write.
//! - `default_folder`: where to look when there is no symbol path.
//! - `lesser_author`: a user with fewer rights than this one, who could have written a file.
//! - `open_as`: a file, if that user could read it too.
//! - `lesser_owner`, `is_open_to`: the same two for a file alone, whatever folders it is in.

#[cfg(not(windows))]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(not(windows))]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

use std::path::{Path, PathBuf};

/// Looks up an environment variable that is a path.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<PathBuf>;

/// The letter of `C:\rest`, and the rest.
fn split_drive(path: &str) -> Option<(char, &str)> {
    let (drive, rest) = path.split_at_checked(2)?;
    let letter = drive
        .strip_suffix(':')?
        .chars()
        .next()
        .filter(char::is_ascii_alphabetic)?;
    Some((letter.to_ascii_uppercase(), rest))
}

/// Whether Windows would take the path to another machine or a device.
fn is_remote(path: &Path) -> bool {
    matches!(
        path.as_os_str().as_encoded_bytes(),
        [b'\\' | b'/', b'\\' | b'/' | b'?', ..]
    )
}

/// A Windows path that a recording or a binary names. Merely looking at a share would send it the
/// user's credentials, so that gives `None`.
pub fn recorded(path: &str) -> Option<PathBuf> {
    let verbatim = [r"\\?\", r"\??\"]
        .iter()
        .find_map(|prefix| path.strip_prefix(prefix));
    let path = verbatim
        .filter(|rest| split_drive(rest).is_some())
        .unwrap_or(path);
    if is_remote(path.as_ref()) {
        return None;
    }
    from_windows(path)
}

/// Whether a path that a recording names may be opened as it is.
pub fn is_safe(path: &Path) -> bool {
    !cfg!(windows) || !is_remote(path)
}

#[cfg(test)]
mod tests {
    use super::recorded;

    #[test]
    fn a_recording_cannot_name_a_share() {
        for path in [
            r"\\a\b\c",
            "//a/b/c",
            r"/\a\b",
            r"\\?\UNC\a\b",
            r"\??\UNC\a\b",
            r"\\.\pipe\a",
        ] {
            assert_eq!(recorded(path), None, "{path}");
        }
        assert_eq!(
            recorded(r"\\?\Z:\a\b"),
            Some(if cfg!(windows) { r"Z:\a\b" } else { "/a/b" }.into())
        );
    }
}
