//! A thread's buffers for unwinding, which no other thread touches.

use crate::memory::zeroable;

zeroable! { pub struct Memo {} }
zeroable! { pub struct WalkBuffers {} }

impl Memo {
    pub fn clear(&self) {}
}

impl WalkBuffers {
    pub fn forget_readable(&self) {}
}
