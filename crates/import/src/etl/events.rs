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
    // A GUID is stored with its first three fields in little-endian order.
    for field in [0..4, 4..6, 6..8] {
        guid[field].reverse();
    }
    let guid = u128::from_be_bytes(guid);
    let known = GUIDS.iter().find(|(known, _)| *known == guid);
    known.map_or(Provider::Other, |(_, provider)| *provider)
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

/// Every header is at least this long, and events are aligned to it.
const ALIGNMENT: usize = 8;
/// In the fourth byte of every header.
const HEADER_MARK: u8 = 0x80;

/// The kinds of header. The first three are the kernel's.
#[derive(Clone, Copy, PartialEq)]
enum Header {
    System,
    Compact,
    /// This one has no thread and no process.
    PerfInfo,
    Classic,
    Manifest,
    Unknown,
}

/// The kind of header and the size of a pointer, by an event's third byte.
fn header_type(byte: u8) -> (Header, usize) {
    match byte {
        0x01 => (Header::System, 4),
        0x02 => (Header::System, 8),
        0x03 => (Header::Compact, 4),
        0x04 => (Header::Compact, 8),
        0x10 => (Header::PerfInfo, 4),
        0x11 => (Header::PerfInfo, 8),
        0x0a => (Header::Classic, 4),
        0x14 => (Header::Classic, 8),
        0x12 => (Header::Manifest, 4),
        0x13 => (Header::Manifest, 8),
        _ => (Header::Unknown, 4),
    }
}

pub fn has_system_header(bytes: &[u8]) -> bool {
    let [_, _, kind, mark, ..] = *bytes else {
        return false;
    };
    header_type(kind).0 == Header::System && mark & HEADER_MARK != 0
}

/// The first event of `bytes`, and its size.
pub fn first(bytes: &[u8]) -> Option<(Event<'_>, usize)> {
    let start = bytes.first_chunk::<ALIGNMENT>()?;
    let (header, pointer_size) = header_type(start[2]);
    let is_kernels = matches!(header, Header::System | Header::Compact | Header::PerfInfo);
    let size_at = if is_kernels { 4 } else { 0 };
    let size = usize::from(u16::from_le_bytes([start[size_at], start[size_at + 1]]));
    let whole = Fields::new(bytes.get(..size.max(ALIGNMENT))?, pointer_size);
    let mut fields = whole.skip(ALIGNMENT)?;
    let mut event = Event {
        provider: Provider::Other,
        opcode: 0,
        version: 0,
        tid: 0,
        pid: 0,
        time: 0,
        payload: fields,
    };

    // A kernel event's version also says how many processor counters come before its payload.
    let counters = 8 * usize::from((start[1] & 7) + (start[1] >> 7));
    let (header_size, opcode_at, version_at) = match header {
        Header::System => (32 + counters, 6, 0),
        Header::Compact => (24 + counters, 6, 0),
        Header::PerfInfo => (16 + counters, 6, 0),
        Header::Classic => (48, 4, 6),
        Header::Manifest => (80, 45, 42),
        Header::Unknown => {
            let can_be_skipped = size >= ALIGNMENT && start[3] & HEADER_MARK != 0;
            return can_be_skipped.then_some((event, size));
        }
    };
    event.opcode = *bytes.get(opcode_at)?;
    event.version = *bytes.get(version_at)?;
    if header != Header::PerfInfo {
        event.tid = fields.u32()?;
        event.pid = fields.u32()?;
    }
    event.time = fields.u64()?;
    event.provider = if is_kernels {
        Provider::Group(start[7])
    } else {
        provider(fields.bytes()?)
    };
    event.payload = whole.skip(header_size)?;
    Some((event, size))
}

/// Each event of a buffer, and then `None` if the rest is neither events nor padding.
pub fn all(mut bytes: &[u8]) -> impl Iterator<Item = Option<Event<'_>>> {
    std::iter::from_fn(move || {
        let is_padding = matches!(
            bytes.first_chunk()?,
            [0xff, 0xff, 0xff, 0xff] | [0, 0, 0, 0]
        );
        if is_padding {
            return None;
        }
        let Some((event, size)) = first(bytes) else {
            bytes = &[];
            return Some(None);
        };
        bytes = bytes
            .get(size.next_multiple_of(ALIGNMENT)..)
            .unwrap_or_default();
        Some(Some(event))
    })
}
