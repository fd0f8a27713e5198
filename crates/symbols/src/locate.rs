//! Finds the files of an ELF module, in the places where gdb looks. `pe` does that for Windows.

use crate::container::Container;
use crate::files::Files;
use crate::object_file::{self, DebugLink, has_build_id, has_dwarf, modified, with_object};
use crate::os;
use crate::search::{Artifact, Flaw, Search};
use object::Object;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Where debug packages put their files.
const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// The files of the ELF module that ran as `path`.
pub fn find(search: &mut Search, path: &Path, build_id: &[u8]) -> Files {
    let user_folders = search.sources.folders();
    let mut finder = Finder {
        path,
        name: path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
        build_id,
        contained: Container::of(path, search.sources.opener),
        folders: [&user_folders[..], &[SYSTEM_FOLDER.into()]].concat(),
        user_folders,
        search,
    };
    let mut files = Files {
        binary: finder.binary(),
        container: finder.container(),
        ..Files::default()
    };
    files.built = files.binary.as_deref().and_then(modified);

    // The time of a download says nothing of whether the source has changed, so none is shown.
    let long_ago = SystemTime::UNIX_EPOCH;
    if !files.binary.as_deref().is_some_and(has_dwarf) {
        files.debug = finder.debug_file(files.binary.as_deref());
        if !files.debug.as_deref().is_some_and(has_dwarf)
            && let Some(fetched) = finder.download(Artifact::DebugInfo)
        {
            files.debug = Some(fetched);
            files.built.get_or_insert(long_ago);
        }
    }
    if files.binary.is_none() && files.debug.is_none() {
        files.binary = finder.download(Artifact::Executable);
        files.built = Some(long_ago);
    }
    files.dwarf = files.first_with_dwarf();
    files.supplement = files
        .dwarf
        .as_ref()
        .and_then(|dwarf| finder.supplement(dwarf));
    let author = files.with_source_names().find_map(os::lesser_author);
    Files { author, ..files }
}

struct Finder<'a, 'b> {
    search: &'a mut Search<'b>,
    path: &'a Path,
    name: String,
    /// Empty if the module has none.
    build_id: &'a [u8],
    /// The module's container, and its path there.
    contained: Option<(Container, PathBuf)>,
    user_folders: Vec<PathBuf>,
    /// The user's, and then the system's.
    folders: Vec<PathBuf>,
}

impl Finder<'_, '_> {
    fn container(&self) -> Option<Container> {
        self.contained.as_ref().map(|(container, _)| *container)
    }

    fn binary(&mut self) -> Option<PathBuf> {
        let own = self.own_path();
        if let Some(kept) = self.kept_binary(own.as_deref()) {
            return Some(kept);
        }
        let candidates = own.into_iter().chain(self.in_user_folders(""));
        self.first_of_this_build(candidates)
    }

    /// What opens the file that is now where the module was.
    fn own_path(&self) -> Option<PathBuf> {
        let Some((container, path)) = &self.contained else {
            return os::is_safe(self.path).then(|| self.path.into());
        };
        // Once the container is gone, this machine may have the same build at the same path.
        container.file(path).or_else(|| {
            let is_here_too = !self.build_id.is_empty() && has_build_id(path, self.build_id);
            is_here_too.then(|| path.clone())
        })
    }

    /// The module's file if it was deleted or replaced, and something still holds it open.
    fn kept_binary(&self, own: Option<&Path>) -> Option<PathBuf> {
        let may_be_in_place = own.is_some_and(|own| has_build_id(own, self.build_id));
        // Without a build id, the file that is at the path now cannot be told from the one that
        // ran.
        if may_be_in_place && !self.build_id.is_empty() {
            return None;
        }
        let asks_other_processes = !may_be_in_place;
        let kept = (self.search.sources.keeper)(self.path, asks_other_processes);
        kept.into_iter()
            .find(|path| has_build_id(path, self.build_id))
    }

    /// A separate debug file on this machine.
    fn debug_file(&mut self, binary: Option<&Path>) -> Option<PathBuf> {
        by_build_id(self.build_id, &self.folders)
            .into_iter()
            .find(|path| has_build_id(path, self.build_id))
            .or_else(|| self.in_container(binary?))
            .or_else(|| by_link(binary?, self.build_id, &self.folders))
            .or_else(|| self.by_name())
    }

    /// The debug file that the module's container has for it.
    fn in_container(&self, binary: &Path) -> Option<PathBuf> {
        let (container, path) = self.contained.as_ref()?;
        let home = path.parent()?;
        let system = PathBuf::from(SYSTEM_FOLDER);
        let in_system = system.join(home.strip_prefix("/").ok()?);
        let link = DebugLink::of(binary);
        let mut names = by_build_id(self.build_id, &[system]);
        if let Some(link) = &link {
            let folders = [home.into(), home.join(".debug"), in_system];
            names.extend(folders.map(|folder: PathBuf| folder.join(&link.name)));
        }
        let is_wanted = |file: &PathBuf| match &link {
            Some(link) => link.leads_to(file, self.build_id),
            None => has_build_id(file, self.build_id),
        };
        let others = names.iter().filter(|name| *name != path);
        others
            .filter_map(|name| container.file(name))
            .find(is_wanted)
    }

    /// A loose file in the user's folders. Only a build id can vouch for one.
    fn by_name(&mut self) -> Option<PathBuf> {
        if self.build_id.is_empty() {
            return None;
        }
        let candidates = [self.in_user_folders(".debug"), self.in_user_folders("")].concat();
        self.first_of_this_build(candidates)
    }

    fn in_user_folders(&self, suffix: &str) -> Vec<PathBuf> {
        let name = format!("{}{suffix}", self.name);
        self.user_folders
            .iter()
            .map(|folder| folder.join(&name))
            .collect()
    }

    /// The user is told of those before it that are from another build.
    fn first_of_this_build(&mut self, paths: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
        let check = check_build_id(self.build_id);
        paths
            .into_iter()
            .find(|path| self.search.accepts(path, &check))
    }

    fn download(&mut self, artifact: Artifact) -> Option<PathBuf> {
        let check = check_build_id(self.build_id);
        self.search
            .on_debuginfod(self.build_id, artifact, &self.name, &check)
    }

    /// The file that `.gnu_debugaltlink` names.
    fn supplement(&mut self, dwarf: &Path) -> Option<PathBuf> {
        let (link, build_id) = with_object(dwarf, |object| {
            let (link, build_id) = object.gnu_debugaltlink().ok()??;
            Some((os::to_path(link), build_id.to_vec()))
        })?;
        let name = link.file_name()?.to_string_lossy();
        // A container's file is open as a link to its path there, which is not a path here.
        let container = self.container();
        let in_container = container.and_then(|_| dwarf.read_link().ok());
        let real = in_container.or_else(|| dwarf.canonicalize().ok())?;
        let beside = real.parent()?.join(&link);

        let named = os::is_safe(&link).then_some(beside);
        for path in named
            .into_iter()
            .chain(by_build_id(&build_id, &self.folders))
        {
            let theirs = container.and_then(|container| container.file(&path));
            let mut both = theirs.into_iter().chain([path]);
            if let Some(found) = both.find(|path| has_build_id(path, &build_id)) {
                return Some(found);
            }
        }
        let check = check_build_id(&build_id);
        self.search
            .on_debuginfod(&build_id, Artifact::DebugInfo, &name, &check)
    }
}

fn check_build_id(wanted: &[u8]) -> impl Fn(&Path) -> Result<(), Flaw> {
    move |path| match object_file::build_id(path) {
        None => Err(Flaw::Damaged),
        Some(own) if own != wanted => Err(Flaw::OtherBuild),
        Some(_) => Ok(()),
    }
}

/// Where a tree of debug files, and a debuginfod client's cache, keep this build's.
fn by_build_id(build_id: &[u8], folders: &[PathBuf]) -> Vec<PathBuf> {
    let hex = hex::encode(build_id);
    let Some((first, rest)) = hex.split_at_checked(2) else {
        return Vec::new();
    };
    let mut paths = Vec::new();
    for folder in folders {
        paths.push(folder.join(format!(".build-id/{first}/{rest}.debug")));
        paths.push(folder.join(format!("{hex}/debuginfo")));
    }
    paths
}

/// The file that the binary's `.gnu_debuglink` names.
pub fn by_link(binary: &Path, build_id: &[u8], folders: &[PathBuf]) -> Option<PathBuf> {
    let link = DebugLink::of(binary).filter(|link| os::is_safe(&link.name))?;
    let real = binary.canonicalize().ok()?;
    let real_home = real.parent()?;
    let mut places = Vec::new();
    for home in [binary.parent()?, real_home] {
        places.extend([home.to_owned(), home.join(".debug")]);
    }
    let from_root = real_home.strip_prefix("/").unwrap_or(Path::new(""));
    for folder in folders {
        places.extend([folder.clone(), folder.join(from_root)]);
    }
    // The debug file may have the binary's name, in another folder.
    let paths = places.iter().map(|place| place.join(&link.name));
    paths
        .filter(|path| path != binary && *path != real)
        .find(|path| link.leads_to(path, build_id))
}
