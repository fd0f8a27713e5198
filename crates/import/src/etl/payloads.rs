//! What the events of heaps, stacks, processes and images hold.
//!
//! Each function here gives `None` if an event is too short for what it should hold.

use super::events::{Event, HEAP, IMAGE, PROCESS, Provider, STACK};
use super::fields::Fields;
use super::session::Session;
use crate::trace::{Action, Build, Image, ProcessEvent, ProcessState, Trace};

// The opcodes of each provider.
const HEAP_CREATE: u8 = 32;
const HEAP_ALLOC: u8 = 33;
const HEAP_REALLOC: u8 = 34;
const HEAP_DESTROY: u8 = 35;
const HEAP_FREE: u8 = 36;

const STACK_WALK: u8 = 32;
const STACK_KEY_DELETE: u8 = 35;
const STACK_KEY_RUNDOWN: u8 = 36;
const STACK_USER_KEY: u8 = 38;

// Processes and images share these. A rundown lists what is there when the trace starts or ends.
const START: u8 = 1;
const END: u8 = 2;
const RUNDOWN_AT_START: u8 = 3;
const RUNDOWN_AT_END: u8 = 4;
const IMAGE_LOAD: u8 = 10;

const PDB_IDENTITY: u8 = 36;

/// Adds an event to the trace, if it is one that matters.
pub fn take(event: &Event, session: &Session, trace: &mut Trace) -> Option<()> {
    let mut fields = event.payload;
    let time = session.nanoseconds(event.time);
    match (event.provider, event.opcode) {
        (HEAP, HEAP_CREATE..=HEAP_FREE) => {
            let heap = fields.pointer()?;
            let action = heap_action(event.opcode, fields)?;
            trace.heap_event(time, event.pid, event.tid, heap, action);
        }
        (STACK, STACK_WALK | STACK_USER_KEY) => {
            let event_time = session.nanoseconds(fields.u64()?);
            let _pid = fields.u32()?;
            let tid = fields.u32()?;
            if event.opcode == STACK_WALK {
                trace.walks.add(event_time, tid, fields.pointers());
            } else {
                trace.walks.refer(event_time, tid, fields.pointer()?, time);
            }
        }
        (STACK, STACK_KEY_DELETE | STACK_KEY_RUNDOWN) => {
            let key = fields.pointer()?;
            trace.walks.define(key, time, fields.pointers());
        }
        (PROCESS, START..=RUNDOWN_AT_END) => trace.process_events.push(process(event, time)?),
        // Real traces have loads in the group of processes.
        (PROCESS | IMAGE, IMAGE_LOAD) => trace.images.push(image(fields, time)?),
        (IMAGE, RUNDOWN_AT_START) => trace.images.push(image(fields, 0)?),
        // These were loaded at some earlier time.
        (IMAGE, END | RUNDOWN_AT_END) => trace.images.push(image(fields, u64::MAX)?),
        (Provider::ImageId, PDB_IDENTITY) => {
            let base = fields.pointer()?;
            let _pid = fields.u32()?;
            let id = fields.bytes()?;
            let pdb = fields.narrow_text();
            trace.identify_image(event.pid, base, Build { time, id, pdb });
        }
        _ => {}
    }
    Some(())
}

fn heap_action(opcode: u8, mut fields: Fields) -> Option<Action> {
    Some(match opcode {
        HEAP_CREATE => Action::Create,
        HEAP_ALLOC => Action::Alloc {
            size: fields.pointer()?,
            address: fields.pointer()?,
        },
        HEAP_REALLOC => Action::Realloc {
            address: fields.pointer()?,
            old: fields.pointer()?,
            size: fields.pointer()?,
        },
        HEAP_DESTROY => Action::Destroy,
        _ => Action::Free {
            address: fields.pointer()?,
        },
    })
}

fn process(event: &Event, time: u64) -> Option<ProcessEvent> {
    let mut fields = event.payload;
    let _key = fields.pointer()?;
    let pid = fields.u32()?;
    let _parent = fields.u32()?;
    let _session = fields.u32()?;
    let status = fields.u32()?;
    let state = match event.opcode {
        START => ProcessState::Started,
        END => ProcessState::Ended(Some(status)),
        RUNDOWN_AT_START => ProcessState::Running,
        _ => ProcessState::RunningAtEnd,
    };
    let name = process_name(fields, event.version).unwrap_or_default();
    Some(ProcessEvent {
        time,
        pid,
        name,
        state,
    })
}

/// `fields` begin after the exit status.
fn process_name(mut fields: Fields, version: u8) -> Option<String> {
    if version >= 3 {
        let _page_directory = fields.pointer()?;
    }
    if version >= 4 {
        let _flags = fields.u32()?;
    }
    // The user is one zero, or two pointers and a SID.
    let mut after_zero = fields;
    if after_zero.u32()? == 0 {
        return Some(after_zero.narrow_text());
    }
    // A SID has eight bytes, of which the second counts the words that follow.
    let mut sid = fields.skip(2 * fields.pointer_size)?;
    let [_, words, ..] = sid.bytes::<8>()?;
    Some(sid.skip(4 * usize::from(words))?.narrow_text())
}

fn image(mut fields: Fields, time: u64) -> Option<Image> {
    let base = fields.pointer()?;
    let size = fields.pointer()?;
    let pid = fields.u32()?;
    let _checksum = fields.u32()?;
    let timestamp = fields.u32().filter(|stamp| *stamp != 0);
    let _reserved = fields.u32()?;
    let _default_base = fields.pointer()?;
    let _reserved = fields.bytes::<16>()?;
    let path = fields.wide_text();
    Some(Image {
        time,
        pid,
        base,
        size,
        timestamp,
        path,
    })
}
