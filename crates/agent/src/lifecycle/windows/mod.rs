//! The life of a Windows process: its `children`, its `exit`, and how a tracking that ends early is
//! made to `release` its memory.

pub mod children;
pub mod exit;
mod inside;
pub mod limits;
pub mod release;
