//! The reading side of the threads' journals. [`ledger::Log`] describes the protocol.
//!
//! The loom models compile this file too, so it uses nothing else of this crate.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use ledger::{CHUNK_TALLIES, Chunk, Ledger, Log, Offset, Tally};
use recording::Amount;
use rustc_hash::FxHashSet;

/// More tallies than fit in a ledger, so a count beyond it was scribbled.
const MAX_BACKLOG: u64 = (Ledger::MAX_LEN / size_of::<Tally>()) as u64;

/// What a tally gained since it was last read.
pub struct Delta {
    /// The ledger's id of the stack that allocated the blocks.
    pub stack: u32,
    /// The tick in which it did.
    pub born: u32,
    pub thread: u32,
    pub allocated: Amount,
    pub freed: Amount,
}

/// A tally's counts at one reading.
#[derive(Clone, Copy, Default, PartialEq)]
struct Counts {
    allocated: Amount,
    freed: Amount,
}

impl Counts {
    fn of(tally: &Tally) -> Self {
        Counts {
            allocated: amount(&tally.allocated),
            freed: amount(&tally.freed),
        }
    }
}

fn amount([blocks, bytes]: &[AtomicU64; 2]) -> Amount {
    Amount {
        bytes: bytes.load(Relaxed),
        blocks: blocks.load(Relaxed),
    }
}

/// How far one log has been read.
struct Cursor {
    log: Offset,
    /// The number of the first tally that may still change.
    position: u64,
    /// The chunk of the tally before that one, or the first chunk.
    chunk: Offset,
    /// What was already taken from the tallies from `position` on.
    taken: Vec<Counts>,
}

impl Cursor {
    /// Passes on what is new up to the end of tick `through`. `None` if the log makes no sense.
    fn drain(&mut self, ledger: Ledger, through: u32, visit: &mut impl FnMut(Delta)) -> Option<()> {
        let log = ledger.get::<Log>(self.log)?;
        // A tally that is closed by now has its last counts when it is read below.
        let closed = log.closed.load(Acquire);
        let written = log.written.load(Acquire);
        let backlog = written.checked_sub(self.position)?;
        if backlog > MAX_BACKLOG {
            return None;
        }
        let start = self.position;
        let mut offset = self.chunk;
        let mut chunk = ledger.get::<Chunk>(offset)?;
        for number in start..written {
            let place = (number % CHUNK_TALLIES as u64) as usize;
            if place == 0 && number > 0 {
                offset = chunk.next.load(Acquire);
                chunk = ledger.get(offset)?;
            }
            let tally = &chunk.tallies[place];
            if tally.tick.load(Relaxed) > through {
                break;
            }
            let now = Counts::of(tally);
            let before = self.replace_taken((number - start) as usize, now);
            if now != before {
                let (stack, born) = tally.stack_and_birth();
                visit(Delta {
                    stack,
                    born,
                    thread: tally.thread.load(Relaxed),
                    allocated: now.allocated - before.allocated,
                    freed: now.freed - before.freed,
                });
            }
            if number < closed {
                self.position = number + 1;
                self.chunk = offset;
            }
        }
        self.taken.drain(..(self.position - start) as usize);
        Some(())
    }

    /// Notes that `now` was taken from the tally at `index`. Returns what was taken before.
    fn replace_taken(&mut self, index: usize, now: Counts) -> Counts {
        if let Some(taken) = self.taken.get_mut(index) {
            return std::mem::replace(taken, now);
        }
        self.taken.push(now);
        Counts::default()
    }

    /// The place as [`Log::bookmark`] has it: the chunk above the low half of the position.
    fn bookmark(&self) -> u64 {
        u64::from(self.chunk) << 32 | u64::from(self.position as u32)
    }

    /// Moves to where an earlier recorder was.
    fn go_to_bookmark(&mut self, log: &Log) {
        let bookmark = log.bookmark.load(Relaxed);
        let consumed = log.consumed.load(Relaxed);
        if bookmark != 0 {
            // That recorder may have died between storing the two.
            let ahead = (bookmark as u32).wrapping_sub(consumed as u32);
            self.position = consumed.saturating_add(ahead.into());
            self.chunk = (bookmark >> 32) as Offset;
        }
    }
}

/// Reads the journals of all of a process's threads.
#[derive(Default)]
pub struct Journals {
    cursors: Vec<Cursor>,
    /// The logs that have or had a cursor.
    seen: FxHashSet<Offset>,
    /// Whether a journal made no sense.
    pub damaged: bool,
}

impl Journals {
    /// Makes a cursor for each new log. The list goes from the newest to the oldest.
    fn find_new(&mut self, ledger: Ledger) {
        let mut offset = ledger.header().logs.load(Acquire);
        while offset != 0 && self.seen.insert(offset) {
            let Some(log) = ledger.get::<Log>(offset) else {
                self.damaged = true;
                return;
            };
            self.cursors.push(Cursor {
                log: offset,
                position: 0,
                chunk: log.first_chunk.load(Relaxed),
                taken: Vec::new(),
            });
            offset = log.previous.load(Relaxed);
        }
    }

    /// Passes on all that happened up to the end of tick `through` and was not passed on before.
    pub fn drain(&mut self, ledger: Ledger, through: u32, mut visit: impl FnMut(Delta)) {
        self.find_new(ledger);
        let before = self.cursors.len();
        // A log that makes no sense is not read again.
        self.cursors
            .retain_mut(|cursor| cursor.drain(ledger, through, &mut visit).is_some());
        self.damaged |= self.cursors.len() < before;
    }

    /// Lets the agent reuse what was passed on. Call it once that is in the recording's file, so
    /// that a recorder which is killed takes nothing with it.
    pub fn release(&self, ledger: Ledger) {
        for cursor in &self.cursors {
            let Some(log) = ledger.get::<Log>(cursor.log) else {
                continue;
            };
            log.bookmark.store(cursor.bookmark(), Relaxed);
            log.consumed.store(cursor.position, Release);
        }
    }

    /// Goes on after a recorder that had passed on everything up to the end of tick `recorded`. A
    /// call that a thread was in when that tick ended may have been counted in it since, and is
    /// then missed.
    pub fn resume(&mut self, ledger: Ledger, recorded: Option<u32>) {
        self.find_new(ledger);
        for cursor in &mut self.cursors {
            if let Some(log) = ledger.get(cursor.log) {
                cursor.go_to_bookmark(log);
            }
        }
        if let Some(tick) = recorded {
            self.drain(ledger, tick, |_| {});
        }
    }

    /// The old addresses of the blocks that threads are resizing, and that are in no table.
    pub fn moving(&mut self, ledger: Ledger) -> Vec<u64> {
        self.find_new(ledger);
        self.cursors
            .iter()
            .filter_map(|cursor| ledger.get::<Log>(cursor.log))
            .map(|log| log.moving.load(Acquire))
            .filter(|address| *address != 0)
            .collect()
    }
}
