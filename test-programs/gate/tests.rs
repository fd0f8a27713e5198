//! A crate with one test that leaks and one that does not.

#[test]
fn tidy() {
    assert_eq!(std::hint::black_box(vec![1u8; 100]).len(), 100);
}

#[test]
fn forgetful() {
    for _ in 0..5 {
        std::mem::forget(std::hint::black_box(vec![1u8; 4000]));
    }
}
