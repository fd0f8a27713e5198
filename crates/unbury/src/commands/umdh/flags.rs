//! UMDH's command line.

use crate::status::Failure;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

pub const HELP: &str = "\
Take and compare heap snapshots, with UMDH's flags and formats

Usage: umdh -p:PID | -pn:NAME [-f:FILE] [-g] [-v[:FILE]]
       umdh [-d] [-v] [-l] OLD [NEW] [-f:FILE]

  -p:PID     Take a snapshot of this process. The first starts tracking it, and
             `unbury detach` stops that
  -pn:NAME   The same for the process with this name
  -g         List only the blocks that nothing points to
  -v[:FILE]  Say what is being done, on stderr or in FILE
  -d         Compare in decimal, not hexadecimal
  -v, -l     A comparison always has its stacks, with files and lines
  -f:FILE    Write there, not to stdout

A flag may begin with / too. `unbury diff OLD NEW` gives a verdict on the same logs.

Example:
  unbury umdh -pn:server -f:old.log
  unbury umdh -pn:server -f:new.log
  unbury umdh -d old.log new.log
";

#[derive(Debug, Default, PartialEq)]
pub struct Flags {
    pub target: Option<String>,
    pub output: Option<PathBuf>,
    pub only_lost: bool,
    pub is_decimal: bool,
    pub is_verbose: bool,
    pub diagnostics: Option<PathBuf>,
    pub wants_help: bool,
    pub logs: Vec<PathBuf>,
}

impl Flags {
    pub fn parse(words: Vec<OsString>) -> Result<Flags, Failure> {
        let mut flags = Flags {
            wants_help: words.is_empty(),
            ..Flags::default()
        };
        for word in &words {
            flags.read(word)?;
        }
        Ok(flags)
    }

    fn read(&mut self, word: &OsStr) -> Result<(), Failure> {
        let text = word.to_string_lossy();
        let Some(flag) = text.strip_prefix(['-', '/']) else {
            self.logs.push(word.into());
            return Ok(());
        };
        let (name, value) = flag.split_once(':').unwrap_or((flag, ""));
        let value = Some(value).filter(|value| !value.is_empty());
        match (name.to_lowercase().as_str(), value) {
            ("p", Some(pid)) if !engine::targets::is_id(pid) => {
                return Err(Failure::new(format!(
                    "{text}: -p: takes a process id in decimal; -pn: takes a name"
                )));
            }
            ("p" | "pn", Some(target)) => self.target = Some(target.into()),
            ("f", Some(file)) => self.output = Some(file.into()),
            ("p" | "pn" | "f", None) => {
                return Err(Failure::new(format!(
                    "{text} takes its value after a colon, as in -p:4121 or -f:dump1"
                )));
            }
            ("v", file) => {
                self.is_verbose = true;
                self.diagnostics = file.map(Into::into);
            }
            ("g", None) => self.only_lost = true,
            ("d", None) => self.is_decimal = true,
            ("l", None) => {}
            ("h" | "?" | "-help", None) => self.wants_help = true,
            _ if text.starts_with('-') => {
                return Err(Failure::new(format!(
                    "{text} is not a flag of umdh; -h lists them"
                )));
            }
            // Elsewhere than on Windows, a path may begin with a slash.
            _ => self.logs.push(word.into()),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<Flags> {
        Flags::parse(line.split(' ').map(Into::into).collect()).ok()
    }

    #[test]
    fn flags_take_either_sign_and_any_case_and_paths_stay_paths() {
        let target = Some("a.exe".into());
        let output = Some("C:\\Dump".into());
        assert_eq!(
            parse("/PN:a.exe -F:C:\\Dump /g"),
            Some(Flags {
                target,
                output,
                only_lost: true,
                ..Flags::default()
            })
        );
        let logs = vec!["/d/old".into(), "new".into()];
        assert_eq!(
            parse("/d /d/old new -l"),
            Some(Flags {
                is_decimal: true,
                logs,
                ..Flags::default()
            })
        );
        assert_eq!(["-p 12", "-p:abc", "-x"].map(parse), [None, None, None]);
    }
}
