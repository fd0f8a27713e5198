//! The ways in which the program is started: as itself, as another tool, or by itself.

use engine::background::Recorder;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

/// The tools whose place a copy or a link of the program takes, if it has their name.
const TOOLS: [&str; 3] = ["umdh", "gflags", "valgrind"];

/// Set when the program starts itself, and then takes its own commands whatever its name.
const AS_ITSELF: &str = "UNBURY_AS_ITSELF";

/// Starts `unbury record` in the background.
pub const RECORDER: Recorder = Recorder {
    command: record_command,
};

fn record_command(pid: u32) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("record").arg(pid.to_string());
    command.env(AS_ITSELF, "1");
    Ok(command)
}

/// The tool whose name the program was started under.
fn tool(arguments: &[OsString]) -> Option<&'static str> {
    if std::env::var_os(AS_ITSELF).is_some() {
        return None;
    }
    let name = Path::new(arguments.first()?).file_stem()?;
    TOOLS
        .into_iter()
        .find(|tool| name.eq_ignore_ascii_case(tool))
}

/// The program's arguments. Under a tool's name, they begin with that tool's command.
pub fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if let Some(tool) = tool(&arguments) {
        arguments.insert(1, tool.into());
    }
    arguments
}
