//! One process's heap events, replayed into a timeline.

use super::heaps::Heaps;
use super::images::Images;
use super::{Action, HeapEvent, ProcessEvent, ProcessState, Trace};
use crate::limits::{self, Excess};
use crate::stacks::Stacks;
use recording::{End, Entry, Identity};

/// A timeline has about this many ticks.
const TICKS: u64 = 256;
/// An exit makes at most one in this many of a process's allocations.
const EXIT_SHARE: usize = 20;

/// `events` are in order, and some of them allocate.
pub fn replay(
    trace: &Trace,
    process_events: &[ProcessEvent],
    events: &[HeapEvent],
    stacks: &mut Stacks,
) -> Result<(), Excess> {
    let first = &events[0];
    let duration = events[events.len() - 1].time - first.time;
    let tick_length = duration / TICKS + 1;
    let exit = start_of_exit(process_events, events);
    let mut heaps = Heaps::default();
    let mut images = Images::new(trace, first.pid);
    for (index, event) in events.iter().enumerate() {
        heaps.now = event.time - first.time;
        while heaps.now / tick_length > heaps.tick.into() {
            heaps.end_tick(u64::from(heaps.tick + 1) * tick_length);
        }
        images.advance(event.time);
        let needs_stack = !event.action.releases();
        let stack = images.stack(event.stack.filter(|_| needs_stack), stacks)?;
        heaps.apply(event, stack, exit.is_some_and(|exit| index >= exit));
        limits::STACKS.check(heaps.site_count())?;
    }
    // The last tick is left out: an exit frees what the loader allocated before any trace begins.
    let has_older_blocks = heaps.has_unknown_frees;
    heaps.end_tick(duration);

    let mut names = process_events.iter().map(|event| event.name.as_str());
    let program = images.program().or(names.find(|name| !name.is_empty()));
    let index = stacks.recording.processes.len() as u32;
    stacks.add(Entry::Process(Identity {
        pid: first.pid,
        command: Vec::from_iter(program.map(Into::into)),
        began: trace.began.saturating_add(first.time),
        is_shell: false,
        attached: has_older_blocks && !has_state(process_events, ProcessState::Started),
    }));
    let end = match exit_status(process_events) {
        Some(status) => End::Exited(status.into()),
        None if exit.is_some() => End::Vanished,
        None => End::Running,
    };
    for update in heaps.into_updates(end) {
        stacks.add(Entry::Update(index, update));
    }
    Ok(())
}

fn has_state(process_events: &[ProcessEvent], state: ProcessState) -> bool {
    process_events.iter().any(|event| event.state == state)
}

fn exit_status(process_events: &[ProcessEvent]) -> Option<u32> {
    process_events.iter().find_map(|event| match event.state {
        ProcessState::Ended(status) => status,
        _ => None,
    })
}

/// The index from which the events are the process's exit, unless it ran on.
fn start_of_exit(process_events: &[ProcessEvent], events: &[HeapEvent]) -> Option<usize> {
    let mut last_allocations = (0..events.len())
        .rev()
        .filter(|index| events[*index].action.allocates());
    let is_end = |event: &ProcessEvent| matches!(event.state, ProcessState::Ended(_));
    if process_events.iter().any(is_end) {
        let made_at_exit = last_allocations.clone().count() / EXIT_SHARE;
        return Some(last_allocations.nth(made_at_exit)? + 1);
    }
    if has_state(process_events, ProcessState::RunningAtEnd) {
        return None;
    }
    // With no news of the process, heaps that are destroyed after its last allocation show its end.
    let idle = last_allocations.next()? + 1;
    let destroys_heaps = events[idle..]
        .iter()
        .any(|event| event.action == Action::Destroy);
    destroys_heaps.then_some(idle)
}
