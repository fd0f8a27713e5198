//! 32-bit x86 machine code.

#[cfg(all(target_arch = "x86", feature = "standalone"))]
mod builtins;
pub mod decode;
pub mod trampoline;
