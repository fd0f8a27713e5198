//! Finds the files that describe one exact build of a module.

use object::{Object, ReadCache};
use recording::Module;
use std::fs::File;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

#[derive(Default)]
pub struct Files {
    /// The module itself.
    pub binary: Option<PathBuf>,
    /// A separate debug file.
    pub debug: Option<PathBuf>,
    /// Whichever of the two has DWARF.
    pub dwarf: Option<PathBuf>,
    /// The DWARF that `dwz` moved out, to share it between files.
    pub supplement: Option<PathBuf>,
    pub built: Option<SystemTime>,
}

pub type Parsed<'a> = object::File<'a, &'a ReadCache<File>>;

/// Parses the file at `path`, reading only the parts that `read` asks for.
pub fn with_object<T>(path: &Path, read: impl FnOnce(&Parsed) -> Option<T>) -> Option<T> {
    // Opening a pipe would wait.
    let data = ReadCache::new(path.is_file().then(|| File::open(path).ok())??);
    read(&object::File::parse(&data).ok()?)
}

#[cfg(unix)]
fn to_path(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

#[cfg(not(unix))]
fn to_path(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

fn has_build_id(path: &Path, wanted: &[u8]) -> bool {
    with_object(path, |object| Some(object.build_id().ok()?.unwrap_or_default() == wanted)) == Some(true)
}

fn has_dwarf(path: &Path) -> bool {
    with_object(path, |object| Some(object.has_debug_symbols())) == Some(true)
}

fn checksum(path: &Path) -> Option<u32> {
    let (mut reader, mut hasher) =
        (io::BufReader::with_capacity(1 << 16, File::open(path).ok()?), crc32fast::Hasher::new());
    while let bytes @ [_, ..] = reader.fill_buf().ok()? {
        hasher.update(bytes);
        let len = bytes.len();
        reader.consume(len);
    }
    Some(hasher.finalize())
}

/// Where a tree of debug files, and a debuginfod client's cache, keep this build's.
fn by_build_id<'a>(build_id: &[u8], folders: &'a [PathBuf]) -> impl Iterator<Item = PathBuf> + use<'a> {
    let hex: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    let names = hex
        .split_at_checked(2)
        .map(|(first, rest)| [format!(".build-id/{first}/{rest}.debug"), format!("{hex}/debuginfo")]);
    folders.iter().flat_map(move |folder| names.clone().into_iter().flatten().map(|name| folder.join(name)))
}

/// The file that the binary's `.gnu_debuglink` names, in the places where gdb looks.
fn by_link(binary: &Path, build_id: &[u8], folders: &[PathBuf]) -> Option<PathBuf> {
    let (name, expected) =
        with_object(binary, |object| object.gnu_debuglink().ok()?.map(|(name, crc)| (to_path(name), crc)))?;
    let real = binary.canonicalize().ok()?;
    let homes = [binary.parent()?, real.parent()?];
    let beside = homes.into_iter().flat_map(|home| [home.to_owned(), home.join(".debug")]);
    let below = real.parent()?.strip_prefix("/").unwrap_or(Path::new(""));
    let elsewhere = folders.iter().flat_map(|folder| [folder.clone(), folder.join(below)]);
    beside.chain(elsewhere).map(|folder| folder.join(&name)).find(|path| {
        path != binary
            && *path != real
            && has_build_id(path, build_id)
            && (!build_id.is_empty() || checksum(path) == Some(expected))
    })
}

fn supplement(dwarf: &Path, folders: &[PathBuf]) -> Option<PathBuf> {
    let (name, build_id) = with_object(dwarf, |object| {
        object.gnu_debugaltlink().ok()?.map(|(name, id)| (to_path(name), id.to_vec()))
    })?;
    let named = dwarf.canonicalize().ok()?.parent()?.join(name);
    [named].into_iter().chain(by_build_id(&build_id, folders)).find(|path| has_build_id(path, &build_id))
}

impl Files {
    pub fn find(module: &Module, user_folders: &[PathBuf]) -> Files {
        Self::at(to_path(&module.path), &module.build_id, user_folders)
    }

    pub fn at(path: PathBuf, build_id: &[u8], user_folders: &[PathBuf]) -> Files {
        let folders = [user_folders, &[SYSTEM_FOLDER.into()]].concat();
        let name = &path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let named = |suffix: &'static str| {
            user_folders.iter().map(move |folder| folder.join(format!("{name}{suffix}")))
        };
        let is_this_build = |path: &PathBuf| has_build_id(path, build_id);
        let binary = [path].into_iter().chain(named("")).find(is_this_build);
        let debug = match &binary {
            Some(binary) if has_dwarf(binary) => None,
            _ => by_build_id(build_id, &folders)
                .find(is_this_build)
                .or_else(|| by_link(binary.as_ref()?, build_id, &folders))
                .or_else(|| {
                    named(".debug").chain(named("")).find(|path| !build_id.is_empty() && is_this_build(path))
                }),
        };
        let dwarf = [&debug, &binary].into_iter().flatten().find(|path| has_dwarf(path)).cloned();
        Files {
            supplement: dwarf.as_ref().and_then(|dwarf| supplement(dwarf, &folders)),
            built: binary.as_ref().and_then(|binary| binary.metadata().ok()?.modified().ok()),
            binary,
            debug,
            dwarf,
        }
    }
}
