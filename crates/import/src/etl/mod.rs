//! Event traces, as xperf and WPR write them.
//!
//! A file is a row of `buffers`, each full of `events`. The first event describes the `session`,
//! and the `payloads` of the others make up the trace.

pub mod buffers;
pub mod events;
mod fields;
mod payloads;
mod session;
mod xpress;

use crate::error::{Damage, Error, Problem};
use crate::trace::Trace;
use buffers::{Buffers, Stop};
use events::Provider;
use recording::BlindSpot;
use session::Session;
use std::io::Read;

/// There is no magic number, but the first event is always the session's.
pub fn recognise(head: &[u8]) -> bool {
    let Some(first) = head.get(buffers::HEADER..) else {
        return false;
    };
    events::has_system_header(first)
        && events::first(first).is_some_and(|(event, _)| Session::parse(&event).is_some())
}

pub fn collect(name: &str, mut file: impl Read) -> Result<Trace, Error> {
    let mut buffers = Buffers::default();
    let mut trace = Trace::default();
    let mut session: Option<Session> = None;
    let mut has_unreadable_events = false;
    let damage = loop {
        let number = buffers.count + 1;
        let bytes = match buffers.next(&mut file) {
            Ok(bytes) => bytes,
            Err(Stop::End) => {
                let expected = session.as_ref().map_or(0, |session| session.buffers);
                break (buffers.count < expected).then_some(Damage::CutOff);
            }
            Err(Stop::Damaged(damage)) => break Some(damage),
            Err(Stop::Refused(problem)) => return Err(Error::in_buffer(name, number, problem)),
        };
        for event in events::all(bytes) {
            let Some(event) = event else {
                has_unreadable_events = true;
                continue;
            };
            if event.provider == Provider::Counters {
                return Err(binary_log(name));
            }
            if let Some(session) = &session {
                has_unreadable_events |= payloads::take(&event, session, &mut trace).is_none();
            } else if let Some(first) = Session::parse(&event) {
                trace.began = first.began;
                trace.walks.is_32_bit = first.is_32_bit;
                session = Some(first);
            }
        }
        trace
            .check_limits()
            .map_err(|excess| Error::in_buffer(name, number, excess))?;
    };

    let Some(session) = session else {
        let problem = Problem::NoSession(damage.unwrap_or(Damage::NoHeader));
        return Err(Error::in_buffer(name, 1, problem));
    };
    if let Some(damage) = damage.or(has_unreadable_events.then_some(Damage::UnreadableEvents)) {
        let message = format!(
            "{name} is damaged ({damage}; {} buffers were read), so allocations and frees may be \
             missing. Copy it again, or record again.",
            buffers.count
        );
        trace
            .blind_spots
            .push(BlindSpot::severe("damaged_trace", message));
    }
    if session.lost > 0 {
        trace.note_losses(Some(session.lost));
    } else if buffers.has_losses {
        trace.note_losses(None);
    }
    Ok(trace)
}

/// perfmon's `.blg` is the same container, with events that have no public description.
fn binary_log(name: &str) -> Error {
    let stem = match name.rsplit_once('.') {
        // The converted file must not take the place of this one.
        Some((_, extension)) if extension.eq_ignore_ascii_case("csv") => name,
        Some((stem, extension)) if !extension.contains(['/', '\\']) => stem,
        _ => name,
    };
    let problem = Problem::BinaryLog {
        file: name.into(),
        stem: stem.into(),
    };
    Error::in_file(name, problem)
}
