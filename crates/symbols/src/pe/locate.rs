//! Finds the binary and the PDB of one exact build of a Windows module.

use super::{Header, pdb};
use crate::files::Files;
use crate::locate::by_link;
use crate::object_file::modified;
use crate::os;
use crate::search::{Flaw, Reach, Search, Wanted, file_name};
use recording::PeImage;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The files of the module that ran as `path`, maybe on another machine.
pub fn find_recorded(search: &mut Search, path: &str, build_id: &[u8], image: &PeImage) -> Files {
    let own = os::recorded(path);
    Finder {
        search,
        path,
        own: own.as_deref(),
        build_id,
        image,
    }
    .find()
}

/// The files of the image that is at `path` here, and has this `header`.
pub fn find_local(search: &mut Search, path: &Path, header: &Header) -> Files {
    let image = PeImage {
        size: header.size,
        timestamp: Some(header.timestamp),
        pdb: None,
    };
    let finder = Finder {
        search,
        path: &path.to_string_lossy(),
        own: Some(path),
        build_id: &header.build_id,
        image: &image,
    };
    finder.find()
}

struct Finder<'a, 'b> {
    search: &'a mut Search<'b>,
    /// As it was recorded.
    path: &'a str,
    /// The same on this system.
    own: Option<&'a Path>,
    build_id: &'a [u8],
    image: &'a PeImage,
}

impl<'a> Finder<'a, '_> {
    fn find(mut self) -> Files {
        let reach = self.search.reach;
        // A PDB is enough, so the binary is fetched only for want of one.
        let mut files = Files {
            binary: self.binary(reach.min(Reach::Local)),
            ..Files::default()
        };
        self.add_pdb(&mut files);
        if files.binary.is_none() && files.pdb.is_none() && reach == Reach::Remote {
            files.binary = self.binary(reach);
            if files.binary.is_some() {
                self.add_pdb(&mut files);
            }
        }
        if let Some(binary) = &files.binary {
            files.debug = by_link(binary, &[], &self.search.sources.folders());
        }
        files.dwarf = files.first_with_dwarf();
        // With no time to go by, every source file counts as changed.
        let time = files
            .binary
            .iter()
            .chain(&files.pdb)
            .find_map(|path| built(path));
        files.built = time.or(Some(SystemTime::UNIX_EPOCH));
        files
    }

    fn extension(&self) -> &'a str {
        let extension = file_name(self.path).and_then(|name| name.rsplit_once('.'));
        extension.map_or("exe", |(_, extension)| extension)
    }

    fn binary(&mut self, reach: Reach) -> Option<PathBuf> {
        let build_id = self.build_id;
        let size = self.image.size;
        let timestamp = self.image.timestamp.filter(|timestamp| *timestamp != 0);
        let check = |path: &Path| {
            let header = Header::read(path).ok_or(Flaw::Damaged)?;
            // Stripping changes the size and the time stamp, but not the GUID.
            let is_same = if build_id.is_empty() {
                header.size == size && timestamp.is_none_or(|own| header.timestamp == own)
            } else {
                header.build_id == build_id
            };
            if is_same {
                Ok(())
            } else {
                Err(Flaw::OtherBuild)
            }
        };
        if let Some(own) = self.own
            && self.search.accepts(own, &check)
        {
            return Some(own.into());
        }
        let wanted = Wanted {
            name: file_name(self.path)?,
            key: timestamp.map(|timestamp| format!("{timestamp:08X}{size:x}")),
            extension: self.extension(),
            check: &check,
        };
        let usual_reach = std::mem::replace(&mut self.search.reach, reach);
        let found = self.search.on_path(&wanted);
        self.search.reach = usual_reach;
        found
    }

    /// Sets the PDB's name if the module has one, and its path if it is found.
    fn add_pdb(&mut self, files: &mut Files) -> Option<()> {
        // Some sources record no PDB, and the binary always names its own.
        let header = files.binary.as_deref().and_then(Header::read);
        let (build_id, linked_as) = match &header {
            Some(header) => (&header.build_id[..], header.pdb.as_ref()?),
            None => (self.build_id, self.image.pdb.as_ref()?),
        };
        let name = file_name(linked_as)?;
        let key = pdb_key(build_id)?;
        files.pdb_name = Some(name.into());
        if self.search.reach == Reach::Binary && header.is_some() {
            return None;
        }
        let check = |path: &Path| match pdb::identity(path) {
            None => Err(Flaw::Damaged),
            Some(own) if own != build_id => Err(Flaw::OtherBuild),
            Some(_) => Ok(()),
        };
        let binaries = files.binary.as_deref().into_iter().chain(self.own);
        let beside = binaries
            .filter_map(Path::parent)
            .map(|home| os::child(home, name));
        let mut near = beside.chain(os::recorded(linked_as));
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

/// What a store files a PDB under: the GUID as it is printed, and the age.
fn pdb_key(build_id: &[u8]) -> Option<String> {
    let (guid, age) = build_id.split_first_chunk::<16>()?;
    // A GUID is stored with its first three fields in little-endian order.
    let printed = [3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15].map(|index| guid[index]);
    let age = u32::from_le_bytes(age.try_into().ok()?);
    Some(format!("{}{age:x}", hex::encode_upper(printed)))
}

/// When a file was built. A copy in a store has the time when it was fetched, which says nothing.
fn built(path: &Path) -> Option<SystemTime> {
    // A store has it as `name/key/name`.
    let grandparent = path.ancestors().nth(2);
    let is_stored = grandparent.is_some_and(|folder| folder.file_name() == path.file_name());
    modified(path).filter(|_| !is_stored)
}
