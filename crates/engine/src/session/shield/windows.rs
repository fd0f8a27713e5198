//! On Windows a start leaves the caller's streams and handles alone, so there is nothing to undo.

use capture::LaunchError;

pub struct Shield;

impl Shield {
    pub fn around<T>(
        start: impl FnOnce() -> Result<T, LaunchError>,
    ) -> Result<(T, Shield), LaunchError> {
        Ok((start()?, Shield))
    }
}
