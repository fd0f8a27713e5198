//! Files on Windows, where who may read one comes from its folder.

use crate::output::Access;
use std::fs::{File, Metadata};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsHandle;
use std::path::Path;

const FILE_SHARE_READ: u32 = 1;
const ERROR_SHARING_VIOLATION: i32 = 32;

pub fn create_new(path: &Path, _: Access) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .create_new(true)
        .open(path)
}

/// Every file has a name here.
pub fn create_nameless(_folder: &Path, _: Access) -> Option<File> {
    None
}

pub fn give_name(_: &File, _name: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Wine forgets the volume of a handle whose file was renamed, and the file then seems to be
/// another.
pub fn renamed(file: File, name: &Path) -> File {
    File::options().append(true).open(name).unwrap_or(file)
}

pub fn copy_access(_older: &Metadata, _: &File) {}

/// A lock would keep readers out too. Having the file open for writing is claim enough.
pub fn claim(_: &File) {}

pub fn is_claimed(path: &Path) -> bool {
    let without_writers = File::options()
        .read(true)
        .share_mode(FILE_SHARE_READ)
        .open(path);
    without_writers.is_err_and(|error| error.raw_os_error() == Some(ERROR_SHARING_VIOLATION))
}

/// The full path of `NUL`, `CON` or a pipe begins with `\\.\`. Asking a pipe would use up its
/// connection.
pub fn is_device(path: &Path) -> bool {
    std::path::absolute(path)
        .is_ok_and(|full| full.as_os_str().as_encoded_bytes().starts_with(br"\\.\"))
}

/// No path stands for a handle here.
pub fn open_descriptor(_: &Path) -> Option<io::Result<File>> {
    None
}

pub fn stdout() -> io::Result<File> {
    io::stdout()
        .as_handle()
        .try_clone_to_owned()
        .map(File::from)
}
