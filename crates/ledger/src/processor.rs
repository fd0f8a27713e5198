//! What a scan must know of the processor that a Linux program is built for. Under an emulator that
//! is not the recorder's own.

use crate::plain::records;
use core::sync::atomic::AtomicU64;

/// The place and the value of a word in each of glibc's thread descriptors on aarch64: the distance
/// from a robust mutex's link to its lock.
pub const AARCH64_DESCRIPTOR_MARK: (u64, u64) = (0xe8, -32i64 as u64);

records! {
    /// Facts that only the agent can learn. They are zero on Windows.
    pub struct Processor {
        /// Its number in an ELF header.
        pub machine: AtomicU64,
        /// The size of a page, as the program knows it.
        pub page: AtomicU64,
        /// The bits of a pointer that it ignores.
        pub tags: AtomicU64,
        /// How far a thread's descriptor is below its thread pointer.
        pub descriptor: AtomicU64,
        /// An address in the first thread's stack. An emulator hides this and the next three from
        /// the kernel.
        pub first_stack: AtomicU64,
        /// Where the heap that `brk` moves begins.
        pub break_start: AtomicU64,
        /// The address of the C library's variable that says where it ends, or zero.
        pub break_variable: AtomicU64,
        /// The address of the C library's count of threads, or zero.
        pub thread_count: AtomicU64,
    }
}

impl Processor {
    /// Every field.
    pub fn words(&self) -> [&AtomicU64; 8] {
        let Processor {
            machine,
            page,
            tags,
            descriptor,
            first_stack,
            break_start,
            break_variable,
            thread_count,
        } = self;
        [
            machine,
            page,
            tags,
            descriptor,
            first_stack,
            break_start,
            break_variable,
            thread_count,
        ]
    }
}
