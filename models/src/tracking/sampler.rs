//! A thread's sampler, which no other thread touches.

use crate::memory::{Storage, zeroable};

zeroable! { pub struct Sampler {} }

impl Sampler {
    pub fn begin(&self, _: &Storage, _sampling: &(), _blocks: &(), _id: u32) {}
}
