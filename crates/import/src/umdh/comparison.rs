//! What UMDH prints when it compares snapshots: for each stack a line of bytes, in newer versions a
//! line of counts, and then its frames.

use super::base::{Base, Evidence, Figure};
use super::record::Id;
use super::sites::{Sites, Snapshot};
use super::words;
use crate::error::{Error, Problem};
use crate::text::{self, Lines};
use recording::{Amount, BlindSpot, Identity, Recording, SiteId, Source};

/// `radix` is the base of the numbers, if the user gave it.
pub fn read(mut lines: Lines, radix: Option<u32>) -> Result<Recording, Error> {
    let mut comparison = Comparison::default();
    comparison.heap = comparison.sites.heap(None);
    while lines.advance()? {
        comparison
            .take(&lines)
            .map_err(|problem| lines.error(problem))?;
    }
    let Comparison {
        mut sites,
        evidence,
        entries,
        cut,
        ..
    } = comparison;
    sites.end_stack().map_err(|excess| lines.error(excess))?;
    let (base, assumed) = evidence
        .decide(radix.map(Base::of_radix))
        .map_err(|problem| Error::in_file(&lines.name, problem))?;

    let snapshot = |side: fn(&Entry, Base) -> Amount| Snapshot {
        time: 0,
        live: entries.iter().map(|entry| side(entry, base)).collect(),
    };
    let snapshots = [snapshot(Entry::before), snapshot(Entry::after)];
    let counted = entries.iter().any(|entry| entry.old_blocks.is_some());
    let source = Source::Comparison { counted };
    let mut recording = sites.finish(Identity::default(), source, &snapshots);
    recording.blind_spots.extend(assumed);
    recording.blind_spots.extend(cut.map(cut_off));
    recording.blind_spots.push(what_it_cannot_show(&entries));
    recording.blind_spots.extend(lines.damaged_tail());
    Ok(recording)
}

pub fn recognise(line: &[u8]) -> bool {
    Change::parse(line).is_some() || is_footer(line) || line.starts_with(b"// + BYTES_DELTA")
}

fn is_footer(line: &[u8]) -> bool {
    line.starts_with(b"Total increase ==") || line.starts_with(b"Total decrease ==")
}

/// `+ 1640 ( 2788 - 1148) 17 allocs BackTrace26`, or the line of counts after it.
struct Change<'a> {
    has_grown: bool,
    difference: Figure,
    new: Figure,
    old: Figure,
    /// The new number of blocks, in a line of bytes.
    blocks: Option<Figure>,
    id: &'a [u8],
    /// The width of the old value's field, if it is padded.
    width: Option<usize>,
}

impl<'a> Change<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let [sign @ (b'+' | b'-'), rest @ ..] = line else {
            return None;
        };
        let mut fields = rest.splitn(4, |byte| b"(-)".contains(byte));
        let difference = first_figure(fields.next()?)?;
        let new = first_figure(fields.next()?)?;
        let old_field = fields.next()?;
        let mut rest = words(fields.next()?);
        let first = rest.next()?;
        let blocks = Figure::parse(first);
        // The word "allocs" stands between the blocks and the id.
        let id = if blocks.is_some() {
            rest.nth(1)?
        } else {
            first
        };
        if !id.starts_with(b"BackTrace") {
            return None;
        }
        Some(Change {
            has_grown: *sign == b'+',
            difference,
            new,
            old: first_figure(old_field)?,
            blocks,
            id,
            // One space belongs to the minus sign.
            width: old_field.starts_with(b"  ").then(|| old_field.len() - 1),
        })
    }

    fn show_to(&self, evidence: &mut Evidence, line: u64) {
        if self.has_grown {
            evidence.see_sum(line, self.new, [self.old, self.difference]);
        } else {
            evidence.see_sum(line, self.old, [self.new, self.difference]);
        }
        evidence.see(line, self.blocks.as_slice());
        if let Some(width) = self.width {
            evidence.see_width(width);
        }
    }
}

fn first_figure(field: &[u8]) -> Option<Figure> {
    Figure::parse(words(field).next()?)
}

/// Whether a line has the sign and the first number of a [`Change`].
fn begins_as_change(line: &[u8]) -> bool {
    matches!(line, [b'+' | b'-', b' ', rest @ ..] if first_figure(rest).is_some())
}

/// One stack's figures.
struct Entry {
    site: SiteId,
    old_bytes: Figure,
    new_bytes: Figure,
    /// The old form does not have these.
    old_blocks: Option<Figure>,
    new_blocks: Figure,
}

impl Entry {
    fn before(&self, base: Base) -> Amount {
        amount(
            self.old_bytes,
            self.old_blocks.unwrap_or(self.new_blocks),
            base,
        )
    }

    fn after(&self, base: Base) -> Amount {
        amount(self.new_bytes, self.new_blocks, base)
    }
}

fn amount(bytes: Figure, blocks: Figure, base: Base) -> Amount {
    Amount {
        bytes: bytes.value(base).unwrap_or(0),
        blocks: blocks.value(base).unwrap_or(0),
    }
}

#[derive(Default)]
struct Comparison {
    sites: Sites,
    /// The only heap, since a comparison names none.
    heap: u32,
    evidence: Evidence,
    /// By site.
    entries: Vec<Entry>,
    /// The line at which it stops short.
    cut: Option<u64>,
}

impl Comparison {
    fn take(&mut self, lines: &Lines) -> Result<(), Problem> {
        let line = text::trim(lines.line());
        if let Some(change) = Change::parse(line) {
            self.take_change(change, lines)?;
        } else if is_footer(line) {
            self.take_footer(line, lines);
        } else if begins_as_change(line) {
            if lines.is_whole {
                return Err(Problem::BadEntry);
            }
            self.cut = Some(lines.number);
        } else if !line.is_empty() && !line.starts_with(b"//") {
            self.sites.frame(line, |_| None)?;
        }
        Ok(())
    }

    fn take_change(&mut self, change: Change, lines: &Lines) -> Result<(), Problem> {
        change.show_to(&mut self.evidence, lines.number);
        let site = self.sites.open(Id::new(change.id), self.heap)?;
        if let Some(new_blocks) = change.blocks {
            if site.index() < self.entries.len() {
                return Err(Problem::RepeatedStack);
            }
            self.entries.push(Entry {
                site,
                old_bytes: change.old,
                new_bytes: change.new,
                old_blocks: None,
                new_blocks,
            });
            return Ok(());
        }
        match self.entries.last_mut() {
            Some(entry) if entry.site == site => entry.old_blocks = Some(change.old),
            // An id that was cut reads as another one.
            _ if !lines.is_whole => self.cut = Some(lines.number),
            _ => return Err(Problem::CountsWithoutBytes),
        }
        Ok(())
    }

    /// `Total increase == N requested + M overhead = T`, or in the old form only the total.
    fn take_footer(&mut self, line: &[u8], lines: &Lines) {
        let figures: Vec<_> = words(line).filter_map(Figure::parse).take(4).collect();
        match figures[..] {
            [requested, overhead, total] if lines.is_whole => {
                self.evidence
                    .see_sum(lines.number, total, [requested, overhead]);
            }
            _ => self.evidence.see(lines.number, &figures),
        }
    }
}

fn cut_off(line: u64) -> BlindSpot {
    let message = format!(
        "The comparison is cut off at line {line}. The largest growth comes first, so little is \
         missing."
    );
    BlindSpot::minor("cut_off", message)
}

fn what_it_cannot_show(entries: &[Entry]) -> BlindSpot {
    if entries.is_empty() {
        let message = "The comparison has no entries. Either nothing changed, or UMDH saw no \
                       stacks: check the logs with `unbury report`, and that the program was \
                       started after `gflags -i IMAGE +ust`.";
        BlindSpot::severe("no_allocations", message)
    } else if entries.iter().all(|entry| entry.old_bytes.is_zero()) {
        let message = "Every old value is zero. If UMDH was given only one log, these are the \
                       blocks in use, and not growth.";
        BlindSpot::severe("one_snapshot", message)
    } else {
        super::no_scan()
    }
}
