//! Why a scan fails.

/// Why there is no scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The blocks cannot be numbered in 31 bits.
    #[error("there are more than two billion live blocks")]
    TooManyBlocks,
    /// A block's site has a number that does not fit beside its size and its tick.
    #[error("there are more than 67 million sites")]
    TooManySites,
    /// The pointers cannot be numbered in 31 bits.
    #[error("the heap holds more than two billion pointers")]
    TooManyPointers,
    /// The pointers take more than [`Options::room`](crate::Options::room).
    #[error("the heap's pointers take more memory than the scan may use")]
    OutOfRoom,
}
