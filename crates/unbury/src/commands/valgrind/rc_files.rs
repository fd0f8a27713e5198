//! The options that come before those of the command line.

use crate::progress;
use engine::gate;
use engine::output::is_same_file;
use std::path::{Path, PathBuf};

const FILE: &str = ".valgrindrc";
/// Anything larger is some other file.
const LARGEST_FILE: u64 = 1 << 20;

fn home_file() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(FILE))
}

/// The files that may hold options.
pub fn files() -> impl Iterator<Item = PathBuf> {
    home_file().into_iter().chain([FILE.into()])
}

/// The words of a text that are not in comments. As in valgrind, there are no quotes.
fn words(text: &str) -> Vec<String> {
    text.lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(str::split_whitespace)
        .map(String::from)
        .collect()
}

fn words_in(path: &Path) -> engine::Result<Vec<String>> {
    const IF_UNTRUSTED: &str = "put its options in VALGRIND_OPTS to use them";
    if !path.is_file() || !gate::is_trusted(path, IF_UNTRUSTED, &progress::shown()) {
        return Ok(Vec::new());
    }
    let text = gate::read_text(path, LARGEST_FILE, "it should hold valgrind's options")?;
    Ok(words(&text))
}

/// All of them, in valgrind's order.
pub fn options() -> engine::Result<Vec<String>> {
    let mut options = Vec::new();
    let home = home_file();
    if let Some(home) = &home {
        options.extend(words_in(home)?);
    }
    if let Ok(variable) = std::env::var("VALGRIND_OPTS") {
        options.extend(words(&variable));
    }
    let here = Path::new(FILE);
    let is_at_home = home.is_some_and(|home| is_same_file(&home, here));
    if !is_at_home {
        options.extend(words_in(here)?);
    }
    Ok(options)
}
