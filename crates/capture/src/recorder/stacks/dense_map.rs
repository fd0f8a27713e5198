//! A map from small integers that costs four bytes for each.

/// Each slot has its value plus one, or zero for none.
#[derive(Default)]
pub struct DenseMap(Vec<u32>);

impl DenseMap {
    #[inline]
    pub fn get(&self, key: u32) -> Option<u32> {
        self.0.get(key as usize)?.checked_sub(1)
    }

    pub fn insert(&mut self, key: u32, value: u32) {
        let index = key as usize;
        if index >= self.0.len() {
            self.0.resize(index + 1, 0);
        }
        self.0[index] = value + 1;
    }
}
