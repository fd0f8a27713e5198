//! Forgets a map of strings.

use std::collections::BTreeMap;
use std::hint::black_box;

#[inline(never)]
fn load_names(count: u32) -> Box<BTreeMap<u32, String>> {
    Box::new((0..count).map(|number| (number, number.to_string())).collect()) // blamed
}

fn main() {
    for _ in 0..5 {
        std::mem::forget(black_box(load_names(black_box(40))));
    }
}
