//! ELF files by build id, from the servers in `DEBUGINFOD_URLS`. Their cache is shared with gdb.

use super::cache::Slot;
use super::{Check, Reach, Search};
use std::path::PathBuf;

/// Longer than any hash that a linker writes.
const LONGEST_ID: usize = 64;

impl Search<'_> {
    /// `kind` is `debuginfo` or `executable`, and `name` is for the user.
    pub fn on_debuginfod(
        &mut self,
        build_id: &[u8],
        kind: &str,
        name: &str,
        check: Check,
    ) -> Option<PathBuf> {
        let sources = self.sources;
        if sources.debuginfod_servers.is_empty() || !(1..=LONGEST_ID).contains(&build_id.len()) {
            return None;
        }
        let hex = crate::hex(build_id);
        let slots = Vec::from_iter(sources.debuginfod_cache.clone().map(|root| Slot {
            path: root.join(&hex).join(kind),
            root,
        }));
        // Other clients mark a miss with an empty file, which is no trouble.
        if let Some(cached) = slots.iter().find(|slot| check(&slot.path).is_ok()) {
            return Some(cached.path.clone());
        }
        let (parts, name) = (["buildid", &hex, kind], format!("the {kind} of {name}"));
        let servers = if self.reach == Reach::Remote {
            &sources.debuginfod_servers[..]
        } else {
            &[]
        };
        servers.iter().find_map(|server| {
            self.note(sources.client.fetch((server, &parts), &name, &slots, check))?
        })
    }
}
