//! Says why a program did not start, and the fix.

use super::search::interpreter;
use crate::os::LaunchError;
use crate::program::Program;
use std::ffi::OsStr;
use std::io;
use std::path::Path;

pub fn not_in_path(name: &OsStr) -> LaunchError {
    let is_here = Path::new(name).is_file();
    let name = name.to_string_lossy();
    let fix = if is_here {
        format!("to run the one in this folder, write ./{name}")
    } else {
        "check the name, or give its path".into()
    };
    LaunchError::NotFound(format!("{name}: no such program in PATH; {fix}"))
}

impl Program {
    /// Why `exec` failed, and the fix.
    pub(in crate::os::linux) fn explain(&self, error: &io::Error) -> LaunchError {
        let path = self.path.display();
        let why = if error.kind() == io::ErrorKind::NotFound {
            if !self.path.exists() {
                return LaunchError::NotFound(format!("{path}: no such file; check the path"));
            }
            what_is_missing(&self.path)
        } else if error.raw_os_error() == Some(libc::ENOEXEC) && self.guest.is_some() {
            "is built for aarch64; put `qemu-aarch64 -L SYSROOT` before it, where SYSROOT has its \
             libraries"
                .into()
        } else if self.path.is_dir() {
            "is a folder; name a program".into()
        } else if error.kind() == io::ErrorKind::PermissionDenied {
            "permission denied; make it executable with `chmod +x`".into()
        } else if error.raw_os_error() == Some(libc::EMFILE) {
            return LaunchError::Setup(io::Error::from_raw_os_error(libc::EMFILE));
        } else {
            format!("cannot execute it: {error}")
        };
        LaunchError::CannotExecute(format!("{path}: {why}"))
    }
}

/// What the kernel did not find, though the file at `path` exists.
fn what_is_missing(path: &Path) -> String {
    match interpreter(path) {
        Some(missing) => {
            format!("its interpreter {missing:?} does not exist; fix the script's first line")
        }
        None => "its dynamic loader does not exist; it was built for another system".into(),
    }
}
