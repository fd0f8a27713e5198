//! Keeps a command's outputs off its inputs, off the program and off each other.

use super::file::{Output, STDOUT, unwritable};
use crate::status::Failure;
use crate::target;
use capture::Running;
use recording::Recording;
use recording::output::{Access, Destination, is_same_file};
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// How programs, libraries, scripts and debug files begin. No output of unbury's begins so.
const PROGRAM_MARKS: [&[u8]; 4] = [b"\x7fELF", b"MZ", b"#!", b"Microsoft C/C++"];
const LONGEST_MARK: u64 = 16;
/// What may stand beside a file's name in an argument, as in `--config=FILE`, `@FILE` and `sh -c './a <FILE'`.
const DELIMITERS: [char; 14] = [
    ' ', '\t', '\n', '=', '@', ',', ';', '<', '>', '|', '&', ':', '"', '\'',
];

/// The files that no output may replace, each with what a message calls it.
#[derive(Clone, Default)]
pub struct Guard {
    files: Vec<(PathBuf, &'static str)>,
    /// The outputs so far, each with its flag.
    outputs: Vec<(PathBuf, String)>,
    /// The flag of the output that goes to stdout.
    stdout: Option<String>,
}

fn is_program(path: &Path) -> bool {
    let mut start = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(LONGEST_MARK).read_to_end(&mut start));
    PROGRAM_MARKS.iter().any(|mark| start.starts_with(mark))
}

/// The existing files that these arguments may name, for a program that runs in `folder`.
fn named_files(arguments: &[impl AsRef<OsStr>], folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for argument in arguments.iter().map(AsRef::as_ref) {
        let text = argument.to_string_lossy();
        files.push(folder.join(argument));
        files.extend(text.split_once('=').map(|(_, value)| folder.join(value)));
        files.extend(
            text.split(DELIMITERS)
                .filter(|part| *part != text)
                .map(|part| folder.join(part)),
        );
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
        self.files.extend(
            files
                .into_iter()
                .map(|file| (file.as_ref().to_owned(), what)),
        );
    }

    /// Adds the files of a program that is about to start.
    pub fn protect_command(&mut self, command: &[impl AsRef<OsStr>]) {
        let Some((program, arguments)) = command.split_first() else {
            return;
        };
        self.protect(
            "the program itself",
            target::program_files(program.as_ref()),
        );
        self.protect(
            "named in the program's arguments",
            named_files(arguments, Path::new("")),
        );
        // Where these paths do not exist, they protect nothing.
        self.protect("the program's input", ["/dev/stdin"]);
        self.protect(
            "where the program's output goes",
            ["/dev/stdout", "/dev/stderr"],
        );
    }

    /// Adds the files of a running program, as far as the system shows them in `/proc`.
    pub fn protect_process(&mut self, process: &Running) {
        let own = Path::new("/proc").join(process.pid.to_string());
        let folder = if own.is_dir() {
            own.join("cwd")
        } else {
            PathBuf::new()
        };
        self.protect("the program itself", [own.join("exe")]);
        self.protect(
            "named in the program's arguments",
            named_files(&process.command, &folder),
        );
        let descriptors = own.join("fd").read_dir().into_iter().flatten().flatten();
        self.protect(
            "open in the program",
            descriptors.map(|descriptor| descriptor.path()),
        );
    }

    /// Refuses an output that would replace a source file of the recording's program.
    pub fn check_sources(recording: &Recording, output: &Output) -> Result<(), Failure> {
        let files = recording
            .symbols
            .values()
            .flatten()
            .filter_map(|symbol| symbol.file.as_deref());
        // Most need no look at the disk, where they may be on a slow or a distant one.
        let namesakes = files
            .map(Path::new)
            .filter(|file| file.file_name() == output.path().file_name());
        let mut guard = Guard::default();
        guard.protect(
            "a source file of the program",
            std::collections::BTreeSet::from_iter(namesakes),
        );
        guard.check(output)
    }

    fn check(&self, output: &Output) -> Result<(), Failure> {
        let Output { destination, flag } = output;
        let path = destination.path();
        if !destination.replaces() {
            return Ok(());
        }
        if let Some((_, other)) = self
            .outputs
            .iter()
            .find(|(file, _)| is_same_file(path, file))
        {
            return Err(Failure::new(format!(
                "{other} and {flag} name the same file; give each its own"
            )));
        }
        if !path.is_file() {
            return Ok(());
        }
        let known = self
            .files
            .iter()
            .find(|(file, _)| is_same_file(path, file))
            .map(|(_, what)| *what);
        let Some(what) = known.or(is_program(path).then_some("a program or a part of one")) else {
            return Ok(());
        };
        Err(Failure::new(format!(
            "{} is {what}, and {flag} would replace it; give {flag} the name of another file",
            path.display()
        )))
    }

    /// Finds out, before any work is done, whether the `path` that was given with `flag` may and can be
    /// written. Nothing changes there yet.
    pub fn reserve(&mut self, path: &Path, flag: &str, access: Access) -> Result<Output, Failure> {
        let destination = if path == Path::new(STDOUT) {
            Destination::stdout()
        } else {
            Destination::named(path, access)
        };
        let destination = destination.map_err(|error| unwritable(path, flag, &error))?;
        let output = Output {
            destination,
            flag: flag.into(),
        };
        self.check(&output)?;
        if !output.is_stdout() {
            self.outputs.push((path.into(), flag.into()));
        } else if let Some(other) = self.stdout.replace(flag.into()) {
            return Err(Failure::new(format!(
                "{other} and {flag} both name stdout; give one of them a file"
            )));
        }
        Ok(output)
    }
}
