//! The events in a buffer, whichever header they have.

use super::fields::Fields;

/// Who wrote an event. The kernel's headers have a group where the others have a GUID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Provider {
    Group(u8),
    /// Added by a merge: which build each image is.
    ImageId,
    /// perfmon's binary log.
    Counters,
    Other,
}

pub const SESSION: Provider = Provider::Group(0x00);
pub const PROCESS: Provider = Provider::Group(0x03);
pub const HEAP: Provider = Provider::Group(0x10);
pub const IMAGE: Provider = Provider::Group(0x14);
pub const STACK: Provider = Provider::Group(0x18);

/// The providers by their GUIDs, as those are written.
const GUIDS: [(u128, Provider); 6] = [
    (0x3d6fa8d0_fe05_11d0_9dda_00c04fd7ba7c, PROCESS),
    (0x222962ab_6180_4b88_a825_346b75f2a24a, HEAP),
    (0x2cb15d1d_5fc1_11d2_abe1_00a0c911f518, IMAGE),
    (0xdef2fe46_7bd6_4b80_bd94_f57fe20d0ce3, STACK),
    (0xb3e675d7_2554_4f18_830b_2762732560de, Provider::ImageId),
    (0x933f3bb3_943e_490d_9ced_3cbb14c14479, Provider::Counters),
];

fn provider(mut guid: [u8; 16]) -> Provider {
    [0..4, 4..6, 6..8]
        .into_iter()
        .for_each(|part| guid[part].reverse());
    GUIDS
        .iter()
        .find(|(known, _)| *known == u128::from_be_bytes(guid))
        .map_or(Provider::Other, |(_, provider)| *provider)
}

pub struct Event<'a> {
    pub provider: Provider,
    pub opcode: u8,
    pub version: u8,
    pub tid: u32,
    pub pid: u32,
    /// In the trace's own clock.
    pub time: u64,
    pub payload: Fields<'a>,
}

/// The first event of `bytes`, and its size.
pub fn first(bytes: &[u8]) -> Option<(Event<'_>, usize)> {
    let (start, kind) = (bytes.first_chunk::<8>()?, *bytes.get(2)?);
    let is_kernel = matches!(kind, 0x01..=0x04 | 0x10 | 0x11);
    let size = usize::from(
        Fields::new(bytes, 4)
            .skip(if is_kernel { 4 } else { 0 })?
            .u16()?,
    );
    let whole = Fields::new(
        bytes.get(..size.max(8))?,
        if matches!(kind, 0x02 | 0x04 | 0x11 | 0x13 | 0x14) {
            8
        } else {
            4
        },
    );
    let mut fields = whole.skip(8)?;
    // A kernel event's version also says how many processor counters come before its payload.
    let extra = 8 * usize::from((start[1] & 7) + (start[1] >> 7));
    let (header, opcode, version) = match kind {
        0x01 | 0x02 => (32 + extra, start[6], start[0]),
        0x03 | 0x04 => (24 + extra, start[6], start[0]),
        0x10 | 0x11 => (16 + extra, start[6], start[0]),
        0x0a | 0x14 => (48, start[4], start[6]),
        0x12 | 0x13 => (80, *bytes.get(45)?, *bytes.get(42)?),
        _ => {
            let other = Event {
                provider: Provider::Other,
                opcode: 0,
                version: 0,
                tid: 0,
                pid: 0,
                time: 0,
                payload: fields,
            };
            return (size >= 8 && start[3] & 0x80 != 0).then_some((other, size));
        }
    };
    let (tid, pid) = if matches!(kind, 0x10 | 0x11) {
        (0, 0)
    } else {
        (fields.u32()?, fields.u32()?)
    };
    let time = fields.u64()?;
    let provider = if is_kernel {
        Provider::Group(start[7])
    } else {
        provider(fields.bytes()?)
    };
    Some((
        Event {
            provider,
            opcode,
            version,
            tid,
            pid,
            time,
            payload: whole.skip(header)?,
        },
        size,
    ))
}

/// Each event of a buffer, and then `None` if the rest is neither events nor padding.
pub fn all(mut bytes: &[u8]) -> impl Iterator<Item = Option<Event<'_>>> {
    std::iter::from_fn(move || {
        bytes
            .first_chunk::<4>()
            .filter(|marker| **marker != [0xff; 4] && **marker != [0; 4])?;
        let (event, size) = first(bytes).unzip();
        bytes = size
            .and_then(|size| bytes.get(size.next_multiple_of(8)..))
            .unwrap_or_default();
        Some(event)
    })
}
