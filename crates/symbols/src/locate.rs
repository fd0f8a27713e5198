//! Finds the files that describe one exact build of a module. `pe` does that for Windows.

use crate::container::Container;
use crate::os::{self, to_path};
use crate::search::{Flaw, Search};
use object::{Object, ObjectSection, ReadCache};
use std::fs::File;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

#[derive(Default, PartialEq)]
pub struct Files {
    /// The module itself.
    pub binary: Option<PathBuf>,
    /// A separate debug file.
    pub debug: Option<PathBuf>,
    /// Whichever of the two has DWARF.
    pub dwarf: Option<PathBuf>,
    /// The DWARF that `dwz` moved out, to share it between files.
    pub supplement: Option<PathBuf>,
    /// The name of the PDB, if the module was linked with one.
    pub pdb_name: Option<String>,
    pub pdb: Option<PathBuf>,
    pub built: Option<SystemTime>,
    /// A user with fewer rights than this one, who could have written the DWARF.
    pub author: Option<u32>,
    pub container: Option<Container>,
}

pub type Stamps = [Option<(u64, u128)>; 5];

pub type Parsed<'a> = object::File<'a, &'a ReadCache<File>>;

/// Parses the file at `path`, reading only the parts that `read` asks for.
pub fn with_object<T>(path: &Path, read: impl FnOnce(&Parsed) -> Option<T>) -> Option<T> {
    // Opening a pipe would wait.
    let data = ReadCache::new(path.is_file().then(|| File::open(path).ok())??);
    read(&object::File::parse(&data).ok()?)
}

pub fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

fn check_build_id(path: &Path, wanted: &[u8]) -> Result<(), Flaw> {
    let is_same = with_object(path, |object| {
        Some(object.build_id().ok()?.unwrap_or_default() == wanted)
    });
    is_same
        .ok_or(Flaw::Damaged)?
        .then_some(())
        .ok_or(Flaw::OtherBuild)
}

fn has_build_id(path: &Path, wanted: &[u8]) -> bool {
    check_build_id(path, wanted).is_ok()
}

pub fn has_dwarf(path: &Path) -> bool {
    with_object(path, |object| Some(object.has_debug_symbols())) == Some(true)
}

fn checksum(path: &Path) -> Option<u32> {
    let (mut reader, mut hasher) = (
        io::BufReader::with_capacity(1 << 16, File::open(path).ok()?),
        crc32fast::Hasher::new(),
    );
    while let bytes @ [_, ..] = reader.fill_buf().ok()? {
        hasher.update(bytes);
        let len = bytes.len();
        reader.consume(len);
    }
    Some(hasher.finalize())
}

/// Where a tree of debug files, and a debuginfod client's cache, keep this build's.
fn by_build_id<'a>(
    build_id: &[u8],
    folders: &'a [PathBuf],
) -> impl Iterator<Item = PathBuf> + use<'a> {
    let hex = crate::hex(build_id);
    let names = hex.split_at_checked(2).map(|(first, rest)| {
        [
            format!(".build-id/{first}/{rest}.debug"),
            format!("{hex}/debuginfo"),
        ]
    });
    folders.iter().flat_map(move |folder| {
        names
            .clone()
            .into_iter()
            .flatten()
            .map(|name| folder.join(name))
    })
}

/// A file's name and checksum. `object` reads these only from ELF.
fn debug_link(object: &Parsed) -> Option<(PathBuf, u32)> {
    let data = object.section_by_name(".gnu_debuglink")?.data().ok()?;
    let len = data.iter().position(|byte| *byte == 0)?;
    let checksum = *data.get((len + 1).next_multiple_of(4)..)?.first_chunk()?;
    let read = if object.is_little_endian() {
        u32::from_le_bytes
    } else {
        u32::from_be_bytes
    };
    Some((to_path(&data[..len]), read(checksum)))
}

/// The file that the binary's `.gnu_debuglink` names, in the places where gdb looks.
pub fn by_link(binary: &Path, build_id: &[u8], folders: &[PathBuf]) -> Option<PathBuf> {
    let (name, expected) = with_object(binary, debug_link)?;
    let real = binary.canonicalize().ok().filter(|_| os::is_safe(&name))?;
    let homes = [binary.parent()?, real.parent()?];
    let beside = homes
        .into_iter()
        .flat_map(|home| [home.to_owned(), home.join(".debug")]);
    let below = real.parent()?.strip_prefix("/").unwrap_or(Path::new(""));
    let elsewhere = folders
        .iter()
        .flat_map(|folder| [folder.clone(), folder.join(below)]);
    beside
        .chain(elsewhere)
        .map(|folder| folder.join(&name))
        .find(|path| {
            path != binary
                && *path != real
                && has_build_id(path, build_id)
                && (!build_id.is_empty() || checksum(path) == Some(expected))
        })
}

/// The debug file that a container has for its `binary`, which is at `path` there.
fn in_container(
    container: Container,
    binary: &Path,
    path: &Path,
    build_id: &[u8],
) -> Option<PathBuf> {
    let (home, system, link) = (
        path.parent()?,
        [PathBuf::from(SYSTEM_FOLDER)],
        with_object(binary, debug_link),
    );
    let folders = [
        home.to_owned(),
        home.join(".debug"),
        system[0].join(home.strip_prefix("/").ok()?),
    ];
    let linked = link
        .iter()
        .flat_map(|(name, _)| folders.iter().map(move |folder| folder.join(name)));
    let is_it = |file: &PathBuf| {
        has_build_id(file, build_id)
            && (!build_id.is_empty() || checksum(file) == link.as_ref().map(|(_, sum)| *sum))
    };
    let names = by_build_id(build_id, &system)
        .chain(linked)
        .filter(|name| name != path);
    names.filter_map(|name| container.file(&name)).find(is_it)
}

fn supplement(
    search: &mut Search,
    dwarf: &Path,
    folders: &[PathBuf],
    container: Option<Container>,
) -> Option<PathBuf> {
    let (name, build_id) = with_object(dwarf, |object| {
        object
            .gnu_debugaltlink()
            .ok()?
            .map(|(name, id)| (to_path(name), id.to_vec()))
    })?;
    let real = container
        .and_then(|_| dwarf.read_link().ok())
        .or_else(|| dwarf.canonicalize().ok())?;
    let named = Some(real.parent()?.join(&name)).filter(|_| os::is_safe(&name));
    let (check, name) = (
        |path: &Path| check_build_id(path, &build_id),
        name.file_name()?.to_string_lossy(),
    );
    let paths = named.into_iter().chain(by_build_id(&build_id, folders));
    let both = |path: PathBuf| {
        container
            .and_then(|container| container.file(&path))
            .into_iter()
            .chain([path])
    };
    let local = paths.flat_map(both).find(|path| check(path).is_ok());
    local.or_else(|| search.on_debuginfod(&build_id, "debuginfo", &name, &check))
}

impl Files {
    /// The files of the ELF module that ran as `path`.
    pub fn of_elf(search: &mut Search, path: PathBuf, build_id: &[u8]) -> Files {
        let user_folders = &search.sources.folders()[..];
        let folders = [user_folders, &[SYSTEM_FOLDER.into()]].concat();
        let name = &path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let named = |suffix: &'static str| {
            user_folders
                .iter()
                .map(move |folder| folder.join(format!("{name}{suffix}")))
        };
        let check = |path: &Path| check_build_id(path, build_id);
        let contained = Container::of(&path, search.sources.opener);
        let own = match &contained {
            // Once the container is gone, this machine may have the same build at the same path.
            Some((container, path)) => container.file(path).or_else(|| {
                has_build_id(path, build_id)
                    .then(|| path.clone())
                    .filter(|_| !build_id.is_empty())
            }),
            None => Some(path.clone()).filter(|path| os::is_safe(path)),
        };
        // Without a build id, the file that is at the path now cannot be told from the one that ran.
        let kept = match own
            .as_deref()
            .is_some_and(|own| has_build_id(own, build_id))
        {
            true if !build_id.is_empty() => Vec::new(),
            may_be_it => (search.sources.keeper)(&path, !may_be_it),
        };
        let kept = kept.into_iter().find(|kept| has_build_id(kept, build_id));
        let mut binary = kept.or_else(|| {
            own.into_iter()
                .chain(named(""))
                .find(|path| search.accepts(path, &check))
        });
        let mut built = binary.as_deref().and_then(modified);
        let mut debug = None;
        if !binary.as_deref().is_some_and(has_dwarf) {
            debug = by_build_id(build_id, &folders)
                .find(|path| has_build_id(path, build_id))
                .or_else(|| {
                    contained.as_ref().and_then(|(container, path)| {
                        in_container(*container, binary.as_ref()?, path, build_id)
                    })
                })
                .or_else(|| by_link(binary.as_ref()?, build_id, &folders))
                .or_else(|| {
                    let mut loose = named(".debug").chain(named(""));
                    loose.find(|path| !build_id.is_empty() && search.accepts(path, &check))
                });
            if !debug.as_deref().is_some_and(has_dwarf)
                && let Some(fetched) = search.on_debuginfod(build_id, "debuginfo", name, &check)
            {
                // The time of a download says nothing of whether the source has changed.
                (debug, built) = (Some(fetched), built.or(Some(SystemTime::UNIX_EPOCH)));
            }
        }
        if binary.is_none() && debug.is_none() {
            binary = search.on_debuginfod(build_id, "executable", name, &check);
            built = Some(SystemTime::UNIX_EPOCH);
        }
        let dwarf = [&debug, &binary]
            .into_iter()
            .flatten()
            .find(|path| has_dwarf(path))
            .cloned();
        let container = contained.map(|(container, _)| container);
        let supplement = dwarf
            .as_ref()
            .and_then(|dwarf| supplement(search, dwarf, &folders, container));
        let author = [&dwarf, &supplement]
            .into_iter()
            .flatten()
            .find_map(|path| os::lesser_author(path));
        Files {
            binary,
            debug,
            dwarf,
            supplement,
            built,
            author,
            container,
            ..Files::default()
        }
    }

    pub fn witness(&self) -> crate::source::Witness {
        let owner = || {
            [&self.dwarf, &self.supplement]
                .into_iter()
                .flatten()
                .find_map(|path| os::lesser_owner(path))
        };
        let container = self.container.map(|container| (container, owner()));
        crate::source::Witness {
            built: self.built,
            author: self.author,
            container,
        }
    }

    /// The size and the time of each file, which tell these from others of the same build.
    pub fn stamps(&self) -> Stamps {
        [
            &self.binary,
            &self.debug,
            &self.dwarf,
            &self.supplement,
            &self.pdb,
        ]
        .map(|path| {
            let file = path.as_ref()?.metadata().ok()?;
            Some((
                file.len(),
                file.modified()
                    .ok()?
                    .duration_since(SystemTime::UNIX_EPOCH)
                    .unwrap_or_default()
                    .as_nanos(),
            ))
        })
    }

    /// Whether the file that the module's lines would be in was found.
    pub fn has_debug_file(&self) -> bool {
        // MinGW's own start-up code has DWARF, also in a program that has a PDB.
        if self.pdb_name.is_some() {
            self.pdb.is_some()
        } else {
            self.dwarf.is_some()
        }
    }
}
