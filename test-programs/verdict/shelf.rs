//! A container, which a test unpacks into a registry's folder.

#[inline(never)]
pub fn stock(size: usize) -> Vec<u8> {
    assert!(size > 0);
    vec![1; size]
}
