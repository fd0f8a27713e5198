//! What a scan does differently for each processor. Under an emulator a program's is not unbury's
//! own.

use super::memory::PAGE;
use ledger::Layout;
use object::elf::EM_AARCH64;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// About how large glibc's descriptor of a thread is.
const DESCRIPTOR_LEN: u64 = 2048;
/// No true figure is larger, so one from a scribbled ledger does no harm.
const LARGEST: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub struct Processor {
    is_arm: bool,
    pub page: u64,
    descriptor: u64,
    pub static_tls: u64,
}

impl Processor {
    pub fn of(layout: &Layout) -> Self {
        let facts = &layout.processor;
        Processor {
            is_arm: facts.machine.load(Relaxed) == u64::from(EM_AARCH64.0),
            page: facts
                .page
                .load(Relaxed)
                .clamp(PAGE, LARGEST)
                .next_power_of_two(),
            descriptor: facts.descriptor.load(Relaxed).min(LARGEST),
            static_tls: layout.static_tls.load(Relaxed).min(LARGEST),
        }
    }

    pub fn whole_pages(self, range: Range<u64>) -> Range<u64> {
        let offset_bits = self.page - 1;
        let start = range.start & !offset_bits;
        let end = range.end.saturating_add(offset_bits) & !offset_bits;
        start..end
    }

    /// The descriptor and the static storage of the thread with this thread pointer.
    pub fn storage(self, base: u64) -> Range<u64> {
        if self.is_arm {
            base.saturating_sub(self.descriptor)..base.saturating_add(self.static_tls)
        } else {
            base.saturating_sub(self.static_tls)..base.saturating_add(DESCRIPTOR_LEN)
        }
    }

    /// The same without the descriptor.
    pub fn variables(self, base: u64) -> Range<u64> {
        let storage = self.storage(base);
        if self.is_arm {
            base..storage.end
        } else {
            storage.start..base
        }
    }

    /// Where that thread's descriptor begins.
    pub fn descriptor(self, base: u64) -> u64 {
        base.wrapping_sub(self.descriptor)
    }

    /// Where it has the address of its table of each module's storage.
    pub fn storage_table(self, base: u64) -> u64 {
        if self.is_arm {
            base
        } else {
            base.wrapping_add(8)
        }
    }

    /// Instructions start at multiples of this.
    pub fn instruction_step(self) -> usize {
        if self.is_arm { 4 } else { 1 }
    }

    /// The constant, if `code` begins with instructions that load a whole word.
    pub fn loaded_constant(self, code: &[u8]) -> Option<u64> {
        if self.is_arm {
            moved_in_parts(code)
        } else {
            moved_whole(code)
        }
    }
}

/// The operand of a `movabs`.
fn moved_whole(code: &[u8]) -> Option<u64> {
    let [0x48 | 0x49, 0xb8..=0xbf, rest @ ..] = code else {
        return None;
    };
    Some(u64::from_le_bytes(*rest.first_chunk()?))
}

/// What a `movz` and each `movk` that follows leave in their register.
fn moved_in_parts(code: &[u8]) -> Option<u64> {
    const KIND: u32 = 0xff80_0000;
    const MOVZ: u32 = 0xd280_0000;
    const MOVK: u32 = 0xf280_0000;
    const REGISTER: u32 = 31;
    let (instructions, _) = code.as_chunks();
    let mut instructions = instructions.iter().copied().map(u32::from_le_bytes);
    let first = instructions.next().filter(|first| first & KIND == MOVZ)?;
    let mut value = moved_part(first);
    // A word has four parts.
    for next in instructions.take(3) {
        if next & KIND != MOVK || next & REGISTER != first & REGISTER {
            break;
        }
        value |= moved_part(next);
    }
    Some(value)
}

/// The 16 bits that a `movz` or a `movk` has, at their place in the register.
fn moved_part(instruction: u32) -> u64 {
    let bits = (instruction >> 5) & 0xffff;
    let place = (instruction >> 21) & 3;
    u64::from(bits) << (16 * place)
}
