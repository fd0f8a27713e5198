//! The agent as a file that a loader can open.

use crate::agents::{Agents, Platform};
use crate::os::linux::shared::{AGENT_NAME, Anonymous};
use std::io::{self, Write};

/// The agent library, loadable for as long as this lives.
pub struct Agent {
    library: Anonymous,
    pub(in crate::os::linux) platform: Option<Platform>,
    pub(in crate::os::linux) with_unwinder: bool,
}

impl Agent {
    /// `with_unwinder` also loads the system's unwinder, for the checking mode.
    pub fn unpack(
        agents: Agents,
        platform: Option<Platform>,
        with_unwinder: bool,
    ) -> io::Result<Self> {
        let bytes = agents.library(platform).map_err(io::Error::other)?;
        Ok(Agent {
            library: Anonymous::new(AGENT_NAME, |mut file| file.write_all(bytes))?,
            platform,
            with_unwinder,
        })
    }

    /// What goes before the user's own `LD_PRELOAD`. `copy` is another path to the same library.
    pub(in crate::os::linux) fn preload(&self, copy: Option<&str>) -> String {
        let library = copy.unwrap_or(&self.library.path);
        let unwinder = if self.with_unwinder {
            "libgcc_s.so.1:"
        } else {
            ""
        };
        format!("{library}:{unwinder}")
    }
}
