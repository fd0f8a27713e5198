//! Snapshots: a record for each live block, or in the old form, for each stack.

use super::comments::Comments;
use super::record::{Marker, Record};
use super::sites::{Sites, Snapshot};
use crate::error::{Error, Problem};
use crate::limits::Excess;
use crate::text::{self, Lines};
use memchr::memmem;
use recording::{Amount, BlindSpot, Identity, Recording, Source};

/// Reads a series of logs, and gives each one's overhead too. `in_order` keeps them as they were
/// given, whatever their times.
pub fn read<'a>(
    files: impl Iterator<Item = Lines<'a>>,
    in_order: bool,
) -> Result<(Recording, Vec<u64>), Error> {
    let mut sites = Sites::default();
    let mut logs = Vec::new();
    for lines in files {
        logs.push(Log::read(lines, &mut sites)?);
    }
    check_one_run(&logs).map_err(Error::among_files)?;

    let has_times = logs.iter().all(|log| log.time().is_some());
    let is_out_of_order = has_times && !logs.is_sorted_by_key(Log::time);
    let reorders = is_out_of_order && !in_order;
    if reorders {
        logs.sort_by_key(Log::time);
    }
    let mut blind_spots: Vec<_> = logs.iter().filter_map(Log::cut_off).collect();
    blind_spots.push(what_they_cannot_show(&logs));
    if reorders {
        blind_spots.push(reordered(&logs));
    }
    blind_spots.extend(logs.iter_mut().filter_map(|log| log.damaged_tail.take()));

    // Times that go back are no use.
    let is_timed = has_times && (reorders || !is_out_of_order);
    let began = logs[0].time().filter(|_| is_timed);
    let identity = Identity {
        pid: logs.iter().find_map(|log| log.comments.pid).unwrap_or(0),
        command: Vec::from_iter(logs.iter().find_map(|log| log.comments.program.clone())),
        began: began.unwrap_or(0),
        ..Identity::default()
    };
    let overheads = logs.iter().map(|log| log.overhead).collect();
    let snapshots: Vec<_> = logs
        .into_iter()
        .map(|log| log.into_snapshot(began))
        .collect();
    let mut recording = sites.finish(identity, Source::Snapshots, &snapshots);
    recording.blind_spots.extend(blind_spots);
    Ok((recording, overheads))
}

#[derive(Default)]
struct Log {
    name: String,
    comments: Comments,
    /// By site.
    live: Vec<Amount>,
    overhead: u64,
    heap: Option<u32>,
    /// Whether a heap's data has started and not ended.
    is_in_heap: bool,
    /// The line at which it stops short.
    cut: Option<u64>,
    damaged_tail: Option<BlindSpot>,
}

impl Log {
    fn read(mut lines: Lines, sites: &mut Sites) -> Result<Log, Error> {
        let mut log = Log::default();
        while lines.advance()? {
            let line = text::trim(lines.line());
            if !lines.is_whole {
                // What was cut within a number or an id would read as another one.
                if log.is_in_heap && Marker::parse(line).is_none() {
                    continue;
                }
                let begins_as_record = memmem::find(line, b" bytes ").is_some();
                if begins_as_record && Record::parse(line).is_none() {
                    log.cut = Some(lines.number);
                }
            }
            log.take(line, sites)
                .map_err(|problem| lines.error(problem))?;
        }
        sites.end_stack().map_err(|excess| lines.error(excess))?;
        log.comments.add_modules(&mut sites.stacks);
        if log.is_in_heap {
            log.cut = Some(lines.number);
        }
        log.damaged_tail = lines.damaged_tail();
        log.name = lines.name;
        Ok(log)
    }

    #[inline]
    fn take(&mut self, line: &[u8], sites: &mut Sites) -> Result<(), Problem> {
        if let Some(record) = Record::parse(line) {
            self.take_record(record, sites)?;
        } else if let Some(comment) = comment(line) {
            sites.end_stack()?;
            let is_banner = text::trim(comment).starts_with(b"UMDH: version");
            if is_banner && self.comments.pid.is_some() {
                return Err(Problem::SecondLog);
            }
            self.comments.read(comment)?;
        } else if let Some(marker) = Marker::parse(line) {
            sites.end_stack()?;
            self.take_marker(marker, sites);
        } else if is_broken_record(line) {
            return Err(Problem::BadRecord);
        } else if !line.is_empty() {
            sites.frame(line, |address| self.comments.module_at(address))?;
        }
        Ok(())
    }

    #[inline]
    fn take_record(&mut self, record: Record, sites: &mut Sites) -> Result<(), Excess> {
        if self.comments.has_pending_modules() {
            self.comments.add_modules(&mut sites.stacks);
        }
        let heap = *self.heap.get_or_insert_with(|| sites.heap(None));
        let site = sites.open(record.id, heap)?.index();
        if site >= self.live.len() {
            self.live.resize(site + 1, Amount::default());
        }
        self.live[site] += record.amount;
        self.overhead = self.overhead.saturating_add(record.overhead);
        Ok(())
    }

    fn take_marker(&mut self, marker: Marker, sites: &mut Sites) {
        match marker {
            Marker::Start(handle) => {
                self.is_in_heap = true;
                self.heap = Some(sites.heap(Some(handle)));
            }
            // Other tools write only this marker, and never one for the end.
            Marker::Hogs(handle) => self.heap = Some(sites.heap(Some(handle))),
            Marker::End => self.is_in_heap = false,
        }
    }

    fn time(&self) -> Option<u64> {
        self.comments.time()
    }

    fn cut_off(&self) -> Option<BlindSpot> {
        let message = format!(
            "{} is cut off at line {}, so it lacks blocks, and growth from or to it is wrong. \
             Copy it again, or take another.",
            self.name, self.cut?
        );
        Some(BlindSpot::severe("cut_off", message))
    }

    fn into_snapshot(self, began: Option<u64>) -> Snapshot {
        Snapshot {
            time: self
                .time()
                .zip(began)
                .map_or(0, |(time, began)| time - began),
            live: self.live,
        }
    }
}

/// What follows the slashes of a comment. Where logs were joined, the second one's banner may have
/// something before it on its line.
fn comment(line: &[u8]) -> Option<&[u8]> {
    const BANNER: &[u8] = b"// UMDH: version";
    if let Some(comment) = line.strip_prefix(b"//") {
        return Some(comment);
    }
    // Frames, which are most of the other lines, are too short for the search.
    if line.len() <= BANNER.len() {
        return None;
    }
    memmem::find(line, BANNER).map(|at| &line[at + 2..])
}

/// Whether a line that is no record names a stack all the same.
fn is_broken_record(line: &[u8]) -> bool {
    // Most such lines are addresses, of 16 digits at most.
    let has_id = line.len() > 16 && memmem::find(line, b" BackTrace").is_some();
    // The legend has that word too, and so may a named frame.
    has_id && !line.starts_with(b"REQUESTED") && !line.contains(&b'!')
}

/// Ids mean nothing outside one run.
fn check_one_run(logs: &[Log]) -> Result<(), Problem> {
    if let Some((files, pids)) = first_difference(logs, |comments| comments.pid) {
        return Err(Problem::OtherProcess { files, pids });
    }
    if let Some((files, _)) = first_difference(logs, |comments| Some(comments.tracking?.began)) {
        return Err(Problem::OtherTracking { files });
    }
    Ok(())
}

/// The names of the first two logs that disagree about something, and what they say.
fn first_difference<T: PartialEq>(
    logs: &[Log],
    fact: fn(&Comments) -> Option<T>,
) -> Option<([String; 2], [T; 2])> {
    let mut known = logs
        .iter()
        .filter_map(|log| Some((&log.name, fact(&log.comments)?)));
    let (first_name, first) = known.next()?;
    let (other_name, other) = known.find(|(_, other)| *other != first)?;
    Some(([first_name.clone(), other_name.clone()], [first, other]))
}

fn reordered(logs: &[Log]) -> BlindSpot {
    let names: Vec<_> = logs.iter().map(|log| log.name.as_str()).collect();
    let order = names.join(", ");
    let message = format!("The logs were taken in this order, and compared so: {order}.");
    BlindSpot::minor("reordered", message)
}

fn what_they_cannot_show(logs: &[Log]) -> BlindSpot {
    let last = &logs[logs.len() - 1];
    if last.live.is_empty() {
        let is_unburys = last.comments.tracking.is_some();
        let fix = if is_unburys {
            "Tracking had only just begun, or the process was idle: take another log after it has \
             done some work."
        } else {
            "UMDH lists only blocks with a stack: run `gflags -i IMAGE +ust`, start the program \
             again, and take new logs."
        };
        let message = format!("{} lists no allocation. {fix}", last.name);
        BlindSpot::severe("no_allocations", message)
    } else if logs.len() == 1 {
        let message = "One log shows what is in use, and not what grows. Take another after more \
                       work, and run `unbury diff OLD NEW`.";
        BlindSpot::severe("one_snapshot", message)
    } else {
        super::no_scan()
    }
}
