//! The text of `xperf -a dumper`: rows of many types, whose columns its header names.

use crate::text::{self, Lines};
use crate::trace::{Action, Image, Life, Moment, Trace};
use crate::{Input, Result, limits};
use recording::BlindSpot;
use rustc_hash::FxHashMap;
use std::borrow::Cow;

const MAX_CELLS: usize = 512;

/// Something from a row, or what is wrong with the row.
type Parsed<T> = std::result::Result<T, String>;
type Cell<'a> = Cow<'a, [u8]>;

fn separator(line: &[u8]) -> Option<u8> {
    line.iter().copied().find(|byte| b",;\t".contains(byte))
}

fn clean(cell: &[u8]) -> &[u8] {
    let cell = text::trim(cell);
    cell.strip_prefix(b"\"")
        .and_then(|cell| cell.strip_suffix(b"\""))
        .map_or(cell, <[u8]>::trim_ascii)
}

/// Whether a line opens the header, or names the columns of a type of row.
pub fn recognise(line: &[u8]) -> bool {
    let separator = separator(line).unwrap_or(b',');
    let mut cells = line.split(|byte| *byte == separator).map(clean);
    match (cells.next(), cells.next(), cells.next()) {
        (Some(b"BeginHeader"), ..) => true,
        (_, Some(b"TimeStamp"), Some(third)) => {
            third.starts_with(b"Process Name") || third == b"ThreadID"
        }
        _ => false,
    }
}

/// The cells of a row, by the names in its type's header.
struct Row<'a> {
    names: &'a [String],
    cells: Vec<Cell<'a>>,
}

impl<'a> Row<'a> {
    /// Names are not quoted, so this joins those that their commas have split. Any other extra cell
    /// would shift the rest.
    fn new(names: &'a [String], mut cells: Vec<Cell<'a>>) -> Parsed<Self> {
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        let mut join = |column: usize, count: &dyn Fn(&[Cell]) -> Option<usize>| {
            let extra = cells
                .len()
                .checked_sub(names.len())
                .filter(|extra| *extra > 0)?;
            let parts = column..column + count(&cells[column..=column + extra])?;
            let whole = cells[parts.clone()].join(&b',');
            cells.splice(parts, [whole.into()]);
            Some(())
        };
        for (column, name) in names.iter().enumerate() {
            match name.as_str() {
                "processnamepid" => join(column, &|parts| {
                    Some(1 + parts.iter().position(|part| part.ends_with(b")"))?)
                }),
                "imagefunction" => join(column, &|parts| {
                    parts[0].contains(&b'!').then_some(parts.len())
                }),
                "commandline" | "filename" => join(column, &|parts| Some(parts.len())),
                _ => None,
            };
        }
        match cells.len() > names.len() {
            true => Err(format!(
                "the row has {} cells, and its header names {}",
                cells.len(),
                names.len()
            )),
            false => Ok(Row { names, cells }),
        }
    }

    /// The first of these columns that there is.
    fn cell(&self, names: &[&str]) -> Parsed<&[u8]> {
        let column = names
            .iter()
            .find_map(|name| self.names.iter().position(|own| own == name));
        let column =
            column.ok_or_else(|| format!("the header of this row has no {} column", names[0]))?;
        self.cells
            .get(column)
            .map(AsRef::as_ref)
            .ok_or_else(|| format!("the row has no {}", names[0]))
    }

    fn number(&self, names: &[&str]) -> Parsed<u64> {
        let cell = self.cell(names)?;
        let number = cell
            .strip_prefix(b"0x")
            .map_or(text::number(cell, 10), |digits| text::number(digits, 16));
        number.ok_or_else(|| format!("its {} is not a number", names[0]))
    }

    fn time(&self) -> Parsed<u64> {
        Ok(self.number(&["timestamp"])?.saturating_mul(1000))
    }

    /// The name and the id in `name.exe ( 288)`.
    fn process(&self) -> Parsed<(&[u8], u32)> {
        let cell = self.cell(&["processnamepid"])?;
        let (name, pid) = cell.split_at(memchr::memrchr(b'(', cell).unwrap_or(0));
        let pid = pid
            .get(1..pid.len().saturating_sub(1))
            .and_then(|pid| text::number(pid.trim_ascii(), 10));
        Ok((
            clean(name),
            pid.ok_or("its process is not like `name.exe ( 288)`")? as u32,
        ))
    }
}

#[derive(Default)]
struct Dump {
    trace: Trace,
    /// The places of the frames in the trace's list.
    frames: FxHashMap<(u64, Vec<u8>), u64>,
    /// The time and the thread of the stack that is being read, and the number in its first row.
    walk: (u64, u32),
    first_number: u64,
    /// Its frames, each after its number, which counts from the innermost.
    stack: Vec<(u64, u64)>,
    /// The last process that a heap row named.
    named: Option<u32>,
}

impl Dump {
    fn end_stack(&mut self) {
        if !self.stack.is_empty() {
            self.stack.sort_by_key(|(number, _)| *number);
            self.trace.walks.add(
                self.walk.0,
                self.walk.1,
                self.stack.drain(..).map(|(_, frame)| frame),
            );
        }
    }

    fn frame(&mut self, row: &Row) -> Parsed<()> {
        let (walk, address) = (
            (row.time()?, row.number(&["threadid"])? as u32),
            row.number(&["address"])?,
        );
        let number = row.number(&["no"])?;
        if walk != self.walk || number == self.first_number {
            self.end_stack();
            self.first_number = number;
        }
        let name = row.cell(&["imagefunction"])?.to_vec();
        let image = name.split(|byte| *byte == b'!').next().unwrap_or_default();
        let is_kernel = image.ends_with(b".sys")
            || [&b"ntoskrnl"[..], b"ntkrnl", b"hal.", b"halmacpi"]
                .iter()
                .any(|own| image.starts_with(own));
        self.walk = walk;
        if address < 1 << 63 && !is_kernel {
            let frame = *self
                .frames
                .entry((address, name))
                .or_insert_with_key(|(_, name)| {
                    self.trace
                        .named
                        .push((address, text::decode(name).into_owned()));
                    self.trace.named.len() as u64 - 1
                });
            self.stack.push((number, frame));
        }
        limits::DEPTH.check(self.stack.len())
    }

    fn take(&mut self, kind: &[u8], row: &Row) -> Parsed<()> {
        let (address, size) = (
            || row.number(&["address", "allocaddress", "freeaddress", "baseaddr", "addr"]),
            || row.number(&["size", "allocsize"]),
        );
        let life = |moment| {
            let (name, pid) = row.process()?;
            Ok::<_, String>(Life {
                time: row.time()?,
                pid,
                name: text::decode(name).into_owned(),
                moment,
            })
        };
        let action = match kind {
            b"stack" => return self.frame(row),
            b"heapcreate" => Action::Create,
            b"heapalloc" => Action::Alloc {
                address: address()?,
                size: size()?,
            },
            b"heaprealloc" => Action::Realloc {
                address: row.number(&["newaddress", "newallocaddress", "newaddr", "address"])?,
                old: row.number(&["oldaddress", "oldallocaddress", "oldaddr"])?,
                size: row.number(&["newsize", "newallocsize", "size"])?,
            },
            b"heapfree" => Action::Free {
                address: address()?,
            },
            b"heapdestroy" => Action::Destroy,
            b"p-start" | b"p-end" | b"p-dcstart" | b"p-dcend" => {
                let status = row
                    .number(&["status", "exitstatus", "exitcode"])
                    .ok()
                    .map(|status| status as u32);
                self.trace.lives.push(life(match kind {
                    b"p-start" => Moment::Started,
                    b"p-end" => Moment::Ended(status),
                    b"p-dcend" => Moment::Outlived,
                    _ => Moment::Seen,
                })?);
                return Ok(());
            }
            _ => {
                let (base, path) = (
                    address()?,
                    text::decode(row.cell(&["filename"])?)
                        .trim_matches('"')
                        .into(),
                );
                let (size, stamp) = (
                    row.number(&["endaddr"])?.saturating_sub(base),
                    row.number(&["timedatestamp"]),
                );
                let timestamp = stamp
                    .ok()
                    .map(|stamp| stamp as u32)
                    .filter(|stamp| *stamp != 0);
                self.trace.images.push(Image {
                    time: row.time()?,
                    pid: row.process()?.1,
                    base,
                    size,
                    timestamp,
                    path,
                });
                return Ok(());
            }
        };
        let (pid, heap) = (
            row.process()?.1,
            row.number(&["heaphandle", "heap", "handle", "hheap"])?,
        );
        if self.named.replace(pid) != Some(pid) {
            self.trace.lives.push(life(Moment::Seen)?);
        }
        self.trace.heap_event(
            row.time()?,
            pid,
            row.number(&["threadid"])? as u32,
            heap,
            action,
        );
        Ok(())
    }
}

const TYPES: &str = "stack heapcreate heapalloc heaprealloc heapfree heapdestroy p-start p-end p-dcstart p-dcend i-start i-dcstart";

/// The number in `Events Lost: 12`, in the line that describes the trace.
fn losses(line: &[u8]) -> u64 {
    let count = |label: &[u8]| {
        let rest = line[memchr::memmem::find(line, label)? + label.len()..].trim_ascii_start();
        text::number(rest.split(|byte| !byte.is_ascii_digit()).next()?, 10)
    };
    count(b"Events Lost:")
        .unwrap_or(0)
        .saturating_add(count(b"Buffers lost:").unwrap_or(0))
}

pub fn collect(input: Input) -> Result<Trace> {
    let (mut lines, mut dump) = (Lines::new(input), Dump::default());
    let mut headers: FxHashMap<&[u8], Vec<String>> = TYPES
        .split(' ')
        .map(|kind| (kind.as_bytes(), Vec::new()))
        .collect();
    while lines.advance()? {
        let line = text::trim(lines.line());
        let Some(separator) = separator(line) else {
            continue;
        };
        let cells = |most| line.splitn(most, move |byte| *byte == separator).map(clean);
        let kind = cells(2).next().unwrap_or_default().to_ascii_lowercase();
        let Some(names) = headers.get_mut(&kind[..]) else {
            if kind.starts_with(b"os version") && losses(line) > 0 {
                dump.trace.note_losses(losses(line));
            }
            continue;
        };
        let is_figure = |cell: &[u8]| cell.first().is_some_and(u8::is_ascii_digit);
        if !cells(MAX_CELLS).any(is_figure)
            && cells(MAX_CELLS).any(|cell| cell.eq_ignore_ascii_case(b"TimeStamp"))
        {
            let name = |cell: &[u8]| {
                cell.iter()
                    .filter(|byte| byte.is_ascii_alphanumeric())
                    .map(|byte| char::from(byte.to_ascii_lowercase()))
                    .collect()
            };
            *names = cells(MAX_CELLS).map(name).collect();
            while names.pop_if(|name| name.is_empty()).is_some() {}
            continue;
        }
        let row = match names.is_empty() {
            true => Err("the header lacks this type of row".into()),
            false => Row::new(names, cells(MAX_CELLS).map(Cow::from).collect()),
        };
        match row.and_then(|row| dump.take(&kind, &row)) {
            Err(_) if !lines.is_whole => {
                let message = format!(
                    "{} is cut off at line {}, so the last frees may be missing. Dump the trace again.",
                    lines.name, lines.number
                );
                dump.trace
                    .blind_spots
                    .push(BlindSpot::severe("cut_off", message));
            }
            Err(why) if kind == b"stack" || kind.starts_with(b"heap") => {
                return Err(lines.error(format!("{why}; report on the .etl itself, or dump it again with `xperf -i X.etl -symbols -o X.csv -a dumper`")));
            }
            _ => dump.trace.check().map_err(|why| lines.error(why))?,
        }
    }
    dump.end_stack();
    Ok(dump.trace)
}
