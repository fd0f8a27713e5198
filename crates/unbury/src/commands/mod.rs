//! One module for each command.

pub mod attach;
pub mod detach;
pub mod diff;
pub mod doctor;
pub mod enable;
pub mod gflags;
pub mod launch;
pub mod list;
pub mod manuals;
pub mod record;
pub mod report;
pub mod run;
pub mod sample;
pub mod serve;
pub mod snapshot;
pub mod umdh;
pub mod valgrind;
pub mod view;
pub mod watch;
