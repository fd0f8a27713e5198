//! 32-bit x86 code, which has no unwind tables that one can count on.
//!
//! So `trace` reads the code itself, as `decode` presents it, and finds the `layout` of the frame at a
//! return address. `walk` steps through a stack with those, and checks each step.

#[cfg(all(target_arch = "x86", feature = "standalone"))]
mod builtins;
pub mod decode;
pub mod layout;
#[cfg(test)]
mod tests;
pub mod trace;
pub mod trampoline;
#[cfg(target_arch = "x86")]
pub mod walk;
