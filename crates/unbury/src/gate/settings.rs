//! `unbury.toml`, which holds a project's flags.

use super::files;
use super::thresholds::{Rate, Size};
use crate::output;
use crate::status::Failure;
use serde::{Deserialize, Deserializer};
use std::path::{Path, PathBuf};

const NAME: &str = "unbury.toml";
const LARGEST: u64 = 1 << 20;

/// Each key is the flag with its name.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    #[serde(deserialize_with = "paths")]
    pub suppressions: Vec<PathBuf>,
    #[serde(deserialize_with = "paths")]
    pub baseline: Vec<PathBuf>,
    #[serde(deserialize_with = "paths")]
    pub symbols: Vec<PathBuf>,
    pub min_size: Option<Size>,
    pub min_rate: Option<Rate>,
    pub ignore_minor: bool,
    pub fail_on_leak: bool,
    pub quiet: bool,
    pub redact: bool,
    /// Where they come from.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

fn paths<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<PathBuf>, D::Error> {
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

/// The nearest file in this folder or above, unless it is another user's.
pub fn find() -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let path = here
        .ancestors()
        .map(|folder| folder.join(NAME))
        .find(|path| path.is_file())?;
    let path = path.strip_prefix(&here).unwrap_or(&path);
    files::is_trusted(
        path,
        "name it with --config to trust it, or give --no-config",
    )
    .then(|| path.into())
}

pub fn read(path: &Path) -> Result<Settings, Failure> {
    let text = files::read(
        path,
        LARGEST,
        "give a file of settings with --config, or --no-config",
    )?;
    let mut settings: Settings = toml::from_str(&text).map_err(|error| {
        let before = error
            .span()
            .and_then(|span| text.get(..span.start))
            .unwrap_or_default();
        let what = error
            .message()
            .replace("unknown field", "unknown key")
            .replace('\n', "; ");
        let hint = if what.contains("escape") || what.contains("unicode") {
            "; put a path that has backslashes in 'single quotes'"
        } else {
            ""
        };
        Failure::new(format!(
            "{}:{}: {what}{hint}",
            path.display(),
            before.matches('\n').count() + 1
        ))
    })?;
    if settings.min_rate.is_some_and(|rate| rate.lacks_time) {
        output::say(&format!(
            "{}: min-rate has no time, so it counts for each second; write one, as in \"1MiB/h\" or \"1MiB/s\"",
            path.display()
        ));
    }
    settings.file = Some(path.into());
    let folder = path.parent().unwrap_or(Path::new(""));
    // A symbol path, such as srv*CACHE*URL, is not a file's.
    let folders = settings
        .symbols
        .iter_mut()
        .filter(|path| !path.to_string_lossy().contains(['*', ';']));
    for path in settings
        .suppressions
        .iter_mut()
        .chain(&mut settings.baseline)
        .chain(folders)
    {
        *path = folder.join(&path);
    }
    Ok(settings)
}
