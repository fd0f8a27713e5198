//! Valgrind's command line.

use super::sink::Sink;
use analysis::suppressions::Class;
use report::valgrind::{Detail, Style};
use std::ffi::OsString;
use std::path::PathBuf;

/// Flags of valgrind and memcheck that have no meaning for unbury.
const IGNORED: &str = "
    alignment allow-mismatched-debuginfo aspace-minaddr avg-transtab-entry-size child-silent-after-fork
    command-line-only db-attach db-command debuginfo-server default-suppressions demangle dsymutil
    enable-debuginfod error-limit error-markers exit-on-first-error expensive-definedness-checks
    extra-debuginfo-path fair-sched free-fill freelist-big-blocks freelist-vol fullpath-after
    ignore-range-below-sp ignore-ranges input-fd keep-debuginfo keep-stacktraces kernel-variant
    leak-check-heuristics leak-resolution main-stacksize malloc-fill max-stackframe max-threads
    merge-recursive-frames modify-fds num-transtab-sectors partial-loads-ok progress-interval px-default
    px-file-backed read-inline-info read-var-info realloc-zero-bytes-frees redzone-size require-text-symbol
    resync-filter run-cxx-freeres show-below-main show-emwarns show-mismatched-frees show-realloc-size-zero
    sigill-diagnostics sim-hints smc-check soname-synonyms stats time-stamp trace-children-skip
    trace-children-skip-by-arg trace-malloc trace-signals trace-syscalls track-fds track-origins
    undef-value-errors unw-stack-scan-frames unw-stack-scan-thresh valgrind-stacksize vex-guest-max-insns
    vex-iropt-register-updates vgdb vgdb-error vgdb-poll vgdb-prefix vgdb-shadow-registers vgdb-stop-at
    workaround-gcc296-bugs xtree-leak xtree-leak-file xtree-memory xtree-memory-file";

/// What is asked for, if not a check.
#[derive(Clone, Copy)]
pub enum Question {
    Help,
    Version,
}

pub struct Flags {
    pub style: Style,
    pub question: Option<Question>,
    pub error_status: u8,
    pub suppressions: Vec<PathBuf>,
    pub depth: usize,
    pub frees_runtime: bool,
    pub traces_children: bool,
    pub log: Sink,
    /// Where XML goes in place of the log.
    pub xml: Option<Sink>,
    pub comment: Option<String>,
    is_xml: bool,
}

fn choose<T: Copy>(value: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices
        .iter()
        .find(|(name, _)| *name == value)
        .map(|(_, choice)| *choice);
    chosen.ok_or_else(|| {
        format!(
            "give {}",
            Vec::from_iter(choices.iter().map(|(name, _)| *name)).join(" or ")
        )
    })
}

fn yes(value: &str) -> Result<bool, String> {
    choose(value, &[("yes", true), ("no", false)])
}

fn number(value: &str, least: u16, most: u16) -> Result<u16, String> {
    let number = value
        .parse()
        .ok()
        .filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| format!("give a number from {least} to {most}"))
}

/// The tool's own words, and the program with its arguments.
pub fn split(words: &[OsString]) -> (&[OsString], &[OsString]) {
    let is_flag = |word: &&OsString| word.as_encoded_bytes().starts_with(b"-") && *word != "--";
    let (flags, command) = words.split_at(words.iter().take_while(is_flag).count());
    (
        flags,
        command.strip_prefix(&["--".into()]).unwrap_or(command),
    )
}

impl Flags {
    fn show(&mut self, class: Class, is_shown: bool) {
        self.style.shown.retain(|shown| *shown != class);
        self.style.shown.extend(is_shown.then_some(class));
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        match name {
            "tool" if value == "memcheck" => {}
            "tool" => {
                return Err(
                    "unbury stands in for memcheck's leak check only; use valgrind itself for that tool"
                        .into(),
                );
            }
            "leak-check" => {
                let details = [
                    ("no", Detail::No),
                    ("summary", Detail::Summary),
                    ("yes", Detail::Full),
                    ("full", Detail::Full),
                ];
                self.style.detail = choose(value, &details)?;
            }
            "show-leak-kinds" => self.style.shown = Class::set(value)?,
            "errors-for-leak-kinds" => self.style.errors = Class::set(value)?,
            "show-reachable" if yes(value)? => self.style.shown = Class::ALL.into(),
            "show-reachable" => self.show(Class::Reachable, false),
            "show-possibly-lost" => self.show(Class::Possible, yes(value)?),
            "show-error-list" => self.style.lists_suppressions = value == "all" || yes(value)?,
            "gen-suppressions" => {
                self.style.writes_suppressions =
                    choose(value, &[("no", false), ("yes", true), ("all", true)])?
            }
            // The system keeps the low byte, as it does of valgrind's.
            "error-exitcode" => {
                self.error_status = value.parse::<i32>().map_err(|_| "give a number")? as u8
            }
            "suppressions" => self.suppressions.push(value.into()),
            "num-callers" => self.depth = number(value, 1, 500)?.into(),
            "run-libc-freeres" => self.frees_runtime = yes(value)?,
            "trace-children" => self.traces_children = yes(value)?,
            "xml" => self.is_xml = yes(value)?,
            "xml-user-comment" => self.comment = Some(value.into()),
            "log-file" | "log-fd" | "log-socket" => self.log = Sink::new(name, value)?,
            "xml-file" | "xml-fd" | "xml-socket" => self.xml = Some(Sink::new(name, value)?),
            _ if IGNORED.split_whitespace().any(|ignored| ignored == name) => {}
            _ => return Err("there is no such option; --help lists them".into()),
        }
        Ok(())
    }

    fn read(&mut self, word: &str) -> Result<(), String> {
        let Some((name, value)) = word
            .strip_prefix("--")
            .and_then(|flag| flag.split_once('='))
        else {
            match word {
                "-q" | "--quiet" => self.style.quiet = true,
                "-v" | "--verbose" => {
                    (self.style.quiet, self.style.lists_suppressions) = (false, true)
                }
                "-s" => self.style.lists_suppressions = true,
                "-h" | "--help" | "--help-debug" => self.question = Some(Question::Help),
                "--version" => self.question = Some(Question::Version),
                "-d" => {}
                _ => {
                    return Err(
                        "there is no such option, or it needs = and a value; --help lists them"
                            .into(),
                    );
                }
            }
            return Ok(());
        };
        match name.split_once(':') {
            Some(("memcheck", name)) => self.set(name, value),
            // Files of options mark those that are for one tool.
            Some(_) => Ok(()),
            None => self.set(name, value),
        }
    }

    /// Later words win.
    pub fn parse<'a>(words: impl Iterator<Item = &'a String>) -> Result<Self, String> {
        let usual = vec![Class::Definite, Class::Possible];
        let style = Style {
            detail: Detail::Summary,
            shown: usual.clone(),
            errors: usual,
            quiet: false,
            writes_suppressions: false,
            lists_suppressions: false,
        };
        let mut flags = Flags {
            style,
            question: None,
            error_status: 0,
            suppressions: Vec::new(),
            depth: 12,
            frees_runtime: true,
            traces_children: false,
            log: Sink::Stderr,
            xml: None,
            comment: None,
            is_xml: false,
        };
        for word in words {
            flags.read(word).map_err(|why| format!("{word}: {why}"))?;
        }
        match (flags.is_xml, &flags.xml) {
            (true, None) => {
                return Err("--xml=yes needs a place for the XML; add --xml-file=FILE".into());
            }
            (true, Some(_)) => flags.style.detail = Detail::Full,
            (false, _) => flags.xml = None,
        }
        if flags.style.detail != Detail::Full {
            flags.style.shown.clear();
        }
        Ok(flags)
    }
}
