//! Forgets what it gets from a registry's crate.

#[inline(never)]
fn order() {
    std::mem::forget(std::hint::black_box(shelf::stock(std::hint::black_box(500))));
}

fn main() {
    (0..std::hint::black_box(9)).for_each(|_| order());
}
