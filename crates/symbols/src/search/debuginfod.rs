//! ELF files by build id, from the servers in `DEBUGINFOD_URLS`. Their cache is shared with gdb.

use super::cache::Slot;
use super::{Check, Reach, Search};
use std::path::PathBuf;

/// Longer than any hash that a linker writes.
const LONGEST_ID: usize = 64;

/// The files that a server has of one build.
#[derive(Clone, Copy)]
pub enum Artifact {
    DebugInfo,
    Executable,
}

impl Search<'_> {
    /// `name` is the module's, for the user.
    pub fn on_debuginfod(
        &mut self,
        build_id: &[u8],
        artifact: Artifact,
        name: &str,
        check: Check,
    ) -> Option<PathBuf> {
        let sources = self.sources;
        if sources.debuginfod_servers.is_empty() || !(1..=LONGEST_ID).contains(&build_id.len()) {
            return None;
        }
        let build_id = hex::encode(build_id);
        let artifact = match artifact {
            Artifact::DebugInfo => "debuginfo",
            Artifact::Executable => "executable",
        };
        let slot = sources.debuginfod_cache.as_ref().map(|root| Slot {
            root: root.clone(),
            path: root.join(&build_id).join(artifact),
        });
        // Other clients mark a miss with an empty file, which is no trouble.
        if let Some(cached) = slot.as_ref().filter(|slot| check(&slot.path).is_ok()) {
            return Some(cached.path.clone());
        }
        if self.reach < Reach::Remote {
            return None;
        }
        let parts = ["buildid", &build_id, artifact];
        let name = format!("the {artifact} of {name}");
        sources.debuginfod_servers.iter().find_map(|server| {
            let fetched = sources
                .client
                .fetch(server, &parts, &name, slot.as_slice(), check);
            self.ok(fetched).flatten()
        })
    }
}
