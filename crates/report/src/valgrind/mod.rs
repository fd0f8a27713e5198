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

struct Shown<'a> {
    record: &'a Record,
    /// Its first line.
    title: String,
    places: &'a [Place],
}

/// One that would match a record.
struct Suppression {
    steps: Vec<Step>,
    text: String,
}

impl<'a> Checked<'a> {
    fn all(self) -> &'a [Record] {
        self.records.records.as_deref().unwrap_or_default()
    }

    /// How many records of the classes that are errors were suppressed, or were not.
    fn of_error_classes(self, suppressed: bool) -> u64 {
        if self.style.detail != Detail::Full {
            return 0;
        }
        let is_counted = |record: &&Record| {
            record.is_suppressed == suppressed && self.style.errors.contains(&record.class)
        };
        self.all().iter().filter(is_counted).count() as u64
    }

    /// How many records are errors.
    pub fn errors(self) -> u64 {
        self.of_error_classes(false)
    }

    /// The records to show. Only those have their stack.
    fn shown(self) -> impl Iterator<Item = Shown<'a>> {
        let count = self.all().len() as u64;
        (1..).zip(self.all()).filter_map(move |(rank, record)| {
            let places = record.places.as_deref()?;
            Some(Shown {
                record,
                title: title(record, rank, count),
                places,
            })
        })
    }

    /// Whether there is a record or a warning.
    pub fn has_news(self) -> bool {
        self.shown().next().is_some() || self.blind_spots.iter().any(|spot| spot.severe)
    }

    fn banner(self) -> [String; 3] {
        let version = env!("CARGO_PKG_VERSION");
        [
            format!("Memcheck leak report, by unbury {version}"),
            NOTICE.into(),
            format!("Command: {}", self.process.identity.command.join(" ")),
        ]
    }

    fn notes(self) -> Vec<String> {
        let mut notes = Vec::new();
        for spot in self.blind_spots {
            if spot.severe {
                notes.push(format!("WARNING: {}", spot.message));
            } else if !self.style.quiet {
                notes.push(format!("Note: {}", spot.message));
            }
        }
        notes
    }

    /// The address of a place in the process.
    fn address(self, place: &Place) -> u64 {
        let bias = self
            .recording
            .module_of(place.frame)
            .map_or(0, |module| module.bias);
        place.offset.wrapping_add(bias)
    }

    fn module_path(self, place: &Place) -> Option<String> {
        let module = self.recording.module_of(place.frame)?;
        Some(String::from_utf8_lossy(&module.path).into())
    }

    /// A suppression for a record, if those were asked for.
    fn suppression(self, shown: &Shown) -> Option<Suppression> {
        if !self.style.writes_suppressions {
            return None;
        }
        let steps = suppressions::for_stack(self.recording, shown.places);
        let name = format!("<{NEW_SUPPRESSION}>");
        let text = suppressions::text(&name, Some(shown.record.class), &steps);
        Some(Suppression { steps, text })
    }
}

fn title(record: &Record, rank: u64, count: u64) -> String {
    let mut size = number(bytes(record));
    if record.indirect > 0 {
        let direct = number(record.direct.bytes);
        let indirect = number(record.indirect);
        size += &format!(" ({direct} direct, {indirect} indirect)");
    }
    let blocks = number(record.direct.blocks);
    let class = words(record.class);
    let position = format!("{} of {}", number(rank), number(count));
    format!("{size} bytes in {blocks} blocks are {class} in loss record {position}")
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
