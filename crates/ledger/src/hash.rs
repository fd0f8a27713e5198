//! What the hash tables of both sides have in common.

/// 2⁶⁴ divided by the golden ratio. The top bits of a product with it spread any run of keys
/// evenly, which is known as Fibonacci hashing.
pub const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
