//! Styled lines. All text goes through here, so nothing from a program reaches a terminal raw.

use crate::safe::printable;
use anstyle::{AnsiColor, Style};
use std::io::{self, Write};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const LOCATION: Style = AnsiColor::Cyan.on_default();
pub const GUTTER: Style = AnsiColor::BrightBlue.on_default().bold();

/// Sentences are wrapped at this width, whatever the terminal's, so a saved report is the same.
const WIDTH: usize = 100;

pub struct Page<W> {
    out: W,
    colour: bool,
    /// A blank line is written only when something follows it.
    blank_due: bool,
}

impl<W: Write> Page<W> {
    pub fn new(out: W, colour: bool) -> Self {
        Page {
            out,
            colour,
            blank_due: false,
        }
    }

    pub fn blank(&mut self) {
        self.blank_due = true;
    }

    /// A line of parts, each in its own style.
    pub fn line(&mut self, parts: &[(Style, &str)]) -> io::Result<()> {
        let mut line = String::new();
        if std::mem::take(&mut self.blank_due) {
            line.push('\n');
        }
        for (style, text) in parts.iter().filter(|(_, text)| !text.is_empty()) {
            let style = if self.colour { *style } else { PLAIN };
            line += &format!("{style}{}{style:#}", printable(text));
        }
        writeln!(self.out, "{}", line.trim_end_matches(' '))
    }

    /// A line in one style.
    pub fn say(&mut self, style: Style, text: &str) -> io::Result<()> {
        self.line(&[(style, text)])
    }

    /// A line that stands for a list which only `--all` shows.
    pub fn folded(&mut self, summary: &str) -> io::Result<()> {
        self.line(&[(PLAIN, summary), (DIM, ", which --all lists")])
    }

    /// Wrapped text, with each line behind `indent`.
    pub fn paragraph(&mut self, indent: &str, text: &str) -> io::Result<()> {
        self.labelled(PLAIN, indent, text)
    }

    /// Wrapped text that hangs behind a label.
    pub fn labelled(&mut self, style: Style, label: &str, text: &str) -> io::Result<()> {
        let indent = " ".repeat(label.len());
        for (index, line) in wrap(text, label.len()).iter().enumerate() {
            let lead = if index == 0 {
                (style, label)
            } else {
                (PLAIN, indent.as_str())
            };
            self.line(&[lead, (PLAIN, line)])?;
        }
        Ok(())
    }
}

/// The lines of a text that has `indent` columns before it. A command in backquotes stays on one
/// line, so that it can be copied, which no library's idea of a word allows for.
fn wrap(text: &str, indent: usize) -> Vec<String> {
    // A name from a program may have a single backquote.
    let has_commands = text.matches('`').count().is_multiple_of(2);
    let mut is_in_command = false;
    let words = text.split(|character| {
        is_in_command ^= has_commands && character == '`';
        character == ' ' && !is_in_command
    });
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if indent + columns(line) + columns(word) < WIDTH => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(word.into()),
        }
    }
    lines
}

/// The width of text, as `format!` counts it when it pads.
pub fn columns(text: &str) -> usize {
    text.chars().count()
}

/// The width of the widest.
pub fn widest<T: AsRef<str>>(texts: impl Iterator<Item = T>) -> usize {
    texts.map(|text| columns(text.as_ref())).max().unwrap_or(0)
}
