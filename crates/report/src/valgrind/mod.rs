//! Loss records as memcheck prints them, in `text` and in `xml`, for the tools that read those.

pub mod text;
pub mod xml;

use crate::units::number;
use analysis::Place;
use analysis::records::{Record, Records};
use analysis::suppressions::{self, Class, Step};
use recording::{BlindSpot, Process, Recording};

/// What every user must know.
pub const NOTICE: &str =
    "unbury checks for leaks only, not for invalid accesses or uninitialised values.";
/// A recording does not say which of the allocator's functions was called, so this stands for all.
const ALLOCATOR: &str = "malloc";
const NEW_SUPPRESSION: &str = "insert_a_suppression_name_here";

/// `--leak-check`.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Only the heap's totals.
    No,
    /// The classes' totals too.
    Summary,
    /// Records too. Only these can be errors.
    Full,
}

/// The flags that shape the output.
pub struct Style {
    /// How much is said.
    pub detail: Detail,
    /// The classes whose records are shown.
    pub shown: Vec<Class>,
    /// The classes whose records are errors.
    pub errors: Vec<Class>,
    /// Whether only records are printed.
    pub quiet: bool,
    /// Whether each record comes with a suppression.
    pub writes_suppressions: bool,
    /// Whether the used suppressions are listed.
    pub lists_suppressions: bool,
}

/// What is said of one process.
#[derive(Clone, Copy)]
pub struct Checked<'a> {
    /// The source.
    pub recording: &'a Recording,
    /// The process.
    pub process: &'a Process,
    /// Its parent's id.
    pub parent: u32,
    /// Its heap at exit.
    pub records: &'a Records,
    /// What could not be seen.
    pub blind_spots: &'a [BlindSpot],
    /// How to say it.
    pub style: &'a Style,
}

impl<'a> Checked<'a> {
    fn all(self) -> &'a [Record] {
        self.records.records.as_deref().unwrap_or_default()
    }

    fn of_error_classes(self, suppressed: bool) -> u64 {
        let is_error = |record: &&Record| {
            record.is_suppressed == suppressed && self.style.errors.contains(&record.class)
        };
        if self.style.detail == Detail::Full {
            self.all().iter().filter(is_error).count() as u64
        } else {
            0
        }
    }

    /// How many records are errors.
    pub fn errors(self) -> u64 {
        self.of_error_classes(false)
    }

    /// The records to show, each with its first line and its stack.
    fn shown(self) -> impl Iterator<Item = (&'a Record, String, &'a [Place])> {
        (1..).zip(self.all()).filter_map(move |(rank, record)| {
            let (places, direct) = (record.places.as_deref()?, record.direct);
            let bytes = match record.indirect {
                0 => number(direct.bytes),
                held => {
                    format!(
                        "{} ({} direct, {} indirect)",
                        number(bytes(record)),
                        number(direct.bytes),
                        number(held)
                    )
                }
            };
            let (blocks, rank, all) = (
                number(direct.blocks),
                number(rank),
                number(self.all().len() as u64),
            );
            let class = words(record.class);
            Some((
                record,
                format!(
                    "{bytes} bytes in {blocks} blocks are {class} in loss record {rank} of {all}"
                ),
                places,
            ))
        })
    }

    /// Whether there is a record or a warning.
    pub fn has_news(self) -> bool {
        self.shown().next().is_some() || self.blind_spots.iter().any(|spot| spot.severe)
    }

    fn banner(self) -> [String; 3] {
        [
            format!(
                "Memcheck leak report, by unbury {}",
                env!("CARGO_PKG_VERSION")
            ),
            NOTICE.into(),
            format!("Command: {}", self.process.identity.command.join(" ")),
        ]
    }

    fn notes(self) -> impl Iterator<Item = String> {
        let spots = self
            .blind_spots
            .iter()
            .filter(|spot| spot.severe || !self.style.quiet);
        spots.map(|spot| {
            format!(
                "{}: {}",
                if spot.severe { "WARNING" } else { "Note" },
                spot.message
            )
        })
    }

    /// The address of a place in the process, and the path of its module.
    fn locate(self, place: &Place) -> (u64, Option<String>) {
        let module = self.recording.module_of(place.frame);
        let path = module.map(|module| String::from_utf8_lossy(&module.path).into());
        (
            place
                .offset
                .wrapping_add(module.map_or(0, |module| module.bias)),
            path,
        )
    }

    fn suppression(self, record: &Record, places: &[Place]) -> Option<(Vec<Step>, String)> {
        let steps = self
            .style
            .writes_suppressions
            .then(|| suppressions::for_stack(self.recording, places))?;
        let text = suppressions::text(&format!("<{NEW_SUPPRESSION}>"), Some(record.class), &steps);
        Some((steps, text))
    }
}

/// A record's bytes, with those that it alone holds.
fn bytes(record: &Record) -> u64 {
    record.direct.bytes.saturating_add(record.indirect)
}

fn words(class: Class) -> &'static str {
    match class {
        Class::Definite => "definitely lost",
        Class::Indirect => "indirectly lost",
        Class::Possible => "possibly lost",
        Class::Reachable => "still reachable",
    }
}

/// A function's name, without the prefix of the C library's inner alias.
fn function(place: &Place) -> Option<&str> {
    place
        .function
        .as_deref()
        .map(|name| name.strip_prefix("__GI_").unwrap_or(name))
}
