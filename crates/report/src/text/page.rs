//! Styled lines. All text goes through here, so nothing from a program reaches a terminal raw.

use crate::printable;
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

    pub fn line(&mut self, parts: &[(Style, &str)]) -> io::Result<()> {
        let mut line = String::from(if std::mem::take(&mut self.blank_due) {
            "\n"
        } else {
            ""
        });
        for (style, text) in parts.iter().filter(|(_, text)| !text.is_empty()) {
            let style = if self.colour { *style } else { PLAIN };
            line += &format!("{style}{}{style:#}", printable(text));
        }
        writeln!(self.out, "{}", line.trim_end_matches(' '))
    }

    /// Wrapped text, with each line behind `indent`.
    pub fn paragraph(&mut self, indent: &str, text: &str) -> io::Result<()> {
        self.labelled(PLAIN, indent, text)
    }

    /// Wrapped text that hangs behind a label.
    pub fn labelled(&mut self, style: Style, label: &str, text: &str) -> io::Result<()> {
        let mut lines: Vec<String> = Vec::new();
        // A command stays on one line, so that it can be copied.
        let (is_paired, mut is_quoted) = (text.matches('`').count().is_multiple_of(2), false);
        for word in text.split(|character| {
            is_quoted ^= is_paired && character == '`';
            character == ' ' && !is_quoted
        }) {
            match lines.last_mut() {
                Some(line) if label.len() + line.chars().count() + word.chars().count() < WIDTH => {
                    *line += &format!(" {word}")
                }
                _ => lines.push(word.into()),
            }
        }
        let indent = " ".repeat(label.len());
        let labels = [(style, label)]
            .into_iter()
            .chain(std::iter::repeat((PLAIN, indent.as_str())));
        labels
            .zip(&lines)
            .try_for_each(|(label, line)| self.line(&[label, (PLAIN, line)]))
    }
}
