//! On Windows the program gets the end of the caller's own command line, as it was typed, because
//! programs such as `cmd` have their own rules for quotes.

use capture::LaunchError;
use std::ffi::OsString;

pub struct Shield;

impl Shield {
    /// Refuses a command that the program would not get.
    pub fn around<T>(
        command: &[OsString],
        start: impl FnOnce() -> Result<T, LaunchError>,
    ) -> Result<(T, Shield), LaunchError> {
        if !Vec::from_iter(std::env::args_os()).ends_with(command) {
            return Err(LaunchError::Refused(
                "on Windows, the command to run must be the last of this program's own \
                 arguments; pass it there, or start it yourself and attach to it"
                    .into(),
            ));
        }
        Ok((start()?, Shield))
    }
}
