//! Files on Linux.

use crate::output::{Access, names};
use rustix::fs::{AtFlags, CWD, OFlags};
use std::fs::{File, Metadata, OpenOptions, TryLockError};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

const OWN_DESCRIPTORS: &str = "/proc/self/fd";

fn options(access: Access) -> OpenOptions {
    let mode = match access {
        Access::Owner => 0o600,
        Access::Usual => 0o666,
    };
    File::options().read(true).write(true).mode(mode).clone()
}

fn descriptor_path(file: &File) -> PathBuf {
    Path::new(OWN_DESCRIPTORS).join(file.as_raw_fd().to_string())
}

pub fn create_new(path: &Path, access: Access) -> io::Result<File> {
    options(access).create_new(true).open(path)
}

/// Not every file system has such files, and without `/proc` one could never get a name.
pub fn create_nameless(folder: &Path, access: Access) -> Option<File> {
    let file = options(access)
        .custom_flags(OFlags::TMPFILE.bits() as i32)
        .open(folder)
        .ok()?;
    descriptor_path(&file).exists().then_some(file)
}

pub fn give_name(file: &File, name: &Path) -> io::Result<()> {
    Ok(rustix::fs::linkat(
        CWD,
        descriptor_path(file),
        CWD,
        name,
        AtFlags::SYMLINK_FOLLOW,
    )?)
}

pub fn renamed(file: File, _name: &Path) -> File {
    file
}

/// Only root may give a file away, and some file systems have no modes, so failures are passed
/// over.
pub fn copy_access(older: &Metadata, file: &File) {
    let _ = std::os::unix::fs::fchown(file, None, Some(older.gid()));
    let _ = file.set_permissions(PermissionsExt::from_mode(older.mode() & 0o777));
    let _ = std::os::unix::fs::fchown(file, Some(older.uid()), None);
}

/// The lock only warns, and some file systems have none.
pub fn claim(file: &File) {
    let _ = file.try_lock();
}

/// The trial lock is shared, so that two who ask at once do not take each other for a recorder.
pub fn is_claimed(path: &Path) -> bool {
    let is_locked = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    path.is_file() && File::open(path).is_ok_and(is_locked)
}

pub fn is_device(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| !file.is_file() && !file.is_dir())
}

/// `/dev/stdout` may lead to a regular file, such as a job's log, which must be added to and not
/// replaced.
pub fn open_descriptor(path: &Path) -> Option<io::Result<File>> {
    let folder = names::folder_of(path).canonicalize().ok()?;
    if !folder.starts_with("/proc") || !folder.ends_with("fd") {
        return None;
    }
    let is_own = Path::new(OWN_DESCRIPTORS)
        .canonicalize()
        .is_ok_and(|own| own == folder);
    // A copy of a descriptor shares its position with other writers, and works for a socket too.
    Some(match path.file_name()?.to_str()? {
        "1" if is_own => stdout(),
        "2" if is_own => io::stderr().as_fd().try_clone_to_owned().map(File::from),
        _ => File::options().append(true).open(path),
    })
}

pub fn stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}
