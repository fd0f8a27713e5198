//! What a heap trace holds, in any order, and its replay as a recording.
//!
//! `walks` finds each event's stack, `images` its modules, and `process` keeps the books.

mod images;
mod process;
mod walks;

use crate::limits;
use crate::stacks::Stacks;
use recording::{BlindSpot, Recording};
use rustc_hash::FxHashMap;
use walks::Walks;

const RECORD_AGAIN: &str = "Record them with `wpr -HeapTracingConfig PROGRAM.exe enable`, `wpr -start Heap -filemode`, a run of the program and `wpr -stop heap.etl`, or with `xperf -on PROC_THREAD+LOADER`, `xperf -start heap -heap -PidNewProcess PROGRAM.exe -stackwalk HeapAlloc+HeapRealloc+HeapCreate` and `xperf -stop heap -stop -d heap.etl`. Or use `unbury run`.";

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Create,
    Alloc { address: u64, size: u64 },
    Realloc { address: u64, old: u64, size: u64 },
    Free { address: u64 },
    Destroy,
}

impl Action {
    fn allocates(self) -> bool {
        matches!(self, Action::Alloc { .. } | Action::Realloc { .. })
    }
}

/// All times are nanoseconds from the trace's start.
struct HeapEvent {
    time: u64,
    pid: u32,
    tid: u32,
    heap: u64,
    action: Action,
    stack: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Started,
    /// With its status.
    Ended(Option<u32>),
    /// It was running at some time.
    Seen,
    /// It was running at the trace's end.
    Outlived,
}

/// News of a process.
pub struct Life {
    pub time: u64,
    pub pid: u32,
    pub name: String,
    pub moment: Moment,
}

pub struct Image {
    /// When it was loaded, or the largest time if that is unknown.
    pub time: u64,
    pub pid: u32,
    pub base: u64,
    pub size: u64,
    pub timestamp: Option<u32>,
    pub path: String,
}

/// When an image was identified, its GUID and age, and its PDB.
type Build = (u64, [u8; 20], String);

#[derive(Default)]
pub struct Trace {
    /// In nanoseconds since 1970.
    pub began: u64,
    pub walks: Walks,
    /// If there are any, a stack's frames are places in this list of addresses and names.
    pub named: Vec<(u64, String)>,
    pub lives: Vec<Life>,
    pub images: Vec<Image>,
    pub blind_spots: Vec<BlindSpot>,
    /// By process and base.
    pub builds: FxHashMap<(u32, u64), Vec<Build>>,
    events: Vec<HeapEvent>,
}

impl Trace {
    pub fn heap_event(&mut self, time: u64, pid: u32, tid: u32, heap: u64, action: Action) {
        self.events.push(HeapEvent {
            time,
            pid,
            tid,
            heap,
            action,
            stack: None,
        });
    }

    pub fn identify(&mut self, pid: u32, base: u64, time: u64, build: [u8; 20], pdb: String) {
        let builds = self.builds.entry((pid, base)).or_default();
        if builds.len() < 64 && builds.last().is_none_or(|last| last.1 != build) {
            builds.push((time, build, pdb));
        }
    }

    /// `count` is zero if the trace does not say how many.
    pub fn note_losses(&mut self, count: u64) {
        let lost = if count == 0 {
            "events".into()
        } else {
            format!("{count} of its events or buffers")
        };
        let message = format!(
            "The trace lost {lost}. A lost free looks like a leak, and a lost allocation hides one. Record again with more buffers, such as `-BufferSize 1024 -MinBuffers 512 -MaxBuffers 512`."
        );
        self.blind_spots.retain(|spot| spot.code != "events_lost");
        self.blind_spots
            .push(BlindSpot::severe("events_lost", message));
    }

    pub fn check(&self) -> Result<(), String> {
        limits::MODULES.check(self.images.len().max(self.builds.len()))?;
        self.walks.check(self.events.len() + self.lives.len())
    }

    /// Gives the events their stacks. A coarse clock gives several events of a thread one time.
    fn join(&mut self) {
        self.walks.settle();
        let mut order = Vec::new();
        for same_time in self.events.chunk_by_mut(|a, b| a.time == b.time) {
            order.clear();
            order.extend(
                same_time
                    .iter()
                    .enumerate()
                    .map(|(index, event)| (event.tid, index)),
            );
            order.sort_unstable();
            for thread in order.chunk_by(|a, b| a.0 == b.0) {
                let walks = self.walks.at(same_time[0].time, thread[0].0);
                let mut stacks: Vec<u32> = walks.iter().map(|walk| walk.stack).collect();
                // Stacks are usually asked for on all but frees.
                let is_walked = |event: &HeapEvent| {
                    walks.len() == thread.len()
                        || !matches!(event.action, Action::Free { .. } | Action::Destroy)
                };
                let walked: Vec<_> = thread
                    .iter()
                    .map(|(_, index)| *index)
                    .filter(|index| is_walked(&same_time[*index]))
                    .collect();
                if thread.len() == 1 && stacks.len() > 1 {
                    stacks = vec![self.walks.join(&stacks)];
                }
                for (nth, index) in walked.into_iter().enumerate() {
                    same_time[index].stack = stacks.get(nth).or(stacks.last()).copied();
                }
            }
        }
    }

    pub fn replay(mut self) -> Result<Recording, String> {
        self.events.sort_by_key(|event| (event.pid, event.time));
        self.lives.sort_by_key(|life| (life.pid, life.time));
        self.images.sort_by_key(|image| (image.pid, image.time));
        self.join();
        let mut stacks = Stacks::default();
        for mut events in self.events.chunk_by(|a, b| a.pid == b.pid) {
            let pid = events[0].pid;
            let lives = &self.lives[self.lives.partition_point(|life| life.pid < pid)..];
            let lives = &lives[..lives.partition_point(|life| life.pid == pid)];
            // An id may be reused, so each start begins another process.
            let mut runs = lives
                .chunk_by(|_, next| next.moment != Moment::Started)
                .peekable();
            while !events.is_empty() {
                let run = runs.next().unwrap_or_default();
                let own = runs.peek().map_or(events.len(), |next| {
                    events.partition_point(|event| event.time < next[0].time)
                });
                let own = events.split_off(..own).unwrap_or_default();
                if own.iter().any(|event| event.action.allocates()) {
                    limits::PROCESSES.check(stacks.recording.processes.len() + 1)?;
                    process::replay(&self, run, own, &mut stacks)?;
                }
            }
        }
        let mut recording = stacks.recording;
        let allocations = || self.events.iter().filter(|event| event.action.allocates());
        let (all, bare) = (
            allocations().count(),
            allocations().filter(|event| event.stack.is_none()).count(),
        );
        recording.blind_spots.push(if all == 0 {
            BlindSpot::severe("no_heap_events", format!("The trace has no heap events. {RECORD_AGAIN}"))
        } else {
            let message =
                "A trace has no scan, so it cannot tell lost blocks from those that the program still uses.";
            BlindSpot::minor("no_scan", message)
        });
        if bare * 10 > all {
            let message = format!(
                "{bare} of the {all} allocations have no stack. Record with `-stackwalk HeapAlloc+HeapRealloc`, or with WPR's Heap profile."
            );
            recording.blind_spots.push(BlindSpot {
                severe: bare * 2 > all,
                ..BlindSpot::minor("no_stacks", message)
            });
        }
        if bare < all && recording.modules.is_empty() {
            let message = "The trace names no modules, so its stacks are bare addresses. Also record `xperf -on PROC_THREAD+LOADER`, and merge both with `-d`.";
            recording
                .blind_spots
                .push(BlindSpot::minor("no_modules", message));
        }
        recording.blind_spots.extend(self.blind_spots);
        Ok(recording)
    }
}
