//! The text of `xperf -a dumper`: rows of many types, whose columns its header names.

mod row;

use crate::error::{Error, Problem, RowFlaw};
use crate::limits;
use crate::text::{self, Lines};
use crate::trace::{Action, Image, ProcessEvent, ProcessState, Trace};
use recording::BlindSpot;
use row::{Column, Row};
use rustc_hash::FxHashMap;

// No dump with heap rows is public, so these allow for the names that xperf may use.
const ADDRESS: Column = &["address", "allocaddress", "freeaddress", "baseaddr", "addr"];
const SIZE: Column = &["size", "allocsize"];
const NEW_ADDRESS: Column = &["newaddress", "newallocaddress", "newaddr", "address"];
const OLD_ADDRESS: Column = &["oldaddress", "oldallocaddress", "oldaddr"];
const NEW_SIZE: Column = &["newsize", "newallocsize", "size"];
const HEAP: Column = &["heaphandle", "heap", "handle", "hheap"];
const STATUS: Column = &["status", "exitstatus", "exitcode"];

/// How the kernel's images begin. In a 32-bit trace, its addresses do not tell them.
const KERNEL_IMAGES: [&[u8]; 4] = [b"ntoskrnl", b"ntkrnl", b"hal.", b"halmacpi"];

/// The types of row that are read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum RowType {
    Stack,
    HeapCreate,
    HeapAlloc,
    HeapRealloc,
    HeapFree,
    HeapDestroy,
    ProcessStart,
    ProcessEnd,
    /// "DC" rows list what was there when the trace started, or ended.
    ProcessAtStart,
    ProcessAtEnd,
    ImageLoad,
    ImageAtStart,
}

impl RowType {
    /// `name` is in lower case.
    fn of(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"stack" => RowType::Stack,
            b"heapcreate" => RowType::HeapCreate,
            b"heapalloc" => RowType::HeapAlloc,
            b"heaprealloc" => RowType::HeapRealloc,
            b"heapfree" => RowType::HeapFree,
            b"heapdestroy" => RowType::HeapDestroy,
            b"p-start" => RowType::ProcessStart,
            b"p-end" => RowType::ProcessEnd,
            b"p-dcstart" => RowType::ProcessAtStart,
            b"p-dcend" => RowType::ProcessAtEnd,
            b"i-start" => RowType::ImageLoad,
            b"i-dcstart" => RowType::ImageAtStart,
            _ => return None,
        })
    }

    /// Whether the figures would be wrong without such a row. The others only give names.
    fn is_essential(self) -> bool {
        use RowType::*;
        matches!(
            self,
            Stack | HeapCreate | HeapAlloc | HeapRealloc | HeapFree | HeapDestroy
        )
    }
}

/// Whether a line opens the header, or names the columns of a type of row.
pub fn recognise(line: &[u8]) -> bool {
    let mut cells = row::cells(line, row::separator(line).unwrap_or(b','));
    match (cells.next(), cells.next(), cells.next()) {
        (Some(b"BeginHeader"), ..) => true,
        (_, Some(b"TimeStamp"), Some(third)) => {
            third.starts_with(b"Process Name") || third == b"ThreadID"
        }
        _ => false,
    }
}

pub fn collect(mut lines: Lines) -> Result<Trace, Error> {
    let mut dump = Dump::default();
    let mut headers: FxHashMap<RowType, Vec<String>> = FxHashMap::default();
    while lines.advance()? {
        let line = text::trim(lines.line());
        let Some(separator) = row::separator(line) else {
            continue;
        };
        let first_cell = row::cells(line, separator).next().unwrap_or_default();
        let first_cell = first_cell.to_ascii_lowercase();
        let Some(row_type) = RowType::of(&first_cell) else {
            if first_cell.starts_with(b"os version") && losses(line) > 0 {
                dump.trace.note_losses(Some(losses(line)));
            }
            continue;
        };
        let names = headers.entry(row_type).or_default();
        if let Some(new_names) = row::column_names(line, separator) {
            *names = new_names;
            continue;
        }
        match Row::new(names, line, separator).and_then(|row| dump.take(row_type, &row)) {
            Err(_) if !lines.is_whole => dump.trace.blind_spots.push(cut_off(&lines)),
            Err(flaw) if row_type.is_essential() => return Err(lines.error(Problem::BadRow(flaw))),
            _ => dump
                .trace
                .check_limits()
                .map_err(|excess| lines.error(excess))?,
        }
    }
    dump.end_stack();
    dump.trace.blind_spots.extend(lines.damaged_tail());
    Ok(dump.trace)
}

fn cut_off(lines: &Lines) -> BlindSpot {
    let message = format!(
        "{} is cut off at line {}, so the last frees may be missing. Dump the trace again.",
        lines.name, lines.number
    );
    BlindSpot::severe("cut_off", message)
}

/// The events and buffers that were lost, by the line that describes the trace.
fn losses(line: &[u8]) -> u64 {
    let events = number_after(line, b"Events Lost:").unwrap_or(0);
    let buffers = number_after(line, b"Buffers lost:").unwrap_or(0);
    events.saturating_add(buffers)
}

fn number_after(line: &[u8], label: &[u8]) -> Option<u64> {
    let start = memchr::memmem::find(line, label)? + label.len();
    let rest = line[start..].trim_ascii_start();
    text::number(rest.split(|byte| !byte.is_ascii_digit()).next()?, 10)
}

/// The stack whose rows are being read.
#[derive(Default)]
struct OpenStack {
    time: u64,
    thread: u32,
    /// The number in its first row. The same number again begins another stack.
    first_number: u64,
    /// Its frames, each after its number, which counts from the innermost.
    frames: Vec<(u64, u64)>,
}

#[derive(Default)]
struct Dump {
    trace: Trace,
    /// The place of each address and name in the trace's list.
    frames: FxHashMap<(u64, Vec<u8>), u64>,
    stack: OpenStack,
    /// The last process that a heap row named.
    last_pid: Option<u32>,
}

impl Dump {
    fn take(&mut self, row_type: RowType, row: &Row) -> Result<(), RowFlaw> {
        match row_type {
            RowType::Stack => self.take_frame(row),
            RowType::HeapCreate => self.take_heap_event(row, Action::Create),
            RowType::HeapAlloc => {
                let address = row.number(ADDRESS)?;
                let size = row.number(SIZE)?;
                self.take_heap_event(row, Action::Alloc { address, size })
            }
            RowType::HeapRealloc => {
                let address = row.number(NEW_ADDRESS)?;
                let old = row.number(OLD_ADDRESS)?;
                let size = row.number(NEW_SIZE)?;
                self.take_heap_event(row, Action::Realloc { address, old, size })
            }
            RowType::HeapFree => {
                let address = row.number(ADDRESS)?;
                self.take_heap_event(row, Action::Free { address })
            }
            RowType::HeapDestroy => self.take_heap_event(row, Action::Destroy),
            RowType::ProcessStart => self.take_process(row, ProcessState::Started),
            RowType::ProcessEnd => {
                let status = row.number(STATUS).ok().map(|status| status as u32);
                self.take_process(row, ProcessState::Ended(status))
            }
            RowType::ProcessAtStart => self.take_process(row, ProcessState::Running),
            RowType::ProcessAtEnd => self.take_process(row, ProcessState::RunningAtEnd),
            RowType::ImageLoad | RowType::ImageAtStart => self.take_image(row),
        }
    }

    fn take_heap_event(&mut self, row: &Row, action: Action) -> Result<(), RowFlaw> {
        let (_, pid) = row.process()?;
        let heap = row.number(HEAP)?;
        // A trace may have no other rows that name its processes.
        if self.last_pid.replace(pid) != Some(pid) {
            self.take_process(row, ProcessState::Running)?;
        }
        self.trace
            .heap_event(row.time()?, pid, row.thread()?, heap, action);
        Ok(())
    }

    fn take_process(&mut self, row: &Row, state: ProcessState) -> Result<(), RowFlaw> {
        let (name, pid) = row.process()?;
        self.trace.process_events.push(ProcessEvent {
            time: row.time()?,
            pid,
            name: String::from_utf8_lossy(name).into(),
            state,
        });
        Ok(())
    }

    fn take_image(&mut self, row: &Row) -> Result<(), RowFlaw> {
        let base = row.number(ADDRESS)?;
        let path = String::from_utf8_lossy(row.cell(&["filename"])?);
        let timestamp = row.number(&["timedatestamp"]).unwrap_or(0) as u32;
        let (_, pid) = row.process()?;
        self.trace.images.push(Image {
            time: row.time()?,
            pid,
            base,
            size: row.number(&["endaddr"])?.saturating_sub(base),
            timestamp: (timestamp != 0).then_some(timestamp),
            path: path.trim_matches('"').into(),
        });
        Ok(())
    }

    fn take_frame(&mut self, row: &Row) -> Result<(), RowFlaw> {
        let time = row.time()?;
        let thread = row.thread()?;
        let address = row.number(&["address"])?;
        let number = row.number(&["no"])?;
        let is_same_event = time == self.stack.time && thread == self.stack.thread;
        if !is_same_event || number == self.stack.first_number {
            self.end_stack();
            self.stack.first_number = number;
        }
        let name = row.cell(&["imagefunction"])?;
        self.stack.time = time;
        self.stack.thread = thread;
        if !is_in_kernel(address, name) {
            let named = &mut self.trace.named_frames;
            let frame = self
                .frames
                .entry((address, name.into()))
                .or_insert_with(|| {
                    named.push((address, String::from_utf8_lossy(name).into()));
                    named.len() as u64 - 1
                });
            self.stack.frames.push((number, *frame));
        }
        Ok(limits::DEPTH.check(self.stack.frames.len())?)
    }

    fn end_stack(&mut self) {
        let stack = &mut self.stack;
        if !stack.frames.is_empty() {
            stack.frames.sort_by_key(|(number, _)| *number);
            let frames = stack.frames.drain(..).map(|(_, frame)| frame);
            self.trace.walks.add(stack.time, stack.thread, frames);
        }
    }
}

/// `name` is `image!function`.
fn is_in_kernel(address: u64, name: &[u8]) -> bool {
    let image = name.split(|byte| *byte == b'!').next().unwrap_or_default();
    let is_driver = image.ends_with(b".sys");
    address >= 1 << 63 || is_driver || KERNEL_IMAGES.iter().any(|own| image.starts_with(own))
}
