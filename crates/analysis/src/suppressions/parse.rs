//! Reads suppressions. One file may mix valgrind's blocks with the sanitizers' lines.

use super::pattern::Pattern;
use super::{Class, Rule, Use};

/// The other sanitizers' kinds, which may share a file with leaks.
const OTHER_KINDS: [&str; 12] = [
    "race",
    "race_top",
    "thread",
    "mutex",
    "signal",
    "deadlock",
    "called_from_lib",
    "interceptor_name",
    "interceptor_via_fun",
    "interceptor_via_lib",
    "odr_violation",
    "vptr_check",
];
const LONGEST_LINE: usize = 16 << 10;
const LONGEST_QUOTE: usize = 60;

/// What is wrong with a line.
#[derive(Debug, PartialEq)]
pub struct Problem {
    /// Its number.
    pub line: usize,
    /// The cause and the fix.
    pub what: String,
}

type Line<'a> = (usize, &'a str);

fn problem((line, text): Line, what: &str) -> Problem {
    let quote: String = text.chars().take(LONGEST_QUOTE).collect();
    Problem {
        line,
        what: format!(
            "`{quote}{}` {what}",
            if quote.len() < text.len() { "…" } else { "" }
        ),
    }
}

fn rule(file: &str, (line, name): Line, classes: Vec<Class>, pattern: Pattern) -> Rule {
    let source = Use {
        name: name.into(),
        file: file.into(),
        line,
        amount: Default::default(),
        stacks: 0,
    };
    Rule {
        source,
        classes,
        pattern,
        only_for: None,
    }
}

/// The rules for leaks, and the first stray line.
pub fn rules(file: &str, text: &str) -> Result<(Vec<Rule>, Option<Problem>), Problem> {
    let is_blank = |character: char| character.is_whitespace() || character == '\u{200b}';
    let mut lines = (1..)
        .zip(text.lines().map(|line| line.trim_matches(is_blank)))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    if let Some(long) = lines.clone().find(|(_, line)| line.len() > LONGEST_LINE) {
        return Err(problem(long, "is over 16 KiB long; shorten it with *"));
    }
    let (mut rules, mut stray, mut any_known) = (Vec::new(), None, false);
    while let Some(line) = lines.next() {
        match line
            .1
            .split_once(':')
            .map(|(kind, rest)| (kind.trim_end(), rest.trim_start()))
        {
            _ if line.1 == "{" => rules.extend(block(file, line, &mut lines)?),
            Some(("leak", "")) => {
                return Err(problem(
                    line,
                    "needs a function, a file or a module after it",
                ));
            }
            Some(("leak", template)) => rules.push(rule(
                file,
                line,
                Class::ALL.into(),
                Pattern::anywhere(template),
            )),
            Some((kind, _)) if OTHER_KINDS.contains(&kind) => {}
            _ => {
                let what = "is not a suppression; one begins with `leak:`, or with `{` on a line of its own";
                stray.get_or_insert_with(|| problem(line, what));
                continue;
            }
        }
        any_known = true;
    }
    match stray {
        Some(stray) if !any_known => Err(stray),
        stray => Ok((rules, stray)),
    }
}

/// Reads up to the closing brace. There is a rule only if the block is for leaks.
fn block<'a>(
    file: &str,
    open: Line,
    lines: &mut impl Iterator<Item = Line<'a>>,
) -> Result<Option<Rule>, Problem> {
    let mut body = Vec::new();
    loop {
        match lines.next() {
            Some((_, "}")) => break,
            Some((_, "{")) | None => {
                return Err(problem(
                    open,
                    "is never closed; end the suppression with `}`",
                ));
            }
            Some(line) => body.push(line),
        }
    }
    let [name, kind, rest @ ..] = body.as_slice() else {
        return Err(problem(
            open,
            "needs a name, `Memcheck:Leak` and frames, each on its own line",
        ));
    };
    let is_tool = |tools: &str| !["fun", "obj", "src", "match-leak-kinds"].contains(&tools);
    let Some((tools, what)) = kind.1.split_once(':').filter(|(tools, _)| is_tool(tools)) else {
        return Err(problem(
            *kind,
            "is not a tool and a kind; put a name after `{`, and then `Memcheck:Leak`",
        ));
    };
    let is = |word: &str, wanted| word.trim().eq_ignore_ascii_case(wanted);
    if !is(what, "Leak") || !tools.split(',').any(|tool| is(tool, "Memcheck")) {
        return Ok(None);
    }
    let (classes, frames) = match rest
        .first()
        .and_then(|line| line.1.strip_prefix("match-leak-kinds:"))
    {
        Some(set) => (
            Class::set(set)
                .map_err(|fix| problem(rest[0], &format!("has an unknown kind; {fix}")))?,
            &rest[1..],
        ),
        None => (Class::ALL.into(), rest),
    };
    if frames.iter().all(|(_, frame)| *frame == "...") {
        return Err(problem(
            *name,
            "would cover every leak; give it a frame that begins with fun:, obj: or src:",
        ));
    }
    let pattern =
        Pattern::from_the_allocator(frames.iter().map(|(_, frame)| *frame)).map_err(|bad| {
            problem(
                frames[bad],
                "is not a frame; write fun:NAME, obj:PATH, src:FILE:LINE or ...",
            )
        })?;
    Ok(Some(rule(file, *name, classes, pattern)))
}
