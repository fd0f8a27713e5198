//! Keeps a command's outputs off its inputs, off the program and off each other.

use super::file::{Output, STDOUT, unwritable};
use crate::error::{Error, Result};
use crate::format::{Format, ReportOptions};
use crate::targets::{self, Running};
use recording::Recording;
use recording::output::{Access, Destination, is_same_file};
use report::Report;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// How programs, libraries, scripts and debug files begin. No output of unbury's begins so.
const PROGRAM_MARKS: [&[u8]; 4] = [b"\x7fELF", b"MZ", b"#!", b"Microsoft C/C++"];
const LONGEST_MARK: u64 = 16;
/// What may stand beside a file's name in an argument, as in `--config=FILE`, `@FILE` and
/// `sh -c './a <FILE'`.
const DELIMITERS: [char; 14] = [
    ' ', '\t', '\n', '=', '@', ',', ';', '<', '>', '|', '&', ':', '"', '\'',
];

/// Knows the files that no output may replace.
#[derive(Clone, Default)]
pub struct Guard {
    /// Each with what a message calls it.
    protected: Vec<(PathBuf, &'static str)>,
    /// The outputs so far, each with its flag.
    outputs: Vec<(PathBuf, String)>,
    /// The flag of the output that goes to stdout.
    stdout: Option<String>,
}

fn is_program(path: &Path) -> bool {
    let mut start = Vec::new();
    // A file that cannot be read has no mark.
    let _ = File::open(path).and_then(|file| file.take(LONGEST_MARK).read_to_end(&mut start));
    PROGRAM_MARKS.iter().any(|mark| start.starts_with(mark))
}

/// The existing files that these arguments may name, for a program that runs in `folder`.
fn named_files(arguments: &[impl AsRef<OsStr>], folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for argument in arguments.iter().map(AsRef::as_ref) {
        files.push(folder.join(argument));
        let text = argument.to_string_lossy();
        // A flag's value may have delimiters of its own.
        if let Some((_, value)) = text.split_once('=') {
            files.push(folder.join(value));
        }
        if text.contains(DELIMITERS) {
            files.extend(text.split(DELIMITERS).map(|part| folder.join(part)));
        }
    }
    files.retain(|file| file.is_file());
    files
}

impl Guard {
    /// Adds files. `what` completes "FILE is …".
    pub fn protect(
        &mut self,
        what: &'static str,
        files: impl IntoIterator<Item = impl AsRef<Path>>,
    ) {
        for file in files {
            self.protected.push((file.as_ref().to_owned(), what));
        }
    }

    /// Adds the files of a program that is about to start.
    pub fn protect_command(&mut self, command: &[impl AsRef<OsStr>]) {
        let Some((program, arguments)) = command.split_first() else {
            return;
        };
        let program_files = targets::program_files(program.as_ref());
        self.protect("the program itself", program_files);
        let named = named_files(arguments, Path::new(""));
        self.protect("named in the program's arguments", named);
        // Where these paths do not exist, they protect nothing.
        self.protect("the program's input", ["/dev/stdin"]);
        let streams = ["/dev/stdout", "/dev/stderr"];
        self.protect("where the program's output goes", streams);
    }

    /// Adds the files of a running program, as far as the system shows them in `/proc`.
    pub fn protect_process(&mut self, process: &Running) {
        let in_proc = Path::new("/proc").join(process.pid.to_string());
        self.protect("the program itself", [in_proc.join("exe")]);
        let its_folder = if in_proc.is_dir() {
            in_proc.join("cwd")
        } else {
            PathBuf::new()
        };
        let named = named_files(&process.command, &its_folder);
        self.protect("named in the program's arguments", named);
        if let Ok(descriptors) = in_proc.join("fd").read_dir() {
            let open = descriptors.flatten().map(|descriptor| descriptor.path());
            self.protect("open in the program", open);
        }
    }

    /// Finds out, before any work is done, whether `path` may and can be written. Nothing changes
    /// there yet. Messages say that it was given with `flag`.
    pub fn reserve(&mut self, path: &Path, flag: &str, access: Access) -> Result<Output> {
        let destination = if path == Path::new(STDOUT) {
            Destination::stdout()
        } else {
            Destination::named(path, access)
        };
        let output = Output {
            destination: destination.map_err(|error| unwritable(path, flag, error))?,
            flag: flag.into(),
        };
        self.check(&output)?;
        if !output.is_stdout() {
            self.outputs.push((path.into(), flag.into()));
        } else if let Some(other) = self.stdout.replace(flag.into()) {
            let flags = [other, flag.into()];
            return Err(Error::BothToStdout { flags });
        }
        Ok(output)
    }

    /// The same for a report. A recording has command lines, so only its owner may read it.
    pub fn reserve_report(&mut self, path: &Path, flag: &str, format: Format) -> Result<Output> {
        let access = match format {
            Format::Recording => Access::Owner,
            _ => Access::Usual,
        };
        self.reserve(path, flag, access)
    }

    fn check(&self, output: &Output) -> Result<()> {
        if !output.destination.replaces() {
            return Ok(());
        }
        let path = output.path();
        let mut outputs = self.outputs.iter();
        if let Some((_, other)) = outputs.find(|(file, _)| is_same_file(path, file)) {
            let flags = [other.clone(), output.flag.clone()];
            return Err(Error::SameOutput { flags });
        }
        match self.why_protected(path) {
            Some(what) => Err(Error::WouldReplace {
                path: path.into(),
                what,
                flag: output.flag.clone(),
            }),
            None => Ok(()),
        }
    }

    fn why_protected(&self, path: &Path) -> Option<&'static str> {
        if !path.is_file() {
            return None;
        }
        let mut protected = self.protected.iter();
        if let Some((_, what)) = protected.find(|(file, _)| is_same_file(path, file)) {
            return Some(what);
        }
        is_program(path).then_some("a program or a part of one")
    }
}

impl Output {
    /// Writes a report, unless that would replace a source file of its program. Those are known
    /// only now. Returns the file's name.
    pub fn write_report(
        self,
        format: Format,
        report: Report,
        options: &ReportOptions,
    ) -> Result<PathBuf> {
        self.check_sources(report.recording)?;
        self.write(|out| format.write(report, options, out))
    }

    fn check_sources(&self, recording: &Recording) -> Result<()> {
        let symbols = recording.symbols.values().flatten();
        // Most need no look at the disk, where they may be on a slow or a distant one.
        let namesakes: BTreeSet<&Path> = symbols
            .filter_map(|symbol| symbol.file.as_deref().map(Path::new))
            .filter(|file| file.file_name() == self.path().file_name())
            .collect();
        let mut guard = Guard::default();
        guard.protect("a source file of the program", namesakes);
        guard.check(self)
    }
}
