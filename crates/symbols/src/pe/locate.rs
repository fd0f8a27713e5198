//! Finds the binary and the PDB of one exact build of a Windows module.

use super::{Header, pdb};
use crate::locate::{Files, by_link, has_dwarf, modified};
use crate::os;
use crate::search::{Flaw, Reach, Search, Wanted, file_name};
use recording::PeImage;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

struct Finder<'a, 'b> {
    search: &'a mut Search<'b>,
    path: &'a str,
    build_id: &'a [u8],
    image: &'a PeImage,
}

/// What a store files a PDB under: the GUID as it is printed, and the age.
fn pdb_key(build_id: &[u8]) -> Option<String> {
    let (guid, age) = build_id.split_first_chunk::<16>()?;
    let printed = [3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15].map(|index| guid[index]);
    Some(format!(
        "{}{:x}",
        crate::hex(&printed).to_uppercase(),
        u32::from_le_bytes(age.try_into().ok()?)
    ))
}

impl<'a> Finder<'a, '_> {
    fn extension(&self) -> &'a str {
        let extension = file_name(self.path).and_then(|name| name.rsplit_once('.'));
        extension.map_or("exe", |(_, extension)| extension)
    }

    fn binary(&mut self, own: Option<&Path>, reach: Reach) -> Option<PathBuf> {
        let (build_id, size) = (self.build_id, self.image.size);
        let timestamp = self.image.timestamp.filter(|timestamp| *timestamp != 0);
        let check = |path: &Path| {
            let header = Header::read(path).ok_or(Flaw::Damaged)?;
            // Stripping changes the size and the time stamp, but not the GUID.
            let is_same = match build_id {
                [] => {
                    header.size == size
                        && timestamp.is_none_or(|timestamp| header.timestamp == timestamp)
                }
                _ => header.build_id == build_id,
            };
            is_same.then_some(()).ok_or(Flaw::OtherBuild)
        };
        if own.is_some_and(|own| self.search.accepts(own, &check)) {
            return own.map(Path::to_owned);
        }
        let key = timestamp.map(|timestamp| format!("{timestamp:08X}{size:x}"));
        let wanted = Wanted {
            name: file_name(self.path)?,
            key,
            extension: self.extension(),
            check: &check,
        };
        let usual = std::mem::replace(&mut self.search.reach, reach);
        let found = self.search.on_path(&wanted);
        self.search.reach = usual;
        found
    }

    /// Sets the PDB's name if the module has one, and its path if it is found.
    fn pdb(&mut self, own: Option<&Path>, files: &mut Files) -> Option<()> {
        let header = files.binary.as_deref().and_then(Header::read);
        let build_id = header
            .as_ref()
            .map_or(self.build_id, |header| &header.build_id);
        let written = header
            .as_ref()
            .map(|header| &header.pdb)
            .or(self.image.pdb.as_ref())?;
        let (name, key) = (file_name(written)?, pdb_key(build_id)?);
        files.pdb_name = Some(name.into());
        if self.search.reach == Reach::Binary && header.is_some() {
            return None;
        }
        let check = |path: &Path| {
            (pdb::identity(path).ok_or(Flaw::Damaged)? == build_id)
                .then_some(())
                .ok_or(Flaw::OtherBuild)
        };
        let homes = [files.binary.as_deref(), own]
            .into_iter()
            .flatten()
            .filter_map(Path::parent);
        let mut near = homes
            .map(|home| os::child(home, name))
            .chain(os::recorded(written));
        let wanted = Wanted {
            name,
            key: Some(key),
            extension: self.extension(),
            check: &check,
        };
        files.pdb = near
            .find(|path| self.search.accepts(path, &check))
            .or_else(|| self.search.on_path(&wanted));
        Some(())
    }
}

/// When a file was built. A copy in a store has the time when it was fetched, which says nothing.
fn built(path: &Path) -> Option<SystemTime> {
    let is_stored = path
        .ancestors()
        .nth(2)
        .is_some_and(|name| name.file_name() == path.file_name());
    modified(path).filter(|_| !is_stored)
}

/// The files of the module that ran as `path`. `own` is that path on this system.
pub fn find(
    search: &mut Search,
    path: &str,
    own: Option<&Path>,
    build_id: &[u8],
    image: &PeImage,
) -> Files {
    let (reach, folders) = (search.reach, search.sources.folders());
    let mut finder = Finder {
        search,
        path,
        build_id,
        image,
    };
    // A PDB is enough, so the binary is fetched only for want of one.
    let mut files = Files {
        binary: finder.binary(own, reach.min(Reach::Local)),
        ..Files::default()
    };
    finder.pdb(own, &mut files);
    if files.binary.is_none() && files.pdb.is_none() && reach == Reach::Remote {
        files.binary = finder.binary(own, reach);
        if files.binary.is_some() {
            finder.pdb(own, &mut files);
        }
    }
    files.debug = files
        .binary
        .as_ref()
        .and_then(|binary| by_link(binary, &[], &folders));
    files.dwarf = [&files.debug, &files.binary]
        .into_iter()
        .flatten()
        .find(|path| has_dwarf(path))
        .cloned();
    let time = [&files.binary, &files.pdb]
        .into_iter()
        .flatten()
        .find_map(|path| built(path));
    Files {
        built: time.or(Some(SystemTime::UNIX_EPOCH)),
        ..files
    }
}
