//! The reading side of the threads' journals. [`ledger::Log`] describes the protocol.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use ledger::{CHUNK_TALLIES, Chunk, Ledger, Log, Offset};
use recording::Amount;
use rustc_hash::FxHashSet;

/// More tallies than fit in a ledger, so a count beyond it was scribbled.
const MAX_BACKLOG: u64 = (Ledger::MAX_LEN / size_of::<ledger::Tally>()) as u64;

/// What a tally gained since it was last read.
pub struct Gain {
    pub stack: u32,
    pub born: u32,
    pub thread: u32,
    pub allocated: Amount,
    pub freed: Amount,
}

/// How far one log has been read.
struct Cursor {
    log: Offset,
    /// The number of the first tally that may still change.
    position: u64,
    /// The chunk of the tally before that one, or the first chunk.
    chunk: Offset,
    /// What was already taken from the tallies from `position` on.
    taken: Vec<[Amount; 2]>,
}

#[derive(Default)]
pub struct Journals {
    cursors: Vec<Cursor>,
    known: FxHashSet<Offset>,
    /// Whether a journal made no sense.
    pub damaged: bool,
}

fn amount([blocks, bytes]: &[AtomicU64; 2]) -> Amount {
    Amount {
        bytes: bytes.load(Relaxed),
        blocks: blocks.load(Relaxed),
    }
}

impl Cursor {
    fn drain(&mut self, ledger: Ledger, through: u32, visit: &mut impl FnMut(Gain)) -> Option<()> {
        let log = ledger.get::<Log>(self.log)?;
        let (closed, written) = (log.closed.load(Acquire), log.written.load(Acquire));
        written
            .checked_sub(self.position)
            .filter(|backlog| *backlog <= MAX_BACKLOG)?;
        let (start, mut offset) = (self.position, self.chunk);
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
            let now = [amount(&tally.allocated), amount(&tally.freed)];
            let before = match self.taken.get_mut((number - start) as usize) {
                Some(taken) => std::mem::replace(taken, now),
                None => {
                    self.taken.push(now);
                    Default::default()
                }
            };
            if now != before {
                let (stack, born) = tally.stack_and_birth();
                visit(Gain {
                    stack,
                    born,
                    thread: tally.thread.load(Relaxed),
                    allocated: now[0] - before[0],
                    freed: now[1] - before[1],
                });
            }
            if number < closed {
                (self.position, self.chunk) = (number + 1, offset);
            }
        }
        self.taken.drain(..(self.position - start) as usize);
        Some(())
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

impl Journals {
    fn find_new(&mut self, ledger: Ledger) {
        let mut offset = ledger.header().logs.load(Acquire);
        while offset != 0 && self.known.insert(offset) {
            let Some(log) = ledger.get::<Log>(offset) else {
                return self.damaged = true;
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
    pub fn drain(&mut self, ledger: Ledger, through: u32, mut visit: impl FnMut(Gain)) {
        self.find_new(ledger);
        let before = self.cursors.len();
        self.cursors
            .retain_mut(|cursor| cursor.drain(ledger, through, &mut visit).is_some());
        self.damaged |= self.cursors.len() < before;
    }

    /// Lets the agent reuse what was passed on. Call it once that is in the recording's file, so that a
    /// recorder which is killed takes nothing with it.
    pub fn release(&self, ledger: Ledger) {
        for cursor in &self.cursors {
            let Some(log) = ledger.get::<Log>(cursor.log) else {
                continue;
            };
            log.bookmark.store(
                u64::from(cursor.chunk) << 32 | u64::from(cursor.position as u32),
                Relaxed,
            );
            log.consumed.store(cursor.position, Release);
        }
    }

    /// Goes on after a recorder that had passed on everything up to the end of tick `recorded`. A call that
    /// a thread was in when that tick ended may have been counted in it since, and is then missed.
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
        let logs = self
            .cursors
            .iter()
            .filter_map(|cursor| ledger.get::<Log>(cursor.log));
        logs.map(|log| log.moving.load(Acquire))
            .filter(|address| *address != 0)
            .collect()
    }
}
