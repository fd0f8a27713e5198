//! A program's file.

use crate::agents::{Agents, Platform};
use recording::BlindSpot;
use std::path::{Path, PathBuf};

/// A program file, and what it means for watching it. A platform provides `find`, which searches
/// for it as a shell would, and `with_arguments`, which sees through an emulator.
#[derive(Clone, Default)]
pub struct Program {
    /// The file that was named.
    pub path: PathBuf,
    /// The file that really runs, which for a script is its interpreter.
    pub binary: PathBuf,
    /// Which agent it needs. `None` is the one for unbury's own kind.
    pub platform: Option<Platform>,
    /// Set if an emulator runs it: the word of the command line that names it. `path` may be the
    /// emulator's.
    pub guest: Option<String>,
    /// Why it must run without the agent.
    pub obstacle: Option<BlindSpot>,
    /// Whether it is a command interpreter, or a script for one.
    pub is_shell: bool,
    /// Whether it came with the system.
    pub is_systems: bool,
}

impl Program {
    /// Makes it an obstacle if its agent is not among these. Then its platform is `None`.
    pub fn served_by(mut self, agents: Agents) -> Self {
        if let Err(why) = agents.library(self.platform) {
            let message = format!("{} cannot be watched: {why}.", self.name());
            self.obstacle
                .get_or_insert(BlindSpot::severe("agent_lacking", message));
            self.platform = None;
        }
        self
    }

    /// The name of its file, without the folder.
    pub fn name(&self) -> String {
        let path = self.guest.as_ref().map_or(self.path.as_path(), Path::new);
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// A process's command line without an emulator's part of it.
    pub fn own_words(&self, mut command: Vec<String>) -> Vec<String> {
        let start = command
            .iter()
            .position(|word| Some(word) == self.guest.as_ref());
        command.split_off(start.unwrap_or(0))
    }

    /// Its command line, for when the real one cannot be read.
    pub fn command(&self) -> Vec<String> {
        match &self.guest {
            Some(guest) => vec![guest.clone()],
            None => vec![self.path.to_string_lossy().into_owned()],
        }
    }
}
