//! Serves pages from an LRU cache bounded at 1,000 entries and cleared on each reload.
mod pace;

use std::collections::BTreeMap;
use std::hint::black_box;

#[inline(never)]
fn render_page(key: u64) -> Vec<u8> {
    black_box(vec![key as u8 | 1; 500 + (key % 1000) as usize])
}

#[inline(never)]
fn parse_headers(key: u64) -> BTreeMap<String, String> {
    (0..12).map(|i| (format!("x-header-{i}"), format!("{:x}", key * i))).collect()
}

fn main() {
    let mut cache = lru::LruCache::new(1000);
    let mut state = 1u64;
    pace::rounds(|round| {
        for _ in 0..100 {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let key = (state >> 33) % 1500;
            black_box(parse_headers(key));
            if cache.get(&key).is_none() {
                cache.put(key, render_page(key));
            }
        }
        if round % 40 == 0 {
            cache.clear();
        }
    });
}
