//! The arithmetic of sampling. It uses integers only, because floating point would change the
//! program's exception flags.

use core::cell::Cell;

/// The natural logarithm of two, times 2³².
const LN_2: u128 = 2_977_044_472;
/// A probability of one, in fixed point. The product of two probabilities still fits.
const ONE: u128 = 1 << 62;
/// A block of so many means is missed with a chance of e⁻³², which is as good as never.
const CERTAIN_MEANS: u64 = 32;

/// The next number of a SplitMix64 generator, whose published constants these are.
pub fn next(state: &Cell<u64>) -> u64 {
    state.set(state.get().wrapping_add(ledger::GOLDEN_RATIO));
    let mixed = (state.get() ^ state.get() >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}

/// An exponentially distributed distance with this `mean`, rounded up. That is the mean times
/// −ln(u), where u is `random` as a fraction of one.
pub fn distance(mean: u64, random: u64) -> u64 {
    const FRACTION_BITS: u32 = 20;
    // Zero has no logarithm.
    let random = random | 1;
    let zeros = random.leading_zeros();
    // A number from one to two, with 31 bits after the point. Each squaring of it gives the next
    // bit of its binary logarithm.
    let mut mantissa = random << zeros >> 32;
    let mut logarithm = 0;
    for _ in 0..FRACTION_BITS {
        let square = mantissa * mantissa;
        let has_reached_two = square >> 63;
        logarithm = logarithm << 1 | has_reached_two;
        mantissa = square >> (31 + has_reached_two);
    }
    // This is −log₂(u).
    let halvings = (u64::from(zeros + 1) << FRACTION_BITS) - logarithm;
    let scaled = u128::from(mean) * u128::from(halvings) * LN_2;
    scaled.div_ceil(1 << (32 + FRACTION_BITS)) as u64
}

/// One over the chance that a distance with this `mean` is at most `cost`, rounded up or down at
/// random so that it is right on average.
pub fn weight(cost: u64, mean: u64, random: u64) -> u32 {
    const SQUARINGS: u32 = 10;
    if cost / CERTAIN_MEANS >= mean {
        return 1;
    }
    // The chance of a miss is e^(−cost / mean). Three terms of the series give that for a small
    // part of the exponent, and each squaring doubles the part.
    let part = (ONE >> SQUARINGS) * u128::from(cost) / u128::from(mean);
    let mut missed = ONE - part + part * part / ONE / 2;
    for _ in 0..SQUARINGS {
        missed = missed * missed / ONE;
    }
    // With 32 bits after the point, to which as many random ones are added.
    let scaled = (ONE << 32) / (ONE - missed).max(1);
    ((scaled + u128::from(random as u32)) >> 32) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_of_a_count_is_unbiased_at_every_size() {
        let state = Cell::new(1);
        let mean = 1 << 16;
        for cost in [64, 1000, 40_000, 65_536, 200_000, 3_000_000] {
            let blocks: u64 = 100_000 * (mean / cost).max(1);
            let mut left = blocks;
            let mut estimate = 0;
            while let Some(rest) = left.checked_sub(distance(mean, next(&state)).div_ceil(cost)) {
                left = rest;
                estimate += u64::from(weight(cost, mean, next(&state)));
            }
            assert!(
                estimate.abs_diff(blocks) < blocks / 80,
                "{cost}: {estimate} of {blocks}"
            );
        }
    }
}
