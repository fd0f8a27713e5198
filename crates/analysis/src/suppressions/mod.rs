//! Valgrind's and LeakSanitizer's suppressions.
//!
//! `parse` reads either syntax into rules, `frames` gives each frame the names by which those tools
//! know it, `pattern` matches the two, and `write` makes a suppression for a stack or a finding.

mod class;
mod frames;
mod glob;
mod parse;
mod pattern;
#[cfg(test)]
mod tests;
mod write;

pub use crate::verdict::excused::Use;
pub use class::{Class, UnknownClass};
pub use parse::Problem;
pub use write::{Step, for_finding, for_stack, text};

pub(crate) use frames::shown;

use crate::stacks::Namer;
use frames::{Frames, Named};
use pattern::Pattern;
use recording::{Amount, BlindSpot, Recording, Stack};

#[derive(Clone, Debug)]
struct Rule {
    source: Use,
    classes: Vec<Class>,
    pattern: Pattern,
    /// The processes that supplied it, unless it is for all.
    only_for: Option<Vec<usize>>,
}

impl Rule {
    /// Whether it is meant for blocks of this process that are of one of these classes.
    fn applies_to(&self, process: usize, classes: &[Class]) -> bool {
        let has_the_class = classes.iter().any(|class| self.classes.contains(class));
        let processes = self.only_for.as_ref();
        has_the_class && processes.is_none_or(|processes| processes.contains(&process))
    }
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
            let known = texts
                .iter_mut()
                .find(|(text, _)| *text == process.suppressions);
            match known {
                Some((_, processes)) => processes.push(index),
                None => texts.push((&process.suppressions, vec![index])),
            }
        }
        let mut notes = Vec::new();
        for (text, processes) in texts {
            let name = recording.processes[processes[0]].name();
            let first_rule = self.0.len();
            if let Ok(Some(problem)) | Err(problem) = self.add(name, text) {
                let Problem { line, what } = problem;
                let message = format!("Line {line} of the suppressions built into {name}: {what}.");
                notes.push(BlindSpot::minor("bad_suppression", message));
            }
            for rule in &mut self.0[first_rule..] {
                rule.only_for = Some(processes.clone());
            }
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
        let applies = |rule: &Rule| rule.applies_to(process, classes);
        // Matching needs the names of the whole stack, which are expensive.
        if !self.rules.iter().any(applies) {
            return None;
        }
        let frames = self.frames.of(stack);
        let stack: Vec<&Named> = frames.iter().flat_map(|frame| frame.iter()).collect();
        self.rules
            .iter()
            .position(|rule| applies(rule) && rule.pattern.matches(&stack))
    }

    /// Notes that a suppression covered the blocks of one more stack.
    pub fn count(&mut self, rule: usize, amount: Amount) {
        self.uses[rule].amount += amount;
        self.uses[rule].stacks += 1;
    }
}
