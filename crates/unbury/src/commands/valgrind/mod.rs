//! `unbury valgrind`.

mod flags;
mod sink;

use super::run::launch_failure;
use crate::output::{self, Guard};
use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::{self, Failure};
use crate::{gate, watching};
use analysis::records::{self, Records, Wanted};
use analysis::suppressions::Suppressions;
use capture::Session;
use flags::{Flags, Question};
use recording::output::is_same_file;
use recording::{BlindSpot, End, Writer};
use report::valgrind::{self, Checked};
use sink::Reserved;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Scripts look for this much in `--version`. It is the release whose output unbury follows.
const VERSION: &str = "valgrind-3.19.0";
const OPTIONS_FILE: &str = ".valgrindrc";
const LARGEST_OPTIONS_FILE: u64 = 1 << 20;
/// What valgrind ends with when it cannot start.
const BAD_USAGE: u8 = 1;

const HELP: &str = "\
Check for leaks with valgrind's flags and output, for existing scripts

Usage: unbury valgrind [OPTIONS] PROGRAM [ARGS]

  --leak-check=no|summary|full   how much to say; only full counts errors [summary]
  --show-leak-kinds=KINDS        the records to show [definite,possible]
  --errors-for-leak-kinds=KINDS  the records that are errors [definite,possible]
  --show-reachable=yes|no        as --show-leak-kinds=all; also --show-possibly-lost
  --error-exitcode=N             the status if there is an error [the program's]
  --suppressions=FILE            valgrind's or LeakSanitizer's; may repeat
  --gen-suppressions=no|all      print a suppression with each record
  --num-callers=N                frames in a stack [12]
  --trace-children=no|yes        check the programs that it starts too [no]
  --run-libc-freeres=yes|no      count the runtime's own blocks as freed [yes]
  --log-file=FILE                %p is the process's id; also --log-fd and --log-socket [stderr]
  --xml=yes --xml-file=FILE      XML in place of text; also --xml-fd and --xml-socket
  -q, -s, --version              only records; list the used suppressions; the version

KINDS is all, none, or some of definite,indirect,possible,reachable. Options also come from
.valgrindrc and VALGRIND_OPTS, and memcheck's others are accepted and ignored. unbury checks for leaks
only, not for invalid accesses or uninitialised values.

Example:
  unbury valgrind --leak-check=full --error-exitcode=1 ./my_tests
";

/// Check for leaks with valgrind's flags and output, for existing scripts
#[derive(clap::Args)]
#[command(disable_help_flag = true, override_help = HELP)]
pub struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

/// The options that come before those of the command line, in valgrind's order.
fn standing_options() -> Result<Vec<String>, Failure> {
    let read = |path: Option<PathBuf>| match path.filter(|path| path.is_file()) {
        Some(path) if gate::is_trusted(&path, "put its options in VALGRIND_OPTS to use them") => {
            gate::read(
                &path,
                LARGEST_OPTIONS_FILE,
                "it should hold valgrind's options",
            )
        }
        _ => Ok(String::new()),
    };
    let home = std::env::home_dir().map(|home| home.join(OPTIONS_FILE));
    let here = Some(Path::new(OPTIONS_FILE))
        .filter(|here| home.as_ref().is_none_or(|home| !is_same_file(home, here)));
    let texts = [
        read(home)?,
        std::env::var("VALGRIND_OPTS").unwrap_or_default(),
        read(here.map(Into::into))?,
    ];
    let lines = texts
        .iter()
        .flat_map(|text| text.lines())
        .filter(|line| !line.trim_start().starts_with('#'));
    Ok(lines
        .flat_map(str::split_whitespace)
        .map(Into::into)
        .collect())
}

fn session(flags: &Flags) -> capture::Options {
    // Holders tell the runtime's own blocks from the program's.
    capture::Options {
        scan_live: false,
        holders_at_exit: flags.frees_runtime,
        follow: flags.traces_children,
        ..watching::usual_session()
    }
}

/// The records of each process, with the names that they need, and what could not be seen.
fn examine(
    writer: &mut Writer,
    flags: &Flags,
    mut suppressions: Suppressions,
) -> (Vec<(usize, Records)>, Vec<BlindSpot>) {
    let mut blind_spots = writer.recording().blind_spots.clone();
    blind_spots.retain(|spot| flags.traces_children || spot.code != "children_not_followed");
    blind_spots.extend(suppressions.add_from_programs(writer.recording()));
    let Flags {
        depth,
        frees_runtime,
        ..
    } = *flags;
    let wanted = Wanted {
        depth,
        shown: &flags.style.shown,
        frees_runtime,
        suppressions: &suppressions,
    };
    let all = |writer: &Writer| -> Vec<(usize, Records)> {
        let processes = writer.recording().processes.iter().enumerate();
        let ended = processes.filter(|(_, process)| process.end != Some(End::Replaced));
        ended
            .map(|(index, _)| (index, records::of(writer.recording(), index, &wanted)))
            .collect()
    };
    let frames = all(writer)
        .into_iter()
        .flat_map(|(_, records)| records.consulted)
        .collect();
    Analyser::default().name_fully(writer, &Progress::default(), frames);
    (all(writer), blind_spots)
}

/// `shared` is the sink for all processes, unless each has its own.
fn write(
    flags: &Flags,
    invocation: &[String],
    processes: &[Checked],
    mut shared: Option<Reserved>,
    guard: &Guard,
) -> Result<(), Failure> {
    let sink = flags.xml.as_ref().unwrap_or(&flags.log);
    for group in processes.chunks(if sink.is_per_process() {
        1
    } else {
        processes.len().max(1)
    }) {
        let own = || {
            sink.reserve(
                &group[0].process.identity.pid.to_string(),
                &mut guard.clone(),
            )
        };
        let first = group
            .iter()
            .position(|checked| !flags.style.quiet || checked.has_news());
        shared
            .take()
            .map_or_else(own, Ok)?
            .write(|out| match flags.xml {
                Some(_) => valgrind::xml::write(group, invocation, flags.comment.as_deref(), out),
                None => (group.iter().enumerate()).try_for_each(|(index, checked)| {
                    valgrind::text::write(*checked, first == Some(index), &mut *out)
                }),
            })?;
    }
    Ok(())
}

/// Keeps the logs off the files that the check reads.
fn guard(flags: &Flags, command: &[OsString]) -> Guard {
    let mut guard = Guard::default();
    guard.protect("a file of suppressions", &flags.suppressions);
    let home = std::env::home_dir().map(|home| home.join(OPTIONS_FILE));
    guard.protect(
        "a file of options",
        home.into_iter().chain([OPTIONS_FILE.into()]),
    );
    guard.protect_command(command);
    guard
}

fn check(flags: &Flags, invocation: &[String], command: &[OsString]) -> Result<ExitCode, Failure> {
    let suppressions = gate::suppressions(flags.suppressions.iter())?;
    let mut guard = guard(flags, command);
    let mut reserve = |sink: &sink::Sink| {
        // A name with a process's id is only tried now.
        sink.reserve("PID", &mut guard)
            .map(|reserved| Some(reserved).filter(|_| !sink.is_per_process()))
    };
    let shared = reserve(flags.xml.as_ref().unwrap_or(&flags.log))?;
    let unused_log = if flags.xml.is_some() {
        reserve(&flags.log)?
    } else {
        None
    };
    let mut writer = Writer::default();
    let end = Session::start(command, session(flags))
        .map_err(launch_failure)?
        .record(&mut writer, None, &Progress::default());
    let (all, blind_spots) = examine(&mut writer, flags, suppressions);
    let recording = writer.recording();
    let mut processes = Vec::from_iter(all.iter().map(|(index, records)| {
        let process = &recording.processes[*index];
        let parent = process
            .parent
            .map(|parent| recording.processes[parent as usize].identity.pid);
        let blind_spots = if parent.is_none() {
            blind_spots.as_slice()
        } else {
            &[]
        };
        Checked {
            recording,
            process,
            parent: parent.unwrap_or(std::process::id()),
            records,
            blind_spots,
            style: &flags.style,
        }
    }));
    processes.sort_by_key(|checked| checked.process.parent.is_some());
    let invocation = recording::secrets::mask_command(invocation);
    let written = write(flags, &invocation, &processes, shared, &guard);
    // Harnesses read the log even when the XML has the report.
    let emptied = unused_log.map_or(Ok(()), |log| log.write(|_| Ok(())));
    let is_written = written.and(emptied).map_err(Failure::print).is_ok();
    if flags.xml.is_some() {
        blind_spots
            .iter()
            .filter(|spot| spot.severe)
            .for_each(|spot| output::say(&spot.message));
    }
    // A script that asked for silence gets it, and a person is still told.
    let is_told = flags.xml.is_none()
        && (!flags.style.quiet || processes.iter().any(|checked| checked.has_news()));
    if !is_told && io::stderr().is_terminal() {
        let _ = writeln!(io::stderr(), "{}", valgrind::NOTICE);
    }

    let (is_gate, is_blind) = (
        flags.error_status != 0,
        blind_spots.iter().any(|spot| spot.severe),
    );
    match end {
        End::Exited(_) if is_gate && processes.iter().any(|checked| checked.errors() > 0) => {
            Ok(flags.error_status.into())
        }
        End::Exited(0) if !is_written || is_gate && is_blind => Ok(status::OWN_FAILURE.into()),
        end => capture::end_like(&end),
    }
}

fn start(words: &[OsString]) -> Result<ExitCode, Failure> {
    let (own, command) = flags::split(words);
    let own = std::env::args_os().take(1).chain(own.iter().cloned());
    let invocation = Vec::from_iter(own.map(|word| word.to_string_lossy().into_owned()));
    let flags = Flags::parse(standing_options()?.iter().chain(invocation.iter().skip(1)))
        .map_err(Failure::new)?;
    let answer = match flags.question {
        Some(Question::Help) => HELP.into(),
        Some(Question::Version) => format!("{VERSION} (unbury {})\n", env!("CARGO_PKG_VERSION")),
        None if command.is_empty() => {
            return Err(Failure::new(
                "no program was given; try `unbury valgrind --leak-check=full ./program`",
            ));
        }
        None => return check(&flags, &invocation, command),
    };
    output::to_stdout(|out| out.write_all(answer.as_bytes())).map(|()| ExitCode::SUCCESS)
}

pub fn execute(Arguments { words }: Arguments) -> Result<ExitCode, Failure> {
    start(&words).map_err(|failure| match failure.status {
        status::ERROR => Failure {
            status: BAD_USAGE,
            ..failure
        },
        _ => failure,
    })
}
