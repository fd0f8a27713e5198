//! Opens a file, and tells by its content how to read it.

use crate::error::{Error, Result};
use crate::recorded::Recorded;
use import::Input;
use recording::{Counter, Recording, file};
use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

/// What only the user can know of another tool's file.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// The base of a UMDH comparison's numbers: 10 if it was made with `-d`, or else 16.
    pub base: Option<u32>,
    /// The names of counters in a perfmon log of an unknown language.
    pub counters: Vec<(Counter, String)>,
}

/// Reads one recording or heap trace, or one or more logs of perfmon or UMDH. `-` is stdin.
///
/// ```
/// # #[cfg(target_os = "linux")] {
/// # mod common { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/common/mod.rs")); }
/// # let _folder = common::enter_folder_with_leaky();
/// # use unbury_engine::{Progress, RecordOptions};
/// # let run = unbury_engine::run(&["./leaky"], &RecordOptions::default(), &Progress::none())?;
/// # Judge::default().judge(run).save("leaky.unbury")?;
/// use unbury_engine::{Judge, OpenOptions};
///
/// let recorded = unbury_engine::open(&["leaky.unbury"], &OpenOptions::default())?;
/// assert_eq!(Judge::default().judge(recorded).findings().len(), 1);
/// # }
/// # Ok::<(), unbury_engine::Error>(())
/// ```
pub fn open(paths: &[impl AsRef<Path>], options: &OpenOptions) -> Result<Recorded> {
    let mut inputs = open_inputs(paths)?;
    if inputs.iter().any(is_another_tools) {
        return import(inputs, options).map(Recorded::from);
    }
    if inputs.len() != 1 {
        return Err(Error::NotOneRecording);
    }
    read_recording(inputs.remove(0)).map(Recorded::from)
}

pub fn open_inputs(paths: &[impl AsRef<Path>]) -> Result<Vec<Input<'static>>> {
    paths.iter().map(|path| open_input(path.as_ref())).collect()
}

fn open_input(path: &Path) -> Result<Input<'static>> {
    let name = path.to_string_lossy().into_owned();
    let is_stdin = name == "-" && !path.exists();
    let input = if is_stdin {
        Input::open(&name, io::stdin())
    } else {
        File::open(path).and_then(|file| Input::open(&name, file))
    };
    input.map_err(|source| Error::Unreadable { name, source })
}

pub(super) fn is_another_tools(input: &Input) -> bool {
    input.kind.is_some()
}

pub(super) fn read_recording(input: Input) -> Result<Recording> {
    let name = input.name;
    file::read(BufReader::new(input.bytes)).map_err(|error| match error {
        file::Error::Io(source) => Error::Unreadable { name, source },
        file::Error::Foreign => Error::UnknownFormat { name },
        source => Error::BadRecording { name, source },
    })
}

/// Reads other tools' files as one recording.
pub(super) fn import(inputs: Vec<Input>, options: &OpenOptions) -> Result<Recording> {
    let options = import::Options {
        base: options.base,
        counters: options.counters.clone(),
        in_order: false,
    };
    Ok(import::read(inputs, &options)?.recording)
}
