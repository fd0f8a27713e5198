//! 32-bit x86 code, which has no unwind tables that one can count on.
//!
//! So `trace` reads the code itself, and finds the `layout` of the frame at a return address.
//! `walk` steps through a stack with those, and checks each step.

pub mod layout;
#[cfg(test)]
mod tests;
pub mod trace;
#[cfg(target_arch = "x86")]
pub mod walk;
