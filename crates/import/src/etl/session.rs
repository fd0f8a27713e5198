//! What the first event says of the whole trace. Its payload is a `TRACE_LOGFILE_HEADER`.

use super::events::{Event, SESSION};

/// 1970 as a FILETIME, which counts in steps of 100 ns.
const EPOCH: u64 = 116_444_736_000_000_000;

// The offsets of the fields.
const BUFFERS_WRITTEN: usize = 36;
const POINTER_SIZE: usize = 44;
const EVENTS_LOST: usize = 48;
const CPU_MEGAHERTZ: usize = 52;
/// The clock's fields come after two pointers.
const CLOCK_32_BIT: usize = 248;
const CLOCK_64_BIT: usize = 256;

// The clocks besides the performance counter.
const SYSTEM_TIME: u32 = 2;
const CPU_CYCLES: u32 = 3;

pub struct Session {
    /// How many buffers were written.
    pub buffers: u64,
    /// How many events and buffers were lost.
    pub lost: u64,
    /// In nanoseconds since 1970.
    pub began: u64,
    /// Whether the kernel's pointers have four bytes.
    pub is_32_bit: bool,
    ticks_per_second: u64,
    first_tick: u64,
}

impl Session {
    pub fn parse(event: &Event) -> Option<Session> {
        if event.provider != SESSION || event.opcode != 0 {
            return None;
        }
        let field = |offset| event.payload.skip(offset)?.u32().map(u64::from);
        let is_32_bit = match field(POINTER_SIZE)? {
            4 => true,
            8 => false,
            _ => return None,
        };
        let mut clock = event.payload.skip(if is_32_bit {
            CLOCK_32_BIT
        } else {
            CLOCK_64_BIT
        })?;
        let frequency = clock.u64()?;
        let start = clock.u64()?;
        let ticks_per_second = match clock.u32()? {
            SYSTEM_TIME => 10_000_000,
            CPU_CYCLES => field(CPU_MEGAHERTZ)? * 1_000_000,
            _ => frequency,
        };
        let buffers_lost = u64::from(clock.u32().unwrap_or(0));
        Some(Session {
            buffers: field(BUFFERS_WRITTEN)?,
            lost: field(EVENTS_LOST)? + buffers_lost,
            began: start.saturating_sub(EPOCH).saturating_mul(100),
            is_32_bit,
            ticks_per_second: ticks_per_second.max(1),
            first_tick: event.time,
        })
    }

    /// The time from the trace's start to a tick of its clock.
    pub fn nanoseconds(&self, tick: u64) -> u64 {
        let ticks = u128::from(tick.saturating_sub(self.first_tick));
        let exact = ticks * 1_000_000_000 / u128::from(self.ticks_per_second);
        exact.try_into().unwrap_or(u64::MAX)
    }
}
