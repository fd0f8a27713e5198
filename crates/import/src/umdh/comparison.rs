//! What UMDH prints when it compares snapshots. Nothing in it declares the base of its numbers, so
//! each is read in both, and the evidence decides at the end.

use super::census::Census;
use super::id::Id;
use crate::text::{self, Lines};
use crate::{Error, Input, Options, Result};
use recording::{Amount, BlindSpot, Identity, Recording, SiteId, Source};

const BASES: [u32; 2] = [10, 16];
/// So many hexadecimal digits are all below ten once in a hundred million times.
const MANY_DIGITS: usize = 40;

/// A number in each of the bases.
type Figure = [Option<u64>; 2];

fn figure(word: &[u8]) -> Option<Figure> {
    Some([text::number(word, 10), Some(text::number(word, 16)?)])
}

/// `+ 1640 ( 2788 - 1148) 17 allocs BackTrace26`, or the line of counts after it.
struct Change<'a> {
    /// The larger and the smaller of old and new, and their difference.
    sum: [Figure; 3],
    new: Figure,
    old: Figure,
    /// The new number of blocks, in a line of bytes.
    blocks: Option<Figure>,
    id: &'a [u8],
    /// The width of the old value's field, if it is padded.
    width: Option<usize>,
}

fn change(line: &[u8]) -> Option<Change<'_>> {
    let (sign, rest) = line
        .split_first()
        .filter(|(sign, _)| b"+-".contains(sign))?;
    let mut fields = rest.splitn(4, |byte| b"(-)".contains(byte));
    let (delta, new, field) = (fields.next()?, fields.next()?, fields.next()?);
    let (mut rest, word) = (super::words(fields.next()?), |field| {
        super::words(field).next()
    });
    let (delta, new, old) = (
        figure(word(delta)?)?,
        figure(word(new)?)?,
        figure(word(field)?)?,
    );
    let first = rest.next()?;
    let (blocks, id) = match figure(first) {
        Some(blocks) => (Some(blocks), rest.nth(1)?),
        None => (None, first),
    };
    let sum = if *sign == b'+' {
        [new, old, delta]
    } else {
        [old, new, delta]
    };
    let width = field.starts_with(b"  ").then(|| field.len() - 1);
    id.starts_with(b"BackTrace").then_some(Change {
        sum,
        new,
        old,
        blocks,
        id,
        width,
    })
}

fn is_footer(line: &[u8]) -> bool {
    line.starts_with(b"Total increase ==") || line.starts_with(b"Total decrease ==")
}

pub fn recognise(line: &[u8]) -> bool {
    change(line).is_some() || is_footer(line) || line.starts_with(b"// + BYTES_DELTA")
}

/// What speaks for each base.
#[derive(Default)]
struct Evidence {
    /// The first line that rules it out.
    against: [Option<u64>; 2],
    /// The digits of the numbers that differ between the bases.
    digits: usize,
    /// The base that the first padded field suggests.
    layout: Option<usize>,
}

impl Evidence {
    fn see(&mut self, line: u64, figures: &[Figure]) {
        for [decimal, hexadecimal] in figures {
            if decimal.is_none() {
                self.against[0].get_or_insert(line);
            }
            let telling = decimal.filter(|_| decimal != hexadecimal);
            self.digits += telling.map_or(0, |number| number.ilog10() as usize + 1);
        }
    }

    /// A sum that holds in only one base rules out the other.
    fn add_up(&mut self, line: u64, sum @ [whole, a, b]: [Figure; 3]) {
        self.see(line, &sum);
        let holds = |base: usize| {
            a[base]
                .zip(b[base])
                .is_some_and(|(a, b)| a.checked_add(b) == whole[base])
        };
        if holds(0) != holds(1) {
            self.against[usize::from(holds(0))].get_or_insert(line);
        }
    }

    /// The index of the base, and whether it is only likely.
    fn decide(&self, chosen: Option<u32>) -> std::result::Result<(usize, bool), String> {
        match (chosen.map(|base| usize::from(base == 16)), self.against) {
            (_, [Some(a), Some(b)]) => {
                Err(format!("line {a} is not decimal and line {b} is not hexadecimal; give one comparison at a time"))
            }
            (Some(base), against) => match against[base] {
                Some(line) => Err(format!("line {line}: these numbers are not in base {}; leave out --base", BASES[base])),
                None => Ok((base, false)),
            },
            (None, [Some(_), None]) => Ok((1, false)),
            (None, [None, Some(_)]) => Ok((0, false)),
            _ if self.digits == 0 || self.digits >= MANY_DIGITS => Ok((0, false)),
            _ => self.layout.map(|base| (base, true)).ok_or_else(|| {
                "its numbers add up both as decimal and as hexadecimal, so their base cannot be known; give `--base 10` if UMDH was run with -d, and `--base 16` if not".into()
            }),
        }
    }
}

struct Entry {
    site: SiteId,
    /// Old and new.
    bytes: [Figure; 2],
    blocks: [Option<Figure>; 2],
}

fn blind_spots(entries: &[Entry], guessed: Option<usize>, cut: Option<u64>) -> Vec<BlindSpot> {
    let guessed = guessed.map(|base| {
        let message = format!(
            "The base of the numbers cannot be known for sure. They were read as {}, going by the width of their columns. If UMDH was run {} -d, give `--base {}`.",
            ["decimal", "hexadecimal"][base], ["without", "with"][base], BASES[1 - base]
        );
        BlindSpot::minor("base_assumed", message)
    });
    let cut = cut.map(|line| BlindSpot::minor("cut_off", format!("The comparison is cut off at line {line}. The largest growth comes first, so little is missing.")));
    let rest = if entries.is_empty() {
        let message = "The comparison has no entries. Either nothing changed, or UMDH saw no stacks: check the logs with `unbury report`, and that the program was started after `gflags -i IMAGE +ust`.";
        BlindSpot::severe("no_allocations", message)
    } else if entries.iter().all(|entry| entry.bytes[0][1] == Some(0)) {
        let message = "Every old value is zero. If UMDH was given only one log, these are the blocks in use, and not growth.";
        BlindSpot::severe("one_snapshot", message)
    } else {
        BlindSpot::minor("no_scan", super::NO_SCAN)
    };
    guessed.into_iter().chain(cut).chain([rest]).collect()
}

pub fn read(input: Input, options: &Options) -> Result<Recording> {
    let (mut lines, mut census, mut evidence) =
        (Lines::new(input), Census::default(), Evidence::default());
    let (mut entries, mut cut, heap) = (Vec::<Entry>::new(), None, census.heap(String::new()));
    while lines.advance()? {
        let line = text::trim(lines.line());
        if let Some(Change {
            sum,
            new,
            old,
            blocks,
            id,
            width,
        }) = change(line)
        {
            evidence.add_up(lines.number, sum);
            evidence.see(lines.number, blocks.as_slice());
            evidence.layout = evidence
                .layout
                .or(width.and_then(|width| [6, 5].iter().position(|own| *own == width)));
            let site = census
                .record(Id::new(id), heap)
                .map_err(|why| lines.error(why))?;
            let is_listed = site.index() < entries.len();
            match entries.last_mut() {
                _ if blocks.is_some() && is_listed => {
                    return Err(
                        lines.error("this stack was listed before; give one comparison at a time")
                    );
                }
                _ if blocks.is_some() => entries.push(Entry {
                    site,
                    bytes: [old, new],
                    blocks: [None, blocks],
                }),
                Some(entry) if entry.site == site => entry.blocks[0] = Some(old),
                _ if !lines.is_whole => cut = Some(lines.number),
                _ => {
                    return Err(lines.error(
                        "the line of bytes before these counts is missing; copy the comparison again",
                    ));
                }
            }
        } else if is_footer(line) {
            let figures: Vec<_> = super::words(line).filter_map(figure).take(4).collect();
            match figures[..] {
                [requested, overhead, total] if lines.is_whole => {
                    evidence.add_up(lines.number, [total, requested, overhead])
                }
                _ => evidence.see(lines.number, &figures),
            }
        } else if matches!(line, [b'+' | b'-', b' ', ..])
            && super::words(line)
                .nth(1)
                .is_some_and(|word| figure(word).is_some())
        {
            if lines.is_whole {
                let like = "+ 1640 ( 2788 - 1148) 17 allocs BackTrace26";
                return Err(lines.error(format!(
                    "this entry is not like `{like}`; copy the comparison again, as UMDH wrote it"
                )));
            }
            cut = Some(lines.number);
        } else if !line.is_empty() && !line.starts_with(b"//") {
            census
                .frame(line, |_| None)
                .map_err(|why| lines.error(why))?;
        }
    }
    census.end_stack().map_err(|why| lines.error(why))?;
    let (base, is_guessed) = evidence
        .decide(options.base)
        .map_err(|why| Error::of(&lines.name, why))?;
    let list = |side: usize| {
        let amount = |entry: &Entry| {
            let blocks = entry.blocks[side]
                .or(entry.blocks[1])
                .and_then(|blocks| blocks[base]);
            Amount {
                bytes: entry.bytes[side][base].unwrap_or(0),
                blocks: blocks.unwrap_or(0),
            }
        };
        (0, entries.iter().map(amount).collect())
    };
    let source = Source::Comparison {
        counted: entries.iter().any(|entry| entry.blocks[0].is_some()),
    };
    let mut recording = census.finish(Identity::default(), source, &[list(0), list(1)]);
    recording
        .blind_spots
        .extend(blind_spots(&entries, is_guessed.then_some(base), cut));
    Ok(recording)
}
