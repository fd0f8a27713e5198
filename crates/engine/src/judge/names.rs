//! Carries names from one state of a growing recording to the next.
//!
//! A judge gives each name only once. Frames keep their ids as a recording grows, so the names
//! that it found for one snapshot or copy hold for all later ones.

use recording::{Entry, Recording};

/// A recording's symbols, source lines and packages, and nothing else of it.
#[derive(Default)]
pub struct Names(Recording);

impl Names {
    pub fn of(recording: &Recording) -> Self {
        Names(Recording {
            symbols: recording.symbols.clone(),
            source_lines: recording.source_lines.clone(),
            packages: recording.packages.clone(),
            ..Recording::default()
        })
    }

    pub fn add_to(mut self, later: &mut Recording) {
        later.symbols.append(&mut self.0.symbols);
        later.source_lines.append(&mut self.0.source_lines);
        later.packages.append(&mut self.0.packages);
    }

    /// The names that `later` has and these lack.
    pub fn news_in(&self, later: &Recording) -> Vec<Entry> {
        let Names(known) = self;
        let mut news = Vec::new();
        for (frame, symbols) in &later.symbols {
            if known.symbols.get(frame) != Some(symbols) {
                news.push(Entry::Symbols(*frame, symbols.clone()));
            }
        }
        for (place, text) in &later.source_lines {
            if !known.source_lines.contains_key(place) {
                let (file, line) = place.clone();
                news.push(Entry::SourceLine(file, line, text.clone()));
            }
        }
        for (module, packages) in &later.packages {
            if !known.packages.contains_key(module) {
                news.push(Entry::Packages(*module, packages.clone()));
            }
        }
        news
    }
}
