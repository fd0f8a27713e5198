//! From a `TARGET` on the command line to one process.

use crate::status::Failure;
use capture::Running;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The one process that `target` stands for, if there is any. A server stands for its workers too.
pub fn find(target: &str) -> Result<Option<Running>, Failure> {
    let mut matches = capture::matching(target);
    if matches.len() > 1 {
        if let Some(server) = capture::server_among(&matches) {
            return Ok(Some(matches.swap_remove(server)));
        }
        let list: Vec<_> = matches
            .iter()
            .map(|process| format!("{} ({})", process.pid, brief(&process.command)))
            .collect();
        return Err(Failure::new(format!(
            "{} processes are called {target}; give one's id: {}",
            matches.len(),
            list.join(", ")
        )));
    }
    Ok(matches.pop())
}

pub fn require(target: &str) -> Result<Running, Failure> {
    find(target)?.ok_or_else(|| match target.parse::<u32>() {
        Ok(_) => Failure::new(format!("no running program has the id {target}; `{}` lists them", capture::words::LIST_PROCESSES)),
        Err(_) => Failure::new(format!("no running program is called {target}; check the name, or wait for it with `unbury attach --wait`")),
    })
}

/// The program of a process. A server may have replaced its first argument with a whole sentence.
pub fn program(process: &Running) -> &str {
    let first = &process.command[0];
    if Path::new(first).is_file() {
        first
    } else {
        first.split(' ').next().unwrap_or_default()
    }
}

/// The files that the first word of a command may stand for, here and along `PATH`.
pub fn program_files(name: &OsStr) -> Vec<PathBuf> {
    let mut with_suffix = name.to_owned();
    with_suffix.push(std::env::consts::EXE_SUFFIX);
    let variable = std::env::var_os("PATH").unwrap_or_default();
    let is_bare = Path::new(name).file_name() == Some(name);
    let searched = std::env::split_paths(&variable).filter(|_| is_bare);
    let folders = [PathBuf::new()].into_iter().chain(searched);
    let files = folders.flat_map(|folder| [folder.join(name), folder.join(&with_suffix)]);
    files.filter(|file| file.is_file()).collect()
}

/// A command line that fits a list, without its secrets.
pub fn brief(command: &[String]) -> String {
    report::shortened(&recording::secrets::mask_command(command).join(" "), 60)
}
