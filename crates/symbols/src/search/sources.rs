//! The places that the user named, on the command line and in the environment.

use super::grammar::{self, Element};
use super::http::Client;
use crate::container::Opener;
use crate::os;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(15);
/// In seconds.
const LONGEST_TIMEOUT: f64 = 3600.0;

pub enum Location {
    /// Loose files, or a store.
    Folder(PathBuf),
    Store(PathBuf),
    Server(String),
}

/// One place to look in.
pub struct Source {
    pub location: Location,
    /// The stores that keep a copy of what is found there.
    pub caches: Vec<PathBuf>,
}

/// Where symbols may come from, in order.
pub struct Sources {
    pub(super) list: Vec<Source>,
    pub(super) default_store: Option<PathBuf>,
    pub(super) debuginfod_servers: Vec<String>,
    pub(super) debuginfod_cache: Option<PathBuf>,
    /// Where answers are kept for later runs, unless that is turned off.
    pub(crate) memo: Option<PathBuf>,
    pub(crate) client: Client,
    pub(crate) opener: Opener,
    pub(crate) keeper: Keeper,
}

/// Gives paths that still open files which were at a path, and have been deleted or replaced. With
/// the flag it asks other processes too, which is slower.
pub type Keeper = fn(&Path, bool) -> Vec<PathBuf>;

/// A folder that was asked for by name, and is not there.
#[derive(Debug, PartialEq, Eq)]
pub struct NoSuchFolder(pub PathBuf);

impl Default for Sources {
    /// What this process's environment names.
    fn default() -> Self {
        let environment = |name: &str| std::env::var_os(name);
        Self::empty(&environment).with_environment(&environment)
    }
}

type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

fn text(environment: Environment, name: &str) -> String {
    environment(name)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn path(environment: Environment, name: &str) -> Option<PathBuf> {
    environment(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

fn timeout(environment: Environment) -> Duration {
    let positive = |name| {
        text(environment, name)
            .trim()
            .parse()
            .ok()
            .filter(|value: &f64| *value > 0.0)
    };
    match positive("UNBURY_SYMBOL_TIMEOUT").or_else(|| positive("DEBUGINFOD_TIMEOUT")) {
        Some(seconds) => Duration::from_secs_f64(seconds.min(LONGEST_TIMEOUT)),
        None => TIMEOUT,
    }
}

fn with_scheme(server: &str) -> String {
    if server.contains("://") {
        server.into()
    } else {
        format!("http://{server}")
    }
}

impl Sources {
    /// The `given` folders and symbol paths, and then those that `environment` names.
    pub fn new(
        given: &[PathBuf],
        environment: impl Fn(&str) -> Option<OsString>,
    ) -> Result<Self, NoSuchFolder> {
        let mut sources = Self::empty(&environment);
        let mut caches = Vec::new();
        for value in given {
            // A folder's name may have the characters of a symbol path in it.
            if value.is_dir() {
                sources.push(Location::Folder(value.clone()), &caches);
                continue;
            }
            for element in grammar::parse(&value.to_string_lossy()) {
                if let Element::Folder(folder) = &element
                    && !os::from_windows(folder).is_some_and(|folder| folder.is_dir())
                {
                    return Err(NoSuchFolder(folder.into()));
                }
                sources.add(element, &mut caches);
            }
        }
        Ok(sources.with_environment(&environment))
    }

    fn empty(environment: Environment) -> Self {
        let variable = |name: &str| path(environment, name);
        let user_cache = os::user_cache(&variable);
        let own_cache = |name| Some(user_cache.as_ref()?.join("unbury").join(name));
        let memo = variable("UNBURY_SYMBOL_CACHE").or(own_cache("names"));
        let debuggers_store = variable("DBGHELP_HOMEDIR").map(|home| home.join("sym"));
        let gdbs_cache = user_cache
            .as_ref()
            .map(|cache| cache.join("debuginfod_client"));
        let servers = text(environment, "DEBUGINFOD_URLS");
        Sources {
            list: Vec::new(),
            memo: memo.filter(|folder| folder.as_os_str() != "off"),
            default_store: debuggers_store.or(own_cache("symbols")),
            debuginfod_servers: servers.split_whitespace().map(with_scheme).collect(),
            debuginfod_cache: variable("DEBUGINFOD_CACHE_PATH").or(gdbs_cache),
            client: Client::new(timeout(environment)),
            opener: |_| None,
            keeper: |_, _| Vec::new(),
        }
    }

    /// Also reads files in containers, through `opener`.
    pub fn with_containers(self, opener: Opener) -> Self {
        Sources { opener, ..self }
    }

    /// Also reads the files that a process had mapped, through `keeper`.
    pub fn with_kept_files(self, keeper: Keeper) -> Self {
        Sources { keeper, ..self }
    }

    fn with_environment(mut self, environment: Environment) -> Self {
        let mut caches = Vec::new();
        for name in ["_NT_ALT_SYMBOL_PATH", "_NT_SYMBOL_PATH"] {
            for element in grammar::parse(&text(environment, name)) {
                self.add(element, &mut caches);
            }
        }
        if self.list.is_empty()
            && let Some(folder) = os::default_folder(&|name| path(environment, name))
        {
            self.push(Location::Folder(folder), &caches);
        }
        self
    }

    fn push(&mut self, location: Location, caches: &[PathBuf]) {
        self.list.push(Source {
            location,
            caches: caches.into(),
        });
    }

    /// `caches` are those of the `cache*` elements so far.
    fn add(&mut self, element: Element, caches: &mut Vec<PathBuf>) {
        match element {
            Element::Folder(folder) => {
                if let Some(folder) = os::from_windows(&folder) {
                    self.push(Location::Folder(folder), caches);
                }
            }
            Element::Cache(store) => self.add_store(&store, caches),
            Element::Stores(stores) => {
                // These are caches only within their element.
                let mut caches = caches.clone();
                for store in stores {
                    self.add_store(&store, &mut caches);
                }
            }
        }
    }

    fn add_store(&mut self, store: &str, caches: &mut Vec<PathBuf>) {
        let default = self.default_store.clone();
        if grammar::is_url(store) {
            // The default store also stands in for caches that cannot be written.
            if let Some(default) = default {
                self.push(Location::Store(default), caches);
            }
            self.push(Location::Server(store.into()), caches);
            return;
        }
        let named = os::from_windows(store).filter(|_| !store.is_empty());
        if let Some(folder) = named.or(default) {
            self.push(Location::Store(folder.clone()), caches);
            caches.push(folder);
        }
    }

    /// The folders of loose files.
    pub(crate) fn folders(&self) -> Vec<PathBuf> {
        let folder = |source: &Source| match &source.location {
            Location::Folder(folder) => Some(folder.clone()),
            _ => None,
        };
        self.list.iter().filter_map(folder).collect()
    }
}
