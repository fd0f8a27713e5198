//! On Linux both sides sleep on futexes in the ledger.

pub mod death;
mod futex;
mod patience;
mod requests;
mod waiting;

pub use futex::ring;
pub use patience::is_absent;
pub use requests::{abandon_own_request, ask, tell};
pub use waiting::{wait, wait_at_gate};
