//! A thread's sampler, which no other thread touches.

use crate::memory::zeroable;
use crate::tracker::Tracker;

zeroable! { pub struct Sampler {} }

impl Sampler {
    pub fn begin(&self, _: &Tracker, _id: u32) {}
}
