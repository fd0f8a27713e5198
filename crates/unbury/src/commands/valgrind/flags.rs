//! Valgrind's command line.

use super::bad_option::BadOption;
use super::sink::Sink;
use crate::status::Failure;
use engine::memcheck::{Class, Options};
use report::valgrind::{Detail, Style};
use std::ffi::OsString;
use std::path::PathBuf;

/// Flags of valgrind and memcheck that have no meaning for unbury.
const IGNORED: &str = "
    alignment allow-mismatched-debuginfo aspace-minaddr avg-transtab-entry-size
    child-silent-after-fork command-line-only db-attach db-command debuginfo-server
    default-suppressions demangle dsymutil enable-debuginfod error-limit error-markers
    exit-on-first-error expensive-definedness-checks extra-debuginfo-path fair-sched free-fill
    freelist-big-blocks freelist-vol fullpath-after ignore-range-below-sp ignore-ranges input-fd
    keep-debuginfo keep-stacktraces kernel-variant leak-check-heuristics leak-resolution
    main-stacksize malloc-fill max-stackframe max-threads merge-recursive-frames modify-fds
    num-transtab-sectors partial-loads-ok progress-interval px-default px-file-backed
    read-inline-info read-var-info realloc-zero-bytes-frees redzone-size require-text-symbol
    resync-filter run-cxx-freeres show-below-main show-emwarns show-mismatched-frees
    show-realloc-size-zero sigill-diagnostics sim-hints smc-check soname-synonyms stats time-stamp
    trace-children-skip trace-children-skip-by-arg trace-malloc trace-signals trace-syscalls
    track-fds track-origins undef-value-errors unw-stack-scan-frames unw-stack-scan-thresh
    valgrind-stacksize vex-guest-max-insns vex-iropt-register-updates vgdb vgdb-error vgdb-poll
    vgdb-prefix vgdb-shadow-registers vgdb-stop-at workaround-gcc296-bugs xtree-leak
    xtree-leak-file xtree-memory xtree-memory-file";

/// Valgrind's own default and limit for `--num-callers`.
const USUAL_DEPTH: usize = 12;
const GREATEST_DEPTH: usize = 500;

const DETAILS: [(&str, Detail); 4] = [
    ("no", Detail::No),
    ("summary", Detail::Summary),
    ("yes", Detail::Full),
    ("full", Detail::Full),
];

/// What is asked for, if not a check.
#[derive(Clone, Copy)]
pub enum Question {
    Help,
    Version,
}

pub struct Flags {
    pub check: Options,
    pub question: Option<Question>,
    /// The status if there is an error, in place of the program's.
    pub error_status: Option<u8>,
    pub suppressions: Vec<PathBuf>,
    pub log: Sink,
    /// Where XML goes in place of the log.
    pub xml: Option<Sink>,
    pub comment: Option<String>,
    is_xml: bool,
}

fn choose<T: Copy>(value: &str, choices: &[(&'static str, T)]) -> Result<T, BadOption> {
    if let Some((_, chosen)) = choices.iter().find(|(name, _)| *name == value) {
        return Ok(*chosen);
    }
    let names = choices.iter().map(|(name, _)| *name);
    Err(BadOption::NotAmong(names.collect()))
}

fn is_yes(value: &str) -> Result<bool, BadOption> {
    choose(value, &[("yes", true), ("no", false)])
}

fn depth(value: &str) -> Result<usize, BadOption> {
    match value.parse() {
        Ok(depth @ 1..=GREATEST_DEPTH) => Ok(depth),
        _ => Err(BadOption::OutOfRange(GREATEST_DEPTH)),
    }
}

fn error_status(value: &str) -> Result<Option<u8>, BadOption> {
    let number: i32 = value.parse().map_err(|_| BadOption::NotANumber)?;
    // The system keeps the low byte, as it does of valgrind's.
    match number as u8 {
        0 => Ok(None),
        status => Ok(Some(status)),
    }
}

fn show(style: &mut Style, class: Class, is_shown: bool) {
    style.shown.retain(|shown| *shown != class);
    if is_shown {
        style.shown.push(class);
    }
}

fn is_flag(word: &OsString) -> bool {
    word.as_encoded_bytes().starts_with(b"-") && word != "--"
}

/// The tool's own words, and the program with its arguments.
pub fn split(words: &[OsString]) -> (&[OsString], &[OsString]) {
    let flag_count = words.iter().take_while(|word| is_flag(word)).count();
    let (flags, rest) = words.split_at(flag_count);
    let command = rest.strip_prefix(&["--".into()]).unwrap_or(rest);
    (flags, command)
}

impl Default for Flags {
    fn default() -> Self {
        let usual_classes = vec![Class::Definite, Class::Possible];
        let style = Style {
            detail: Detail::Summary,
            shown: usual_classes.clone(),
            errors: usual_classes,
            quiet: false,
            writes_suppressions: false,
            lists_suppressions: false,
        };
        Flags {
            check: Options {
                style,
                depth: USUAL_DEPTH,
                frees_runtime: true,
                traces_children: false,
            },
            question: None,
            error_status: None,
            suppressions: Vec::new(),
            log: Sink::Stderr,
            xml: None,
            comment: None,
            is_xml: false,
        }
    }
}

impl Flags {
    /// Later words win.
    pub fn parse<'a>(words: impl Iterator<Item = &'a String>) -> Result<Self, Failure> {
        let mut flags = Flags::default();
        for word in words {
            if let Err(why) = flags.read(word) {
                return Err(Failure::new(format!("{word}: {why}")));
            }
        }
        let style = &mut flags.check.style;
        if !flags.is_xml {
            flags.xml = None;
        } else if flags.xml.is_some() {
            style.detail = Detail::Full;
        } else {
            return Err(Failure::new(
                "--xml=yes needs a place for the XML; add --xml-file=FILE",
            ));
        }
        if style.detail != Detail::Full {
            style.shown.clear();
        }
        Ok(flags)
    }

    /// Where the report goes.
    pub fn sink(&self) -> &Sink {
        self.xml.as_ref().unwrap_or(&self.log)
    }

    fn read(&mut self, word: &str) -> Result<(), BadOption> {
        let long_flag = word.strip_prefix("--");
        let Some((name, value)) = long_flag.and_then(|flag| flag.split_once('=')) else {
            return self.switch(word);
        };
        // Files of options mark those that are for one tool.
        match name.split_once(':') {
            Some(("memcheck", name)) => self.set(name, value),
            Some(_) => Ok(()),
            None => self.set(name, value),
        }
    }

    /// Takes a flag that has no value.
    fn switch(&mut self, word: &str) -> Result<(), BadOption> {
        let style = &mut self.check.style;
        match word {
            "-q" | "--quiet" => style.quiet = true,
            "-v" | "--verbose" => {
                style.quiet = false;
                style.lists_suppressions = true;
            }
            "-s" => style.lists_suppressions = true,
            "-h" | "--help" | "--help-debug" => self.question = Some(Question::Help),
            "--version" => self.question = Some(Question::Version),
            "-d" => {}
            _ => return Err(BadOption::UnknownOrWithoutValue),
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), BadOption> {
        let style = &mut self.check.style;
        match name {
            "tool" if value == "memcheck" => {}
            "tool" => return Err(BadOption::OtherTool),
            "leak-check" => style.detail = choose(value, &DETAILS)?,
            "show-leak-kinds" => style.shown = Class::parse_list(value)?,
            "errors-for-leak-kinds" => style.errors = Class::parse_list(value)?,
            "show-reachable" if is_yes(value)? => style.shown = Class::ALL.into(),
            "show-reachable" => show(style, Class::Reachable, false),
            "show-possibly-lost" => show(style, Class::Possible, is_yes(value)?),
            "show-error-list" => style.lists_suppressions = value == "all" || is_yes(value)?,
            "gen-suppressions" => {
                let choices = [("no", false), ("yes", true), ("all", true)];
                style.writes_suppressions = choose(value, &choices)?;
            }
            "error-exitcode" => self.error_status = error_status(value)?,
            "suppressions" => self.suppressions.push(value.into()),
            "num-callers" => self.check.depth = depth(value)?,
            "run-libc-freeres" => self.check.frees_runtime = is_yes(value)?,
            "trace-children" => self.check.traces_children = is_yes(value)?,
            "xml" => self.is_xml = is_yes(value)?,
            "xml-user-comment" => self.comment = Some(value.into()),
            "log-file" | "log-fd" | "log-socket" => self.log = Sink::new(name, value)?,
            "xml-file" | "xml-fd" | "xml-socket" => self.xml = Some(Sink::new(name, value)?),
            _ if IGNORED.split_whitespace().any(|ignored| ignored == name) => {}
            _ => return Err(BadOption::Unknown),
        }
        Ok(())
    }
}
