//! The types that may be laid over shared memory.

use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

/// A type whose all-zero bytes are a valid value.
///
/// # Safety
/// Implement it only where that holds.
pub unsafe trait Zeroable {}

/// A type that may be laid over any bytes that another process is changing.
///
/// # Safety
/// Implement it only for `repr(C)` types made of atomic integers.
pub unsafe trait Record: Zeroable {}

/// Declares `repr(C)` structs as [`Record`]s, and checks at compile time that their fields are.
macro_rules! records {
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $type:ty,)* }
    )*) => {$(
        $(#[$meta])*
        #[repr(C)]
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }
        // SAFETY: the bounds prove that every field is zeroable.
        unsafe impl $crate::plain::Zeroable for $name where $($type: $crate::plain::Zeroable,)* {}
        // SAFETY: the struct is `repr(C)`, and the bounds prove that every field is a record.
        unsafe impl $crate::plain::Record for $name where $($type: $crate::plain::Record,)* {}
    )*};
}
pub(crate) use records;

macro_rules! atomics {
    ($($type:ty),*) => {$(
        // SAFETY: every bit pattern is an integer.
        unsafe impl Zeroable for $type {}
        // SAFETY: an atomic integer may change at any time.
        unsafe impl Record for $type {}
    )*};
}
atomics!(AtomicU8, AtomicU32, AtomicU64);

// SAFETY: an array has only its elements' bytes.
unsafe impl<T: Zeroable, const N: usize> Zeroable for [T; N] {}
// SAFETY: as above.
unsafe impl<T: Record, const N: usize> Record for [T; N] {}
