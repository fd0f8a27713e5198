//! `unbury.toml`, which holds a project's flags.

use super::files;
use super::thresholds::{LeakRate, Size};
use crate::error::{Error, Result};
use crate::progress::{Notice, Progress};
use serde::{Deserialize, Deserializer};
use std::path::{Path, PathBuf};

const NAME: &str = "unbury.toml";
/// Anything larger is some other file.
const LARGEST: u64 = 1 << 20;

/// Where a project's settings are.
#[derive(Clone, Debug, Default)]
pub enum SettingsFile {
    /// There are none.
    #[default]
    None,
    /// In the nearest `unbury.toml` in the current folder or above, unless that is another user's.
    Nearest,
    /// In this file.
    At(PathBuf),
}

/// What an `unbury.toml` says.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[allow(missing_docs, reason = "each key is the flag with its name")]
pub struct Settings {
    #[serde(deserialize_with = "paths")]
    pub suppressions: Vec<PathBuf>,
    #[serde(deserialize_with = "paths")]
    pub baseline: Vec<PathBuf>,
    #[serde(deserialize_with = "paths")]
    pub symbols: Vec<PathBuf>,
    pub min_size: Option<Size>,
    pub min_rate: Option<LeakRate>,
    pub ignore_minor: bool,
    pub fail_on_leak: bool,
    pub quiet: bool,
    pub redact: bool,
    /// Where they come from.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

fn paths<'de, D: Deserializer<'de>>(value: D) -> std::result::Result<Vec<PathBuf>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "write a path in quotes, or a list of them in brackets"
    )]
    enum Paths {
        One(PathBuf),
        Many(Vec<PathBuf>),
    }
    Ok(match Paths::deserialize(value)? {
        Paths::One(path) => vec![path],
        Paths::Many(paths) => paths,
    })
}

impl SettingsFile {
    pub(crate) fn read(&self, progress: &Progress) -> Result<Settings> {
        let path = match self {
            SettingsFile::None => None,
            SettingsFile::Nearest => find_nearest(progress),
            SettingsFile::At(path) => Some(path.clone()),
        };
        match path {
            Some(path) => read(&path, progress),
            None => Ok(Settings::default()),
        }
    }
}

fn find_nearest(progress: &Progress) -> Option<PathBuf> {
    const FIX: &str = "name it with --config to trust it, or give --no-config";
    let here = std::env::current_dir().ok()?;
    let absolute = here
        .ancestors()
        .map(|folder| folder.join(NAME))
        .find(|path| path.is_file())?;
    let path = absolute.strip_prefix(&here).unwrap_or(&absolute);
    files::is_trusted(path, FIX, progress).then(|| path.into())
}

fn read(path: &Path, progress: &Progress) -> Result<Settings> {
    const FIX: &str = "give a file of settings with --config, or --no-config";
    let text = files::read_text(path, LARGEST, FIX)?;
    let mut settings: Settings =
        toml::from_str(&text).map_err(|error| bad_line(path, &text, &error))?;
    if settings.min_rate.is_some_and(|rate| rate.lacks_time) {
        progress.notice(Notice::RateWithoutTime(path.into()));
    }
    settings.file = Some(path.into());
    settings.make_relative_to(path.parent().unwrap_or(Path::new("")));
    Ok(settings)
}

/// The parser's error as one line.
fn bad_line(path: &Path, text: &str, error: &toml::de::Error) -> Error {
    let text_before = error.span().and_then(|span| text.get(..span.start));
    let line = text_before.unwrap_or_default().matches('\n').count() + 1;
    let mut why = error
        .message()
        .replace("unknown field", "unknown key")
        .replace('\n', "; ");
    // In double quotes, a Windows path such as "C:\users" has escapes.
    if why.contains("escape") || why.contains("unicode") {
        why += "; put a path that has backslashes in 'single quotes'";
    }
    let path = path.into();
    Error::BadLine { path, line, why }
}

impl Settings {
    /// Paths count from the file's own folder, wherever the command is given.
    fn make_relative_to(&mut self, folder: &Path) {
        for path in self.suppressions.iter_mut().chain(&mut self.baseline) {
            *path = folder.join(&path);
        }
        for path in &mut self.symbols {
            // A symbol path, such as srv*CACHE*URL, is not a file's.
            let is_symbol_path = path.to_string_lossy().contains(['*', ';']);
            if !is_symbol_path {
                *path = folder.join(&path);
            }
        }
    }
}
