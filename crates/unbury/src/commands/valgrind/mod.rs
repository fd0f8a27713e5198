//! `unbury valgrind`.

mod bad_option;
mod flags;
mod rc_files;
mod sink;

use crate::status::{self, Failure};
use crate::{progress, terminal};
use engine::memcheck::{self, LeakCheck};
use engine::output::Guard;
use engine::{End, gate, host, targets};
use flags::{Flags, Question};
use report::valgrind::{self, Checked};
use sink::Reserved;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

/// Scripts look for this much in `--version`. It is the release whose output unbury follows.
const VERSION: &str = "valgrind-3.19.0";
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
.valgrindrc and VALGRIND_OPTS, and memcheck's others are accepted and ignored. unbury checks \
for leaks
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

/// The places of the report, which are reserved before the program starts.
struct Logs<'a> {
    flags: &'a Flags,
    guard: Guard,
    /// The sink of all processes, unless each has its own.
    shared: Option<Reserved>,
    /// The log, when the XML has the report.
    unused_log: Option<Reserved>,
}

impl<'a> Logs<'a> {
    fn reserve(flags: &'a Flags, command: &[OsString]) -> Result<Self, Failure> {
        let mut guard = Guard::default();
        guard.protect("a file of suppressions", &flags.suppressions);
        guard.protect("a file of options", rc_files::files());
        guard.protect_command(command);
        let shared = flags.sink().reserve_shared(&mut guard)?;
        let unused_log = match flags.xml {
            Some(_) => flags.log.reserve_shared(&mut guard)?,
            None => None,
        };
        Ok(Logs {
            flags,
            guard,
            shared,
            unused_log,
        })
    }

    /// Writes the report, and says whether it could.
    fn write(mut self, invocation: &[String], processes: &[Checked]) -> bool {
        let written = self.write_report(invocation, processes);
        // Harnesses read the log even when the XML has the report.
        let emptied = self.unused_log.map_or(Ok(()), |log| log.write(|_| Ok(())));
        if let Err(failure) = written.and(emptied) {
            failure.print();
            return false;
        }
        true
    }

    fn write_report(&mut self, invocation: &[String], all: &[Checked]) -> Result<(), Failure> {
        let flags = self.flags;
        if let Some(shared) = self.shared.take() {
            return shared.write(|out| write_processes(flags, invocation, all, out));
        }
        for checked in all {
            let pid = checked.process.identity.pid.to_string();
            let own = flags.sink().reserve(&pid, &mut self.guard.clone())?;
            own.write(|out| write_processes(flags, invocation, &[*checked], out))?;
        }
        Ok(())
    }
}

/// Whether the text says anything of a process.
fn is_reported(flags: &Flags, checked: &Checked) -> bool {
    !flags.check.style.quiet || checked.has_news()
}

/// Writes the processes that share a sink.
fn write_processes(
    flags: &Flags,
    invocation: &[String],
    processes: &[Checked],
    out: &mut dyn Write,
) -> io::Result<()> {
    if flags.xml.is_some() {
        return valgrind::xml::write(processes, invocation, flags.comment.as_deref(), out);
    }
    let first = processes.iter().position(|one| is_reported(flags, one));
    for (index, checked) in processes.iter().enumerate() {
        valgrind::text::write(*checked, first == Some(index), &mut *out)?;
    }
    Ok(())
}

/// Says on stderr what the report has no place for.
fn warn(flags: &Flags, check: &LeakCheck, processes: &[Checked]) {
    if flags.xml.is_some() {
        for spot in check.blind_spots.iter().filter(|spot| spot.severe) {
            terminal::say(&spot.message);
        }
    }
    // A script that asked for silence gets it, and a person is still told.
    let is_told = flags.xml.is_none() && processes.iter().any(|one| is_reported(flags, one));
    if !is_told && io::stderr().is_terminal() {
        let _ = writeln!(io::stderr(), "{}", valgrind::NOTICE);
    }
}

fn check(flags: &Flags, invocation: &[String], command: &[OsString]) -> Result<ExitCode, Failure> {
    let progress = progress::shown();
    let suppressions = gate::read_suppressions(&flags.suppressions, &progress)?;
    let logs = Logs::reserve(flags, command)?;
    let check = memcheck::check(command, &flags.check, suppressions, &progress)
        .map_err(Failure::of_launch)?;
    let processes = check.processes(&flags.check.style);
    let is_written = logs.write(&targets::mask_command(invocation), &processes);
    warn(flags, &check, &processes);

    let has_errors = processes.iter().any(|checked| checked.errors() > 0);
    if let Some(status) = flags.error_status
        && has_errors
        && matches!(check.end, End::Exited(_))
    {
        return Ok(status.into());
    }
    let is_blind = check.blind_spots.iter().any(|spot| spot.severe);
    let is_blind_gate = flags.error_status.is_some() && is_blind;
    if check.end == End::Exited(0) && (!is_written || is_blind_gate) {
        return Ok(status::OWN_FAILURE.into());
    }
    host::end_like(&check.end)
}

fn start(words: &[OsString]) -> Result<ExitCode, Failure> {
    let (own_words, command) = flags::split(words);
    // The name that the tool was started under, and its flags.
    let invocation: Vec<String> = std::env::args_os()
        .take(1)
        .chain(own_words.iter().cloned())
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let flags = Flags::parse(rc_files::options()?.iter().chain(invocation.iter().skip(1)))?;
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
    terminal::print(&answer)?;
    Ok(ExitCode::SUCCESS)
}

pub fn execute(Arguments { words }: Arguments) -> Result<ExitCode, Failure> {
    start(&words).map_err(|failure| match failure.status {
        status::ERROR => failure.with_status(BAD_USAGE),
        _ => failure,
    })
}
