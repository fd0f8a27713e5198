//! What a heap trace holds, in any order, and its replay as a recording.
//!
//! `walks` finds each event's stack, `images` its modules, and `process` replays one process's
//! events through its `heaps`. All times are nanoseconds from the trace's start.

mod heaps;
mod images;
mod process;
mod walks;

use crate::limits::{self, Excess};
use crate::stacks::Stacks;
use recording::{BlindSpot, Recording};
use rustc_hash::FxHashMap;
use walks::Walks;

/// So many builds are kept of the images that one process had at one address.
const MOST_BUILDS: usize = 64;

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

    fn releases(self) -> bool {
        matches!(self, Action::Free { .. } | Action::Destroy)
    }
}

struct HeapEvent {
    time: u64,
    pid: u32,
    tid: u32,
    /// The heap's handle.
    heap: u64,
    action: Action,
    /// A place among the distinct stacks of [`Walks`].
    stack: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ProcessState {
    Started,
    /// With its status.
    Ended(Option<u32>),
    Running,
    /// It was running when the trace ended.
    RunningAtEnd,
}

pub struct ProcessEvent {
    pub time: u64,
    pub pid: u32,
    pub name: String,
    pub state: ProcessState,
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

/// Which build an image is.
pub struct Build {
    /// When the trace says so.
    pub time: u64,
    /// The GUID and the age.
    pub id: [u8; 20],
    pub pdb: String,
}

#[derive(Default)]
pub struct Trace {
    /// In nanoseconds since 1970.
    pub began: u64,
    pub walks: Walks,
    /// If there are any, a stack's frames are places in this list of addresses and names.
    pub named_frames: Vec<(u64, String)>,
    pub process_events: Vec<ProcessEvent>,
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

    pub fn identify_image(&mut self, pid: u32, base: u64, build: Build) {
        let builds = self.builds.entry((pid, base)).or_default();
        let is_new = builds.last().is_none_or(|last| last.id != build.id);
        if is_new && builds.len() < MOST_BUILDS {
            builds.push(build);
        }
    }

    /// `count` is how many, if the trace says.
    pub fn note_losses(&mut self, count: Option<u64>) {
        let lost = match count {
            Some(count) => format!("{count} of its events or buffers"),
            None => "events".into(),
        };
        let message = format!(
            "The trace lost {lost}. A lost free looks like a leak, and a lost allocation hides \
             one. Record again with more buffers, such as \
             `-BufferSize 1024 -MinBuffers 512 -MaxBuffers 512`."
        );
        self.blind_spots.retain(|spot| spot.code != "events_lost");
        self.blind_spots
            .push(BlindSpot::severe("events_lost", message));
    }

    pub fn check_limits(&self) -> Result<(), Excess> {
        limits::MODULES.check(self.images.len().max(self.builds.len()))?;
        self.walks
            .check_limits(self.events.len() + self.process_events.len())
    }

    pub fn replay(mut self) -> Result<Recording, Excess> {
        self.events.sort_by_key(|event| (event.pid, event.time));
        self.process_events
            .sort_by_key(|event| (event.pid, event.time));
        self.images.sort_by_key(|image| (image.pid, image.time));
        self.attach_stacks();

        let mut stacks = Stacks::default();
        for events in self.events.chunk_by(|a, b| a.pid == b.pid) {
            self.replay_pid(events, &mut stacks)?;
        }
        let mut recording = stacks.recording;
        let lacks = self.what_it_lacks(!recording.modules.is_empty());
        recording.blind_spots.extend(lacks);
        recording.blind_spots.extend(self.blind_spots);
        Ok(recording)
    }

    /// Gives the events their stacks. A coarse clock gives several events of a thread one time.
    fn attach_stacks(&mut self) {
        self.walks.settle();
        // The thread and the index of each event.
        let mut order: Vec<(u32, usize)> = Vec::new();
        for same_time in self.events.chunk_by_mut(|a, b| a.time == b.time) {
            order.clear();
            order.extend(same_time.iter().map(|event| event.tid).zip(0..));
            order.sort_unstable();
            for of_thread in order.chunk_by(|a, b| a.0 == b.0) {
                let (tid, _) = of_thread[0];
                let walks = self.walks.at(same_time[0].time, tid);
                let mut stacks: Vec<u32> = walks.iter().map(|walk| walk.stack).collect();
                // Stacks are usually asked for on all but frees.
                let all_have_stacks = stacks.len() == of_thread.len();
                // Several for one event are the parts of one stack.
                if of_thread.len() == 1 && stacks.len() > 1 {
                    stacks = vec![self.walks.join(&stacks)];
                }
                let mut unused = stacks.iter();
                for (_, index) in of_thread {
                    let event = &mut same_time[*index];
                    if all_have_stacks || !event.action.releases() {
                        event.stack = unused.next().or(stacks.last()).copied();
                    }
                }
            }
        }
    }

    /// Replays the events of one id. It may be reused, so each start begins another process.
    fn replay_pid(&self, mut events: &[HeapEvent], stacks: &mut Stacks) -> Result<(), Excess> {
        let process_events = of_pid(&self.process_events, events[0].pid, |event| event.pid);
        let mut runs = process_events
            .chunk_by(|_, next| next.state != ProcessState::Started)
            .peekable();
        while !events.is_empty() {
            let run = runs.next().unwrap_or_default();
            let count = match runs.peek() {
                Some(next_run) => events.partition_point(|event| event.time < next_run[0].time),
                None => events.len(),
            };
            let own = events.split_off(..count).unwrap_or_default();
            if own.iter().any(|event| event.action.allocates()) {
                limits::PROCESSES.check(stacks.recording.processes.len() + 1)?;
                process::replay(self, run, own, stacks)?;
            }
        }
        Ok(())
    }

    fn what_it_lacks(&self, has_modules: bool) -> Vec<BlindSpot> {
        let allocations = self.events.iter().filter(|event| event.action.allocates());
        let all = allocations.clone().count();
        let stackless = allocations.filter(|event| event.stack.is_none()).count();
        if all == 0 {
            let message = "The trace has no heap events. Record them with \
                `wpr -HeapTracingConfig PROGRAM.exe enable`, `wpr -start Heap -filemode`, \
                a run of the program and `wpr -stop heap.etl`, or with \
                `xperf -on PROC_THREAD+LOADER`, `xperf -start heap -heap -PidNewProcess \
                PROGRAM.exe -stackwalk HeapAlloc+HeapRealloc+HeapCreate` and \
                `xperf -stop heap -stop -d heap.etl`. Or use `unbury run`.";
            return vec![BlindSpot::severe("no_heap_events", message)];
        }
        let message = "A trace has no scan, so it cannot tell lost blocks from those that the \
                       program still uses.";
        let mut spots = vec![BlindSpot::minor("no_scan", message)];
        // A few do no harm. A tenth is worth a note, and a half may hide any leak.
        if stackless * 10 > all {
            let message = format!(
                "{stackless} of the {all} allocations have no stack. Record with \
                 `-stackwalk HeapAlloc+HeapRealloc`, or with WPR's Heap profile."
            );
            let severe = stackless * 2 > all;
            spots.push(BlindSpot {
                severe,
                ..BlindSpot::minor("no_stacks", message)
            });
        }
        if stackless < all && !has_modules {
            let message = "The trace names no modules, so its stacks are bare addresses. Also \
                           record `xperf -on PROC_THREAD+LOADER`, and merge both with `-d`.";
            spots.push(BlindSpot::minor("no_modules", message));
        }
        spots
    }
}

/// The items of one process, out of those that are sorted by their process.
fn of_pid<T>(sorted: &[T], pid: u32, pid_of: fn(&T) -> u32) -> &[T] {
    let start = sorted.partition_point(|item| pid_of(item) < pid);
    let end = sorted.partition_point(|item| pid_of(item) <= pid);
    &sorted[start..end]
}
