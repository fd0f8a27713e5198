//! Event traces, as xperf and WPR write them.

pub mod buffers;
pub mod events;
mod fields;
mod xpress;

use crate::trace::{Action, Image, Life, Moment, Trace};
use crate::{Error, Input, Result};
use buffers::{Buffers, Stop};
use events::{Event, HEAP, IMAGE, PROCESS, Provider, SESSION, STACK};
use fields::Fields;
use recording::BlindSpot;

/// 1970 as a FILETIME.
const EPOCH: u64 = 116_444_736_000_000_000;

/// What the first event says of the whole trace.
struct Session {
    buffers: u64,
    lost: u64,
    ticks_per_second: u64,
    first_tick: u64,
    /// The same moment in nanoseconds since 1970.
    began: u64,
    /// The size of the kernel's pointers.
    width: u32,
}

fn session(event: &Event) -> Option<Session> {
    let at = |offset| event.payload.skip(offset);
    let width = at(44)?
        .u32()
        .filter(|width| [4, 8].contains(width) && (event.provider, event.opcode) == (SESSION, 0))?;
    let mut clock = at(if width == 8 { 256 } else { 248 })?;
    let (frequency, began) = (
        clock.u64()?,
        clock.u64()?.saturating_sub(EPOCH).saturating_mul(100),
    );
    let ticks_per_second = match clock.u32()? {
        2 => 10_000_000,
        3 => u64::from(at(52)?.u32()?) * 1_000_000,
        _ => frequency,
    };
    let lost = u64::from(at(48)?.u32()?) + u64::from(clock.u32().unwrap_or(0));
    Some(Session {
        buffers: at(36)?.u32()?.into(),
        lost,
        ticks_per_second: ticks_per_second.max(1),
        first_tick: event.time,
        began,
        width,
    })
}

/// There is no magic number, but the first event is always the session's.
pub fn recognise(head: &[u8]) -> bool {
    let first = head
        .get(buffers::HEADER..)
        .filter(|event| matches!(event.get(2..4), Some([1 | 2, 0x80..=0xff])));
    first
        .and_then(events::first)
        .is_some_and(|(event, _)| session(&event).is_some())
}

fn heap(opcode: u8, mut fields: Fields) -> Option<(u64, Action)> {
    let mut next = || fields.pointer();
    let heap = next()?;
    let action = match opcode {
        32 => Action::Create,
        33 => Action::Alloc {
            size: next()?,
            address: next()?,
        },
        34 => Action::Realloc {
            address: next()?,
            old: next()?,
            size: next()?,
        },
        35 => Action::Destroy,
        _ => Action::Free { address: next()? },
    };
    Some((heap, action))
}

fn process(event: &Event, time: u64) -> Option<Life> {
    let mut fields = event.payload.skip(event.payload.width)?;
    let (pid, _parent, _session, status) =
        (fields.u32()?, fields.u32()?, fields.u32()?, fields.u32()?);
    let name = || {
        let fields = fields.skip(
            if event.version >= 3 { fields.width } else { 0 }
                + if event.version >= 4 { 4 } else { 0 },
        )?;
        // The user is one zero, or two pointers and a SID that has its length in its second byte.
        let sid = fields
            .skip(2 * fields.width)
            .and_then(|mut sid| sid.bytes::<2>());
        let len = if { fields }.u32()? == 0 {
            4
        } else {
            2 * fields.width + 8 + 4 * usize::from(sid?[1])
        };
        Some(fields.skip(len)?.narrow())
    };
    let moment = [
        Moment::Started,
        Moment::Ended(Some(status)),
        Moment::Seen,
        Moment::Outlived,
    ][usize::from(event.opcode) - 1];
    Some(Life {
        time,
        pid,
        name: name().unwrap_or_default(),
        moment,
    })
}

fn image(mut fields: Fields, time: u64) -> Option<Image> {
    let (base, size, pid) = (fields.pointer()?, fields.pointer()?, fields.u32()?);
    let (_checksum, timestamp) = (fields.u32()?, fields.u32().filter(|stamp| *stamp != 0));
    Some(Image {
        time,
        pid,
        base,
        size,
        timestamp,
        path: fields.skip(4 + fields.width + 16)?.wide(),
    })
}

/// Adds an event to the trace, or gives `None` if it is too short for what it should hold.
fn take(event: &Event, session: &Session, trace: &mut Trace) -> Option<()> {
    let nanoseconds = |tick: u64| {
        let exact = u128::from(tick.saturating_sub(session.first_tick)) * 1_000_000_000
            / u128::from(session.ticks_per_second);
        exact.try_into().unwrap_or(u64::MAX)
    };
    let (mut fields, time) = (event.payload, nanoseconds(event.time));
    match (event.provider, event.opcode) {
        (HEAP, 32..=36) => {
            let (heap, action) = heap(event.opcode, fields)?;
            trace.heap_event(time, event.pid, event.tid, heap, action);
        }
        (STACK, 32 | 38) => {
            let (of, _pid, tid) = (nanoseconds(fields.u64()?), fields.u32()?, fields.u32()?);
            match event.opcode {
                32 => trace.walks.add(of, tid, fields.pointers()),
                _ => trace.walks.refer(of, tid, fields.pointer()?, time),
            }
        }
        (STACK, 35 | 36) => trace
            .walks
            .define(fields.pointer()?, time, fields.pointers()),
        (PROCESS, 1..=4) => trace.lives.push(process(event, time)?),
        (PROCESS | IMAGE, 10) => trace.images.push(image(fields, time)?),
        // These were loaded at some earlier time.
        (IMAGE, 2..=4) => trace
            .images
            .push(image(fields, if event.opcode == 3 { 0 } else { u64::MAX })?),
        (Provider::ImageId, 36) => {
            let (base, _pid, build) = (fields.pointer()?, fields.u32()?, fields.bytes()?);
            trace.identify(event.pid, base, time, build, fields.narrow());
        }
        _ => {}
    }
    Some(())
}

fn relog(name: &str) -> Error {
    let csv = name
        .rsplit_once('.')
        .filter(|(_, end)| !end.contains(['/', '\\']))
        .map_or(name, |(stem, _)| stem);
    let csv = if name.eq_ignore_ascii_case(&format!("{csv}.csv")) {
        name
    } else {
        csv
    };
    Error::of(
        name,
        format!(
            "this is perfmon's binary log; convert it on Windows with `relog \"{name}\" -f csv -o \"{csv}.csv\"`, and report on that"
        ),
    )
}

pub fn collect(mut input: Input) -> Result<Trace> {
    let (mut buffers, mut trace, mut known, mut unreadable) =
        (Buffers::default(), Trace::default(), None, 0u64);
    let refuse =
        |number: u64, why: String| Error::of(&input.name, format!("buffer {number}: {why}"));
    let damage = loop {
        let number = buffers.count + 1;
        let bytes = match buffers.next(&mut input.bytes) {
            Ok(bytes) => bytes,
            Err(Stop::End) => {
                break known
                    .as_ref()
                    .filter(|session: &&Session| buffers.count < session.buffers)
                    .map(|_| "it is cut off");
            }
            Err(Stop::Damaged(why)) => break Some(why),
            Err(Stop::Refused(why)) => return Err(refuse(number, why)),
        };
        for event in events::all(bytes) {
            match (event, &known) {
                (Some(event), _) if event.provider == Provider::Counters => {
                    return Err(relog(&input.name));
                }
                (Some(event), None) => {
                    known = session(&event).inspect(|own| trace.walks.is_32_bit = own.width == 4)
                }
                (Some(event), Some(session)) => {
                    unreadable += u64::from(take(&event, session, &mut trace).is_none())
                }
                (None, _) => unreadable += 1,
            }
        }
        trace.check().map_err(|why| refuse(number, why))?;
    };
    let Some(session) = known else {
        return Err(refuse(
            1,
            format!(
                "{}; copy the trace again",
                damage.unwrap_or("it has no header")
            ),
        ));
    };
    trace.began = session.began;
    if let Some(why) = damage.or((unreadable > 0).then_some("some events cannot be read")) {
        let message = format!(
            "{} is damaged ({why}; {} buffers were read), so allocations and frees may be missing. Copy it again, or record again.",
            input.name, buffers.count
        );
        trace
            .blind_spots
            .push(BlindSpot::severe("damaged_trace", message));
    }
    if session.lost > 0 || buffers.has_losses {
        trace.note_losses(session.lost);
    }
    Ok(trace)
}
