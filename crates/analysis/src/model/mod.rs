//! The one model that decides whether something piles up, whatever its source.
//!
//! A source gives a [`Series`]: what was retained at each step of an [`Axis`], and the ages of the
//! blocks if it knows them. Then:
//!
//! 1. `retained` takes the healthy blocks out, which leaves bytes that never fall.
//! 2. `rises` cuts those into the stretches between one rise and the next.
//! 3. `curves` compares a slope that persists with curves that saturate, each after a warm-up.
//! 4. `bootstrap` gives an interval for the late rate.
//! 5. `fitting` does all that on the clocks of wall time and of work, and gives a [`Fit`].
//! 6. [`decide()`] asks for more evidence the more series could have looked alike by chance.
//!
//! The model knows no stacks, no source and no program.

mod bootstrap;
mod curves;
mod decide;
mod fit;
mod fitting;
mod input;
mod parameters;
mod retained;
mod rises;
#[cfg(test)]
mod tests;

pub use decide::{Decision, decide};
pub use fit::{Fit, Shape};
pub use fitting::fit;
pub use input::{AGES, Ages, Axis, Series};
pub use parameters::PARAMETERS;
pub use retained::{Falls, without_copies};
