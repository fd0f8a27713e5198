//! The arithmetic of sampling. It uses integers only, because floating point would change the
//! program's exception flags.

use core::cell::Cell;

/// The natural logarithm of two, times 2³².
const LN_2: u128 = 2_977_044_472;
const ONE: u128 = 1 << 62;

/// The next number of a SplitMix64 generator.
pub fn next(state: &Cell<u64>) -> u64 {
    state.set(state.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
    let mixed = (state.get() ^ state.get() >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}

/// An exponentially distributed distance with this `mean`, rounded up.
pub fn distance(mean: u64, random: u64) -> u64 {
    const FRACTION_BITS: u32 = 20;
    let zeros = (random | 1).leading_zeros();
    // Each squaring of a number from one to two gives the next bit of its logarithm.
    let (mut mantissa, mut logarithm) = ((random | 1) << zeros >> 32, 0);
    for _ in 0..FRACTION_BITS {
        let square = mantissa * mantissa;
        (logarithm, mantissa) = (
            logarithm << 1 | square >> 63,
            square >> (31 + (square >> 63)),
        );
    }
    let halvings = (u64::from(zeros + 1) << FRACTION_BITS) - logarithm;
    (u128::from(mean) * u128::from(halvings) * LN_2).div_ceil(1 << (32 + FRACTION_BITS)) as u64
}

/// One over the chance that a distance with this `mean` is at most `cost`, rounded up or down at
/// random so that it is right on average.
pub fn weight(cost: u64, mean: u64, random: u64) -> u32 {
    const SQUARINGS: u32 = 10;
    if cost / 32 >= mean {
        return 1;
    }
    let step = (ONE >> SQUARINGS) * u128::from(cost) / u128::from(mean);
    let missed = (0..SQUARINGS).fold(ONE - step + step * step / ONE / 2, |chance, _| {
        chance * chance / ONE
    });
    let scaled = (ONE << 32) / (ONE - missed).max(1);
    ((scaled + u128::from(random as u32)) >> 32) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_of_a_count_is_unbiased_at_every_size() {
        let (state, mean) = (Cell::new(1), 1 << 16);
        for cost in [64, 1000, 40_000, 65_536, 200_000, 3_000_000] {
            let blocks: u64 = 100_000 * (mean / cost).max(1);
            let (mut left, mut estimate) = (blocks, 0);
            while let Some(rest) = left.checked_sub(distance(mean, next(&state)).div_ceil(cost)) {
                (left, estimate) = (rest, estimate + u64::from(weight(cost, mean, next(&state))));
            }
            assert!(
                estimate.abs_diff(blocks) < blocks / 80,
                "{cost}: {estimate} of {blocks}"
            );
        }
    }
}
