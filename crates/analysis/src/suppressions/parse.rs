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
/// A line has at most this many bytes, since matching takes time in proportion.
const LONGEST_LINE: usize = 16 << 10;
/// A message quotes this many characters of a line.
const LONGEST_QUOTE: usize = 60;

/// What is wrong with a line.
#[derive(Debug, PartialEq)]
pub struct Problem {
    /// Its number.
    pub line: usize,
    /// The cause and the fix.
    pub what: String,
}

/// A line that is neither empty nor a comment.
#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    text: &'a str,
}

impl Line<'_> {
    fn problem(self, what: &str) -> Problem {
        let quote: String = self.text.chars().take(LONGEST_QUOTE).collect();
        let ellipsis = if quote.len() < self.text.len() {
            "…"
        } else {
            ""
        };
        Problem {
            line: self.number,
            what: format!("`{quote}{ellipsis}` {what}"),
        }
    }

    /// The rule that has this line as its name.
    fn rule(self, file: &str, classes: Vec<Class>, pattern: Pattern) -> Rule {
        let source = Use {
            name: self.text.into(),
            file: file.into(),
            line: self.number,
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
}

/// Text that was copied from a web page may have spaces of zero width.
fn is_blank(character: char) -> bool {
    character.is_whitespace() || character == '\u{200b}'
}

fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let trimmed = text.lines().map(|line| line.trim_matches(is_blank));
    let lines = trimmed.zip(1..).map(|(text, number)| Line { number, text });
    lines.filter(|line| !line.text.is_empty() && !line.text.starts_with('#'))
}

/// The rules for leaks, and the first stray line. A file with only stray lines is an error.
pub fn rules(file: &str, text: &str) -> Result<(Vec<Rule>, Option<Problem>), Problem> {
    if let Some(long) = lines(text).find(|line| line.text.len() > LONGEST_LINE) {
        return Err(long.problem("is over 16 KiB long; shorten it with *"));
    }
    let mut rules = Vec::new();
    let mut first_stray = None;
    let mut has_a_suppression = false;
    let mut lines = lines(text);
    while let Some(line) = lines.next() {
        let (kind, template) = line.text.split_once(':').unwrap_or_default();
        let kind = kind.trim_end();
        if line.text == "{" {
            rules.extend(valgrinds_rule(file, line, &block(line, &mut lines)?)?);
        } else if kind == "leak" {
            rules.push(sanitizers_rule(file, line, template.trim_start())?);
        } else if !OTHER_KINDS.contains(&kind) {
            first_stray.get_or_insert(line);
            continue;
        }
        has_a_suppression = true;
    }
    let what = "is not a suppression; one begins with `leak:`, or with `{` on a line of its own";
    match first_stray.map(|line| line.problem(what)) {
        Some(stray) if !has_a_suppression => Err(stray),
        stray => Ok((rules, stray)),
    }
}

fn sanitizers_rule(file: &str, line: Line, template: &str) -> Result<Rule, Problem> {
    if template.is_empty() {
        return Err(line.problem("needs a function, a file or a module after it"));
    }
    Ok(line.rule(file, Class::ALL.into(), Pattern::anywhere(template)))
}

/// Takes the `lines` up to the brace that closes the `open` one.
fn block<'a>(
    open: Line,
    lines: &mut impl Iterator<Item = Line<'a>>,
) -> Result<Vec<Line<'a>>, Problem> {
    let mut body = Vec::new();
    for line in lines {
        match line.text {
            "}" => return Ok(body),
            "{" => break,
            _ => body.push(line),
        }
    }
    Err(open.problem("is never closed; end the suppression with `}`"))
}

/// Whether a line such as `Memcheck:Leak` names Memcheck among its tools, and leaks as its kind.
fn is_for_leaks(line: Line) -> Result<bool, Problem> {
    // Without a name, a block has one of its later lines here.
    let is_a_later_line = |start: &str| ["fun", "obj", "src", "match-leak-kinds"].contains(&start);
    let parts = line.text.split_once(':');
    let Some((tools, kind)) = parts.filter(|(start, _)| !is_a_later_line(start)) else {
        let what = "is not a tool and a kind; put a name after `{`, and then `Memcheck:Leak`";
        return Err(line.problem(what));
    };
    let is_memcheck = |tool: &str| tool.trim().eq_ignore_ascii_case("Memcheck");
    Ok(kind.trim().eq_ignore_ascii_case("Leak") && tools.split(',').any(is_memcheck))
}

/// The rule in the `body` of a block, if that is for leaks.
fn valgrinds_rule(file: &str, open: Line, body: &[Line]) -> Result<Option<Rule>, Problem> {
    let [name, tools_and_kind, rest @ ..] = body else {
        return Err(open.problem("needs a name, `Memcheck:Leak` and frames, each on its own line"));
    };
    if !is_for_leaks(*tools_and_kind)? {
        return Ok(None);
    }
    let mut classes = Vec::from(Class::ALL);
    let mut frames = rest;
    if let [first, others @ ..] = rest
        && let Some(list) = first.text.strip_prefix("match-leak-kinds:")
    {
        classes = Class::parse_list(list)
            .map_err(|fix| first.problem(&format!("has an unknown kind; {fix}")))?;
        frames = others;
    }
    if frames.iter().all(|frame| frame.text == "...") {
        let what = "would cover every leak; give it a frame that begins with fun:, obj: or src:";
        return Err(name.problem(what));
    }
    let what = "is not a frame; write fun:NAME, obj:PATH, src:FILE:LINE or ...";
    let pattern = Pattern::from_the_allocator(frames.iter().map(|frame| frame.text))
        .map_err(|bad| frames[bad].problem(what))?;
    Ok(Some(name.rule(file, classes, pattern)))
}
