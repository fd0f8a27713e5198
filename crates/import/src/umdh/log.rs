//! Snapshots: a record for each live block, or in the old form, for each stack.

use super::census::Census;
use super::comments::Comments;
use super::id::{Id, take_hex};
use super::words;
use crate::text::{self, Lines, hex};
use crate::{Error, Imported, Input, Result};
use memchr::memmem;
use recording::{Amount, BlindSpot, Identity, Source};

/// Blocks, their overhead and their stack's id.
type Record<'a> = (Amount, u64, Id<'a>);

/// `64 bytes + 1C at 2E9FA20 by BackTrace18D0A0D0` as UMDH spaces it, which is nearly every line.
#[inline(always)]
fn usual_record(mut line: &[u8]) -> Option<Record<'_>> {
    let size = take_hex(&mut line)?;
    line = line.strip_prefix(b" bytes + ")?;
    let overhead = take_hex(&mut line)?;
    line = line.strip_prefix(b" at ")?;
    take_hex(&mut line)?;
    let id = Id::new(line.strip_prefix(b" by ")?);
    id.key
        .is_some()
        .then_some((Amount::block(size), overhead, id))
}

#[inline]
pub fn record(line: &[u8]) -> Option<Record<'_>> {
    usual_record(line).or_else(|| {
        let mut words = words(line);
        let mut next = || words.next();
        let (bytes, _) = (next()?, next().filter(|word| *word == b"bytes")?);
        let (bytes, form, figure) = (hex(bytes)?, next()?, hex(next()?)?);
        let id = Id::new(words.find(|word| word.starts_with(b"BackTrace"))?);
        match form {
            b"+" => Some((Amount::block(bytes), figure, id)),
            b"in" => Some((
                Amount {
                    bytes,
                    blocks: figure,
                },
                0,
                id,
            )),
            _ => None,
        }
    })
}

pub enum Marker {
    Start(u64),
    Hogs(u64),
    End,
}

/// A line such as `*- - - Start of data for heap @ 2E60000 - - -`.
pub fn marker(line: &[u8]) -> Option<Marker> {
    let words: Vec<_> = words(line.strip_prefix(b"*-")?)
        .filter(|word| *word != b"-")
        .take(7)
        .collect();
    match words[..] {
        [b"Start", b"of", b"data", .., heap] => hex(heap).map(Marker::Start),
        [b"Heap", heap, b"Hogs"] => hex(heap).map(Marker::Hogs),
        [b"End", b"of", b"data", ..] => Some(Marker::End),
        _ => None,
    }
}

#[derive(Default)]
struct Log {
    name: String,
    comments: Comments,
    live: Vec<Amount>,
    overhead: u64,
    heap: Option<u32>,
    /// Whether a heap's data has started and not ended.
    is_in_heap: bool,
    /// The line at which it stops short.
    cut: Option<u64>,
}

impl Log {
    #[inline]
    fn take(&mut self, line: &[u8], census: &mut Census) -> std::result::Result<(), String> {
        if let Some((amount, overhead, id)) = record(line) {
            if self.comments.has_pending() {
                self.comments.settle(&mut census.stacks);
            }
            let heap = *self.heap.get_or_insert_with(|| census.heap(String::new()));
            let site = census.record(id, heap)?.index();
            if site >= self.live.len() {
                self.live.resize(site + 1, Amount::default());
            }
            self.live[site] += amount;
            self.overhead = self.overhead.saturating_add(overhead);
        } else if let Some(comment) = line.strip_prefix(b"//") {
            census.end_stack()?;
            let was_named = self.comments.pid.is_some();
            if was_named && text::trim(comment).starts_with(b"UMDH: version") {
                return Err("a second log begins here; save each in a file of its own".into());
            }
            self.comments.read(comment)?;
        } else if let Some(marker) = marker(line) {
            census.end_stack()?;
            self.is_in_heap = matches!(marker, Marker::Start(_))
                || self.is_in_heap && !matches!(marker, Marker::End);
            if let Marker::Start(heap) | Marker::Hogs(heap) = marker {
                self.heap = Some(census.heap(format!("heap {heap:#x}")));
            }
        } else if line.len() > 16
            && memmem::find(line, b" BackTrace").is_some()
            && !line.starts_with(b"REQUESTED")
            && !line.contains(&b'!')
        {
            return Err("this record is not like `64 bytes + 1C at 2E9FA20 by BackTrace18D0`; copy the log again, as UMDH wrote it".into());
        } else if !line.is_empty() {
            census.frame(line, |address| self.comments.module_at(address))?;
        }
        Ok(())
    }

    fn read(input: Input, census: &mut Census) -> Result<Log> {
        let (mut log, mut lines) = (Log::default(), Lines::new(input));
        while lines.advance()? {
            let line = text::trim(lines.line());
            // What was cut within a number or an id would read as another one.
            if lines.is_whole || !log.is_in_heap || marker(line).is_some() {
                log.take(line, census).map_err(|why| lines.error(why))?;
            }
            if !lines.is_whole
                && !log.is_in_heap
                && memmem::find(line, b" bytes ").is_some()
                && record(line).is_none()
            {
                log.cut = Some(lines.number);
            }
        }
        census.end_stack().map_err(|why| lines.error(why))?;
        log.comments.settle(&mut census.stacks);
        log.cut = log.cut.or(log.is_in_heap.then_some(lines.number));
        Ok(Log {
            name: lines.name,
            ..log
        })
    }

    /// When it was made, in nanoseconds since 1970.
    fn time(&self) -> Option<u64> {
        self.comments
            .tracking
            .map(|(began, elapsed)| began.saturating_add(elapsed))
            .or(self.comments.time)
    }
}

/// Ids mean nothing outside one run.
fn check_one_run(logs: &[Log]) -> Result<()> {
    let differs = |key: fn(&Comments) -> Option<u64>| {
        let mut known = logs
            .iter()
            .filter_map(|log| Some((log, key(&log.comments)?)));
        let first = known.next()?;
        Some((first, known.find(|other| other.1 != first.1)?))
    };
    let (first, other, why) = match (
        differs(|log| log.pid.map(Into::into)),
        differs(|log| Some(log.tracking?.0)),
    ) {
        (Some(((first, a), (other, b))), _) => (first, other, format!("processes {a} and {b}")),
        (_, Some(((first, _), (other, _)))) => (
            first,
            other,
            "it was detached or restarted between them".into(),
        ),
        _ => return Ok(()),
    };
    Err(Error(format!(
        "{} and {} are from different runs ({why}); compare logs of one run",
        first.name, other.name
    )))
}

fn blind_spots(logs: &[Log]) -> Vec<BlindSpot> {
    let cut = logs.iter().filter_map(|log| {
        let message = format!(
            "{} is cut off at line {}, so it lacks blocks, and growth from or to it is wrong. Copy it again, or take another.",
            log.name, log.cut?
        );
        Some(BlindSpot::severe("cut_off", message))
    });
    let last = &logs[logs.len() - 1];
    let rest = if last.live.is_empty() {
        let fix = match last.comments.tracking {
            Some(_) => {
                "Tracking had only just begun, or the process was idle: take another log after it has done some work."
            }
            None => {
                "UMDH lists only blocks with a stack: run `gflags -i IMAGE +ust`, start the program again, and take new logs."
            }
        };
        BlindSpot::severe(
            "no_allocations",
            format!("{} lists no allocation. {fix}", last.name),
        )
    } else if logs.len() == 1 {
        let message = "One log shows what is in use, and not what grows. Take another after more work, and run `unbury diff OLD NEW`.";
        BlindSpot::severe("one_snapshot", message)
    } else {
        BlindSpot::minor("no_scan", super::NO_SCAN)
    };
    cut.chain([rest]).collect()
}

/// `in_order` keeps the logs as they were given, whatever their times.
pub fn read(inputs: Vec<Input>, in_order: bool) -> Result<Imported> {
    let mut census = Census::default();
    let mut logs = inputs
        .into_iter()
        .map(|input| Log::read(input, &mut census))
        .collect::<Result<Vec<_>>>()?;
    check_one_run(&logs)?;
    let mut reordered = None;
    let mut is_timed = logs.iter().all(|log| log.time().is_some());
    if is_timed && !logs.is_sorted_by_key(Log::time) {
        is_timed = !in_order;
        if !in_order {
            logs.sort_by_key(Log::time);
            let order = Vec::from_iter(logs.iter().map(|log| log.name.as_str())).join(", ");
            reordered = Some(BlindSpot::minor(
                "reordered",
                format!("The logs were taken in this order, and compared so: {order}."),
            ));
        }
    }
    let (spots, first) = (blind_spots(&logs), &logs[0]);
    let began = first.time().filter(|_| is_timed);
    let identity = Identity {
        pid: logs.iter().find_map(|log| log.comments.pid).unwrap_or(0),
        command: Vec::from_iter(logs.iter().find_map(|log| log.comments.program.clone())),
        began: began.unwrap_or(0),
        ..Identity::default()
    };
    let overheads = logs.iter().map(|log| log.overhead).collect();
    let list = |log: Log| {
        (
            log.time()
                .zip(began)
                .map_or(0, |(time, began)| time - began),
            log.live,
        )
    };
    let mut recording = census.finish(
        identity,
        Source::Snapshots,
        &Vec::from_iter(logs.into_iter().map(list)),
    );
    recording
        .blind_spots
        .extend(spots.into_iter().chain(reordered));
    Ok(Imported {
        recording,
        overheads,
    })
}
