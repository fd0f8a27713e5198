//! Valgrind's and LeakSanitizer's suppressions.
//!
//! `parse` reads either syntax into rules, `frames` gives each frame the names by which those tools
//! know it, `pattern` matches the two, and `write` makes a suppression for a stack or a finding.

mod frames;
mod parse;
mod pattern;
#[cfg(test)]
mod tests;
mod write;

pub use parse::Problem;
pub use write::{Step, for_finding, for_stack, text};

pub(crate) use frames::{bare, shown};

use crate::place::Namer;
use frames::{Frames, Named};
use pattern::Pattern;
use recording::{Amount, BlindSpot, Recording, Stack};

/// One of valgrind's kinds of leak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// Still reachable.
    Reachable,
    /// Possibly lost.
    Possible,
    /// Indirectly lost.
    Indirect,
    /// Definitely lost.
    Definite,
}

impl Class {
    /// All of them.
    pub const ALL: [Class; 4] = [
        Class::Definite,
        Class::Indirect,
        Class::Possible,
        Class::Reachable,
    ];

    /// Its name in flags and suppressions.
    pub fn name(self) -> &'static str {
        match self {
            Class::Definite => "definite",
            Class::Indirect => "indirect",
            Class::Possible => "possible",
            Class::Reachable => "reachable",
        }
    }

    /// Reads `all`, `none`, or names with commas between them.
    pub fn set(text: &str) -> Result<Vec<Class>, String> {
        let class = |word: &str| {
            Class::ALL
                .into_iter()
                .find(|class| class.name().eq_ignore_ascii_case(word.trim()))
        };
        match text.trim().to_ascii_lowercase().as_str() {
            "all" => Ok(Class::ALL.into()),
            "none" => Ok(Vec::new()),
            list => (list.split(',').map(class).collect::<Option<_>>()).ok_or_else(|| {
                "give all, none, or some of definite,indirect,possible,reachable".into()
            }),
        }
    }
}

/// A suppression, and what it covered.
#[derive(Clone, Debug, PartialEq)]
pub struct Use {
    /// Its name, or for LeakSanitizer's, its line.
    pub name: String,
    /// Where it comes from.
    pub file: String,
    /// The line of its name.
    pub line: usize,
    /// The blocks that it covered, with what they alone hold.
    pub amount: Amount,
    /// How many stacks those came from.
    pub stacks: u64,
}

#[derive(Clone, Debug)]
struct Rule {
    source: Use,
    classes: Vec<Class>,
    pattern: Pattern,
    /// The processes that supplied it, unless it is for all.
    only_for: Option<Vec<usize>>,
}

/// Rules, of which the first that fits a stack covers it.
#[derive(Clone, Debug, Default)]
pub struct Suppressions(Vec<Rule>);

impl Suppressions {
    /// Adds those of a file in either syntax. Returns the first stray line, which was skipped.
    pub fn add(&mut self, file: &str, text: &str) -> Result<Option<Problem>, Problem> {
        let (rules, stray) = parse::rules(file, text)?;
        self.0.extend(rules);
        Ok(stray)
    }

    /// Adds those that the recording's programs supplied, each for the processes that did. Returns
    /// a note for each text that is not all suppressions.
    pub fn add_from_programs(&mut self, recording: &Recording) -> Vec<BlindSpot> {
        let mut texts: Vec<(&str, Vec<usize>)> = Vec::new();
        for (index, process) in recording.processes.iter().enumerate() {
            match texts
                .iter_mut()
                .find(|(text, _)| *text == process.suppressions)
            {
                Some((_, processes)) => processes.push(index),
                None => texts.push((&process.suppressions, vec![index])),
            }
        }
        let mut notes = Vec::new();
        for (text, processes) in texts {
            let (name, first) = (recording.processes[processes[0]].name(), self.0.len());
            if let Ok(Some(Problem { line, what })) | Err(Problem { line, what }) =
                self.add(name, text)
            {
                let message = format!("Line {line} of the suppressions built into {name}: {what}.");
                notes.push(BlindSpot::minor("bad_suppression", message));
            }
            self.0[first..]
                .iter_mut()
                .for_each(|rule| rule.only_for = Some(processes.clone()));
        }
        notes
    }

    /// Whether there are none for leaks.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Matches stacks, and counts what each suppression covers.
pub(crate) struct Matcher<'a> {
    rules: &'a [Rule],
    frames: Frames<'a>,
    pub uses: Vec<Use>,
}

impl<'a> Matcher<'a> {
    pub fn new(Suppressions(rules): &'a Suppressions, namer: &'a Namer<'a>) -> Self {
        Matcher {
            rules,
            frames: Frames::new(namer),
            uses: rules.iter().map(|rule| rule.source.clone()).collect(),
        }
    }

    /// The first suppression for a site's blocks, if they are of one of these classes.
    pub fn find(&mut self, process: usize, stack: Stack, classes: &[Class]) -> Option<usize> {
        let applies = |rule: &Rule| {
            classes.iter().any(|class| rule.classes.contains(class))
                && rule
                    .only_for
                    .as_ref()
                    .is_none_or(|processes| processes.contains(&process))
        };
        if !self.rules.iter().any(applies) {
            return None;
        }
        let frames = self.frames.of(stack);
        let stack: Vec<&Named> = frames.iter().flat_map(|frame| frame.iter()).collect();
        self.rules
            .iter()
            .position(|rule| applies(rule) && rule.pattern.matches(&stack))
    }

    pub fn count(&mut self, rule: usize, amount: Amount) {
        self.uses[rule].amount += amount;
        self.uses[rule].stacks += 1;
    }
}
